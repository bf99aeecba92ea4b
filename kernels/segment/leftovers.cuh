// Finishes the segments that run through several spans.
//
// Such a segment has left a tail in each span but its last, and a head in that one. A warp takes
// one column of 32 spans. Each lane joins the few tails before its own span's head, and then the
// whole warp joins each long run of them. There is little to read, so the time is that of a launch.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/segment/search.cuh"

namespace cudacourse::kernels::segment {

// The Values are indexed by span and column.
template <class Value>
struct Leftovers {
  Value* heads;     // of a span's entries in a segment that ends there, but began earlier
  Value* tails;     // of its entries in the segment that it leaves open
  int64_t* headed;  // for each span, the segment of its head, or -1

  static size_t bytes(const Problem& problem, const Plan& plan) {
    const size_t each = 2 * problem.columns.count * sizeof(Value) + sizeof(int64_t);
    return plan.spans > 1 ? plan.spans * each : 0;
  }

  Leftovers(const Problem& problem, const Plan& plan, void* scratch)
      : heads(static_cast<Value*>(scratch)),
        tails(heads + (plan.spans > 1 ? plan.spans * problem.columns.count : 0)),
        headed(reinterpret_cast<int64_t*>(tails + (tails - heads))) {}
};

// Combines every `step`-th of the Values value(i), from `begin` to `end`.
template <int kBatch, class Op, class Index, class Read>
__device__ auto join_range(const Op& op, Index begin, Index end, int step, Read value) {
  auto total = Op::identity();
  for (; begin + (kBatch - 1) * step < end; begin += kBatch * step) {
    reduce::RegisterBatch<typename Op::Value, kBatch, 1> batch;
#pragma unroll
    for (int k = 0; k < kBatch; ++k) batch.values[0][k] = value(begin + k * step);
    total = op(total, reduce::reduce_elements(batch, op));
  }
#pragma unroll 1
  for (; begin < end; begin += step) total = op(total, value(begin));
  return total;
}

constexpr int kLeftoverWarps = 8;

template <class Op>
__global__ void __launch_bounds__(kLeftoverWarps* kWarpSize)
    finish_heads(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                 const Op op, Leftovers<typename Op::Value> left, Divider width) {
  constexpr int kBatch = 8, kMostForOneLane = 8;
  int64_t group = global_thread() / kWarpSize;
  const int64_t column = width.divmod(group), span = group * kWarpSize + lane_id();
  await_earlier_kernels();
  const int64_t s = span < plan.spans ? left.headed[span] : -1;
  if (__all_sync(kAllLanes, s < 0)) return;
  const Segments& segments = problem.segments;
  const int64_t first = s < 0 ? span : plan.path.first_stretch(segments, s, plan.span_cost());
  const auto tail = [&](int64_t other) { return left.tails[other * width.divisor() + column]; };

  const bool is_long = span - first > kMostForOneLane;
  auto value = join_range<kBatch / 2>(op, is_long ? span : first, span, 1, tail);
  for (unsigned lanes = __ballot_sync(kAllLanes, is_long); lanes != 0; lanes &= lanes - 1) {
    const int lane = __ffs(lanes) - 1;
    const int64_t begin = shuffle_from(first, lane) + lane_id(), end = shuffle_from(span, lane);
    const auto part = join_range<kBatch>(op, begin, end, kWarpSize, tail);
    const auto joined = shuffle_from(warp_reduce(part, op), 0);
    if (lane == lane_id()) value = joined;
  }
  if (s < 0) return;
  value = op(value, left.heads[span * width.divisor() + column]);
  problem.finish<Types, 1>(op, {value}, s, segments.start(s + 1) - segments.start(s),
                           problem.columns.offsets(column)[Problem::kOut]);
}

template <class Op>
cudaError_t launch_finish_heads(const Problem& problem, const Plan& plan, const Op& op,
                                Leftovers<typename Op::Value> left, cudaStream_t stream) {
  const int64_t warps = ceil_div(plan.spans, kWarpSize) * problem.columns.count;
  const Grid grid = dependent_launch(ceil_div(warps, kLeftoverWarps), kLeftoverWarps * kWarpSize);
  return launch(finish_heads<Op>, grid, stream, problem, plan, op, left,
                Divider(problem.columns.count));
}

}  // namespace cudacourse::kernels::segment
