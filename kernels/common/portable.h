// Marks the code that the CPU and the GPU share, and holds the integer maths that both need.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define CUDACOURSE_HOST_DEVICE __host__ __device__ __forceinline__
#define CUDACOURSE_HOST_DEVICE_NOINLINE inline __host__ __device__ __noinline__
// Lets a host-device template call a lambda that exists on only one of the two.
#define CUDACOURSE_NO_EXEC_CHECK _Pragma("nv_exec_check_disable")
#else
#define CUDACOURSE_HOST_DEVICE inline
#define CUDACOURSE_HOST_DEVICE_NOINLINE inline
#define CUDACOURSE_NO_EXEC_CHECK
#endif

#ifdef __CUDA_ARCH__
#define CUDACOURSE_UNROLL _Pragma("unroll")
#define CUDACOURSE_NO_UNROLL _Pragma("unroll 1")
#else
#define CUDACOURSE_UNROLL
#define CUDACOURSE_NO_UNROLL
#endif

namespace cudacourse::kernels {

CUDACOURSE_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

CUDACOURSE_HOST_DEVICE constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

// By value, unlike std::min, so that device code can pass a constexpr member.
CUDACOURSE_HOST_DEVICE constexpr int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// The power of two at or below `n`, and the one at or above it, from 1 to `most`.
constexpr int round_down_bits(int64_t n, int64_t most) {
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(n, 1, most)));
}

constexpr int round_up_bits(int64_t n, int64_t most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(n, 1, most)));
}

// Whether 0 <= index < size, in one comparison.
CUDACOURSE_HOST_DEVICE constexpr bool within(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

}  // namespace cudacourse::kernels
