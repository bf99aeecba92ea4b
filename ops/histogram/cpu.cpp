// Histograms on the CPU. Each piece of a slice has a private histogram, and those are merged in
// order.
#include "ops/common/cpu.h"

#include <ATen/ops/zeros.h>

#include "kernels/common/functors.h"
#include "kernels/histogram/finders.h"
#include "kernels/histogram/takes.h"
#include "ops/histogram/run.h"

namespace cudacourse::ops {
namespace {

using kernels::Input;
using kernels::histogram::Binning;

constexpr int64_t kTasksWanted = 64;

// Neighbours in one row, as finders take them.
class Batch {
 public:
  static constexpr int kMost = 128;
  template <class T>
  using Of = std::array<T, kMost>;

  Batch(const Binning& binning, const Binning::Start& start, Layout<2>::Offsets at, int64_t size)
      : firsts_{start[0] + at[0], start[1] + at[1]},
        steps_(binning.elements.strides[0]),
        size_(static_cast<int>(size)) {}

  int size() const { return size_; }
  int64_t offset(int n, int k) const { return firsts_[n] + k * steps_[n]; }

  // Calls visit(k, element k as a To).
  template <class To, class Visit>
  void for_each(const Input& input, int n, int64_t more, Visit visit) const {
    Types::all(input.dtype, [&]<class T>() {
      const T* first = static_cast<const T*>(input.data) + firsts_[n] + more;
      const int64_t step = steps_[n];
      for (int k = 0, size = size_; k < size; ++k) visit(k, cast<To>(first[k * step]));
    });
  }

  template <class To>
  Of<To> load(const Input& input, int n, int64_t more = 0) const {
    Of<To> values;  // NOLINT(cppcoreguidelines-pro-type-member-init): only size() are ever read
    for_each<To>(input, n, more, [&](int k, To value) { values[k] = value; });
    return values;
  }

 private:
  Layout<2>::Offsets firsts_;
  Layout<2>::Offsets steps_;
  int size_;
};

// Cuts each slice into pieces by its shape and `shortest` alone. A task is one piece.
class Pieces {
 public:
  // `shortest` is the least that is worth a piece.
  Pieces(const Binning& binning, int64_t shortest)
      : binning_(binning),
        count_(std::clamp<int64_t>(binning.elements.count / std::max(kGrain, shortest), 1,
                                   ceil_div(kTasksWanted, binning.slices.count))),
        length_(ceil_div(binning.elements.count, count_)) {}

  int64_t per_slice() const { return count_; }

  // Calls visit(batch) on all of each piece, with visit = begin(task, start of the slice).
  template <class Begin>
  void walk(const Begin& begin) const {
    parallel_tasks(binning_.slices.count * count_, length_, [&](int64_t task) {
      const auto start = binning_.slices.offsets(task / count_);
      const auto visit = begin(task, start);
      const int64_t end = std::min((task % count_ + 1) * length_, binning_.elements.count);
      for (int64_t first = task % count_ * length_; first < end; first += Batch::kMost) {
        for_each_run(binning_.elements, first, std::min(first + Batch::kMost, end),
                     [&](int64_t /*index*/, auto at, int64_t size) {
                       visit(Batch(binning_, start, at, size));
                     });
      }
    });
  }

 private:
  const Binning& binning_;
  int64_t count_;
  int64_t length_;
};

// Makes the finder of each slice.
template <class Finder>
struct Finders {
  const Binning& binning;
  typename Finder::Rule rule;
  const void* tables = nullptr;

  Finder operator()(const Binning::Start& start) const {
    return Finder({binning, rule, start, tables});
  }
};

// Calls use.operator()<Key>() with the narrowest key that is exact and quick for these bins.
template <class Use>
void with_key(const Binning& binning, const Use& use) {
  if (binning.bins > kernels::histogram::EvenBins<float>::kMostBinsForFloat)
    return kernels::histogram::with_wide_key(binning.x.dtype, use);
  Types::all(binning.x.dtype,
             [&]<class T>() { use.template operator()<kernels::histogram::KeyOf<T>>(); });
}

// These call use(finders).
void with_finders(const Binning& binning, const kernels::histogram::Labels& rule, const auto& use) {
  use(Finders<kernels::histogram::LabelFinder>{binning, rule});
}

void with_finders(const Binning& binning, const kernels::histogram::Pairs& rule, const auto& use) {
  use(Finders<kernels::histogram::PairFinder>{binning, rule});
}

void with_finders(const Binning& binning, const kernels::histogram::Range& rule, const auto& use) {
  with_key(binning, [&]<class Key>() {
    use(Finders<kernels::histogram::RangeFinder<Types, Key>>{binning, rule});
  });
}

void with_finders(const Binning& binning, kernels::histogram::Edges rule, const auto& use) {
  constexpr int64_t kCostOfEntry = 32;
  with_key(binning, [&]<class Key>() {
    using Table = kernels::histogram::EdgeTable<Key>;
    parallel_tasks(Table::lay_out(rule), kCostOfEntry,
                   [&](int64_t entry) { Table::template fill<Types>(rule, entry); });
    use(Finders<kernels::histogram::EdgeFinder<Key>>{binning, rule, rule.tables});
  });
}

// Calls visit(k, bin) on each element. Labels are used where they lie, which halves their cost.
template <class Finder, class Visit>
void for_each_bin(const Binning& binning, const Finder& finder, const Batch& batch, Visit visit) {
  if constexpr (std::is_same_v<Finder, kernels::histogram::LabelFinder>) {
    batch.for_each<int64_t>(binning.x, Binning::kX, 0, visit);
  } else {
    const auto found = finder.find(batch);
    for (int k = 0; k < batch.size(); ++k) visit(k, found[k]);
  }
}

// Sums in A, which is int64 or double.
template <class A, class MakeFinder>
void tally(const Binning& binning, const MakeFinder& make_finder, const Tensor& out) {
  const kernels::Sum<A> plus;
  const int64_t bins = binning.bins;
  // Integers do not round, so they need no more private histograms than there are threads.
  const int64_t share = std::is_integral_v<A> ? binning.elements.count / at::get_num_threads() : 0;
  const Pieces pieces(binning, std::max(4 * bins, share));
  const Tensor scratch =
      at::zeros({binning.cells(), pieces.per_slice()}, c10::CppTypeToScalarType<A>::value);
  A* partials = scratch.mutable_data_ptr<A>();

  pieces.walk([&](int64_t task, const Binning::Start& start) {
    return [&, finder = make_finder(start), own = partials + task * bins](const Batch& batch) {
      const auto add_each = [&](auto item) {
        for_each_bin(binning, finder, batch, [own, bins, plus, item](int k, int64_t bin) {
          if (kernels::within(bin, bins)) own[bin] = plus(own[bin], item(k));
        });
      };
      if (binning.weights.data == nullptr) return add_each([](int /*k*/) { return A{1}; });
      const auto weights = batch.load<A>(binning.weights, Binning::kBeside);
      add_each([&](int k) { return weights[k]; });
    };
  });

  void* cells = out.mutable_data_ptr();
  const DType dtype = to_dtype(out.scalar_type());
  const int64_t count = pieces.per_slice();
  const int64_t stretches = ceil_div(bins, kGrain);
  parallel_tasks(binning.slices.count * stretches, count * bins, [&](int64_t task) {
    const A* own = partials + task / stretches * count * bins;
    const auto start = binning.slices.offsets(task / stretches);
    const int64_t first = task % stretches * kGrain;
    for (int64_t bin = first; bin < std::min(first + kGrain, bins); ++bin) {
      A total = 0;
      for (int64_t piece = 0; piece < count; ++piece) total = plus(total, own[piece * bins + bin]);
      Types::store(cells, dtype, binning.cell(start, bin), total);
    }
  });
}

// Writes take(binning, start of the slice, bin) beside each element.
template <class Rule, class T, class Take>
void gather(const Binning& binning, const Rule& rule, T* out, const Take& take) {
  with_finders(binning, rule, [&](const auto& make_finder) {
    Pieces(binning, 0).walk([&](int64_t /*task*/, const Binning::Start& start) {
      return [&, finder = make_finder(start)](const Batch& batch) {
        const auto found = finder.find(batch);
        for (int k = 0; k < batch.size(); ++k)
          out[batch.offset(Binning::kBeside, k)] = take(binning, start, found[k]);
      };
    });
  });
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <class Rule>
  static void histogram(const Binning& binning, const Rule& rule, const Tensor& out) {
    with_finders(binning, rule, [&](const auto& make_finder) {
      if (binning.has_float_weights()) return tally<double>(binning, make_finder, out);
      tally<int64_t>(binning, make_finder, out);
    });
  }

  template <class Rule>
  static void label(const Binning& binning, const Rule& rule, int32_t* out) {
    gather(binning, rule, out, kernels::histogram::TakeBin{});
  }

  static void bin_lookup(const Binning& binning, Input table, void* out) {
    Types::floats(table.dtype, [&]<class T>() {
      gather(binning, kernels::histogram::Labels{}, static_cast<T*>(out),
             kernels::histogram::TakeEntry<T>{static_cast<const T*>(table.data)});
    });
  }

  static void find_range(const Binning& binning, double* bounds) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Pieces pieces(binning, 0);
    const int64_t count = pieces.per_slice();
    std::vector<std::pair<double, double>> found(binning.slices.count * count,
                                                 {kInfinity, -kInfinity});
    pieces.walk([&](int64_t task, const Binning::Start& /*start*/) {
      return [&, task](const Batch& batch) {
        const auto values = batch.load<double>(binning.x, Binning::kX);
        auto [min, max] = found[task];
        for (int k = 0; k < batch.size(); ++k) {
          if (!std::isfinite(values[k])) continue;
          min = std::min(min, values[k]);
          max = std::max(max, values[k]);
        }
        found[task] = {min, max};
      };
    });
    parallel_tasks(binning.slices.count, count, [&](int64_t slice) {
      auto [min, max] = found[slice * count];
      for (int64_t piece = 1; piece < count; ++piece) {
        min = std::min(min, found[slice * count + piece].first);
        max = std::max(max, found[slice * count + piece].second);
      }
      double* own = bounds + binning.slices.offsets(slice)[Binning::kCells];
      own[0] = min;
      own[1] = max;
    });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Histograms<Cpu>)
CUDACOURSE_BIND(Meta, Histograms<Cpu>)

}  // namespace cudacourse::ops
