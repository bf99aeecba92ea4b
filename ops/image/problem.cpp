// Describes the imaging calls to their kernels.
#include <cmath>

#include "ops/common/dtype.h"
#include "ops/common/modes.h"
#include "ops/image/image.h"

namespace cudacourse::ops {
namespace {

kernels::image::PerAxis<kernels::Boundary> to_boundaries(const char* name, std::string_view mode) {
  const Boundaries both = parse_mode(Check(name), "an image", mode, 2);
  return {both[0], both[1]};
}

}  // namespace

Images to_images(const Tensor& x) {
  return {.data = x.const_data_ptr(),
          .dtype = to_dtype(x.scalar_type()),
          .count = x.size(0),
          .channels = x.size(1),
          .size = {x.size(2), x.size(3)},
          .image_stride = x.stride(0),
          .channel_stride = x.stride(1),
          .stride = {x.stride(2), x.stride(3)}};
}

Matrices to_matrices(const Tensor& matrix) {
  return {to_input(matrix),
          {matrix.dim() == 3 ? matrix.stride(0) : 0, matrix.stride(-2), matrix.stride(-1)}};
}

Warp describe_warp(const Tensor& x, const Tensor& matrix, const Tensor& out, std::string_view mode,
                   const Numeric& fill, std::string_view interpolation) {
  return {.x = to_images(x),
          .matrices = to_matrices(matrix),
          .size = {out.size(2), out.size(3)},
          .boundary = to_boundaries("warp_affine", mode),
          .fill = fill.describe(),
          .nearest = interpolation == "nearest"};
}

SsimProblem::SsimProblem(const Tensor& given_x, const Tensor& given_y, const Numeric& given_range,
                         int64_t window, double sigma, std::string_view mode)
    : Ssim{.x = to_images(given_x),
           .y = to_images(given_y),
           .boundary = to_boundaries("ssim", mode),
           .radius = static_cast<int>(window / 2)},
      x_tensor(given_x),
      y_tensor(given_y),
      mode_name(mode),
      range(given_range.ready_for(compute() == DType::kFloat64 ? at::kDouble : at::kFloat)) {
  if (!range.tensor.defined()) check_positive("data_range", range.number);
  data_range = range.describe();
  double total = 0;
  for (int k = 0; k < window; ++k) {
    const double distance = (k - radius) / sigma;
    total += weights[k] = std::exp(-distance * distance / 2);
  }
  for (double& weight : weights) weight /= total;
}

}  // namespace cudacourse::ops
