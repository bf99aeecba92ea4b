// Takes a recurrence one step at a time, on the lines where combining its steps has failed (see
// Recurrence in functors.h). So a result is infinite or NaN only if the plain loop makes it so.
//
// A warp has one line. Its lanes load neighbouring steps, and pass them round by shuffle. Every
// lane runs the whole loop, and keeps the results of the steps that it loaded. Each step waits for
// the one before, which is the limit. Usually no line has failed, and the warps return at once.
//
// The gradient of a running product has a loop of its own, in exact_product.h.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/scan/exact_product.h"
#include "kernels/scan/plan.h"

namespace cudacourse::kernels::scan {

struct StepwiseTuning {
  static constexpr int kThreads = 128;
  static constexpr int kRound = 8;  // steps that a lane loads at once
  static constexpr int kMostBlocks = 2048;
};

template <class Op>
__device__ void step_along(const Scan& scan, Segments segments, int64_t parts, int64_t line) {
  using A = typename Op::Element;
  constexpr int kRound = StepwiseTuning::kRound;
  const Scan::Offsets start = scan.lines.offsets(line);
  const A initial = scan.initial_at<Op, Types>(start[Scan::kInitial]);
  typename Op::State state{};
  std::array<A, Op::kOutputs> sums{};

  for (int64_t first = 0; first < scan.length; first += kRound * kWarpSize) {
    const auto position = [&](int k) { return first + k * kWarpSize + lane_id(); };
    const auto offset = [&](int n, int k) { return start[n] + position(k) * scan.strides[n]; };
    std::array<A, Op::kInputs> steps[kRound]{};
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      if (scan.in[n].data == nullptr) continue;
      Types::floats(scan.in[n].dtype, [&]<class T>() {
#pragma unroll
        for (int k = 0; k < kRound; ++k) {
          if (position(k) < scan.length_of(n))
            steps[k][n] = cast<A>(static_cast<const T*>(scan.in[n].data)[offset(n, k)]);
        }
      });
    }
#pragma unroll
    for (int k = 0; k < kRound; ++k) {
      const bool exists = position(k) < scan.length;
      const bool ends = Op::kLooksAhead && exists && segments.ends(position(k));
      const unsigned starts = __ballot_sync(kAllLanes, exists && segments.starts(position(k)));
      if (ends) steps[k].back() = initial;
      std::array<A, Op::kOutputs> own{};
#pragma unroll 8
      for (int lane = 0; lane < kWarpSize; ++lane) {
        if (starts >> lane & 1) state = first_state<Op>(initial);
        const auto step = Op::step(state, shuffle_from(steps[k], lane));
        if (lane == lane_id()) own = step.results;
      }
#pragma unroll
      for (int n = 0; n < Op::kOutputs; ++n) {
        if (!exists || scan.out[n].data == nullptr) continue;
        if (scan.is_summed[n]) {
          if (n != Scan::kOfInitial || ends) sums[n] += own[n];
          continue;
        }
        Types::floats(scan.out[n].dtype, [&]<class T>() {
          static_cast<T*>(scan.out[n].data)[offset(Scan::kOut, k)] = cast<T>(own[n]);
        });
      }
    }
  }
  // The first part gets the sum of the whole line.
#pragma unroll
  for (int n = 1; n < Op::kOutputs; ++n) {
    if (!scan.is_summed[n]) continue;
    const A sum = warp_reduce(sums[n], Sum<A>{});
    for (int64_t part = lane_id(); part < parts; part += kWarpSize)
      static_cast<A*>(scan.out[n].data)[part * scan.lines.count + line] = part == 0 ? sum : 0;
  }
}

// Lane i of a warp looks at every line that is i times the number of warps after the warp's own.
template <class Op>
__global__ void __launch_bounds__(StepwiseTuning::kThreads)
    step_failed_lines(const __grid_constant__ Scan scan, Segments segments, int64_t parts,
                      const uint32_t* failed) {
  await_earlier_kernels();
  const int64_t warps = gridDim.x * (StepwiseTuning::kThreads / kWarpSize);
  for (int64_t first = global_thread() / kWarpSize; first < scan.lines.count;
       first += kWarpSize * warps) {
    const int64_t line = first + lane_id() * warps;
    const bool has_failed = line < scan.lines.count && (failed[line / 32] >> line % 32 & 1);
    if constexpr (kIsProductGradient<Op>) {
      if (has_failed) redo_product_gradient<Types>(scan, segments, line);
    } else {
      for (unsigned lanes = __ballot_sync(kAllLanes, has_failed); lanes != 0; lanes &= lanes - 1)
        step_along<Op>(scan, segments, parts, first + (__ffs(lanes) - 1) * warps);
    }
  }
}

// Bit i of `failed` is for line i.
template <class Op>
cudaError_t redo_stepwise(const Scan& scan, const ScanPlan& plan, Segments segments,
                          const uint32_t* failed, cudaStream_t stream) {
  constexpr int kThreads = StepwiseTuning::kThreads;
  const int64_t blocks =
      least(ceil_div(scan.lines.count, kThreads / kWarpSize), StepwiseTuning::kMostBlocks);
  return launch(step_failed_lines<Op>, dependent_launch(blocks, kThreads), stream, scan, segments,
                plan.sums_of_a_line(), failed);
}

}  // namespace cudacourse::kernels::scan
