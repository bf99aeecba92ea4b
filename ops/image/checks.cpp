// Imaging: argument checks and result shapes.

#include <cmath>

#include "kernels/image/texture.h"
#include "ops/common/dtype.h"
#include "ops/common/modes.h"
#include "ops/common/runtime.h"
#include "ops/image/image.h"

namespace cudacourse::ops {
namespace {

using kernels::Boundary;

constexpr Check kSsim("ssim");
constexpr Check kWarp("warp_affine");

void check_images(const Check& check, const char* argument, const Tensor& images) {
  check.dtype(argument, images.scalar_type(), Accepts::kFloats);
  check.that(images.dim() == 4, argument, " must have shape [N, C, H, W], but has ",
             images.sym_sizes());
}

// Returns the dtype of the result.
at::ScalarType check_ssim(const Tensor& x, const Tensor& y, const Numeric& data_range,
                          int64_t window, const at::Scalar& sigma, std::string_view mode) {
  constexpr int kMost = kernels::image::Ssim::kMostTaps;
  check_images(kSsim, "x", x);
  check_images(kSsim, "y", y);
  kSsim.same_device("y", y, "x", x);
  kSsim.same_shape("y", y, "x", x.sym_sizes());
  data_range.check(kSsim, "data_range", x);
  if (!data_range.tensor.defined()) check_positive("data_range", data_range.number);
  check_positive("sigma", sigma);
  kSsim.that(window % 2 == 1 && window <= kMost, "window must be odd, from 1 to ", kMost,
             ", but is ", window);
  const Boundaries boundaries = parse_mode(kSsim, "an image", mode, 2);
  for (int axis = 0; axis < 2; ++axis) {
    if (boundaries[axis] != Boundary::kValid) continue;
    kSsim.sizes(x.sym_size(2 + axis).sym_ge(window),
                "mode 'valid' needs images no smaller than the window, ", window,
                ", but x has shape ", x.sym_sizes());
  }
  return accumulator_dtype(c10::promoteTypes(x.scalar_type(), y.scalar_type()));
}

void check_matrix(const char* argument, const Tensor& matrix, const Tensor& x) {
  kWarp.dtype(argument, matrix.scalar_type(), Accepts::kReals);
  kWarp.same_device(argument, matrix, "x", x);
  c10::SymBool fits = matrix.dim() == 2 || matrix.dim() == 3;
  if (matrix.dim() >= 2)
    fits = fits & matrix.sym_size(-2).sym_eq(2) & matrix.sym_size(-1).sym_eq(3);
  if (matrix.dim() == 3) fits = fits & matrix.sym_size(0).sym_eq(x.sym_size(0));
  kWarp.sizes(fits, argument, " must have shape [2, 3] or [", x.sym_size(0), ", 2, 3], but has ",
              matrix.sym_sizes());
}

void check_warp(const Tensor& x, const Tensor& matrix, std::string_view mode) {
  check_images(kWarp, "x", x);
  check_matrix("matrix", matrix, x);
  for (const Boundary boundary : parse_mode(kWarp, "an image", mode, 2)) {
    kWarp.that(boundary != Boundary::kValid,
               "mode must be constant, replicate, reflect, symmetric or circular, but is '", mode,
               "'");
  }
}

}  // namespace

void check_positive(const char* argument, const at::Scalar& value) {
  kSsim.that(!value.isComplex() && value.toDouble() > 0 && std::isfinite(value.toDouble()),
             argument, " must be positive and finite, but is ", value);
}

Tensor ssim_meta(const Tensor& x, const Tensor& y, const Numeric& data_range, int64_t window,
                 const at::Scalar& sigma, std::string_view mode) {
  const auto dtype = check_ssim(x, y, data_range, window, sigma, mode);
  return empty_result({x.sym_size(0)}, x.options().dtype(dtype));
}

std::vector<Tensor> ssim_gradients_meta(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                        const at::Scalar& data_range,
                                        const OptionalTensor& stored_range, int64_t window,
                                        double sigma, std::string_view mode,
                                        std::array<bool, 2> needs) {
  const auto dtype =
      check_ssim(x, y, {data_range, or_undefined(stored_range)}, window, sigma, mode);
  kSsim.same_device("gradient", gradient, "x", x);
  kSsim.same_shape("gradient", gradient, "the result", x.sym_sizes().slice(0, 1));
  kSsim.that(gradient.scalar_type() == dtype, "gradient must have the dtype of the result");
  std::vector<Tensor> outs;
  if (needs[0]) outs.push_back(empty_result(x.sym_sizes(), x.options()));
  if (needs[1]) outs.push_back(empty_result(y.sym_sizes(), y.options()));
  return outs;
}

Tensor warp_affine_meta(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                        std::string_view mode, const Numeric& value,
                        std::string_view interpolation) {
  check_warp(x, matrix, mode);
  value.check(kWarp, "value", x);
  kWarp.that(
      interpolation == "nearest" || interpolation == "bilinear" || interpolation == "texture",
      "interpolation must be nearest, bilinear or texture, but is '", interpolation, "'");
  const c10::SymIntArrayRef plane = size.value_or(x.sym_sizes().slice(2));
  kWarp.sizes(plane.size() == 2 ? plane[0].sym_ge(0) & plane[1].sym_ge(0) : c10::SymBool(false),
              "size must be a height and a width of at least 0, but is ", plane);
  return empty_result({x.sym_size(0), x.sym_size(1), plane[0], plane[1]}, x.options());
}

void check_texture(const Tensor& x) {
  constexpr int64_t kMost = kernels::image::kMostTextureSide;
  kWarp.that(x.scalar_type() == at::kFloat || x.scalar_type() == at::kHalf,
             "interpolation 'texture' needs x of float16 or float32, but it is ",
             dtype_name(x.scalar_type()));
  kWarp.that(std::max(x.size(2), x.size(3)) <= kMost,
             "interpolation 'texture' needs a height and width of at most ", kMost,
             ", but x has shape ", x.sizes());
  kWarp.that(!is_capturing(x.device()),
             "a CUDA graph cannot capture interpolation 'texture'. Use 'bilinear'");
}

Tensor warp_matrix_gradient_meta(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                                 std::string_view mode) {
  check_warp(x, matrix, mode);
  check_images(kWarp, "gradient", gradient);
  kWarp.same_device("gradient", gradient, "x", x);
  kWarp.that(gradient.dtype() == x.dtype(), "gradient must have the dtype of x");
  kWarp.same_shape("gradient", gradient, "the result",
                   {x.sym_size(0), x.sym_size(1), gradient.sym_size(2), gradient.sym_size(3)});
  return empty_result({x.sym_size(0), 2, 3}, x.options().dtype(at::kDouble));
}

Tensor warp_tangent_meta(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                         c10::SymIntArrayRef size, std::string_view mode) {
  Tensor out = warp_affine_meta(x, matrix, size, mode, {}, "bilinear");
  check_matrix("direction", direction, x);
  return out;
}

}  // namespace cudacourse::ops
