// Zero-copy views of host memory.
#include "ops/common/cuda.h"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "ops/pipeline/mapped.h"

namespace cudacourse::ops {

at::Tensor map_to_device(const at::Tensor& pinned) {
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  const auto options = at::dtype(pinned.dtype()).device(stream.device());
  if (pinned.numel() == 0) return at::empty(pinned.sizes(), options);

  void* address = nullptr;
  C10_CUDA_CHECK(cudaHostGetDevicePointer(&address, pinned.mutable_data_ptr(), 0));
  // Once the memory is freed, torch then waits for this stream before it hands it out again.
  const c10::DataPtr& block = pinned.storage().data_ptr();
  at::getHostAllocator(at::kCUDA)->record_event(block.get(), block.get_context(), stream.unwrap());
  at::Tensor view = at::from_blob(
      address, pinned.sizes(), pinned.strides(), [owner = pinned.storage()](void* /*address*/) {},
      options, stream.device());
  view._set_conj(pinned.is_conj());
  view._set_neg(pinned.is_neg());
  return view;
}

}  // namespace cudacourse::ops
