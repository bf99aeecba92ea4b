// Scans many short columns of one input, which would leave much of a tile empty.
//
// A thread walks down two whole lines, straight from and to global memory. Neighbouring threads
// take neighbouring lines, which coalesces however those are spaced. A running total joins its
// earlier positions a run at a time, as in a tile. Memory is the limit, or for half types the
// number of loads in flight.
//
// For example, along the middle of a float32 [1000, 6, 21], thread 3 has lines 3 and 259.
// It loads positions 0 to 3 of both, scans and stores them, and then takes positions 4 and 5.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/common/types.cuh"
#include "kernels/scan/plan.h"

namespace cudacourse::kernels::scan {

template <class Op>
class ShortLines {
 public:
  using A = typename Op::Element;
  static constexpr int kLines = 2;
  static constexpr int kRound = 4;  // positions that are loaded at once

  // The last line stands in for those after it, and is then written several times over.
  __device__ ShortLines(const Scan& scan, Segments segments)
      : scan_(scan), segments_(segments), length_(scan.length) {
    int64_t line = int64_t{blockIdx.x} * kLines * ScanTuning::kThreads + threadIdx.x;
#pragma unroll
    for (int j = 0; j < kLines; ++j, line += ScanTuning::kThreads) {
      starts_[j] = scan.lines.offsets(least(line, scan.lines.count - 1));
      states_[j] = fresh_state();
    }
  }

  __device__ void run() {
#pragma unroll 1
    for (int first = 0; first < length_; first += kRound) {
      if (segments_.bits != nullptr) restarts_ = segments_.bits[first / 32];
      A values[kLines][kRound];
      Types::all(scan_.in[0].dtype, [&]<class T>() {
        T stored[kLines][kRound]{};
        for_each(first, static_cast<const T*>(scan_.in[0].data), Scan::kX,
                 [&](int j, int k, const T& x) { stored[j][k] = x; });
#pragma unroll
        for (int i = 0; i < kLines * kRound; ++i)
          values[i / kRound][i % kRound] = cast<A>(stored[i / kRound][i % kRound]);
      });
      for_each(first, static_cast<int64_t*>(scan_.out[1].data), Scan::kOut,
               [&](int j, int k, int64_t& index) {
                 values[j][k] = advance(j, first + k, values[j][k]);
                 if constexpr (Op::kFindsPositions) index = scan_.index_of(found_[j]);
               });
      // In misaligned rows, neighbouring warps share sectors. That is slow if they drift apart.
      __syncthreads();
      Types::all(scan_.out[0].dtype, [&]<class T>() {
        if constexpr (kIsFloat<T> == kIsFloat<A>) {
          for_each(first, static_cast<T*>(scan_.out[0].data), Scan::kOut,
                   [&](int j, int k, T& y) { y = cast<T>(values[j][k]); });
        }
      });
    }
  }

 private:
  // Calls visit(line, place in the round, element of tensor `n`) for a round's positions.
  template <class T, class Visit>
  __device__ void for_each(int first, T* data, int n, Visit visit) const {
    T* next[kLines];
#pragma unroll
    for (int j = 0; j < kLines; ++j) next[j] = data + starts_[j][n] + first * scan_.strides[n];
#pragma unroll
    for (int k = 0; k < kRound; ++k) {
      if (k > 0 && first + k == length_) return;
#pragma unroll
      for (int j = 0; j < kLines; ++j) {
        visit(j, k, *next[j]);
        next[j] = opaque_global(next[j] + scan_.strides[n]);
      }
    }
  }

  __device__ static constexpr auto fresh_state() {
    if constexpr (kIsStepper<Op>) {
      return first_state<Op>(0);
    } else {
      return std::pair{Op::identity(), Op::identity()};  // of the earlier runs, and of this one
    }
  }

  __device__ A advance(int j, int position, A x) {
    if (restarts_ >> position % 32 & 1) states_[j] = fresh_state();
    if constexpr (kIsStepper<Op>) {
      const auto step = Op::step(states_[j], {x});
      if (step.is_marked) found_[j] = position;
      return step.results[0];
    } else {
      auto& [before, own] = states_[j];
      const auto earlier = std::exchange(own, Op::extend(own, {x}));
      const A result = Op::result(before, scan_.exclusive ? earlier : own);
      if ((position + 1U) % least(Op::kGroup, kItems<Op>) == 0)
        before = Op{}(before, std::exchange(own, Op::identity()));
      return result;
    }
  }

  const Scan& scan_;
  Segments segments_;
  int length_;
  uint32_t restarts_ = 0;  // the word of the segments' bits that this round lies in
  Scan::Offsets starts_[kLines];
  decltype(fresh_state()) states_[kLines];
  int found_[kLines];  // the position of the extreme so far
};

template <class Op>
__global__ void __launch_bounds__(ScanTuning::kThreads)
    scan_short(const __grid_constant__ Scan scan, Segments segments) {
  ShortLines<Op>(scan, segments).run();
}

template <class Op>
cudaError_t launch_short(const Scan& scan, Segments segments, cudaStream_t stream) {
  const int64_t blocks = ceil_div(scan.lines.count, ShortLines<Op>::kLines * ScanTuning::kThreads);
  return launch(scan_short<Op>, {blocks, ScanTuning::kThreads}, stream, scan, segments);
}

}  // namespace cudacourse::kernels::scan
