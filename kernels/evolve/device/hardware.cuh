// All that generated kernels need of the hardware. The tests replace this file to run them on a
// CPU.
#pragma once

#define CUDACOURSE_KERNEL extern "C" __global__ __launch_bounds__(32 * kWarps, kBlocks)
#define CUDACOURSE_ARGUMENT const __grid_constant__

namespace cudacourse::kernels::evolve {

CUDACOURSE_INLINE int lane() {
  return threadIdx.x;
}

CUDACOURSE_INLINE int warp() {
  return kWarps == 1 ? 0 : threadIdx.y;
}

CUDACOURSE_INLINE unsigned block() {
  return blockIdx.x;
}

// The value of the lane that is `kOffset` further on. Past the warp's ends it is the lane's own.
template <int kOffset, class T>
CUDACOURSE_INLINE T from_lane(T value) {
  if constexpr (kOffset < 0)
    return __shfl_up_sync(~0U, +value, -kOffset);
  else
    return __shfl_down_sync(~0U, +value, kOffset);
}

CUDACOURSE_INLINE void sync_warp() {
  __syncwarp();
}

CUDACOURSE_INLINE void sync_block() {
  __syncthreads();
}

CUDACOURSE_INLINE bool any_in_warp(bool condition) {
  return __any_sync(~0U, condition);
}

CUDACOURSE_INLINE bool any_in_block(bool condition) {
  return kWarps == 1 ? any_in_warp(condition) : __syncthreads_or(condition);
}

CUDACOURSE_INLINE int lowest_bit(unsigned bits) {
  return __ffs(bits) - 1;
}

CUDACOURSE_INLINE char* shared_bytes() {
  extern __shared__ uint4 shared[];
  return reinterpret_cast<char*>(shared);
}

// Keeps the compiler from reasoning about a value.
CUDACOURSE_INLINE int opaque(int value) {
  asm("" : "+r"(value));
  return value;
}

// An address in global memory, `count` strides further on. Left to itself, the compiler spends
// several instructions on this.
template <class T>
CUDACOURSE_INLINE T* advanced(T* from, Index count, Index stride_bytes) {
  T* to;
  if constexpr (sizeof(Index) == 4) {
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(to)
        : "r"(int(count)), "r"(int(stride_bytes)), "l"(from));
  } else {
    to = from + count * (stride_bytes / sizeof(T));
  }
  __builtin_assume(__isGlobal(to));
  return to;
}

// Starts to bring a line into L2.
CUDACOURSE_INLINE void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Within one unit in the last place.
CUDACOURSE_INLINE float estimate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// These compare the two float16 of a word, and fill each half with the answer.
CUDACOURSE_INLINE unsigned halves_equal(unsigned a, unsigned b) {
  asm("set.eq.u32.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

CUDACOURSE_INLINE unsigned halves_less(unsigned a, unsigned b) {
  asm("set.lt.u32.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// As in common/launch.cuh: a pass is launched while the one before it runs.
CUDACOURSE_INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Float16 {
  Float16() = default;
  CUDACOURSE_INLINE explicit Float16(float value) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  }
  CUDACOURSE_INLINE explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  unsigned short bits;
};

CUDACOURSE_INLINE unsigned bits_of(float value) {
  return __float_as_uint(value);
}

CUDACOURSE_INLINE float float_of(unsigned bits) {
  return __uint_as_float(bits);
}

}  // namespace cudacourse::kernels::evolve
