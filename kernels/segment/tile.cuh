// What the reductions and the spreads of segments share: finding a block's tiles (plan.h), and
// labelling each entry of a tile with its segment.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/segment/plan.h"
// After the others, as it asks.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::segment {

// The share of a block, and of a thread within it. Neighbouring threads have neighbouring columns.
// With 64 columns, for example, thread 70 has column 6 in part 1 of 4.
struct Share {
  int64_t span;
  Chunks::Chunk chunk;
  int part;
  int column;  // within the chunk
  bool has_work;
  Problem::Offsets offsets;  // of that column

  __device__ Share(const Problem& problem, const Plan& plan)
      : span(blockIdx.x / static_cast<unsigned>(plan.chunks.count)),
        chunk(plan.chunks.at(problem, blockIdx.x % static_cast<unsigned>(plan.chunks.count))),
        part(threadIdx.x / plan.chunks.width),
        column(threadIdx.x % plan.chunks.width),
        has_work(part < plan.parts && column < chunk.width),
        offsets(problem.columns.offsets(chunk.first + min(column, chunk.width - 1))) {}
};

// Slot k of a tile is for segment first.segment + k.
struct Tile {
  Place first;
  int entries;
  int ends;
  TileMemory memory;

  template <class T>
  __device__ T* array(int start) const {
    return reinterpret_cast<T*>(dynamic_shared<char>() + start);
  }
  __device__ Label* labels() const { return array<Label>(memory.labels); }
  __device__ int64_t* lengths() const { return array<int64_t>(memory.lengths); }
};

// Calls visit(tile) for each tile of a span. One thread searches for each boundary, all at once.
template <class Visit>
__device__ void for_each_tile(const Problem& problem, const Plan& plan, int64_t span, Visit visit) {
  __shared__ Place boundaries[kMostTilesInSpan + 1];
  if (threadIdx.x <= plan.tiles_in_span) {
    const int64_t cost = span * plan.span_cost() + threadIdx.x * plan.tile_cost;
    boundaries[threadIdx.x] = plan.path.locate(problem.segments, cost);
  }
#pragma unroll 1
  for (int t = 0; t < plan.tiles_in_span; ++t) {
    __syncthreads();
    const Place first = boundaries[t], last = boundaries[t + 1];
    const int64_t entries = last.entry - first.entry, ends = last.segment - first.segment;
    if (entries < 0 || !plan.holds(entries, ends)) {
      assert(threadIdx.x > 0 && "cudacourse: offsets must ascend");
      return;
    }
    visit(Tile{first, static_cast<int>(entries), static_cast<int>(ends),
               TileMemory(plan, problem.has_order(), entries, ends)});
  }
}

// Each segment marks its first entry with its slot, and a running maximum fills in the others:
// the marks [0 0 1 0 0 4 0] become [0 0 1 1 1 4 4]. Segments 2 and 3 were empty.
// Every slot must be 0 before a barrier that precedes this call, and a barrier must follow it.
__device__ inline void label_entries(const Segments& segments, const Tile& tile) {
  Label* labels = tile.labels();
  for (int slot = threadIdx.x; slot <= tile.ends; slot += kThreads) {
    const int64_t s = tile.first.segment + slot;
    if (s == segments.count()) break;
    const int64_t from = segments.offset(s), to = segments.offset(s + 1);
    assert(from <= to && "cudacourse: offsets must ascend");
    const int64_t start = segments.clamped(from), length = segments.clamped(to) - start;
    if (slot < tile.ends) tile.lengths()[slot] = length;
    const int64_t entry = start - tile.first.entry;
    if (length > 0 && within(entry, tile.entries)) labels[entry].slot = slot;
  }
  __syncthreads();

  const int each = (tile.entries + kThreads - 1) / kThreads | 1;  // odd, to spread over the banks
  const int begin = threadIdx.x * each, end = min(begin + each, tile.entries);
  int slot = 0;
  for (int e = begin; e < end; ++e) slot = max(slot, labels[e].slot);
  slot = max(block_scan(slot, Max<int>{}, kThreads).before, 0);
  for (int e = begin; e < end; ++e) labels[e].slot = slot = max(slot, labels[e].slot);
}

}  // namespace cudacourse::kernels::segment
