// What the CUDA wrappers share.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/common/upload.h"

namespace cudacourse::ops {

// If the library has no code that the current card can run, this says how to rebuild it.
[[noreturn]] void raise_launch_error(cudaError_t error);

// The base of each family's Device. It makes a tensor's GPU current while it lives, and launches on
// that GPU's current stream.
class OnGpu {
 public:
  explicit OnGpu(c10::Device device)
      : guard_(device), stream_(c10::cuda::getCurrentCUDAStream(device.index())) {}
  explicit OnGpu(const at::Tensor& tensor) : OnGpu(tensor.device()) {}

  template <class Launcher, class... Args>
  void launch(Launcher launcher, const Args&... args) const {
    if (const cudaError_t error = launcher(args..., stream())) raise_launch_error(error);
  }

  cudaStream_t stream() const { return stream_.stream(); }

  // Straight from the caching allocator, which takes the current device, and reuses the memory only
  // for later work on the same stream.
  at::Tensor empty(at::IntArrayRef shape, at::ScalarType dtype) const {
    return at::detail::empty_generic(shape, c10::cuda::CUDACachingAllocator::get(),
                                     c10::DispatchKeySet(c10::DispatchKey::CUDA), dtype,
                                     std::nullopt);
  }

  // Likewise for a kernel's own use. It is null for 0 bytes.
  static c10::DataPtr scratch(size_t bytes) {
    return c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
  }

  // A copy of a small contiguous CPU tensor, without a wait.
  at::Tensor place(const at::Tensor& host) const {
    at::Tensor copy = empty(host.sizes(), host.scalar_type());
    launch(kernels::upload, host.const_data_ptr(), host.nbytes(), copy.mutable_data_ptr());
    return copy;
  }

 private:
  c10::cuda::CUDAGuard guard_;
  c10::cuda::CUDAStream stream_;
};

}  // namespace cudacourse::ops
