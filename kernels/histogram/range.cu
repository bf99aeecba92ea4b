// The range of each slice's finite values, as a histogram with one bin whose tally keeps extremes.
// The work stays in registers until the end, since that bin is every thread's favourite.
#include "kernels/histogram/scatter.cuh"

namespace cudacourse::kernels::histogram {
namespace {

constexpr Word kSign = Word{1} << 63;

struct OneBinFinder {
  struct Rule {};
  __device__ explicit OneBinFinder(const Slice<Rule>& /*slice*/) {}
  __device__ Batch::Of<int> find(const Batch& /*batch*/) const { return {}; }
};

// Integers in the order of the doubles that they stand for. 0 stands for a NaN.
__device__ Word to_rank(double x) {
  const auto bits = std::bit_cast<Word>(x);
  return bits & kSign ? ~bits : bits | kSign;
}

__device__ double from_rank(Word rank) {
  return std::bit_cast<double>(rank & kSign ? rank ^ kSign : ~rank);
}

struct Extremes {
  struct Cell {
    Word negated_min;
    Word max;
  };
  using Total = Cell;

  __device__ Batch::Of<double> load(const Binning& binning, const Batch& batch) const {
    return batch.load<double>(binning.x, Binning::kX);
  }
  __device__ Cell item(double x, int64_t /*cell*/) const {
    return isfinite(x) ? Cell{~to_rank(x), to_rank(x)} : Cell{};
  }
  static __device__ Cell combine(Cell a, Cell b) {
    return {max(a.negated_min, b.negated_min), max(a.max, b.max)};
  }
  static __device__ void add(Cell* cell, Cell item) {
    atomicMax(&cell->negated_min, item.negated_min);
    atomicMax(&cell->max, item.max);
  }
  static __device__ void merge(Cell* total, Cell item) { add(total, item); }
};

// Contiguous slices are read in packs, and compared as keys.
template <class T>
struct WalkExtremes {
  static constexpr int kRound = WalkPacks<T>::kRound;

  template <class Counters>
  static __device__ void walk(const Binning& binning, const Plan& /*plan*/, const Seat& seat,
                              const OneBinFinder& /*finder*/, const Extremes& tally,
                              const Counters& counters) {
    using Key = KeyOf<T>;
    Key min = cuda::std::numeric_limits<Key>::infinity(), max = -min;
    visit_packs<T>(binning, seat, [&](T x) {
      if (const auto key = cast<Key>(x); isfinite(key)) min = fmin(min, key), max = fmax(max, key);
    });
    counters.add(0, Extremes::combine(tally.item(min, 0), tally.item(max, 0)));
  }
};

__global__ void decode_bounds(double* bounds, int64_t count) {
  const int64_t i = global_thread();
  if (i >= count) return;
  const double bound = from_rank(std::bit_cast<Word>(bounds[i]));
  bounds[i] = i % 2 == 0 ? -bound : bound;
}

}  // namespace

cudaError_t find_range(const Binning& binning, double* bounds, cudaStream_t stream) {
  Binning in_pairs = binning;
  for (auto& strides : in_pairs.slices.strides) strides[Binning::kCells] /= 2;
  const auto with_walker = [&]<class Walker>() {
    return scatter<Walker, OneBinFinder>(in_pairs, {}, Extremes{}, bounds, stream);
  };
  CUDACOURSE_TRY(Types::floats(binning.x.dtype, [&]<class T>() {
    return has_packs(binning) ? with_walker.template operator()<WalkExtremes<T>>()
                              : with_walker.template operator()<WalkBatches>();
  }));
  const int64_t count = 2 * binning.slices.count;
  return launch(decode_bounds, thread_for_each(count), stream, bounds, count);
}

}  // namespace cudacourse::kernels::histogram
