// Takes a recurrence one step at a time, on the lines where combining its steps has failed (see
// Recurrence in functors.h). So a result is infinite or NaN only if the plain loop makes it so.
//
// A warp has one line. Its lanes load neighbouring steps, and pass them round by shuffle. Every
// lane runs the whole loop, and keeps the results of the steps that it loaded. Each step waits for
// the one before, which is the limit. Usually no line has failed, and the warps return at once.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/scan/scan.h"

namespace cudacourse::kernels::scan {

struct StepwiseTuning {
  static constexpr int kThreads = 128;
  static constexpr int kRound = 8;  // steps that a lane loads at once
  static constexpr int kMostBlocks = 2048;
};

template <class Op>
__device__ void step_along(const Scan& scan, int64_t line) {
  using A = typename Op::Element;
  constexpr int kRound = StepwiseTuning::kRound;
  const Scan::Offsets start = scan.lines.offsets(line);
  const auto [initial, dtype] = scan.initial;
  A y = initial != nullptr ? Types::load<A>(initial, dtype, start[Scan::kInitial]) : 0;

  for (int64_t first = 0; first < scan.length; first += kRound * kWarpSize) {
    const auto position = [&](int k) { return first + k * kWarpSize + lane_id(); };
    const auto offset = [&](int n, int k) { return start[n] + position(k) * scan.strides[n]; };
    std::array<A, Op::kInputs> steps[kRound]{};
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      Types::floats(scan.in[n].dtype, [&]<class T>() {
#pragma unroll
        for (int k = 0; k < kRound; ++k) {
          if (position(k) < scan.length)
            steps[k][n] = cast<A>(static_cast<const T*>(scan.in[n].data)[offset(n, k)]);
        }
      });
    }
#pragma unroll
    for (int k = 0; k < kRound; ++k) {
      A own = 0;
#pragma unroll 8
      for (int lane = 0; lane < kWarpSize; ++lane) {
        y = Op::next(y, shuffle_from(steps[k], lane));
        if (lane == lane_id()) own = y;
      }
      if (position(k) >= scan.length) continue;
      Types::floats(scan.out_dtype, [&]<class T>() {
        static_cast<T*>(scan.out)[offset(Scan::kOut, k)] = cast<T>(own);
      });
    }
  }
}

// Lane i of a warp looks at every line that is i times the number of warps after the warp's own.
template <class Op>
__global__ void __launch_bounds__(StepwiseTuning::kThreads)
    step_failed_lines(const __grid_constant__ Scan scan, const bool* failed) {
  await_earlier_kernels();
  const int64_t warps = gridDim.x * (StepwiseTuning::kThreads / kWarpSize);
  for (int64_t first = global_thread() / kWarpSize; first < scan.lines.count;
       first += kWarpSize * warps) {
    const int64_t line = first + lane_id() * warps;
    unsigned lanes = __ballot_sync(kAllLanes, line < scan.lines.count && failed[line]);
    for (; lanes != 0; lanes &= lanes - 1) step_along<Op>(scan, first + (__ffs(lanes) - 1) * warps);
  }
}

template <class Op>
cudaError_t redo_stepwise(const Scan& scan, const bool* failed, cudaStream_t stream) {
  constexpr int kThreads = StepwiseTuning::kThreads;
  const int64_t blocks =
      least(ceil_div(scan.lines.count, kThreads / kWarpSize), StepwiseTuning::kMostBlocks);
  return launch(step_failed_lines<Op>, dependent_launch(blocks, kThreads), stream, scan, failed);
}

}  // namespace cudacourse::kernels::scan
