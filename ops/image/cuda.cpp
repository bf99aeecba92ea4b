// Imaging on CUDA.
#include "ops/common/cuda.h"

#include <ATen/Context.h>

#include "kernels/image/texture.h"
#include "ops/image/run.h"

namespace cudacourse::ops {
namespace {

// Lists the terms of a few images at a time, and adds them up as a repeatable histogram.
void add_up_repeatably(const OnGpu& device, Warp w, const Tensor& gradient, const Tensor& matrix,
                       const Tensor& sums) {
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

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  void ssim(const SsimProblem& s, const Tensor& out) const {
    launch(kernels::image::ssim, s, out.mutable_data_ptr(), scratch(ssim_scratch_bytes(s)).get());
  }

  void ssim_gradients(const SsimProblem& s, const Tensor& gradient, const Tensor& of_x,
                      const Tensor& of_y) const {
    const std::array targets{of_x.defined() ? of_x.mutable_data_ptr() : nullptr,
                             of_y.defined() ? of_y.mutable_data_ptr() : nullptr};
    launch(kernels::image::ssim_gradients, s, gradient.const_data_ptr(), targets,
           scratch(ssim_gradients_scratch_bytes(s)).get());
  }

  void warp(const Warp& w, bool by_texture, const Tensor& out) const {
    if (!by_texture) return launch(kernels::image::warp, w, out.mutable_data_ptr());
    launch(kernels::image::warp_by_texture, w, out.mutable_data_ptr(),
           scratch(texture_scratch_bytes(w.x)).get());
  }

  void warp_adjoint(const Warp& w, const Tensor& gradient, const Tensor& matrix,
                    const Tensor& sums) const {
    if (at::globalContext().deterministicAlgorithms())
      return add_up_repeatably(*this, w, gradient, matrix, sums);
    launch(kernels::image::warp_adjoint, w, to_images(gradient), sums.zero_().mutable_data_ptr());
  }

  Tensor partial_matrix_gradients(const Warp& w, const Images& gradient) const {
    Tensor parts = empty({w.x.count, warp_tiles(w), 2, 3}, at::kDouble);
    launch(kernels::image::warp_matrix_gradient, w, gradient, parts.mutable_data_ptr<double>());
    return parts;
  }

  void warp_tangent(const Warp& w, const Matrices& direction, const Tensor& out) const {
    launch(kernels::image::warp_tangent, w, direction, out.mutable_data_ptr());
  }
};

}  // namespace

// For the test that none leaks.
TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  m.def("_live_textures() -> int", kernels::image::live_textures);
}

CUDACOURSE_BIND(CUDA, Similarities<Gpu>)
CUDACOURSE_BIND(CUDA, Warps<Gpu>)

}  // namespace cudacourse::ops
