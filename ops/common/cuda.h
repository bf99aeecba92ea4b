// What the CUDA wrappers share.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

namespace cudacourse::ops {

// If the library has no code that the current card can run, this says how to rebuild it.
[[noreturn]] void raise_launch_error(cudaError_t error);

// Makes a tensor's device current while it lives, and launches on that device's current stream.
class OnDevice {
 public:
  explicit OnDevice(const at::Tensor& tensor)
      : guard_(tensor.device()), stream_(c10::cuda::getCurrentCUDAStream(tensor.get_device())) {}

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

  at::Tensor scratch(size_t bytes) const { return empty({static_cast<int64_t>(bytes)}, at::kByte); }

 private:
  c10::cuda::CUDAGuard guard_;
  c10::cuda::CUDAStream stream_;
};

}  // namespace cudacourse::ops
