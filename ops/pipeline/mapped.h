#pragma once

#include <ATen/core/Tensor.h>

namespace cudacourse::ops {

// A view of checked, pinned memory from the current CUDA device.
at::Tensor map_to_device(const at::Tensor& pinned);

}  // namespace cudacourse::ops
