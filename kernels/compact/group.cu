// A stable counting sort: one pass for each 9 bits of the keys, low digit first.
//
// Each value of the digit has a bucket in the output. In a pass, each block owns a run of the
// input. It counts its digits; a scan across the blocks says where each one's part of each bucket
// starts; and the block then sorts its run tile by tile. Ballots rank a warp's equal digits in
// order, so no atomic decides a position. A tile is sorted in shared memory first, which makes each
// bucket's stores coalesce. The limit is the latency of those steps within a tile.
//
// For example, warp 1 has items 256 to 511 of a tile of 4,096, and its lane 3 has 259, 291, ...,
// 483. If items 256 to 259 have the digits 2, 2, 0, 2, then 259 has rank 2 in its warp. If the tile
// has 100 items with lower digits, and warp 0 has seven 2s, it goes to sorted[100 + 7 + 2].
#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/common/types.cuh"
#include "kernels/compact/group.h"

namespace cudacourse::kernels::compact {
namespace {

constexpr int kDigitBits = 9;
constexpr int kThreads = 1 << kDigitBits;  // also the most buckets, and the most blocks
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kRounds = 8;  // items for each thread in a tile
constexpr int kTile = kRounds * kThreads;
constexpr int kBlocksPerMultiprocessor = 2;

// An item has an element's position in its high bits, and its group in the low ones.
using Item = uint64_t;

struct Pass {
  Grouping grouping;
  int64_t run;      // items for each block
  int64_t* starts;  // [blocks + 1][buckets]: counts, and then their sums over the earlier blocks
  const Item* in;   // null in the first pass, which makes the items from the keys
  Item* out;
  int group_bits;
  int shift;  // where the digit lies in an item
  int bits;
  int buckets;

  __device__ int digit(Item item) const {
    return static_cast<unsigned>(item) >> shift & ((1 << bits) - 1);
  }

  __device__ int64_t begin() const { return blockIdx.x * run; }
  __device__ int64_t end() const { return least(begin() + run, grouping.count); }
};

// A thread's items of a tile. Each warp has a stretch of the tile, and takes 32 items in a round.
struct OwnItems {
  Item items[kRounds];
  int left;  // from this thread's first item to the end of the tile

  __device__ OwnItems(const Pass& pass, int64_t tile) {
    const int own = (threadIdx.x - lane_id()) * kRounds + lane_id();
    left = least(pass.end() - tile, kTile) - own;
    if (pass.in != nullptr) {
      load(pass.in + tile + own, 1);
      return;
    }
    const Grouping& g = pass.grouping;
    Types::integers(g.keys.dtype, [&]<class T>() {
      load(static_cast<const T*>(g.keys.data) + (tile + own) * g.stride, g.stride);
    });
#pragma unroll
    for (int k = 0; k < kRounds; ++k) {
      items[k] =
          static_cast<Item>(tile + own + k * kWarpSize) << pass.group_bits | g.group_of(items[k]);
    }
  }

  __device__ bool has(int k) const { return k * kWarpSize < left; }

 private:
  template <class T>
  __device__ void load(const T* first, int64_t stride) {
    T values[kRounds];
#pragma unroll
    for (int k = 0; k < kRounds; ++k) {
      values[k] = has(k) ? *first : T{};
      first = opaque(first + kWarpSize * stride);
    }
#pragma unroll
    for (int k = 0; k < kRounds; ++k) items[k] = cast<int64_t>(values[k]);
  }
};

__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor) count_digits(Pass pass) {
  unsigned* counts = dynamic_shared<unsigned>();
  counts[threadIdx.x] = 0;
  __syncthreads();
  await_earlier_kernels();
#pragma unroll 1
  for (int64_t tile = pass.begin(); tile < pass.end(); tile += kTile) {
    const OwnItems own(pass, tile);
#pragma unroll
    for (int k = 0; k < kRounds; ++k) {
      if (own.has(k)) atomicAdd(counts + pass.digit(own.items[k]), 1);
    }
  }
  __syncthreads();
  if (threadIdx.x < pass.buckets) {
    pass.starts[blockIdx.x * pass.buckets + threadIdx.x] = counts[threadIdx.x];
  }
}

// A block for each bucket, and a thread for each block of the other two kernels.
__global__ void __launch_bounds__(kThreads) scan_counts(Pass pass, int blocks) {
  await_earlier_kernels();
  int64_t* column = pass.starts + blockIdx.x;
  const int64_t count = threadIdx.x < blocks ? column[threadIdx.x * pass.buckets] : 0;
  const auto [before, total] = block_scan(count, Sum<int64_t>{}, kThreads);
  if (threadIdx.x < blocks) column[threadIdx.x * pass.buckets] = before;
  if (threadIdx.x == 0) column[blocks * pass.buckets] = total;
}

struct SortShared {
  Item sorted[kTile];
  int64_t shifts[kThreads];            // for each bucket, from an index of `sorted` to one of `out`
  uint16_t tallies[kWarps][kThreads];  // for each warp and bucket: a count, and then a start
};

// Gives each item its rank among the warp's items of that digit, and leaves their counts in
// `tally`.
__device__ void rank_in_warp(const Pass& pass, const OwnItems& own, uint16_t* tally,
                             int (&ranks)[kRounds]) {
  for (int bucket = lane_id(); bucket < pass.buckets; bucket += kWarpSize) tally[bucket] = 0;
  // The lanes whose digit is the same: those that agree on every bit.
  unsigned peers[kRounds];
#pragma unroll
  for (int k = 0; k < kRounds; ++k) peers[k] = __ballot_sync(kAllLanes, own.has(k));
  for (unsigned bit = 1U << pass.shift; bit < 1U << (pass.shift + pass.bits); bit *= 2) {
#pragma unroll
    for (int k = 0; k < kRounds; ++k) {
      const bool set = (own.items[k] & bit) != 0;
      const unsigned votes = __ballot_sync(kAllLanes, set);
      peers[k] &= set ? votes : ~votes;
    }
  }
#pragma unroll
  for (int k = 0; k < kRounds; ++k) {
    uint16_t& count = tally[pass.digit(own.items[k])];
    __syncwarp();
    ranks[k] = count + __popc(peers[k] & ((1U << lane_id()) - 1));
    __syncwarp();
    if (peers[k] >> lane_id() == 1) count = ranks[k] + 1;  // the last of the peers
  }
}

// Each thread takes one bucket. Turns the warps' counts for it into their starts in the sorted
// tile, and returns the bucket's own start and count.
__device__ std::pair<int, int> lay_out_tile(const Pass& pass, SortShared& shared) {
  const bool used = threadIdx.x < pass.buckets;
  int count = 0;
  if (used) {
    for (const auto& tally : shared.tallies) count += tally[threadIdx.x];
  }
  const int start = block_scan(count, Sum<int>{}, kThreads).before;
  if (used) {
    int next = start;
    for (auto& tally : shared.tallies) next += std::exchange(tally[threadIdx.x], next);
  }
  return {start, count};
}

// Where this block's part of this thread's bucket starts in the output.
__device__ int64_t bucket_start(const Pass& pass) {
  const auto read = [&](int block) {
    return threadIdx.x < pass.buckets ? pass.starts[block * pass.buckets + threadIdx.x] : 0;
  };
  const int64_t earlier_blocks = read(blockIdx.x);
  return block_scan(read(gridDim.x), Sum<int64_t>{}, kThreads).before + earlier_blocks;
}

// With one block, this needs neither of the kernels above. The last pass drops the group's bits
// from each item, which leaves its position. `offsets` may be null.
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    sort_tiles(Pass pass, int dropped_bits, int64_t* offsets) {
  SortShared& shared = *dynamic_shared<SortShared>();
  uint16_t* tally = shared.tallies[threadIdx.x / kWarpSize];
  await_earlier_kernels();
  int64_t next = gridDim.x > 1 ? bucket_start(pass) : 0;
  int64_t tile = pass.begin();
  do {
    const OwnItems own(pass, tile);
    int ranks[kRounds];
    rank_in_warp(pass, own, tally, ranks);
    __syncthreads();

    const auto [start, count] = lay_out_tile(pass, shared);
    if (gridDim.x == 1) next = start;
    if (offsets != nullptr && tile == 0 && threadIdx.x < pass.buckets) offsets[threadIdx.x] = next;
    shared.shifts[threadIdx.x] = next - start;
    next += count;
    __syncthreads();

#pragma unroll
    for (int k = 0; k < kRounds; ++k) {
      if (own.has(k)) shared.sorted[tally[pass.digit(own.items[k])] + ranks[k]] = own.items[k];
    }
    __syncthreads();

    const int length = least(pass.end() - tile, kTile);
#pragma unroll 4
    for (int i = threadIdx.x; i < length; i += kThreads) {
      const Item item = shared.sorted[i];
      pass.out[shared.shifts[pass.digit(item)] + i] = item >> dropped_bits;
    }
    tile += kTile;
  } while (tile < pass.end());
}

// After several passes, each group finds its start by a binary search of the order.
__global__ void find_offsets(Grouping g) {
  await_earlier_kernels();
  const int64_t group = global_thread();
  if (group > g.num_keys) return;
  int64_t low = 0;
  for (int64_t high = g.count; low < high;) {
    const int64_t middle = (low + high) / 2;
    const auto key = Types::load<int64_t>(g.keys.data, g.keys.dtype, g.order[middle] * g.stride);
    if (g.group_of(key) < group) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  g.offsets[group] = low;
}

struct Plan {
  int bits;  // of a group
  int passes;
  int64_t run;
  int blocks;

  explicit Plan(const Grouping& g)
      : bits(std::bit_width(static_cast<unsigned>(g.num_keys))),
        passes(std::max<int>(ceil_div(bits, kDigitBits), 1)) {
    const int64_t tiles = std::max<int64_t>(ceil_div(g.count, kTile), 1);
    const int64_t most = least(kBlocksPerMultiprocessor * current_card().multiprocessors, kThreads);
    run = ceil_div(tiles, most) * kTile;
    blocks = ceil_div(tiles * kTile, run);
  }

  int64_t starts() const { return blocks > 1 ? (blocks + 1) * kThreads : 0; }
};

cudaError_t run_pass(const Pass& pass, int blocks, int dropped_bits, int64_t* offsets,
                     cudaStream_t stream) {
  if (blocks > 1) {
    CUDACOURSE_TRY(launch(count_digits,
                          dependent_launch(blocks, kThreads, kThreads * sizeof(unsigned)), stream,
                          pass));
    CUDACOURSE_TRY(
        launch(scan_counts, dependent_launch(pass.buckets, kThreads), stream, pass, blocks));
  }
  return launch(sort_tiles, dependent_launch(blocks, kThreads, sizeof(SortShared)), stream, pass,
                dropped_bits, offsets);
}

}  // namespace

size_t group_scratch_bytes(const Grouping& g) {
  const Plan plan(g);
  return (plan.starts() + (plan.passes > 1 ? g.count : 0)) * sizeof(int64_t);
}

cudaError_t group(const Grouping& g, void* scratch, cudaStream_t stream) {
  const Plan plan(g);
  auto* starts = static_cast<int64_t*>(scratch);
  // The passes write the order and the scratch by turns, so that the last one writes the order.
  Item* const buffers[] = {reinterpret_cast<Item*>(g.order),
                           reinterpret_cast<Item*>(starts + plan.starts())};
  Pass pass{.grouping = g, .run = plan.run, .starts = starts, .group_bits = plan.bits};
  for (int left = plan.passes - 1; left >= 0; --left) {
    pass.in = std::exchange(pass.out, buffers[left % 2]);
    pass.shift += pass.bits;
    pass.bits = (plan.bits - pass.shift) / (left + 1);
    pass.buckets = left > 0 ? 1 << pass.bits : (g.num_keys >> pass.shift) + 1;
    CUDACOURSE_TRY(run_pass(pass, plan.blocks, left > 0 ? 0 : plan.bits,
                            plan.passes == 1 ? g.offsets : nullptr, stream));
  }
  if (plan.passes == 1) return cudaSuccess;
  const Grid groups = thread_for_each(g.num_keys + 1);
  return launch(find_offsets, dependent_launch(groups.blocks, groups.threads.x), stream, g);
}

}  // namespace cudacourse::kernels::compact
