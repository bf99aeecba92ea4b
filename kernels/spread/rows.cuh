// Spreads over rows: lines whose elements are adjacent in memory.
//
// A group of 1 to 256 threads copies one part of a row into shared memory, and writes its results
// from there in aligned packs. So memory is read once and written once, which is the limit. A
// softmax first reduces the part in between. A row that is too long for one block is held by a
// cluster of them, which send each other their totals.
//
// For example, a row of 131,072 bfloat16 is eight parts of 32 KiB, each with a block of 256
// threads. Thread 3 of the second block reduces elements 16,408 to 16,415 and every 256th pack
// after those. All 2,048 threads end up with the row's total. If the output is aligned, that thread
// then writes the same packs.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/spread/cluster.cuh"
#include "kernels/spread/given.cuh"
#include "kernels/spread/plan.h"
#include "kernels/spread/shared_row.cuh"

namespace cudacourse::kernels::spread {

// One thread's total. Packs count from the part's first element, whatever its address.
template <class T, class Op>
__device__ auto reduce_part(const std::array<SharedRow<T>, size_t{Op::kInputs}>& rows, int length,
                            int thread, int group, const Op& op) {
  constexpr int kPack = kPackSize<T>, kPacks = sizeof(T) == 2 ? 2 : 4;
  const auto reduction = op.reduction();
  auto total = reduction.identity();
#pragma unroll 1
  for (int first = thread; first * kPack < length; first += kPacks * group) {
    reduce::RegisterBatch<Acc<T>, kPacks * kPack, Op::kInputs> batch;
    const auto fill = [&](bool is_full) {
#pragma unroll
      for (int k = 0; k < kPacks; ++k) {
        const int index = first + k * group, left = length - index * kPack;
#pragma unroll
        for (int n = 0; n < Op::kInputs; ++n) {
          const auto pack = rows[n].pack(0, is_full || left > 0 ? index : first);
#pragma unroll
          for (int i = 0; i < kPack; ++i)
            batch.values[n][k * kPack + i] = is_full || i < left ? pack[i] : Op::padding();
        }
      }
    };
    (first + (kPacks - 1) * group + 1) * kPack <= length ? fill(true) : fill(false);
    total = reduction(total, reduction.of(batch, nullptr));
  }
  return total;
}

// Blocks that load must keep memory busy while the others compute. There are registers for a fifth
// only if the formula has one input of 4 bytes.
template <class Op>
constexpr int kResidentBlocks =
    resident_blocks(Op::kInputs * sizeof(typename Op::Element) == 4 ? 5 : 4, kMostRowThreads);

template <class In, class Out, class Op>
__global__ void __launch_bounds__(kMostRowThreads, kResidentBlocks<Op>)
    spread_rows(const __grid_constant__ Spread spread, const __grid_constant__ Plan plan, Op op) {
  using A = typename Op::Element;
  constexpr int kPack = kPackSize<In>;
  const int group = 1 << plan.group_bits, thread = threadIdx.x & (group - 1);
  const Part part = plan.row_part(spread, global_thread());
  const Spread::Offsets at = spread.lines.offsets(part.line);
  const Given<A> given{spread, at, part.first};
  const bool is_wanted = op.wants(given);

  std::array<SharedRow<In>, Op::kInputs> rows;
  uint4* room =
      dynamic_shared<uint4>() + (threadIdx.x >> plan.group_bits) * Op::kInputs * plan.words;
#pragma unroll
  for (int n = 0; n < Op::kInputs; ++n) {
    const In* data = static_cast<const In*>(spread.in[n].data) + at[n] + part.first;
    rows[n].start(room + n * plan.words, plan.slack, data, is_wanted ? part.length : 0, thread,
                  group);
  }
  __pipeline_commit();
  const bool reduces = kCanReduce<Op> && spread.reduces;
  typename Op::Line line{};
  if (!reduces) line = op.line(given);
  const bool in_cluster = kCanReduce<Op> && plan.grid.cluster > 1;
  if (in_cluster) join_cluster();
  __pipeline_wait_prior(0);
  __syncthreads();

  if constexpr (kCanReduce<Op>) {
    if (reduces) {
      const auto reduction = op.reduction();
      auto total = reduce_part(rows, part.length, thread, group, op);
      total = block_all_reduce(total, reduction, group);
      if (in_cluster) total = cluster_all_reduce(total, reduction, plan.grid.cluster);
      line = op.line_of(total);
    }
  }

  // Whole packs lie between a head and a tail of single elements.
  Out* out = static_cast<Out*>(spread.out.data) + at[Spread::kOut] + part.first;
  const int head = min(elements_to_alignment(out), part.length);
  const int packs = (part.length - head) / kPack;
  const auto result = [&](const std::array<A, Op::kInputs>& inputs, int i) {
    return is_wanted ? op.at(line, inputs, i) : 0;
  };
#pragma unroll 2
  for (int index = thread; index < packs; index += group) {
    std::array<A, Op::kInputs> inputs[kPack];
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      const auto pack = rows[n].pack(head, index);
#pragma unroll
      for (int i = 0; i < kPack; ++i) inputs[i][n] = pack[i];
    }
    const int first = head + index * kPack;
    std::array<A, kPack> results;
#pragma unroll
    for (int i = 0; i < kPack; ++i) results[i] = result(inputs[i], first + i);
    store_as(out + first, results);
  }
#pragma unroll 1
  for (int edge = thread; edge < part.length - packs * kPack; edge += group) {
    const int i = edge < head ? edge : edge + packs * kPack;
    std::array<A, Op::kInputs> inputs;
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = rows[n].at(i);
    out[i] = cast<Out>(result(inputs, i));
  }
}

}  // namespace cudacourse::kernels::spread
