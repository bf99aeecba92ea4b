// A finder applies a rule to one slice, on the CPU or the GPU. It has:
//   Rule                what it applies
//   find(batch)         the bin of each element; one outside [0, bins) leaves its element out
//   with_function(use)  calls use(f), where f(x) is one element's bin; only if x alone decides
//
// A batch has size(), an array type Of<T>, and load<T>(input, kX or kBeside, extra offset).
#pragma once

#include "kernels/histogram/edge_table.h"
#include "kernels/histogram/even_bins.h"

namespace cudacourse::kernels::histogram {

// What a finder is made from.
template <class Rule>
struct Slice {
  const Binning& binning;
  const Rule& rule;
  const Binning::Start& start;
  const void* tables;  // for Edges: theirs, or a copy in faster memory
};

class LabelFinder {
 public:
  using Rule = Labels;
  using Bin = int64_t;

  CUDACOURSE_HOST_DEVICE explicit LabelFinder(const Slice<Labels>& slice) : x_(slice.binning.x) {}

  template <class Batch>
  CUDACOURSE_HOST_DEVICE auto find(const Batch& batch) const {
    return batch.template load<Bin>(x_, Binning::kX);
  }

  CUDACOURSE_NO_EXEC_CHECK
  template <class Use>
  CUDACOURSE_HOST_DEVICE void with_function(Use use) const {
    use([]<class T>(T label) { return cast<std::conditional_t<sizeof(T) == 8, Bin, int>>(label); });
  }

 private:
  const Input& x_;
};

class PairFinder {
 public:
  using Rule = Pairs;
  using Bin = int64_t;

  CUDACOURSE_HOST_DEVICE explicit PairFinder(const Slice<Pairs>& slice)
      : rows_(slice.binning.x), pairs_(slice.rule) {}

  template <class Batch>
  CUDACOURSE_HOST_DEVICE auto find(const Batch& batch) const {
    auto bins = batch.template load<Bin>(rows_, Binning::kX);
    const auto columns = batch.template load<Bin>(pairs_.columns, Binning::kBeside);
    for (int k = 0; k < batch.size(); ++k) {
      const bool inside = within(bins[k], pairs_.height) && within(columns[k], pairs_.width);
      bins[k] = inside ? bins[k] * pairs_.width + columns[k] : kNoBin;
    }
    return bins;
  }

 private:
  const Input& rows_;
  const Pairs& pairs_;
};

template <class Types, class Key>
class RangeFinder {
 public:
  using Rule = Range;
  using Bin = int;

  CUDACOURSE_HOST_DEVICE explicit RangeFinder(const Slice<Range>& slice)
      : x_(slice.binning.x),
        bins_(bound(slice.rule.min, slice.rule.mins, slice.start[Binning::kMin]),
              bound(slice.rule.max, slice.rule.maxes, slice.start[Binning::kMax]),
              static_cast<int>(slice.binning.bins)) {
    if constexpr (kIsFloat<Key>) {
      if (slice.rule.rounding) bins_.round_as_torch(*slice.rule.rounding);
    }
  }

  template <class Batch>
  CUDACOURSE_HOST_DEVICE auto find(const Batch& batch) const {
    const auto values = batch.template load<Key>(x_, Binning::kX);
    typename Batch::template Of<Bin> bins{};
    bins_.with_function([&](auto bin_of) {
      for (int k = 0; k < batch.size(); ++k) bins[k] = bin_of(values[k]);
    });
    return bins;
  }

  CUDACOURSE_NO_EXEC_CHECK
  template <class Use>
  CUDACOURSE_HOST_DEVICE void with_function(Use use) const {
    bins_.with_function([&](auto bin_of) { use([=](auto x) { return bin_of(cast<Key>(x)); }); });
  }

 private:
  static CUDACOURSE_HOST_DEVICE Exact bound(Exact number, const Input& tensor, int64_t offset) {
    return tensor.data ? Exact::load<Types>(tensor, offset) : number;
  }

  const Input& x_;
  EvenBins<Key> bins_;
};

template <class Key>
class EdgeFinder {
 public:
  using Rule = Edges;
  using Bin = int;

  CUDACOURSE_HOST_DEVICE explicit EdgeFinder(const Slice<Edges>& slice)
      : x_(slice.binning.x), edges_(slice.rule), tables_(slice.tables) {}

  template <class Batch>
  CUDACOURSE_HOST_DEVICE auto find(const Batch& batch) const {
    typename Batch::template Of<Bin> bins{};
    CUDACOURSE_NO_UNROLL
    for (int axis = 0; axis < edges_.axes; ++axis) {
      const auto values = batch.template load<Key>(x_, Binning::kX, axis * edges_.axis_stride);
      const EdgeTable<Key> bin_of(edges_.lists[axis], tables_);
      for (int k = 0; k < batch.size(); ++k) {
        const int bin = bin_of(values[k]);
        bins[k] = bins[k] < 0 || bin < 0 ? kNoBin : bins[k] * edges_.lists[axis].bins + bin;
      }
    }
    return bins;
  }

  // For one axis.
  CUDACOURSE_NO_EXEC_CHECK
  template <class Use>
  CUDACOURSE_HOST_DEVICE void with_function(Use use) const {
    const EdgeTable<Key> bin_of(edges_.lists[0], tables_);
    use([&](auto x) { return bin_of(cast<Key>(x)); });
  }

 private:
  const Input& x_;
  const Edges& edges_;
  const void* tables_;
};

}  // namespace cudacourse::kernels::histogram
