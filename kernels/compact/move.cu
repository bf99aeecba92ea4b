// The second step of compaction: moves values between their places and their ranks.
//
// A block takes one tile. Each thread holds one word of marks, and a block scan of the bit counts
// says how many marks come before it. A warp then walks its 32 words, one element to a lane, so
// that both sides coalesce: an element's rank is its word's, plus the set bits below its own.
// Values that are dropped are never loaded. Memory bandwidth is the limit.
#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/common/launch.cuh"
#include "kernels/compact/compact.h"

namespace cudacourse::kernels {
namespace {

struct MoveTuning {
  static constexpr int kThreads = Marks::kWordsPerTile;
  static constexpr int kBytesInFlight = 64;  // for each thread
};

// One warp's 32 words of a tile. All threads of the block must construct it.
class WarpMarks {
 public:
  static constexpr int kUnmarked = -1;

  __device__ explicit WarpMarks(const Marks& marks) {
    word_ = marks.words[global_thread()];
    tile_rank_ = blockIdx.x == 0 ? 0 : marks.ends[blockIdx.x - 1];
    before_ = block_scan(__popc(word_), Sum<int>{}, MoveTuning::kThreads).before;
  }

  // How many marks come before this tile.
  __device__ int64_t tile_rank() const { return tile_rank_; }

  // The index of this lane's element in the warp's word `w`.
  __device__ int64_t index(int w) const {
    return (global_thread() - lane_id() + w) * kWarpSize + lane_id();
  }

  // That element's rank within the tile, or kUnmarked. All lanes must call.
  __device__ int rank(int w) const {
    const uint32_t word = __shfl_sync(kAllLanes, word_, w);
    const int before = __shfl_sync(kAllLanes, before_, w);
    const uint32_t own = 1U << lane_id();
    return (word & own) ? before + __popc(word & (own - 1)) : kUnmarked;
  }

 private:
  uint32_t word_;
  int64_t tile_rank_;
  int before_;
};

// Without __restrict__, the compiler cannot sink a load below a store, and a batch stays in flight.
template <class T, bool kContiguous>
__global__ void __launch_bounds__(MoveTuning::kThreads)
    gather_marked(Marks marks, const T* x, const __grid_constant__ Layout<1> layout, T* out) {
  constexpr int kBatch = kContiguous ? least(MoveTuning::kBytesInFlight / sizeof(T), 16) : 4;
  const WarpMarks warp(marks);
  out += warp.tile_rank();
#pragma unroll 1
  for (int w = 0; w < kWarpSize; w += kBatch) {
    int ranks[kBatch];
    T values[kBatch];
    const int64_t first = warp.index(w);
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      ranks[k] = warp.rank(w + k);
      const int64_t index = first + k * kWarpSize;
      if (ranks[k] >= 0) values[k] = x[kContiguous ? index : layout.offsets(index)[0]];
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (ranks[k] >= 0) out[ranks[k]] = values[k];
    }
  }
}

template <class T>
__global__ void __launch_bounds__(MoveTuning::kThreads)
    spread_marked(Marks marks, const T* __restrict__ values, int64_t count, int64_t stride,
                  T* __restrict__ out) {
  const WarpMarks warp(marks);
#pragma unroll 8
  for (int w = 0; w < kWarpSize; ++w) {
    const int rank = warp.rank(w);
    const int64_t source = warp.tile_rank() + rank;
    const T value = rank >= 0 && source < count ? values[source * stride] : T{};
    if (warp.index(w) < marks.elements) out[warp.index(w)] = value;
  }
}

}  // namespace

cudaError_t gather(const Marks& marks, const void* x, const Layout<1>& layout, size_t element_bytes,
                   void* out, cudaStream_t stream) {
  return with_element(element_bytes, [&]<class T>() {
    return launch(layout.is_contiguous(0) ? gather_marked<T, true> : gather_marked<T, false>,
                  {marks.tiles, MoveTuning::kThreads}, stream, marks, static_cast<const T*>(x),
                  layout, static_cast<T*>(out));
  });
}

cudaError_t spread(const Marks& marks, const void* values, int64_t count, int64_t stride,
                   size_t element_bytes, void* out, cudaStream_t stream) {
  return with_element(element_bytes, [&]<class T>() {
    return launch(spread_marked<T>, {marks.tiles, MoveTuning::kThreads}, stream, marks,
                  static_cast<const T*>(values), count, stride, static_cast<T*>(out));
  });
}

}  // namespace cudacourse::kernels
