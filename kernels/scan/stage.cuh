// A scan's tile in shared memory. Threads move it in the order of global memory, which coalesces,
// and scan it in the order of its lines. Nothing here depends on alignment.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/common/types.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/scan/plan.cuh"

namespace cudacourse::kernels {

template <class Op>
constexpr int kItems = ScanTuning::kBytesPerThread / sizeof(typename Op::Element) / Op::kInputs;

// A line and a position in it.
template <class I>
struct Spot {
  I line;
  I position;
};

// One thread's slots of one tensor.
struct Trip {
  int count;
  int slot;
  int slot_step;
  int64_t offset;
  int64_t step;

  __device__ Trip(const Scan& scan, const ScanPlan& plan, Spot<int64_t> corner, int n, int items) {
    const Route route = plan.routes[n];
    const auto spot = [&](int order) {
      const int bits = route.across_lines ? plan.line_bits : plan.position_bits;
      const int inner = order & ((1 << bits) - 1), outer = order >> bits;
      return route.across_lines ? Spot<int>{inner, outer} : Spot<int>{outer, inner};
    };
    const int low = threadIdx.x & ((1 << route.gap_bits) - 1);
    const Spot<int> own = spot(low + (threadIdx.x - low) * items);
    const Spot<int> gap = spot(1 << route.gap_bits);
    slot = (own.line << plan.position_bits) + own.position;
    slot_step = (gap.line << plan.position_bits) + gap.position;

    const int64_t line = corner.line + own.line, position = corner.position + own.position;
    offset = scan.lines.offsets(line)[n] + position * scan.strides[n];
    step = gap.line * scan.lines.strides[0][n] + gap.position * scan.strides[n];
    const int64_t left = gap.line > 0 ? scan.lines.count - line : scan.length - position;
    const int64_t steps = ((left - 1) >> (__ffs(gap.line + gap.position) - 1)) + 1;
    count = line < scan.lines.count && position < scan.length ? least(steps, items) : 0;
  }
};

// One input's slots. Padding spreads both orders over the banks.
template <class A, int kItems>
class Stage {
 public:
  __device__ A& operator[](unsigned slot) { return values_[padded(slot)]; }

  // Elements that need no conversion go straight to shared memory, and must be waited for.
  __device__ void load(Input in, const Trip& trip, bool async) {
    Types::all(in.dtype, [&]<class T>() {
      const T* from = static_cast<const T*>(in.data) + trip.offset;
      if constexpr (std::is_same_v<T, A>) {
        if (!async) return convert(from, trip);
#pragma unroll
        for (int k = 0; k < kItems; ++k, from += trip.step) {
          A* to = &(*this)[trip.slot + k * trip.slot_step];
          if (k < trip.count) __pipeline_memcpy_async(to, from, sizeof(A));
        }
      } else {
        convert(from, trip);
      }
    });
  }

  __device__ void store(void* out, DType dtype, const Trip& trip) {
    Types::all(dtype, [&]<class T>() {
      if constexpr (std::is_same_v<Acc<T>, A>) {
        T* to = static_cast<T*>(out) + trip.offset;
#pragma unroll 8
        for (int k = 0; k < trip.count; ++k, to += trip.step) {
          *to = cast<T>((*this)[trip.slot + k * trip.slot_step]);
        }
      }
    });
  }

 private:
  static __host__ __device__ constexpr unsigned padded(unsigned slot) {
    return slot + slot / kItems + slot / (kItems * kWarpSize);
  }

  template <class T>
  __device__ void convert(const T* from, const Trip& trip) {
    constexpr int kRound = least(kItems, sizeof(T) < 8 ? 16 : 8);
#pragma unroll 1
    for (int first = 0; first < trip.count; first += kRound) {
      T stored[kRound]{};
#pragma unroll
      for (int k = 0; k < kRound; ++k, from += trip.step) {
        if (first + k < trip.count) stored[k] = *from;
      }
#pragma unroll
      for (int k = 0; k < kRound; ++k) {
        (*this)[trip.slot + (first + k) * trip.slot_step] = cast<A>(stored[k]);
      }
    }
  }

  A values_[padded(ScanTuning::kThreads * kItems)];
};

}  // namespace cudacourse::kernels
