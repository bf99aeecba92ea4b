// Affine resampling on the CPU. A task is a row of the output, or for the adjoint a whole plane.
#include <ATen/ops/zeros.h>
#include <cudacourse/cudacourse.h>

#include "kernels/image/taps.h"
#include "ops/common/cpu.h"
#include "ops/common/library.h"
#include "ops/image/image.h"

namespace cudacourse::ops {
namespace {

using kernels::image::Affine;
using kernels::image::Plane;
using kernels::image::Taps;
using kernels::image::Warp;

constexpr int64_t kCostOfPixel = 8;

Affine load_affine(const kernels::image::Matrices& m, int64_t image) {
  Affine affine{};
  for (int k = 0; k < Affine::kEntries; ++k) {
    affine.entries[k] = Types::load<double>(m.values.data, m.values.dtype, m.offset(image, k));
  }
  return affine;
}

Plane<double> point_of(const Affine& affine, Plane<int64_t> pixel) {
  return affine(static_cast<double>(pixel.y), static_cast<double>(pixel.x));
}

// Calls `row.operator()<T>(image, y, affine)` for each row of the output.
template <class Row>
void for_each_row(const Warp& w, const Row& row) {
  Types::floats(w.x.dtype, [&]<class T>() {
    parallel_tasks(w.x.count * w.size.y, kCostOfPixel * w.x.channels * w.size.x, [&](int64_t task) {
      const int64_t image = task / w.size.y;
      row.template operator()<T>(image, task % w.size.y, load_affine(w.matrices, image));
    });
  });
}

template <class Value>
Tensor warp_affine_cpu(const Tensor& x, const Tensor& matrix, at::OptionalSymIntArrayRef size,
                       std::string_view mode, const Value& value, std::string_view interpolation) {
  Tensor out = warp_affine_meta(x, matrix, size, mode, value, interpolation);
  if (out.numel() == 0) return out;
  const Numeric fill = Numeric(value).ready_for(accumulator_dtype(x.scalar_type()));
  const Warp w = describe_warp(x, matrix, out, mode, fill, interpolation);
  void* to = out.mutable_data_ptr();
  for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
    using A = Acc<T>;
    for (Plane<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
      const Taps<A> taps(w, point_of(affine, pixel));
      for (int64_t c = 0; c < w.x.channels; ++c) {
        static_cast<T*>(to)[w.out_offset(image, c, pixel)] = taps.value(w.x.at<T>(image, c));
      }
    }
  });
  return out;
}

Tensor warp_tangent_cpu(const Tensor& x, const Tensor& matrix, const Tensor& direction,
                        c10::SymIntArrayRef size, std::string_view mode, double value) {
  Tensor out = warp_tangent_meta(x, matrix, direction, size, mode, value);
  if (out.numel() == 0) return out;
  const Warp w = describe_warp(x, matrix, out, mode, at::Scalar(value));
  const kernels::image::Matrices velocities = to_matrices(direction);
  void* to = out.mutable_data_ptr();
  for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
    const Affine velocity = load_affine(velocities, image);
    for (Plane<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
      kernels::image::write_tangent(w, affine, velocity, image, pixel, static_cast<T*>(to));
    }
  });
  return out;
}

Tensor warp_matrix_gradient_cpu(const Tensor& x, const Tensor& matrix, const Tensor& gradient,
                                std::string_view mode, double value) {
  Tensor out = warp_matrix_gradient_meta(x, matrix, gradient, mode, value);
  if (gradient.numel() == 0) return out.zero_();
  const Warp w = describe_warp(x, matrix, gradient, mode, at::Scalar(value));
  const kernels::image::Images pulls = to_images(gradient);
  // Short runs, which `sum` then adds pairwise.
  constexpr int64_t kRun = 64;
  const int64_t runs = ceil_div(w.size.x, kRun);
  const Tensor parts = at::zeros({w.x.count, w.size.y * runs, 2, 3}, out.options());
  auto* rows = static_cast<Affine*>(parts.mutable_data_ptr());
  for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
    Affine* sums = rows + (image * w.size.y + y) * runs;
    for (Plane<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
      kernels::image::add_matrix_gradient<T>(w, affine, pulls, image, pixel, sums[pixel.x / kRun]);
    }
  });
  return cudacourse::sum(parts, 1);
}

template <class T>
void spread_plane(const Warp& w, const kernels::image::Images& gradient, int64_t image,
                  int64_t channel, Acc<T>* sums) {
  using A = Acc<T>;
  const Affine affine = load_affine(w.matrices, image);
  for (Plane<int64_t> pixel{}; pixel.y < w.size.y; ++pixel.y) {
    for (pixel.x = 0; pixel.x < w.size.x; ++pixel.x) {
      const Taps<A> taps(w, point_of(affine, pixel));
      const A g = cast<A>(*gradient.at<T>(image, channel, pixel));
      for (int k = 0; k < 4; ++k) {
        if (taps.place(k) >= 0) sums[taps.place(k)] += g * taps.weight(k);
      }
    }
  }
}

Tensor warp_adjoint_cpu(const Tensor& gradient, const Tensor& matrix, c10::SymIntArrayRef size,
                        std::string_view mode, std::string_view interpolation) {
  Tensor out = warp_adjoint_meta(gradient, matrix, size, mode, interpolation).zero_();
  if (out.numel() == 0 || gradient.numel() == 0) return out;
  const Tensor sums = out.to(accumulator_dtype(out.scalar_type()));
  const Warp w = describe_warp(sums, matrix, gradient, mode, {}, interpolation);
  const kernels::image::Images from = to_images(gradient);
  Types::floats(from.dtype, [&]<class T>() {
    auto* to = sums.mutable_data_ptr<Acc<T>>();
    parallel_tasks(w.x.count * w.x.channels, kCostOfPixel * w.size.y * w.size.x,
                   [&](int64_t plane) {
                     const int64_t image = plane / w.x.channels;
                     const int64_t channel = plane % w.x.channels;
                     spread_plane<T>(w, from, image, channel, to + w.x.offset(image, channel));
                   });
  });
  return out.copy_(sums);
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CPU, m) {
  m.impl("warp_affine", TORCH_FN(warp_affine_cpu<at::Scalar>));
  m.impl("warp_affine.tensor", TORCH_FN(warp_affine_cpu<Tensor>));
  m.impl("_warp_adjoint", TORCH_FN(warp_adjoint_cpu));
  m.impl("_warp_matrix_gradient", TORCH_FN(warp_matrix_gradient_cpu));
  m.impl("_warp_tangent", TORCH_FN(warp_tangent_cpu));
}

}  // namespace cudacourse::ops
