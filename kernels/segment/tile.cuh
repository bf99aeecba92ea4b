// How a block goes through the tiles of its span (plan.h), for narrow reductions and for spreads.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/segment/search.cuh"

namespace cudacourse::kernels::segment {

// The share of a block, and of a thread within it. Neighbouring threads have neighbouring columns.
// With 8 columns, for example, thread 22 has column 6 in part 2 of 32.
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
  int64_t earlier;  // entries that the first segment has before the tile
  int entries;
  int ends;
  TileMemory memory;

  template <class T>
  __device__ T* array(int start) const {
    return reinterpret_cast<T*>(dynamic_shared<char>() + start);
  }
  __device__ Label* labels() const { return array<Label>(memory.labels); }
  __device__ int* starts() const { return array<int>(memory.starts); }

  // A slot has a T for each column.
  template <class T>
  static __device__ int slot_start(const Plan& plan, int k) {
    return (kThreads + k * plan.chunks.width) * sizeof(T);
  }
  template <class T>
  __device__ T* slot(const Plan& plan, int k) const {
    return array<T>(slot_start<T>(plan, k));
  }

  // Reads the starts, and sets every label to 0. A barrier must follow.
  __device__ void prepare(const Segments& segments) const {
    for (int k = threadIdx.x + 1; k <= ends; k += kThreads) {
      const int64_t start = checked_start(segments, first.segment + k) - first.entry;
      expect_in_order(within(start, entries + 1));
      starts()[k] = start;
    }
    if (threadIdx.x == 0) starts()[0] = 0, starts()[ends + 1] = entries;
    for (int at = memory.labels + threadIdx.x * kPackBytes; at < memory.rows;
         at += kThreads * kPackBytes) {
      *array<uint4>(at) = {};
    }
  }

  // The entries that a slot's segment has in the tile.
  __device__ std::pair<int, int> entries_of(int slot) const {
    return {starts()[slot], starts()[slot + 1]};
  }

  // Labels the last entry that each segment has here. It takes a barrier before it and after.
  template <class T>
  __device__ void label_ends(const Plan& plan) const {
    for (int k = threadIdx.x; k <= ends; k += kThreads) {
      const auto [begin, end] = entries_of(k);
      expect_in_order(begin <= end);
      if (begin < end) labels()[end - 1] = slot_start<T>(plan, k);
    }
  }
};

// Calls visit(tile) for each tile of a span, after a barrier. All its boundaries are found at once.
template <class Visit>
__device__ void for_each_tile(const Problem& problem, const Plan& plan, int64_t span, Visit visit) {
  __shared__ Tile tiles[kMostTilesInSpan + 1];
  const int own = min(threadIdx.x / kSearchLanes, plan.tiles_in_span);
  if (threadIdx.x / kWarpSize * (kWarpSize / kSearchLanes) <= plan.tiles_in_span) {
    const int64_t cost = span * plan.span_cost() + own * plan.tile_cost;
    const Place place = locate_together(plan.path, problem.segments, cost);
    if (threadIdx.x == own * kSearchLanes) {
      tiles[own].first = place;
      tiles[own].earlier = place.entry - problem.segments.start(place.segment);
    }
  }
  __syncthreads();
  if (threadIdx.x < plan.tiles_in_span) {
    Tile& tile = tiles[threadIdx.x];
    const Place last = tiles[threadIdx.x + 1].first;
    const int64_t entries = last.entry - tile.first.entry, ends = last.segment - tile.first.segment;
    expect_in_order(entries >= 0 && plan.holds(entries, ends));
    tile.entries = entries;
    tile.ends = ends;
    tile.memory = TileMemory(plan, entries, ends);
  }
#pragma unroll 1
  for (int t = 0; t < plan.tiles_in_span; ++t) {
    __syncthreads();
    visit(Tile(tiles[t]));
  }
}

}  // namespace cudacourse::kernels::segment
