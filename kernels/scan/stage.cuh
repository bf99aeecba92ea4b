// A scan's tile in shared memory. Threads move it in the order of global memory, which coalesces,
// and scan it in the order of its lines. Nothing here depends on alignment.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/scan/plan.h"

namespace cudacourse::kernels::scan {

// Asks for a tile to be brought into L2. The k-th slots of a warp's lanes share a cache line, and
// lane k asks for that one.
__device__ inline void prefetch(Input in, const Slots& slots, int items) {
  const int k = threadIdx.x % items;
  if (k >= slots.count) return;
  Types::all(in.dtype, [&]<class T>() {
    const T* address = static_cast<const T*>(in.data) + slots.offset + k * slots.step;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  });
}

// One input's slots.
template <class A, int kItems>
class Stage {
 public:
  __device__ A* at(unsigned slot) { return opaque_shared(values_, padded(slot, kItemBits)); }

  // Elements that need no conversion go straight to shared memory, and must be waited for.
  __device__ void load(Input in, const Slots& slots) {
    A* own = at(slots.slot);
    Types::all(in.dtype, [&]<class T>() {
      const T* from = static_cast<const T*>(in.data) + slots.offset;
      if constexpr (std::is_same_v<T, A>) {
#pragma unroll
        for (int k = 0; k < kItems; ++k, from = opaque(from + slots.step)) {
          if (k < slots.count)
            __pipeline_memcpy_async(own + slots.route.places[k], from, sizeof(A));
        }
      } else {
        convert(from, own, slots);
      }
    });
  }

  // Each warp takes whole cache lines, so the first round starts before the stretch does.
  __device__ void load(Input in, const Stretch& stretch) {
    const A* from = static_cast<const A*>(in.data) + stretch.offset;
    const int first = threadIdx.x - reinterpret_cast<uintptr_t>(from) / sizeof(A) % kWarpSize;
    from += first;
#pragma unroll
    for (int k = 0; k <= kItems; ++k) {
      const unsigned element = first + k * ScanTuning::kThreads;
      if (element >= stretch.count) continue;
      __pipeline_memcpy_async(values_ + padded(stretch.slot(element), kItemBits),
                              from + k * ScanTuning::kThreads, sizeof(A));
    }
  }

  // `streaming` stores leave L2 first, which keeps room there for what was prefetched.
  __device__ void store(Output out, const Slots& slots, bool streaming) {
    const A* own = at(slots.slot);
    Types::all(out.dtype, [&]<class T>() {
      if constexpr (kIsFloat<T> == kIsFloat<A>) {
        T* to = static_cast<T*>(out.data) + slots.offset;
        streaming ? write<true>(own, to, slots) : write<false>(own, to, slots);
      }
    });
  }

 private:
  static constexpr int kItemBits = bits_of(kItems);

  template <bool kStreaming, class T>
  static __device__ void write(const A* own, T* to, const Slots& slots) {
#pragma unroll
    for (int k = 0; k < kItems; ++k, to = opaque(to + slots.step)) {
      __builtin_assume(__isGlobal(to));
      const T result = cast<T>(own[slots.route.places[k]]);
      if (k >= slots.count) continue;
      if constexpr (kStreaming) {
        __stcs(reinterpret_cast<Bits<sizeof(T)>*>(to), same_bits<Bits<sizeof(T)>>(result));
      } else {
        *to = result;
      }
    }
  }

  template <class T>
  static __device__ void convert(const T* from, A* own, const Slots& slots) {
    constexpr int kRound = least(kItems, sizeof(T) < 8 ? 16 : 8);
#pragma unroll 1
    for (int first = 0; first < kItems; first += kRound) {
      T stored[kRound]{};
#pragma unroll
      for (int k = 0; k < kRound; ++k, from = opaque(from + slots.step)) {
        __builtin_assume(__isGlobal(from));
        if (first + k < slots.count) stored[k] = *from;
      }
      A* to = own + slots.route.places[first];
#pragma unroll
      for (int k = 0; k < kRound; ++k) to[slots.route.places[k]] = cast<A>(stored[k]);
    }
  }

  A values_[padded(ScanTuning::kThreads * kItems, kItemBits)];
};

}  // namespace cudacourse::kernels::scan
