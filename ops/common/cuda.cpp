#include "ops/common/cuda.h"

#include <c10/util/StringUtil.h>

#ifndef CUDACOURSE_ARCH_LIST
#define CUDACOURSE_ARCH_LIST "unknown"
#endif

namespace cudacourse::ops {

void raise_launch_error(cudaError_t error) {
  switch (error) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      break;
    default:
      C10_CUDA_CHECK(error);
  }
  cudaGetLastError();  // or the next of torch's kernels would report it
  cudaDeviceProp card{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&card, c10::cuda::current_device()));
  const std::string capability = c10::str(card.major, ".", card.minor);
  const std::string problem =
      c10::str("cudacourse was built for compute capability " CUDACOURSE_ARCH_LIST
               ", and cannot run on this ",
               static_cast<const char*>(card.name), ", which has ", capability, " (",
               cudaGetErrorString(error), "). ");
  TORCH_CHECK(card.major * 10 + card.minor >= 75, problem, "Its kernels need 7.5 or newer");
  C10_THROW_ERROR(Error, c10::str(problem, "Rebuild it from its source folder with ",
                                  "`TORCH_CUDA_ARCH_LIST=", capability,
                                  " pip install --force-reinstall --no-deps --no-cache-dir .`, or ",
                                  "with `make build` on this machine"));
}

}  // namespace cudacourse::ops
