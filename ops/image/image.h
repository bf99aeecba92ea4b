// The imaging operators' checks and private operators. Each meta function checks its arguments and
// allocates the results.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/image/ssim.h"
#include "kernels/image/warp.h"
#include "ops/common/numeric.h"

namespace cudacourse::ops {

using kernels::image::Images;
using kernels::image::Matrices;
using kernels::image::Warp;

// The gradient of x, that of y, or both, as `needs` says. `stored_range` replaces `data_range`.
std::vector<Tensor> ssim_gradients(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                   const at::Scalar& data_range, const OptionalTensor& stored_range,
                                   int64_t window, double sigma, std::string_view mode,
                                   std::array<bool, 2> needs);

Tensor ssim_meta(const Tensor& x, const Tensor& y, const Numeric& data_range, int64_t window,
                 const at::Scalar& sigma, std::string_view mode);
std::vector<Tensor> ssim_gradients_meta(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                        const at::Scalar& data_range,
                                        const OptionalTensor& stored_range, int64_t window,
                                        double sigma, std::string_view mode,
                                        std::array<bool, 2> needs);

void check_positive(const char* argument, const at::Scalar& value);  // one of ssim's

// For arguments that have passed their checks. It holds the tensors that it points to.
struct SsimProblem : kernels::image::Ssim {
  Tensor x_tensor;
  Tensor y_tensor;
  std::string_view mode_name;
  Numeric range;

  SsimProblem(const Tensor& given_x, const Tensor& given_y, const Numeric& given_range,
              int64_t window, double sigma, std::string_view mode);
};

// The gradient of images of that `size`.
Tensor warp_adjoint(const Tensor& gradient, const Tensor& matrix, c10::SymIntArrayRef size,
                    std::string_view mode, std::string_view interpolation);

// The gradient of each image's matrix, in float64.
Tensor warp_matrix_gradient(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                            std::string_view mode, double value);

// How the result changes as `matrix` moves along `direction`.
Tensor warp_tangent(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                    c10::SymIntArrayRef size, std::string_view mode, double value);

Tensor warp_affine_meta(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                        std::string_view mode, const Numeric& value,
                        std::string_view interpolation);
Tensor warp_matrix_gradient_meta(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                                 std::string_view mode);
Tensor warp_tangent_meta(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                         c10::SymIntArrayRef size, std::string_view mode);
void check_texture(const Tensor& x);  // for one on a GPU

Images to_images(const Tensor& x);
Matrices to_matrices(const Tensor& matrix);

// From `x` to the size of `out`, for arguments that have passed their checks. `fill` is ready.
Warp describe_warp(const Tensor& x, const Tensor& matrix, const Tensor& out, std::string_view mode,
                   const Numeric& fill, std::string_view interpolation = "bilinear");

}  // namespace cudacourse::ops
