// Runs the imaging operators on a Device, which has a function for each. That gets a checked
// problem, and fills results that are not empty.
#pragma once

#include <cudacourse/cudacourse.h>

#include <limits>

#include "ops/common/library.h"
#include "ops/image/image.h"

namespace cudacourse::ops {

template <class Device>
class Similarities {
 public:
  static void implement(torch::Library& m) {
    m.impl("ssim", &ssim<at::Scalar>);
    m.impl("ssim.tensor", &ssim<Tensor>);
    m.impl("_ssim_gradients", &gradients);
  }

 private:
  template <class Value>
  static Tensor ssim(const Tensor& x, const Tensor& y, const Value& data_range, int64_t window,
                     const at::Scalar& sigma, std::string_view mode) {
    Tensor out = ssim_meta(x, y, data_range, window, sigma, mode);
    if (only_checks(x)) return out;
    if (x.numel() == 0) return out.fill_(std::numeric_limits<double>::quiet_NaN());
    Device(x).ssim(SsimProblem(x, y, data_range, window, sigma.toDouble(), mode), out);
    return out;
  }

  static std::vector<Tensor> gradients(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                       const at::Scalar& data_range,
                                       const OptionalTensor& stored_range, int64_t window,
                                       double sigma, std::string_view mode,
                                       std::array<bool, 2> needs) {
    auto outs =
        ssim_gradients_meta(x, y, gradient, data_range, stored_range, window, sigma, mode, needs);
    if (only_checks(x) || x.numel() == 0) return outs;
    const SsimProblem s(x, y, {data_range, or_undefined(stored_range)}, window, sigma, mode);
    Device(x).ssim_gradients(s, gradient.contiguous(), needs[0] ? outs.front() : Tensor(),
                             needs[1] ? outs.back() : Tensor());
    return outs;
  }
};

template <class Device>
class Warps {
 public:
  static void implement(torch::Library& m) {
    m.impl("warp_affine", &warp_affine<at::Scalar>);
    m.impl("warp_affine.tensor", &warp_affine<Tensor>);
    m.impl("_warp_adjoint", &adjoint);
    m.impl("_warp_matrix_gradient", &matrix_gradient);
    m.impl("_warp_tangent", &tangent);
  }

 private:
  template <class Value>
  static Tensor warp_affine(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                            std::string_view mode, const Value& value,
                            std::string_view interpolation) {
    Tensor out = warp_affine_meta(x, matrix, size, mode, value, interpolation);
    const bool by_texture = interpolation == "texture" && x.is_cuda();
    if (by_texture) check_texture(x);
    if (only_checks(x) || out.numel() == 0) return out;
    const Numeric fill = Numeric(value).ready_for(accumulator_dtype(x.scalar_type()));
    Device(x).warp(describe_warp(x, matrix, out, mode, fill, interpolation),
                   by_texture && x.numel() > 0, out);
    return out;
  }

  static Tensor adjoint(const Tensor& gradient, const Tensor& matrix, c10::SymIntArrayRef size,
                        std::string_view mode, std::string_view interpolation) {
    Tensor out = warp_affine_meta(gradient, matrix, size, mode, {}, interpolation);
    if (only_checks(gradient)) return out;
    if (out.numel() == 0 || gradient.numel() == 0) return out.zero_();
    const Device device(out);
    const auto wide = accumulator_dtype(out.scalar_type());
    const Tensor sums = wide == out.scalar_type() ? out : device.empty(out.sizes(), wide);
    device.warp_adjoint(describe_warp(sums, matrix, gradient, mode, {}, interpolation), gradient,
                        matrix, sums);
    return out.copy_(sums);
  }

  static Tensor matrix_gradient(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                                std::string_view mode, double value) {
    Tensor out = warp_matrix_gradient_meta(x, matrix, gradient, mode);
    if (only_checks(x)) return out;
    if (gradient.numel() == 0) return out.zero_();
    const Warp w = describe_warp(x, matrix, gradient, mode, at::Scalar(value));
    return cudacourse::sum(Device(x).partial_matrix_gradients(w, to_images(gradient)), 1);
  }

  static Tensor tangent(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                        c10::SymIntArrayRef size, std::string_view mode, double value) {
    Tensor out = warp_tangent_meta(x, matrix, direction, size, mode);
    if (only_checks(x) || out.numel() == 0) return out;
    Device(x).warp_tangent(describe_warp(x, matrix, out, mode, at::Scalar(value)),
                           to_matrices(direction), out);
    return out;
  }
};

}  // namespace cudacourse::ops
