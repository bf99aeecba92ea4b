// Bilinear interpolation, for the CPU and the GPU. A point's taps are the four pixels around it.
#pragma once

#include <cmath>

#include "kernels/common/functors.h"
#include "kernels/image/warp.h"

namespace cudacourse::kernels::image {

// The elements that positions `whole` and `whole + 1` stand for, however far away they are. The
// boundary is not constant.
CUDACOURSE_HOST_DEVICE_NOINLINE std::array<int64_t, 2> taps_at_edge(double whole, int64_t size,
                                                                    Boundary boundary) {
  if (!std::isfinite(whole) || size == 0) return {kOutside, kOutside};
  const auto length = static_cast<double>(size);
  if (boundary == Boundary::kReplicate || size == 1) {
    whole = std::fmin(std::fmax(whole, -2.0), length);
  } else {
    whole = std::fmod(whole, boundary == Boundary::kReflect ? 2 * length - 2 : 2 * length);
  }
  const auto first = static_cast<int64_t>(whole);
  return {resolve(first, size, boundary), resolve(first + 1, size, boundary)};
}

CUDACOURSE_HOST_DEVICE std::array<int64_t, 2> taps_at(double whole, int64_t size,
                                                      Boundary boundary) {
  const auto last = static_cast<double>(size - 1);
  if (whole >= 0 && whole < last)
    return {static_cast<int64_t>(whole), static_cast<int64_t>(whole) + 1};
  if (boundary != Boundary::kConstant) return taps_at_edge(whole, size, boundary);
  return {whole == last ? size - 1 : kOutside, whole == -1 && size > 0 ? 0 : kOutside};
}

// A coordinate as the position of its first tap, and the weight of the second.
template <class A>
struct Split {
  double whole;
  A fraction;

  CUDACOURSE_HOST_DEVICE Split(double point, bool nearest)
      : whole(std::floor(nearest ? point + 0.5 : point)),
        fraction(nearest ? 0 : static_cast<A>(point - whole)) {}
};

// Interpolates from a to b. A tap of weight zero brings in no NaN, and two equal taps give exactly
// that value.
template <class A>
CUDACOURSE_HOST_DEVICE A mix(A a, A b, A fraction) {
  return fraction == 0 || a == b ? a : plus_product((1 - fraction) * a, fraction, b);
}

template <class A>
using Corners = std::array<A, 4>;  // row by row

template <class A>
CUDACOURSE_HOST_DEVICE A blend(const Corners<A>& c, PerAxis<A> fraction) {
  return mix(mix(c[0], c[1], fraction.x), mix(c[2], c[3], fraction.x), fraction.y);
}

template <class A>
class Taps {
 public:
  CUDACOURSE_HOST_DEVICE Taps(const Warp& w, PerAxis<double> point) : fill_(w.fill.as<A>()) {
    const auto along = [&](double coordinate, int64_t size, Boundary boundary, A& fraction) {
      const Split<A> split(coordinate, w.nearest);
      const auto taps = taps_at(split.whole, size, boundary);
      fraction = taps[0] == taps[1] ? 0 : split.fraction;
      return taps;
    };
    const auto rows = along(point.y, w.x.size.y, w.boundary.y, fraction_.y);
    const auto columns = along(point.x, w.x.size.x, w.boundary.x, fraction_.x);
    CUDACOURSE_UNROLL
    for (int k = 0; k < 4; ++k) {
      const PerAxis<int64_t> pixel{rows[k / 2], columns[k % 2]};
      offsets_[k] = pixel.y < 0 || pixel.x < 0 ? kOutside : w.x.offset(0, 0, pixel);
    }
  }

  template <class T>
  CUDACOURSE_HOST_DEVICE T value(const T* plane) const {
    return cast<T>(blend(load(plane), fraction_));
  }

  // For a caller that loads the taps itself. An offset is kOutside for the fill value.
  CUDACOURSE_HOST_DEVICE int64_t offset(int k) const { return offsets_[k]; }
  CUDACOURSE_HOST_DEVICE PerAxis<A> fraction() const { return fraction_; }

  // The derivatives of `value` by the point's y and x.
  template <class T>
  CUDACOURSE_HOST_DEVICE PerAxis<A> slope(const T* plane) const {
    const Corners<A> c = load(plane);
    return {mix(c[2] - c[0], c[3] - c[1], fraction_.x), mix(c[1] - c[0], c[3] - c[2], fraction_.y)};
  }

  CUDACOURSE_HOST_DEVICE A weight(int k) const {
    return (k / 2 == 0 ? 1 - fraction_.y : fraction_.y) *
           (k % 2 == 0 ? 1 - fraction_.x : fraction_.x);
  }

  // Where in a plane a tap's part of a gradient goes, or kOutside.
  CUDACOURSE_HOST_DEVICE int64_t place(int k) const {
    return weight(k) == 0 ? kOutside : offsets_[k];
  }

 private:
  template <class T>
  CUDACOURSE_HOST_DEVICE Corners<A> load(const T* plane) const {
    Corners<A> corners{};
    CUDACOURSE_UNROLL
    for (int k = 0; k < 4; ++k) corners[k] = offsets_[k] < 0 ? fill_ : cast<A>(plane[offsets_[k]]);
    return corners;
  }

  std::array<int64_t, 4> offsets_{};
  PerAxis<A> fraction_{};
  A fill_;
};

// Writes the derivative of one output pixel, as the matrix moves along `direction`.
template <class T>
CUDACOURSE_HOST_DEVICE void write_tangent(const Warp& w, const Affine& affine,
                                          const Affine& direction, int64_t image,
                                          PerAxis<int64_t> pixel, T* out) {
  using A = Acc<T>;
  const auto y = static_cast<double>(pixel.y);
  const auto x = static_cast<double>(pixel.x);
  const Taps<A> taps(w, affine(y, x));
  const PerAxis<double> motion = direction(y, x);
  for (int64_t c = 0; c < w.x.channels; ++c) {
    const PerAxis<A> slope = taps.slope(w.x.at<T>(image, c));
    out[w.out_offset(image, c, pixel)] = cast<T>(slope.y * motion.y + slope.x * motion.x);
  }
}

// The adjoint of that: adds one output pixel's part to the gradient of its image's matrix.
template <class T>
CUDACOURSE_HOST_DEVICE void add_matrix_gradient(const Warp& w, const Affine& affine,
                                                const Images& gradient, int64_t image,
                                                PerAxis<int64_t> pixel, Affine& sums) {
  using A = Acc<T>;
  const auto y = static_cast<double>(pixel.y);
  const auto x = static_cast<double>(pixel.x);
  const Taps<A> taps(w, affine(y, x));
  PerAxis<A> by_point{};
  for (int64_t c = 0; c < w.x.channels; ++c) {
    const A g = cast<A>(*gradient.at<T>(image, c, pixel));
    const PerAxis<A> slope = taps.slope(w.x.at<T>(image, c));
    // A pixel without a gradient adds nothing, even beside a NaN.
    if (g != 0) by_point = {by_point.y + g * slope.y, by_point.x + g * slope.x};
  }
  const std::array<double, 3> by_entry{x, y, 1};
  CUDACOURSE_UNROLL
  for (int k = 0; k < Affine::kEntries; ++k)
    sums.entries[k] += (k < 3 ? by_point.x : by_point.y) * by_entry[k % 3];
}

}  // namespace cudacourse::kernels::image
