// The first step of compaction: mask bytes to bits, and where each tile's output ends.
//
// A block takes one tile, writes its bits and counts them. One block then turns the counts into a
// running total. The mask is read once, at read bandwidth; the second step reads only the bits,
// which are an eighth of its size.
#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/compact/compact.h"

namespace cudacourse::kernels {
namespace {

struct MarkTuning {
  static constexpr int kThreads = 128;
  static constexpr int kScanThreads = 1024;
  static constexpr int kCountsPerThread = 8;
};

// Bit i of the result says whether byte i of `bytes` is non-zero.
__device__ uint32_t nonzero_bits(uint32_t bytes) {
  // Adding 0x7f carries into a byte's top bit if any of its lower bits is set.
  const uint32_t tops = (((bytes & 0x7f7f7f7fU) + 0x7f7f7f7fU) | bytes) & 0x80808080U;
  // The product lines the four top bits up in bits 28 to 31.
  return (tops * 0x00204081U) >> 28;
}

// A whole tile of a contiguous mask: 16 bytes become 16 bits. Returns this thread's count.
template <bool kAligned>
__device__ int mark_packs(const uint8_t* tile, uint32_t* words) {
  constexpr int kPacks = Marks::kTile / kPackBytes / MarkTuning::kThreads;
  Fetch<uint8_t, kAligned> fetches[kPacks];
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    fetches[k].start(tile + (k * MarkTuning::kThreads + threadIdx.x) * kPackBytes);
  }
  int count = 0;
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    const uint4 bytes = same_bits<uint4>(fetches[k].get());
    const uint32_t bits = nonzero_bits(bytes.x) | nonzero_bits(bytes.y) << 4 |
                          nonzero_bits(bytes.z) << 8 | nonzero_bits(bytes.w) << 12;
    reinterpret_cast<uint16_t*>(words)[k * MarkTuning::kThreads + threadIdx.x] = bits;
    count += __popc(bits);
  }
  return count;
}

// Any tile of any mask: each ballot makes one word. Returns this thread's count.
__device__ int mark_elements(const uint8_t* mask, const Layout<1>& layout, int64_t first,
                             uint32_t* words) {
  int count = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < Marks::kTile; i += MarkTuning::kThreads) {
    const bool kept = first + i < layout.count && mask[layout.offsets(first + i)[0]] != 0;
    const uint32_t word = __ballot_sync(kAllLanes, kept);
    if (lane_id() == 0) words[i / kWarpSize] = word;
    count += kept;
  }
  return count;
}

template <bool kAligned>
__global__ void __launch_bounds__(MarkTuning::kThreads)
    mark_tiles(const uint8_t* mask, const __grid_constant__ Layout<1> layout, int64_t packed_tiles,
               Marks marks) {
  const int64_t tile = blockIdx.x;
  uint32_t* words = marks.words + tile * Marks::kWordsPerTile;
  int count = tile < packed_tiles ? mark_packs<kAligned>(mask + tile * Marks::kTile, words)
                                  : mark_elements(mask, layout, tile * Marks::kTile, words);
  count = block_reduce(count, Sum<int>{}, MarkTuning::kThreads);
  if (threadIdx.x == 0) marks.ends[tile] = count;
}

// An inclusive sum, in place. Each warp takes a run of counts, 32 at a time so that loads coalesce.
__global__ void __launch_bounds__(MarkTuning::kScanThreads)
    accumulate(int64_t* counts, int64_t size) {
  constexpr int kCounts = MarkTuning::kCountsPerThread;
  const int own = (threadIdx.x - lane_id()) * kCounts + lane_id();
  int64_t carry = 0;
  for (int64_t base = 0; base < size; base += MarkTuning::kScanThreads * kCounts) {
    int64_t* run = counts + base + own;
    const int64_t left = size - base - own;
    int sums[kCounts];
#pragma unroll
    for (int k = 0; k < kCounts; ++k) sums[k] = k * kWarpSize < left ? run[k * kWarpSize] : 0;

    int warp_total = 0;
#pragma unroll
    for (int k = 0; k < kCounts; ++k) {
      sums[k] = warp_total + warp_inclusive_scan(sums[k], Sum<int>{});
      warp_total = __shfl_sync(kAllLanes, sums[k], kWarpSize - 1);
    }
    const auto [before, total] = block_scan(lane_id() == kWarpSize - 1 ? warp_total : 0, Sum<int>{},
                                            MarkTuning::kScanThreads);

#pragma unroll
    for (int k = 0; k < kCounts; ++k) {
      if (k * kWarpSize < left) run[k * kWarpSize] = carry + before + sums[k];
    }
    carry += total;
    __syncthreads();
  }
}

}  // namespace

cudaError_t mark(const uint8_t* mask, const Layout<1>& layout, const Marks& marks,
                 cudaStream_t stream) {
  const bool aligned = misalignment(mask) == 0;
  const int64_t fetchable = aligned ? layout.count : layout.count - kPackBytes;
  const int64_t packed_tiles = layout.is_contiguous(0) ? fetchable / Marks::kTile : 0;
  CUDACOURSE_TRY(launch(aligned ? mark_tiles<true> : mark_tiles<false>,
                        {marks.tiles, MarkTuning::kThreads}, stream, mask, layout, packed_tiles,
                        marks));
  if (marks.tiles == 1) return cudaSuccess;
  return launch(accumulate, {1, MarkTuning::kScanThreads}, stream, marks.ends, marks.tiles);
}

}  // namespace cudacourse::kernels
