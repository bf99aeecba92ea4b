// Structural similarity (Wang, Bovik, Sheikh and Simoncelli, 2004), and its gradients.
#pragma once

#include <cstddef>

#include "kernels/image/images.h"

namespace cudacourse::kernels {

// In terms of u = x + y and v = x - y, a window needs four weighted means, not five: those of u, v,
// u^2 and v^2, in that order. And equal images give exactly 1.
template <class A>
struct alignas(16) Moments {
  std::array<A, 4> values;
};

template <class A>
struct Similarity {
  A luminance_floor;  // 2 C1
  A contrast_floor;   // 2 C2

  CUDACOURSE_SHARED A value(const Moments<A>& m) const {
    const auto [luminance, contrast] = factors(m);
    return luminance.value * contrast.value;
  }

  // The derivatives of `value` by each moment, times `scale`.
  CUDACOURSE_SHARED Moments<A> slopes(const Moments<A>& m, A scale) const {
    const auto [luminance, contrast] = factors(m);
    const A by_uu = scale * luminance.value * contrast.by_u;
    const A by_vv = scale * luminance.value * contrast.by_v;
    return {{2 * m.values[0] * (scale * contrast.value * luminance.by_u - by_uu),
             2 * m.values[1] * (scale * contrast.value * luminance.by_v - by_vv), by_uu, by_vv}};
  }

 private:
  // Both factors have the form (u - v + c) / (u + v + c).
  struct Factor {
    A value;
    A by_u;
    A by_v;
  };

  static CUDACOURSE_SHARED Factor factor(A u, A v, A c) {
    const A twice = two_over(u + v + c);
    const A loss = v * twice;
    return {1 - loss, loss * twice / 2, (loss / 2 - 1) * twice};
  }

  static CUDACOURSE_SHARED A two_over(A x) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<A, float>) return __fdividef(2, x);
#endif
    return 2 / x;
  }

  CUDACOURSE_SHARED std::array<Factor, 2> factors(const Moments<A>& m) const {
    const auto [u, v, uu, vv] = m.values;
    return {factor(u * u, v * v, luminance_floor), factor(uu - u * u, vv - v * v, contrast_floor)};
  }
};

// The gradients of x and y at a pixel, from the slopes of the windows that cover it.
template <class A>
CUDACOURSE_SHARED std::array<A, 2> pixel_gradients(const Moments<A>& slopes, A x, A y) {
  const A by_u = slopes.values[0] + 2 * (x + y) * slopes.values[2];
  const A by_v = slopes.values[1] + 2 * (x - y) * slopes.values[3];
  return {by_u + by_v, by_u - by_v};
}

struct Ssim {
  static constexpr int kMostTaps = 31;

  Images x;
  Images y;  // of the same shape
  Plane<Boundary> boundary{};
  int radius = 0;
  std::array<double, kMostTaps> weights{};  // 2 radius + 1 of them
  double data_range = 1;

  DType compute() const {
    return x.dtype == DType::kFloat64 || y.dtype == DType::kFloat64 ? DType::kFloat64
                                                                    : DType::kFloat32;
  }

  // How far from each end the centres of the windows stay.
  CUDACOURSE_SHARED int64_t margin(Boundary along) const {
    return along == Boundary::kValid ? radius : 0;
  }

  CUDACOURSE_SHARED Plane<int64_t> map_size() const {
    return {x.size.y - 2 * margin(boundary.y), x.size.x - 2 * margin(boundary.x)};
  }

  // How many values an image's mean covers.
  double map_count() const { return static_cast<double>(x.channels * map_size().y * map_size().x); }

  template <class A>
  Similarity<A> similarity() const {
    const double squared = data_range * data_range;
    return {static_cast<A>(2 * 0.01 * 0.01 * squared), static_cast<A>(2 * 0.03 * 0.03 * squared)};
  }
};

// The images are not empty. `out` and `gradient` are contiguous, with a compute() for each image.
size_t ssim_scratch_bytes(const Ssim& s);
cudaError_t ssim(const Ssim& s, void* out, void* scratch, cudaStream_t stream);

// `outs` are contiguous, with the dtypes of x and y. Either may be null.
cudaError_t ssim_gradients(const Ssim& s, const void* gradient, std::array<void*, 2> outs,
                           cudaStream_t stream);

}  // namespace cudacourse::kernels
