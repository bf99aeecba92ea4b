// Launching kernels, and the facts about the current device that size a launch.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "kernels/common/portable.h"

#define CUDACOURSE_TRY(call)                                                  \
  do {                                                                        \
    if (const cudaError_t error = (call); error != cudaSuccess) return error; \
  } while (false)

namespace cudacourse::kernels {

// The most shared memory that a kernel declares for itself, beside what its launch asks for.
constexpr int kStaticSharedBytes = 1024;

struct DeviceLimits {
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
};

// Asks the driver once, so that a call on a small input costs one launch and nothing else.
inline const DeviceLimits& device_limits() {
  static const std::vector<DeviceLimits> all = [] {
    int count = 0;
    cudaGetDeviceCount(&count);
    std::vector<DeviceLimits> limits(count);
    for (int d = 0; d < count; ++d) {
      cudaDeviceGetAttribute(&limits[d].multiprocessors, cudaDevAttrMultiProcessorCount, d);
      cudaDeviceGetAttribute(&limits[d].shared_bytes_per_block,
                             cudaDevAttrMaxSharedMemoryPerBlockOptin, d);
      limits[d].shared_bytes_per_block -= kStaticSharedBytes;
    }
    return limits;
  }();
  int device = 0;
  cudaGetDevice(&device);
  return all.at(device);
}

// For __launch_bounds__: `wanted` blocks of that many threads, or as many as a multiprocessor
// holds.
constexpr int resident_blocks(int wanted, int threads) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  return least(wanted, 2048 / threads);
#elif __CUDA_ARCH__ > 800
  return least(wanted, 1536 / threads);
#else
  return least(wanted, 1024 / threads);
#endif
}

// Every grid is one-dimensional, because the other two dimensions stop at 65,535 blocks.
struct Grid {
  int64_t blocks;
  dim3 threads;
  size_t shared_bytes = 0;
  bool starts_early = false;
};

// For a kernel that calls await_earlier_kernels.
inline Grid early(int64_t blocks, unsigned threads, size_t shared_bytes = 0) {
  return {blocks, threads, shared_bytes, true};
}

// For a kernel that has one item to a thread and no tuning of its own.
inline Grid thread_for_each(int64_t count) {
  constexpr int kThreads = 256;
  return {ceil_div(count, kThreads), kThreads};
}

// What a kernel needs before it may start early, or have more than 48 KiB of shared memory.
struct PreparedKernel {
  const DeviceLimits* device = nullptr;
  bool can_start_early = false;
};

// Asks the driver only when this thread first launches the kernel, or has changed device since.
inline cudaError_t prepare(const void* kernel, PreparedKernel& prepared) {
  thread_local std::unordered_map<const void*, PreparedKernel> known;
  PreparedKernel& entry = known[kernel];
  if (const DeviceLimits& limits = device_limits(); entry.device != &limits) {
    // Always the maximum: another host thread may be about to launch the same kernel with more.
    CUDACOURSE_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        limits.shared_bytes_per_block));
    cudaFuncAttributes compiled{};
    CUDACOURSE_TRY(cudaFuncGetAttributes(&compiled, kernel));
    entry = {&limits, compiled.ptxVersion >= 90};
  }
  prepared = entry;
  return cudaSuccess;
}

template <class... Params, class... Args>
cudaError_t launch(void (*kernel)(Params...), Grid grid, cudaStream_t stream, const Args&... args) {
  constexpr size_t kSharedBytesWithoutAsking = 48 * 1024 - kStaticSharedBytes;
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;
  const bool unusual = grid.shared_bytes > kSharedBytesWithoutAsking || grid.starts_early;
  PreparedKernel prepared;
  if (unusual) CUDACOURSE_TRY(prepare(reinterpret_cast<const void*>(kernel), prepared));
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(grid.blocks);
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  config.attrs = &early;
  config.numAttrs = grid.starts_early && prepared.can_start_early ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, args...);
}

// From Hopper on, a kernel may start while the one before it runs, which hides its launch. It must
// call this before it touches global memory. Then the next one may start in turn.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// The shared memory that the launch asked for, aligned to 16 bytes.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ uint4 shared[];
  return reinterpret_cast<T*>(shared);
}

__device__ inline int64_t global_thread() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace cudacourse::kernels
