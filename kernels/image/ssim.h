// Structural similarity (Wang, Bovik, Sheikh and Simoncelli, 2004), and its gradients.
//
// Each position has a score, made from the means and variances of both images in a Gaussian window
// around it. The scores form the map, and the result is its mean.
//
// A variance is the mean square less the square of the mean, which cancel where pixels are far from
// zero and close to each other, as temperatures are. So a pivot, a value typical of the plane, is
// first subtracted from each pixel. A window that cancels even so is measured again, with its own
// centre as the pivot.
#pragma once

#include <cstddef>

#include "kernels/common/functors.h"
#include "kernels/common/number.h"
#include "kernels/image/images.h"

namespace cudacourse::kernels::image {

// A pixel of each image.
template <class A>
struct PixelPair {
  A x;
  A y;

  // In terms of u = x + y and v = x - y, equal images give exactly 1.
  CUDACOURSE_HOST_DEVICE std::array<A, 2> uv() const { return {x + y, x - y}; }
  CUDACOURSE_HOST_DEVICE PixelPair operator-(PixelPair pivot) const {
    return {x - pivot.x, y - pivot.y};
  }
};

// In those terms a window also needs only four weighted means, not five: those of u, v, u^2 and
// v^2, in that order.
template <class A>
struct alignas(16) Moments {
  std::array<A, 4> values;

  CUDACOURSE_HOST_DEVICE void add(A weight, const Moments& other) {
    CUDACOURSE_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = plus_product(values[i], weight, other.values[i]);
  }
};

// What is known of a window. Each is for u and then for v.
template <class A>
struct WindowStatistics {
  std::array<A, 2> mean;
  std::array<A, 2> offset;  // the mean less the pivot
  std::array<A, 2> variance;
  A squares;  // the sum of both mean squares, before they cancel

  CUDACOURSE_HOST_DEVICE WindowStatistics(const Moments<A>& about_pivot, std::array<A, 2> pivot)
      : squares(about_pivot.values[2] + about_pivot.values[3]) {
    for (int i = 0; i < 2; ++i) {
      offset[i] = about_pivot.values[i];
      mean[i] = offset[i] + pivot[i];
      variance[i] = about_pivot.values[2 + i] - offset[i] * offset[i];
    }
    variance[1] = not_negative(variance[1]);  // or a score could round to above 1
  }

 private:
  static CUDACOURSE_HOST_DEVICE A not_negative(A x) {
#ifdef __CUDA_ARCH__
    return fmax(x, A{0});
#else
    return x > 0 ? x : 0;
#endif
  }
};

template <class A>
class Similarity {
 public:
  Similarity() = default;
  CUDACOURSE_HOST_DEVICE explicit Similarity(A data_range)
      : luminance_floor_(static_cast<A>(2 * 0.01 * 0.01) * data_range * data_range),
        contrast_floor_(static_cast<A>(2 * 0.03 * 0.03) * data_range * data_range) {}

  // Whether enough digits of the variances are left. Pixels within one data range always pass.
  CUDACOURSE_HOST_DEVICE bool can_trust(const WindowStatistics<A>& w) const {
    constexpr A kMostCancelled = sizeof(A) == 4 ? 0x1p12 : 0x1p20;
    return w.squares <= kMostCancelled * (w.variance[0] + w.variance[1] + contrast_floor_);
  }

  CUDACOURSE_HOST_DEVICE A value(const WindowStatistics<A>& w) const {
    const auto [luminance, contrast] = factors(w);
    return luminance.value * contrast.value;
  }

  // A window's slopes: the derivatives of `value` by each moment about the pivot, times `scale`.
  CUDACOURSE_HOST_DEVICE Moments<A> slopes(const WindowStatistics<A>& w, A scale) const {
    const auto [luminance, contrast] = factors(w);
    const A by_uu = scale * luminance.value * contrast.by_u;
    const A by_vv = scale * luminance.value * contrast.by_v;
    return {{2 * (w.mean[0] * scale * contrast.value * luminance.by_u - w.offset[0] * by_uu),
             2 * (w.mean[1] * scale * contrast.value * luminance.by_v - w.offset[1] * by_vv), by_uu,
             by_vv}};
  }

 private:
  // Both factors have the form (u - v + c) / (u + v + c).
  struct Factor {
    A value;
    A by_u;
    A by_v;
  };

  static CUDACOURSE_HOST_DEVICE Factor factor(A u, A v, A c) {
    const A twice = rough_ratio(A{2}, u + v + c);
    const A loss = v * twice;
    return {1 - loss, loss * twice / 2, (loss / 2 - 1) * twice};
  }

  CUDACOURSE_HOST_DEVICE std::array<Factor, 2> factors(const WindowStatistics<A>& w) const {
    return {factor(w.mean[0] * w.mean[0], w.mean[1] * w.mean[1], luminance_floor_),
            factor(w.variance[0], w.variance[1], contrast_floor_)};
  }

  A luminance_floor_;  // 2 C1
  A contrast_floor_;   // 2 C2
};

// The gradients of x and y at a pixel, from the slopes of the windows that cover it.
template <class A>
CUDACOURSE_HOST_DEVICE std::array<A, 2> pixel_gradients(const Moments<A>& slopes,
                                                        PixelPair<A> from_pivot) {
  const auto [u, v] = from_pivot.uv();
  const A by_u = slopes.values[0] + 2 * u * slopes.values[2];
  const A by_v = slopes.values[1] + 2 * v * slopes.values[3];
  return {by_u + by_v, by_u - by_v};
}

struct Ssim {
  static constexpr int kMostTaps = 31;

  Images x;
  Images y;  // of the same shape
  PerAxis<Boundary> boundary{};
  int radius = 0;
  std::array<double, kMostTaps> weights{};  // 2 radius + 1 of them
  AnyNumber data_range{};

  DType compute() const {
    return x.dtype == DType::kFloat64 || y.dtype == DType::kFloat64 ? DType::kFloat64
                                                                    : DType::kFloat32;
  }

  // How far from each end the centres of the windows stay.
  CUDACOURSE_HOST_DEVICE int64_t margin(Boundary along) const {
    return along == Boundary::kValid ? radius : 0;
  }

  CUDACOURSE_HOST_DEVICE PerAxis<int64_t> map_size() const {
    return {x.size.y - 2 * margin(boundary.y), x.size.x - 2 * margin(boundary.x)};
  }

  // How many values an image's mean covers.
  double map_count() const { return static_cast<double>(x.channels * map_size().y * map_size().x); }
};

// One plane of both images, read a pixel at a time.
template <class Types, class A>
struct PlanePair {
  const Ssim& s;
  int64_t image;
  int64_t channel;

  // The median of three pixels, so that one outlier does not become the pivot. Within one data
  // range of zero, it is zero.
  CUDACOURSE_HOST_DEVICE PixelPair<A> pivot() const {
    const auto median = [range = std::abs(s.data_range.as<A>())](A a, A b, A c) {
      const A middle = std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), c));
      return is_finite(middle) && std::abs(middle) > range ? middle : 0;
    };
    const auto sample = [&](int k) { return read({k * s.x.size.y / 4, k * s.x.size.x / 4}); };
    const PixelPair<A> a = sample(1), b = sample(2), c = sample(3);
    return {median(a.x, b.x, c.x), median(a.y, b.y, c.y)};
  }

  // Measures one window alone, about its centre pixel, which has the most weight. Little can
  // cancel.
  CUDACOURSE_HOST_DEVICE WindowStatistics<A> measure(PerAxis<int64_t> centre,
                                                     PixelPair<A> pivot) const {
    const PixelPair<A> middle = at(centre);
    Moments<A> sums{};
    CUDACOURSE_NO_UNROLL
    for (int row = -s.radius; row <= s.radius; ++row) {
      Moments<A> along{};
      CUDACOURSE_NO_UNROLL
      for (int column = -s.radius; column <= s.radius; ++column) {
        const auto [u, v] = (at({centre.y + row, centre.x + column}) - middle).uv();
        along.add(static_cast<A>(s.weights[s.radius + column]), {{u, v, u * u, v * v}});
      }
      sums.add(static_cast<A>(s.weights[s.radius + row]), along);
    }
    WindowStatistics<A> window(sums, middle.uv());
    for (int i = 0; i < 2; ++i) window.offset[i] += (middle - pivot).uv()[i];
    return window;
  }

 private:
  CUDACOURSE_HOST_DEVICE PixelPair<A> at(PerAxis<int64_t> position) const {
    const PerAxis<int64_t> pixel{resolve(position.y, s.x.size.y, s.boundary.y),
                                 resolve(position.x, s.x.size.x, s.boundary.x)};
    return pixel.y == kOutside || pixel.x == kOutside ? PixelPair<A>{} : read(pixel);
  }

  CUDACOURSE_HOST_DEVICE PixelPair<A> read(PerAxis<int64_t> pixel) const {
    const auto of = [&](const Images& from) {
      return Types::floats(from.dtype,
                           [&]<class T>() { return cast<A>(*from.at<T>(image, channel, pixel)); });
    };
    return {of(s.x), of(s.y)};
  }
};

// The images are not empty. `out` and `gradient` are contiguous, with one value of dtype compute()
// for each image.
size_t ssim_scratch_bytes(const Ssim& s);
cudaError_t ssim(const Ssim& s, void* out, void* scratch, cudaStream_t stream);

// `outs` are contiguous, with the dtypes of x and y. Either may be null.
size_t ssim_gradients_scratch_bytes(const Ssim& s);
cudaError_t ssim_gradients(const Ssim& s, const void* gradient, std::array<void*, 2> outs,
                           void* scratch, cudaStream_t stream);

}  // namespace cudacourse::kernels::image
