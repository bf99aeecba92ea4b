// Launching kernels.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdint>
#include <unordered_map>

#include "kernels/common/card.h"
#include "kernels/common/portable.h"

#define CUDACOURSE_TRY(call)                                                  \
  do {                                                                        \
    if (const cudaError_t error = (call); error != cudaSuccess) return error; \
  } while (false)

namespace cudacourse::kernels {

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

// For a kernel that has one item to a thread and no tuning of its own.
inline Grid thread_for_each(int64_t count) {
  constexpr int kThreads = 256;
  return {ceil_div(count, kThreads), kThreads};
}

// What a kernel needs for a dependent launch, or for more than 48 KiB of shared memory.
struct PreparedKernel {
  const Card* card = nullptr;
  bool is_for_hopper = false;  // or later. A card may be running code for an older one.
};

// Asks the driver only when this thread first launches the kernel, or has changed device since.
inline cudaError_t prepare(const void* kernel, PreparedKernel& prepared) {
  thread_local std::unordered_map<const void*, PreparedKernel> known;
  PreparedKernel& entry = known[kernel];
  if (const Card& card = current_card(); entry.card != &card) {
    cudaFuncAttributes compiled{};
    CUDACOURSE_TRY(cudaFuncGetAttributes(&compiled, kernel));
    // Always the maximum: another host thread may be about to launch the same kernel with more.
    const int declared = static_cast<int>(compiled.sharedSizeBytes);
    CUDACOURSE_TRY(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             card.shared_bytes_per_block + kStaticSharedBytes - declared));
    entry = {&card, compiled.ptxVersion >= 90};
  }
  prepared = entry;
  return cudaSuccess;
}

template <class... Params, class... Args>
cudaError_t launch(void (*kernel)(Params...), Grid grid, cudaStream_t stream, const Args&... args) {
  constexpr size_t kSharedBytesWithoutAsking = 48 * 1024 - kStaticSharedBytes;
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;
  const bool unusual = grid.shared_bytes > kSharedBytesWithoutAsking || grid.is_dependent;
  PreparedKernel prepared;
  if (unusual) CUDACOURSE_TRY(prepare(reinterpret_cast<const void*>(kernel), prepared));
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(grid.blocks);
  config.blockDim = {grid.threads.x, grid.threads.y};
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  cudaLaunchAttribute attributes[2]{};
  config.attrs = attributes;
  if (grid.is_cooperative) {
    attributes[config.numAttrs].id = cudaLaunchAttributeCooperative;
    attributes[config.numAttrs++].val.cooperative = 1;
  } else if (grid.is_dependent && prepared.is_for_hopper) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  return cudaLaunchKernelEx(&config, kernel, args...);
}

// From Hopper on, a dependent launch starts a kernel while the one before it runs, which hides the
// launch. The kernel must call this before it touches global memory. Then the next one may start in
// turn.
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
