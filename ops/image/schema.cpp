// Imaging: schemas and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/image/image.h"

namespace cudacourse {
namespace ops {

std::vector<Tensor> ssim_gradients(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                   const at::Scalar& data_range, const OptionalTensor& stored_range,
                                   int64_t window, double sigma, std::string_view mode,
                                   std::array<bool, 2> needs) {
  return call<"_ssim_gradients", std::vector<Tensor>>(x, y, gradient, data_range, stored_range,
                                                      window, sigma, mode, needs);
}

Tensor warp_adjoint(const Tensor& gradient, const Tensor& matrix, c10::SymIntArrayRef size,
                    std::string_view mode, std::string_view interpolation) {
  return call<"_warp_adjoint">(gradient, matrix, size, mode, interpolation);
}

Tensor warp_matrix_gradient(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                            std::string_view mode, double value) {
  return call<"_warp_matrix_gradient">(x, matrix, gradient, mode, value);
}

Tensor warp_tangent(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                    c10::SymIntArrayRef size, std::string_view mode, double value) {
  return call<"_warp_tangent">(x, matrix, direction, size, mode, value);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "ssim(Tensor x, Tensor y, *, Scalar data_range=1., int window=11, Scalar sigma=1.5, "
         "str mode=\"valid\") -> Tensor");
  define(m,
         "warp_affine(Tensor x, Tensor matrix, SymInt[2]? size=None, str mode=\"constant\", "
         "Scalar value=0., str interpolation=\"bilinear\") -> Tensor");
  define(m,
         "ssim.tensor(Tensor x, Tensor y, Tensor data_range, *, int window=11, Scalar sigma=1.5, "
         "str mode=\"valid\") -> Tensor");
  define(m,
         "warp_affine.tensor(Tensor x, Tensor matrix, SymInt[2]? size, str mode, Tensor value, "
         "str interpolation=\"bilinear\") -> Tensor");
  define(m,
         "_ssim_gradients(Tensor x, Tensor y, Tensor gradient, Scalar data_range, "
         "Tensor? stored_range, int window, float sigma, str mode, bool[2] needs) -> Tensor[]");
  define(m,
         "_warp_adjoint(Tensor gradient, Tensor matrix, SymInt[2] size, str mode, "
         "str interpolation) -> Tensor");
  define(m,
         "_warp_matrix_gradient(Tensor x, Tensor matrix, Tensor gradient, str mode, float value) "
         "-> Tensor");
  define(m,
         "_warp_tangent(Tensor x, Tensor matrix, Tensor direction, SymInt[2] size, str mode, "
         "float value) -> Tensor");
}

}  // namespace ops

at::Tensor ssim(const at::Tensor& x, const at::Tensor& y, const at::Scalar& data_range,
                int64_t window, const at::Scalar& sigma, std::string_view mode) {
  return ops::call<"ssim">(x, y, data_range, window, sigma, mode);
}

at::Tensor ssim(const at::Tensor& x, const at::Tensor& y, const at::Tensor& data_range,
                int64_t window, const at::Scalar& sigma, std::string_view mode) {
  return ops::call<"ssim.tensor">(x, y, data_range, window, sigma, mode);
}

at::Tensor warp_affine(const at::Tensor& x, const at::Tensor& matrix,
                       at::OptionalSymIntArrayRef size, std::string_view mode,
                       const at::Scalar& value, std::string_view interpolation) {
  return ops::call<"warp_affine">(x, matrix, size, mode, value, interpolation);
}

at::Tensor warp_affine(const at::Tensor& x, const at::Tensor& matrix,
                       at::OptionalSymIntArrayRef size, std::string_view mode,
                       const at::Tensor& value, std::string_view interpolation) {
  return ops::call<"warp_affine.tensor">(x, matrix, size, mode, value, interpolation);
}

}  // namespace cudacourse
