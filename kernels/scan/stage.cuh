// A scan's tile in shared memory. Threads move it in the order of global memory, which coalesces,
// and scan it in the order of its lines. Nothing here depends on alignment.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/scan/plan.cuh"

namespace cudacourse::kernels::scan {

template <class Op>
constexpr int kItems = ScanTuning::kBytesPerThread / sizeof(typename Op::Element) / Op::kInputs;

// One thread's slots of one tensor.
struct Trip {
  const Route& route;
  int count;
  int slot;  // the first
  int64_t offset;
  int64_t step;

  __device__ Trip(const Scan& scan, const ScanPlan& plan, Spot<int64_t> corner, int n, int items)
      : route(plan.routes[n]) {
    const int low = threadIdx.x & ((1 << route.gap_bits) - 1);
    const Spot<int> own = plan.spot(route, low + (threadIdx.x - low) * items);
    const Spot<int> gap = plan.spot(route, 1 << route.gap_bits);
    const int64_t line = corner.line + own.line, position = corner.position + own.position;
    const int64_t left = gap.line > 0 ? scan.lines.count - line : scan.length - position;
    const int64_t steps = ((left - 1) >> (__ffs(gap.line + gap.position) - 1)) + 1;
    count = line < scan.lines.count && position < scan.length ? least(steps, items) : 0;
    slot = plan.slot(own);
    offset = scan.lines.offsets(line)[n] + position * scan.strides[n];
    step = gap.line * scan.lines.strides[0][n] + gap.position * scan.strides[n];
  }
};

// Asks for a tile to be brought into L2. The k-th slots of a warp's lanes share a cache line, and
// lane k asks for that one.
__device__ inline void prefetch(Input in, const Trip& trip, int items) {
  const int k = threadIdx.x % items;
  if (k >= trip.count) return;
  Types::all(in.dtype, [&]<class T>() {
    const T* address = static_cast<const T*>(in.data) + trip.offset + k * trip.step;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  });
}

// One input's slots.
template <class A, int kItems>
class Stage {
 public:
  __device__ A* at(unsigned slot) { return opaque_shared(values_, padded(slot, kItemBits)); }

  // Elements that need no conversion go straight to shared memory, and must be waited for.
  __device__ void load(Input in, const Trip& trip) {
    A* own = at(trip.slot);
    Types::all(in.dtype, [&]<class T>() {
      const T* from = static_cast<const T*>(in.data) + trip.offset;
      if constexpr (std::is_same_v<T, A>) {
#pragma unroll
        for (int k = 0; k < kItems; ++k, from = opaque(from + trip.step)) {
          if (k < trip.count) __pipeline_memcpy_async(own + trip.route.places[k], from, sizeof(A));
        }
      } else {
        convert(from, own, trip);
      }
    });
  }

  // `streaming` stores leave L2 first, which keeps room there for what was prefetched.
  __device__ void store(void* out, DType dtype, const Trip& trip, bool streaming) {
    const A* own = at(trip.slot);
    Types::all(dtype, [&]<class T>() {
      if constexpr (std::is_same_v<Acc<T>, A>) {
        T* to = static_cast<T*>(out) + trip.offset;
        streaming ? write<true>(own, to, trip) : write<false>(own, to, trip);
      }
    });
  }

 private:
  static constexpr int kItemBits = bits_of(kItems);

  template <bool kStreaming, class T>
  static __device__ void write(const A* own, T* to, const Trip& trip) {
#pragma unroll
    for (int k = 0; k < kItems; ++k, to = opaque(to + trip.step)) {
      __builtin_assume(__isGlobal(to));
      const T result = cast<T>(own[trip.route.places[k]]);
      if (k >= trip.count) continue;
      if constexpr (kStreaming) {
        __stcs(reinterpret_cast<Bits<sizeof(T)>*>(to), same_bits<Bits<sizeof(T)>>(result));
      } else {
        *to = result;
      }
    }
  }

  template <class T>
  static __device__ void convert(const T* from, A* own, const Trip& trip) {
    constexpr int kRound = least(kItems, sizeof(T) < 8 ? 16 : 8);
#pragma unroll 1
    for (int first = 0; first < kItems; first += kRound) {
      T stored[kRound]{};
#pragma unroll
      for (int k = 0; k < kRound; ++k, from = opaque(from + trip.step)) {
        __builtin_assume(__isGlobal(from));
        if (first + k < trip.count) stored[k] = *from;
      }
      A* to = own + trip.route.places[first];
#pragma unroll
      for (int k = 0; k < kRound; ++k) to[trip.route.places[k]] = cast<A>(stored[k]);
    }
  }

  A values_[padded(ScanTuning::kThreads * kItems, kItemBits)];
};

}  // namespace cudacourse::kernels::scan
