// Imaging on CUDA.
#include "ops/common/cuda.h"

#include <ATen/Context.h>
#include <cudacourse/cudacourse.h>

#include <limits>

#include "kernels/image/texture.h"
#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/common/runtime.h"
#include "ops/image/image.h"

namespace cudacourse::ops {
namespace {

template <class Value>
Tensor ssim_cuda(const Tensor& x, const Tensor& y, const Value& data_range, int64_t window,
                 const at::Scalar& sigma, std::string_view mode) {
  Tensor out = ssim_meta(x, y, data_range, window, sigma, mode);
  if (x.numel() == 0) return out.fill_(std::numeric_limits<double>::quiet_NaN());
  const OnDevice device(x);
  const SsimProblem s(x, y, data_range, window, sigma.toDouble(), mode);
  const Tensor scratch = device.scratch(kernels::image::ssim_scratch_bytes(s));
  device.launch(kernels::image::ssim, s, out.mutable_data_ptr(), scratch.mutable_data_ptr());
  return out;
}

std::vector<Tensor> ssim_gradients_cuda(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                        const at::Scalar& data_range,
                                        const OptionalTensor& stored_range, int64_t window,
                                        double sigma, std::string_view mode,
                                        std::array<bool, 2> needs) {
  auto outs =
      ssim_gradients_meta(x, y, gradient, data_range, stored_range, window, sigma, mode, needs);
  if (x.numel() == 0) return outs;
  const std::array targets{needs[0] ? outs.front().mutable_data_ptr() : nullptr,
                           needs[1] ? outs.back().mutable_data_ptr() : nullptr};
  const OnDevice device(x);
  const SsimProblem s(x, y, {data_range, or_undefined(stored_range)}, window, sigma, mode);
  const Tensor scratch = device.scratch(kernels::image::ssim_gradients_scratch_bytes(s));
  device.launch(kernels::image::ssim_gradients, s, gradient.contiguous().const_data_ptr(), targets,
                scratch.mutable_data_ptr());
  return outs;
}

void check_texture(const Tensor& x) {
  constexpr Check check("warp_affine");
  constexpr int64_t kMost = kernels::image::kMostTextureSide;
  check.that(x.scalar_type() == at::kFloat || x.scalar_type() == at::kHalf,
             "interpolation 'texture' needs x of float16 or float32, but it is ",
             dtype_name(x.scalar_type()));
  check.that(std::max(x.size(2), x.size(3)) <= kMost,
             "interpolation 'texture' needs a height and width of at most ", kMost,
             ", but x has shape ", x.sizes());
  check.that(!is_capturing(x.device()),
             "a CUDA graph cannot capture interpolation 'texture'. Use 'bilinear'");
}

template <class Value>
Tensor warp_affine_cuda(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                        std::string_view mode, const Value& value, std::string_view interpolation) {
  Tensor out = warp_affine_meta(x, matrix, size, mode, value, interpolation);
  const OnDevice device(x);
  const bool by_texture = interpolation == "texture";
  if (by_texture) check_texture(x);
  if (out.numel() == 0) return out;
  const Numeric fill = Numeric(value).ready_for(accumulator_dtype(x.scalar_type()));
  const kernels::image::Warp w = describe_warp(x, matrix, out, mode, fill, interpolation);
  if (by_texture && x.numel() > 0) {
    const Tensor scratch = device.scratch(kernels::image::texture_scratch_bytes(w.x));
    device.launch(kernels::image::warp_by_texture, w, out.mutable_data_ptr(),
                  scratch.mutable_data_ptr());
  } else {
    device.launch(kernels::image::warp, w, out.mutable_data_ptr());
  }
  return out;
}

// Lists the terms of a few images at a time, and adds them up as a repeatable histogram.
void add_up_repeatably(const OnDevice& device, kernels::image::Warp w, const Tensor& gradient,
                       const Tensor& matrix, const Tensor& sums) {
  constexpr int64_t kMostTerms = 1 << 25;
  const int64_t terms_each = 4 * w.size.y * w.size.x;
  const int64_t step = std::max<int64_t>(kMostTerms / (w.x.channels * terms_each), 1);
  for (int64_t first = 0; first < gradient.size(0); first += step) {
    const Tensor part = gradient.slice(0, first, first + step);
    w.x.count = part.size(0);
    w.matrices = to_matrices(matrix.dim() == 3 ? matrix.slice(0, first) : matrix);
    const Tensor places = device.empty({w.x.count, w.x.channels, terms_each}, at::kLong);
    const Tensor terms = device.empty(places.sizes(), sums.scalar_type());
    device.launch(kernels::image::list_warp_adjoint, w, to_images(part),
                  places.mutable_data_ptr<int64_t>(), terms.mutable_data_ptr());
    sums.slice(0, first, first + step)
        .flatten(2)
        .copy_(cudacourse::bincount(places, w.x.size.y * w.x.size.x, terms, 2));
  }
}

Tensor warp_adjoint_cuda(const Tensor& gradient, const Tensor& matrix, c10::SymIntArrayRef size,
                         std::string_view mode, std::string_view interpolation) {
  Tensor out = warp_adjoint_meta(gradient, matrix, size, mode, interpolation);
  if (out.numel() == 0 || gradient.numel() == 0) return out.zero_();
  const OnDevice device(out);
  const auto wide = accumulator_dtype(out.scalar_type());
  const Tensor sums = wide == out.scalar_type() ? out : device.empty(out.sizes(), wide);
  const kernels::image::Warp w = describe_warp(sums, matrix, gradient, mode, {}, interpolation);
  if (at::globalContext().deterministicAlgorithms()) {
    add_up_repeatably(device, w, gradient, matrix, sums);
  } else {
    device.launch(kernels::image::warp_adjoint, w, to_images(gradient),
                  sums.zero_().mutable_data_ptr());
  }
  return out.copy_(sums);
}

Tensor warp_matrix_gradient_cuda(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                                 std::string_view mode, double value) {
  Tensor out = warp_matrix_gradient_meta(x, matrix, gradient, mode, value);
  if (gradient.numel() == 0) return out.zero_();
  const OnDevice device(x);
  const kernels::image::Warp w = describe_warp(x, matrix, gradient, mode, at::Scalar(value));
  const Tensor parts = device.empty({w.x.count, kernels::image::warp_tiles(w), 2, 3}, at::kDouble);
  device.launch(kernels::image::warp_matrix_gradient, w, to_images(gradient),
                parts.mutable_data_ptr<double>());
  return cudacourse::sum(parts, 1);
}

Tensor warp_tangent_cuda(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                         c10::SymIntArrayRef size, std::string_view mode, double value) {
  Tensor out = warp_tangent_meta(x, matrix, direction, size, mode, value);
  if (out.numel() == 0) return out;
  OnDevice(x).launch(kernels::image::warp_tangent,
                     describe_warp(x, matrix, out, mode, at::Scalar(value)), to_matrices(direction),
                     out.mutable_data_ptr());
  return out;
}

}  // namespace

// For the test that none leaks.
TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  m.def("_live_textures() -> int", kernels::image::live_textures);
}

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  m.impl("ssim", TORCH_FN(ssim_cuda<at::Scalar>));
  m.impl("ssim.tensor", TORCH_FN(ssim_cuda<Tensor>));
  m.impl("warp_affine", TORCH_FN(warp_affine_cuda<at::Scalar>));
  m.impl("warp_affine.tensor", TORCH_FN(warp_affine_cuda<Tensor>));
  m.impl("_ssim_gradients", TORCH_FN(ssim_gradients_cuda));
  m.impl("_warp_adjoint", TORCH_FN(warp_adjoint_cuda));
  m.impl("_warp_matrix_gradient", TORCH_FN(warp_matrix_gradient_cuda));
  m.impl("_warp_tangent", TORCH_FN(warp_tangent_cuda));
}

}  // namespace cudacourse::ops
