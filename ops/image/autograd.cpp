// First derivatives of the imaging operators. A second one raises.
#include "ops/common/autograd.h"

#include <cudacourse/cudacourse.h>

#include "ops/common/fill.h"
#include "ops/common/library.h"
#include "ops/image/image.h"

namespace cudacourse::ops {
namespace {

Gradients ssim_backward(const Tensor& gradient, Needs needs, const Tensor& x, const Tensor& y,
                        const at::Scalar& data_range, const Tensor& stored_range, int64_t window,
                        double sigma, const std::string& mode) {
  const auto found = ssim_gradients(x, y, gradient, data_range, if_defined(stored_range), window,
                                    sigma, mode, {needs[0], needs[1]});
  return {needs[0] ? found.front() : Tensor(), needs[1] ? found.back() : Tensor()};
}

template <class Value>
Tensor ssim_autograd(const Tensor& x, const Tensor& y, const Value& data_range, int64_t window,
                     const at::Scalar& sigma, std::string_view mode) {
  const Numeric range(data_range);
  Check("ssim").that(!has_derivative(range),
                     "data_range has no derivative, so it must be detached");
  Tensor out =
      below_autograd([&] { return cudacourse::ssim(x, y, data_range, window, sigma, mode); });
  if (needs_gradient(x, y)) {
    record<ssim_backward>("CudacourseSsimBackward", out, {x, y}, x, y, range.number, range.tensor,
                          window, sigma.toDouble(), std::string(mode));
  }
  if (has_tangent(x, y)) {
    // In the result's dtype, since the gradient of one pixel is too small for float16.
    const auto wide = [&](const Tensor& images) { return primal(images).to(out.scalar_type()); };
    const auto slopes =
        ssim_gradients(wide(x), wide(y), out.new_ones_symint(out.sym_sizes()), range.number,
                       if_defined(range.tensor), window, sigma.toDouble(), mode, {true, true});
    const Tensor change =
        cudacourse::muladd(slopes[0], tangent(x), cudacourse::mul(slopes[1], tangent(y)));
    set_tangent(out, cudacourse::sum(change, {{1, 2, 3}}));
  }
  return out;
}

void check_differentiable(std::string_view interpolation, bool by_matrix) {
  constexpr Check check("warp_affine");
  check.that(interpolation != "texture",
             "interpolation 'texture' has no derivative. Use 'bilinear'");
  check.that(interpolation != "nearest" || !by_matrix,
             "interpolation 'nearest' has no derivative by matrix. Use 'bilinear'");
}

// `x` is kept only if the matrix needs a gradient.
Gradients warp_backward(const Tensor& gradient, Needs needs, const Tensor& x, const Tensor& matrix,
                        const Shape& size, const std::string& mode, const at::Scalar& number,
                        const Tensor& stored, const std::string& interpolation) {
  check_differentiable(interpolation, needs[1]);
  Gradients result(2);
  if (needs[0]) result[0] = warp_adjoint(gradient, matrix, size, mode, interpolation);
  if (needs[1]) {
    const Tensor each = with_any_fill(x, {number, stored}, [&](const Tensor& images, double fill) {
      return warp_matrix_gradient(images, matrix, gradient, mode, fill);
    });
    result[1] = sum_to(each, matrix.sym_sizes()).to(matrix.scalar_type());
  }
  return result;
}

template <class Value>
Tensor warp_affine_autograd(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                            std::string_view mode, const Value& value,
                            std::string_view interpolation) {
  const Numeric fill(value);
  if (has_derivative(fill)) {
    const Tensor out =
        cudacourse::warp_affine(x, matrix, size, mode, fill.tensor.detach(), interpolation);
    const Tensor slope =
        cudacourse::warp_affine(zeros_to_fill_around(x), matrix, size, mode, 1, interpolation);
    return with_fill_derivative("warp_affine", out, fill.tensor, slope);
  }
  Tensor out = below_autograd(
      [&] { return cudacourse::warp_affine(x, matrix, size, mode, value, interpolation); });
  if (needs_gradient(x, matrix)) {
    record<warp_backward>("CudacourseWarpAffineBackward", out, {x, matrix},
                          matrix.requires_grad() ? x : Tensor(), matrix, x.sym_sizes().slice(2),
                          std::string(mode), fill.number, fill.tensor, std::string(interpolation));
  }
  if (has_tangent(x, matrix)) {
    check_differentiable(interpolation, has_tangent(matrix));
    Tensor change =
        cudacourse::warp_affine(tangent(x), primal(matrix), size, mode, 0, interpolation);
    if (has_tangent(matrix)) {
      const auto moved = [&](const Tensor& images, double number) {
        return warp_tangent(images, primal(matrix), tangent(matrix), out.sym_sizes().slice(2), mode,
                            number);
      };
      change = cudacourse::add(change, with_any_fill(primal(x), fill, moved));
    }
    set_tangent(out, change);
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("ssim", TORCH_FN(ssim_autograd<at::Scalar>));
  m.impl("ssim.tensor", TORCH_FN(ssim_autograd<Tensor>));
  m.impl("warp_affine", TORCH_FN(warp_affine_autograd<at::Scalar>));
  m.impl("warp_affine.tensor", TORCH_FN(warp_affine_autograd<Tensor>));
  for (const char* name :
       {"_ssim_gradients", "_warp_adjoint", "_warp_matrix_gradient", "_warp_tangent"}) {
    m.impl(name, without_derivative());
  }
}

}  // namespace cudacourse::ops
