// The range of each slice's finite values, as a histogram with one bin whose tally keeps extremes.
// A thread keeps its own in registers, and updates the block's counter once, at the end.
#include "kernels/histogram/scatter.cuh"

namespace cudacourse::kernels::histogram {
namespace {

constexpr Word kSign = Word{1} << 63;

struct OneBinFinder {
  struct Rule {};
  __device__ explicit OneBinFinder(const Slice<Rule>& /*slice*/) {}
  __device__ Batch::Of<int> find(const Batch& /*batch*/) const { return {}; }
};

// Maps doubles to unsigned integers in the same order, for atomicMax. 0, which an empty counter
// holds, maps back to a NaN.
__device__ Word to_ordered(double x) {
  const auto bits = std::bit_cast<Word>(x);
  return bits & kSign ? ~bits : bits | kSign;
}

__device__ double from_ordered(Word ordered) {
  return std::bit_cast<double>(ordered & kSign ? ordered ^ kSign : ~ordered);
}

struct Extremes {
  struct Counter {
    Word negated_min;
    Word max;
  };
  using Total = Counter;

  __device__ Batch::Of<double> load(const Binning& binning, const Batch& batch) const {
    return batch.load<double>(binning.x, Binning::kX);
  }
  __device__ Counter item(double x, int64_t /*cell*/) const {
    return isfinite(x) ? Counter{~to_ordered(x), to_ordered(x)} : Counter{};
  }
  static __device__ Counter combine(Counter a, Counter b) {
    return {max(a.negated_min, b.negated_min), max(a.max, b.max)};
  }
  static __device__ void add(Counter* counter, Counter item) {
    atomicMax(&counter->negated_min, item.negated_min);
    atomicMax(&counter->max, item.max);
  }
  static __device__ void merge(Counter* total, Counter item) { add(total, item); }
};

// For contiguous slices. It reads packs, and compares in float where that holds every T.
template <class T>
struct WalkExtremes {
  template <class Counters>
  static __device__ void walk(const Binning& binning, const Plan& /*plan*/, const Assignment& own,
                              const OneBinFinder& /*finder*/, const Extremes& tally,
                              const Counters& counters) {
    using Key = KeyOf<T>;
    Key min = cuda::std::numeric_limits<Key>::infinity(), max = -min;
    visit_packs<T>(binning, own, [&](T x) {
      if (const auto key = cast<Key>(x); isfinite(key)) min = fmin(min, key), max = fmax(max, key);
    });
    counters.add(0, Extremes::combine(tally.item(min, 0), tally.item(max, 0)));
  }
};

__global__ void decode_bounds(double* bounds, int64_t count) {
  const int64_t i = global_thread();
  if (i >= count) return;
  const double bound = from_ordered(std::bit_cast<Word>(bounds[i]));
  bounds[i] = i % 2 == 0 ? -bound : bound;
}

}  // namespace

cudaError_t find_range(const Binning& binning, double* bounds, cudaStream_t stream) {
  // The offsets count doubles, but a Total is a pair of them.
  Binning in_pairs = binning;
  for (auto& strides : in_pairs.slices.strides) strides[Binning::kCells] /= 2;
  CUDACOURSE_TRY(Types::floats(binning.x.dtype, [&]<class T>() {
    const auto find = has_packs(binning) ? scatter<WalkExtremes<T>, OneBinFinder, Extremes>
                                         : scatter<WalkBatches, OneBinFinder, Extremes>;
    return find(in_pairs, {}, {}, bounds, stream);
  }));
  const int64_t count = 2 * binning.slices.count;
  return launch(decode_bounds, thread_for_each(count), stream, bounds, count);
}

}  // namespace cudacourse::kernels::histogram
