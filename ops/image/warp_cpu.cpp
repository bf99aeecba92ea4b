// Affine resampling on the CPU. A task is a row of the output, or for the adjoint a whole plane.
#include <ATen/ops/zeros.h>

#include "kernels/image/taps.h"
#include "ops/common/cpu.h"
#include "ops/image/run.h"

namespace cudacourse::ops {
namespace {

using kernels::image::Affine;
using kernels::image::PerAxis;
using kernels::image::Taps;

constexpr int64_t kCostOfPixel = 8;

Affine load_affine(const Matrices& m, int64_t image) {
  Affine affine{};
  for (int k = 0; k < Affine::kEntries; ++k) {
    affine.entries[k] = Types::load<double>(m.values.data, m.values.dtype, m.offset(image, k));
  }
  return affine;
}

PerAxis<double> point_of(const Affine& affine, PerAxis<int64_t> pixel) {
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

template <class T>
void spread_plane(const Warp& w, const Images& gradient, int64_t image, int64_t channel,
                  Acc<T>* sums) {
  using A = Acc<T>;
  const Affine affine = load_affine(w.matrices, image);
  for (PerAxis<int64_t> pixel{}; pixel.y < w.size.y; ++pixel.y) {
    for (pixel.x = 0; pixel.x < w.size.x; ++pixel.x) {
      const Taps<A> taps(w, point_of(affine, pixel));
      const A g = cast<A>(*gradient.at<T>(image, channel, pixel));
      for (int k = 0; k < 4; ++k) {
        if (taps.place(k) >= 0) sums[taps.place(k)] += g * taps.weight(k);
      }
    }
  }
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static void warp(const Warp& w, bool /*by_texture*/, const Tensor& out) {
    void* to = out.mutable_data_ptr();
    for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
      using A = Acc<T>;
      for (PerAxis<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
        const Taps<A> taps(w, point_of(affine, pixel));
        for (int64_t c = 0; c < w.x.channels; ++c) {
          static_cast<T*>(to)[w.out_offset(image, c, pixel)] = taps.value(w.x.at<T>(image, c));
        }
      }
    });
  }

  static void warp_adjoint(const Warp& w, const Tensor& gradient, const Tensor& /*matrix*/,
                           const Tensor& sums) {
    const Images from = to_images(gradient);
    Types::floats(from.dtype, [&]<class T>() {
      auto* to = sums.zero_().mutable_data_ptr<Acc<T>>();
      parallel_tasks(w.x.count * w.x.channels, kCostOfPixel * w.size.y * w.size.x,
                     [&](int64_t plane) {
                       const int64_t image = plane / w.x.channels;
                       const int64_t channel = plane % w.x.channels;
                       spread_plane<T>(w, from, image, channel, to + w.x.offset(image, channel));
                     });
    });
  }

  static Tensor partial_matrix_gradients(const Warp& w, const Images& gradient) {
    // Short runs, which `sum` then adds pairwise.
    constexpr int64_t kRun = 64;
    const int64_t runs = ceil_div(w.size.x, kRun);
    Tensor parts = at::zeros({w.x.count, w.size.y * runs, 2, 3}, at::kDouble);
    auto* rows = static_cast<Affine*>(parts.mutable_data_ptr());
    for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
      Affine* sums = rows + (image * w.size.y + y) * runs;
      for (PerAxis<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
        kernels::image::add_matrix_gradient<T>(w, affine, gradient, image, pixel,
                                               sums[pixel.x / kRun]);
      }
    });
    return parts;
  }

  static void warp_tangent(const Warp& w, const Matrices& velocities, const Tensor& out) {
    void* to = out.mutable_data_ptr();
    for_each_row(w, [&]<class T>(int64_t image, int64_t y, const Affine& affine) {
      const Affine velocity = load_affine(velocities, image);
      for (PerAxis<int64_t> pixel{y, 0}; pixel.x < w.size.x; ++pixel.x) {
        kernels::image::write_tangent(w, affine, velocity, image, pixel, static_cast<T*>(to));
      }
    });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Warps<Cpu>)
CUDACOURSE_BIND(Meta, Warps<Cpu>)

}  // namespace cudacourse::ops
