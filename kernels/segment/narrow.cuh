// Reduces segments of narrow rows, through shared memory.
//
// A block takes the tiles of a span in turn (plan.h). While a tile's rows are on their way, it
// labels the last entry of each segment with that segment's slot. Each thread then walks down one
// column of its part of the tile. At a label it puts its Value in that slot, and what it is left
// with at the end is its tail. A segment's total is its slot and the tails of the earlier parts
// that it runs through. The segment that a tile leaves open is carried into the next.
//
// For example, take segments of 2, 5 and 2 entries, in parts of three: [a a b | b b b | b c c].
// Part 0 fills slot a, and has a tail of one b. Part 1 has only a tail. Part 2 fills slots b and c.
// The total of b is then the two tails and its slot.
//
// The limit is memory bandwidth, or instructions for rows of a few bytes.
#pragma once

#include <cuda_pipeline.h>

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/segment/leftovers.cuh"
#include "kernels/segment/terms.h"
#include "kernels/segment/tile.cuh"

namespace cudacourse::kernels::segment {

// Where the rows of a tile start in global memory, if they are one run of it.
template <class T>
__device__ const T* run_of(const Problem& problem, const Plan& plan, const Share& share,
                           const Tile& tile) {
  const int64_t first = tile.first.entry * plan.chunks.width - share.column;
  return static_cast<const T*>(problem.in[0].data) + first + share.offsets[Problem::kIn];
}

// Their copy lies as far into its first pack as they do.
template <class T>
__device__ T* copied_rows(const Problem& problem, const Plan& plan, const Share& share,
                          const Tile& tile) {
  return tile.array<T>(tile.memory.rows + misalignment(run_of<T>(problem, plan, share, tile)));
}

// Starts to copy the aligned packs that hold a run of bytes. Nothing after it is read.
__device__ inline void start_copy(const void* run, int bytes, char* to) {
  if (bytes == 0) return;
  const int end = misalignment(run) + bytes, whole = end & -kPackBytes;
  const char* from = static_cast<const char*>(run) - misalignment(run);
  for (int at = threadIdx.x * kPackBytes; at < whole; at += kThreads * kPackBytes) {
    __pipeline_memcpy_async(to + at, from + at, kPackBytes);
  }
  __pipeline_commit();
  if (const int at = whole + kThreads - 1 - threadIdx.x; at < end) to[at] = from[at];
}

// Here neighbouring parts take neighbouring entries, so that their loads coalesce.
template <class Term, class A>
__device__ void compute_terms(const Problem& problem, const Plan& plan, const Share& share,
                              const Tile& tile) {
  constexpr int kBatch = 4;
  A* terms = tile.array<A>(tile.memory.rows) + share.column;
  for (int first = share.part; share.has_work && first < tile.entries;
       first += kBatch * plan.parts) {
    const auto entry = [&](int k) {
      return tile.first.entry + min(first + k * plan.parts, tile.entries - 1);
    };
    int64_t rows[kBatch];
    A batch[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) rows[k] = row_of(problem, entry(k));
    with_stored_type<Types, A>(problem.in[0].dtype, [&]<class T>() {
    // Row 0 stands in for a missing one, so that no load is behind a branch.
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        const int64_t row = max(rows[k], int64_t{0});
        batch[k] = Term::template along<T>(problem, row, entry(k), {share.offsets})(0, true);
      }
    });
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int e = first + k * plan.parts;
      if (problem.weights.data != nullptr)
        batch[k] = weighted(batch[k], weight_of<Types, A>(problem, entry(k)), problem.is_gradient);
      if (e < tile.entries) terms[e * plan.chunks.width] = rows[k] < 0 ? 0 : batch[k];
    }
  }
}

// Goes down this thread's column of its part of the tile's rows, and returns its tail.
template <class Op, class T>
__device__ auto walk(const Op& op, const Plan& plan, const Share& share, const Tile& tile,
                     const T* rows) {
  using A = typename Op::Element;
  using Value = typename Op::Value;
  constexpr int kBatch = 4;
  int e = share.part * plan.part_length;
  const int end = share.has_work ? min(e + plan.part_length, tile.entries) : 0;
  const char* cell = reinterpret_cast<const char*>(rows + share.column) + e * plan.pitch;
  char* slots = opaque_shared(dynamic_shared<char>(), share.column * sizeof(Value));
  Value value = Op::identity();
  const auto take = [&]<int kCount>() {
    // The loads come first, since the compiler cannot move one past a store to a slot.
    int labels[kCount];
    T cells[kCount];
#pragma unroll
    for (int k = 0; k < kCount; ++k, cell += plan.pitch) {
      labels[k] = tile.labels()[e + k];
      cells[k] = *reinterpret_cast<const T*>(cell);
    }
#pragma unroll
    for (int k = 0; k < kCount; ++k, ++e) {
      value = with_term(op, value, cast<A>(cells[k]), tile.first.entry + e);
      if (labels[k] == 0) continue;
      *reinterpret_cast<Value*>(slots + labels[k]) = std::exchange(value, Op::identity());
    }
  };
#pragma unroll 2
  while (e + kBatch <= end) take.template operator()<kBatch>();
#pragma unroll 1
  while (e < end) take.template operator()<1>();
  return value;
}

// Fills the tile's slots and the threads' tails. The rows are copied as T, or if that is void their
// terms are computed.
template <class Term, class T, class Op>
__device__ void reduce_parts(const Op& op, const Problem& problem, const Plan& plan,
                             const Share& share, const Tile& tile) {
  using A = typename Op::Element;
  using Value = typename Op::Value;
  auto* rows = tile.array<std::conditional_t<std::is_void_v<T>, A, T>>(tile.memory.rows);
  if constexpr (std::is_void_v<T>) {
    compute_terms<Term, A>(problem, plan, share, tile);
  } else {
    start_copy(run_of<T>(problem, plan, share, tile), tile.entries * plan.pitch,
               tile.array<char>(tile.memory.rows));
    rows = copied_rows<T>(problem, plan, share, tile);
  }
  tile.prepare(problem.segments);
  __syncthreads();
  tile.label_ends<Value>(plan);
  __pipeline_wait_prior(0);
  __syncthreads();
  dynamic_shared<Value>()[threadIdx.x] = walk(op, plan, share, tile, rows);
  __syncthreads();
}

// The Value of all that a slot's segment has in the tile, in this thread's column.
template <class Op>
__device__ auto total_of(const Op& op, const Plan& plan, const Share& share, const Tile& tile,
                         int slot) {
  const auto [begin, end] = tile.entries_of(slot);
  if (begin >= end) return Op::identity();
  const auto* tails = dynamic_shared<typename Op::Value>() + share.column;
  // Exact for such small numbers, and far cheaper than a division.
  const auto part_of = [&](int e) { return __float2int_rz((e + 0.5F) * plan.parts_per_entry); };
  const auto tail = [&](int part) { return tails[part * plan.chunks.width]; };
  auto total = tile.slot<typename Op::Value>(plan, slot)[share.column];
  if (const int first = part_of(begin), last = part_of(end - 1); first < last)
    total = op(join_range<8>(op, first, last, 1, tail), total);
  return total;
}

// Calls finish(tile, slot, total) for each segment that ends in the span, but for its head. All
// threads call then(tile, has_head) after each tile, with no barrier between the two.
template <class Term, class T, class Op, class Finish, class Then>
__device__ void reduce_span(const Op& op, const Problem& problem, const Plan& plan,
                            const Share& share, Leftovers<typename Op::Value> left, Finish finish,
                            Then then) {
  const int64_t own = share.span * problem.columns.count + share.chunk.first + share.column;
  auto carry = Op::identity();  // in part 0
  int64_t headed = -1;
  await_earlier_kernels();
  for_each_tile(problem, plan, share.span, [&](const Tile& tile) {
    reduce_parts<Term, T>(op, problem, plan, share, tile);
    const bool has_head = headed < 0 && tile.ends > 0 && share.span > 0;
    if (has_head) headed = tile.first.segment;
    // Part 0 takes the first slot and, after its others, the open one.
    const int past = share.part == 0 ? tile.ends + plan.parts : tile.ends;
    for (int next = share.part; share.has_work && next < past; next += plan.parts) {
      const int slot = min(next, tile.ends);
      auto value = total_of(op, plan, share, tile, slot);
      if (slot == 0) value = op(carry, value);
      if (slot == tile.ends) {
        carry = value;
      } else if (slot == 0 && has_head) {
        left.heads[own] = value;
      } else {
        finish(tile, slot, value);
      }
    }
    then(tile, has_head);
  });
  if (plan.spans == 1) return;
  if (share.has_work && share.part == 0) left.tails[own] = carry;
  if (threadIdx.x == 0 && share.chunk.first == 0) left.headed[share.span] = headed;
}

template <class Value, class T>
constexpr int kResidentTiles = sizeof(Value) > 8   ? 3
                               : std::is_void_v<T> ? 4
                                                   : 5;

template <class Op, class Term, class T>
__global__ void __launch_bounds__(kThreads,
                                  resident_blocks(kResidentTiles<typename Op::Value, T>, kThreads))
    reduce_narrow(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                  const Op op, Leftovers<typename Op::Value> left) {
  const Share share(problem, plan);
  const auto store = [&](const Tile& tile, int slot, typename Op::Value total) {
    const auto [begin, end] = tile.entries_of(slot);
    const int64_t length = end - begin + (slot == 0 ? tile.earlier : 0);
    problem.finish<Types, 1>(op, {total}, tile.first.segment + slot, length,
                             share.offsets[Problem::kOut]);
  };
  reduce_span<Term, T>(op, problem, plan, share, left, store, [](const Tile&, bool) {});
}

}  // namespace cudacourse::kernels::segment
