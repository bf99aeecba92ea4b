// What one step means at one point, for any window and boundary. The CPU and the GPU share it, each
// with its own table of Types.
#pragma once

#include "kernels/common/functors.h"
#include "kernels/stencil/stencil.h"

namespace cudacourse::kernels::stencil {

// A grid of the batch, and a point in it.
struct Site {
  Layout<3>::Offsets grid;
  Point point;
};

// Numbers the points of a batch of grids in row-major order.
class Sites {
 public:
  // `size` is &Axis::in, &Axis::out or &Axis::window.
  Sites(const Stencil& stencil, int64_t Axis::* size) : count_(stencil.batch.count) {
    for (int a = kZ; a <= kX; ++a) {
      sizes_[a] = Divider(stencil.axes[a].*size);
      count_ *= stencil.axes[a].*size;
    }
  }

  CUDACOURSE_HOST_DEVICE int64_t count() const { return count_; }

  CUDACOURSE_HOST_DEVICE Site at(const Stencil& stencil, int64_t index) const {
    Point point{};
    for (int a = kX; a >= kZ; --a) point[a] = sizes_[a].divmod(index);
    return {stencil.batch.offsets(index), point};
  }

  // Where the output keeps the point with this index.
  CUDACOURSE_HOST_DEVICE int64_t offset(const Stencil& stencil, int64_t index) const {
    const int64_t x = sizes_[kX].divmod(index);
    return index * stencil.out_pitch + x;
  }

 private:
  std::array<Divider, 3> sizes_;
  int64_t count_;
};

// Calls visit(p) with `i`, and on a folded axis with each of its mirror images beyond the ends.
CUDACOURSE_NO_EXEC_CHECK
template <class Visit>
CUDACOURSE_HOST_DEVICE void for_each_image(const Axis& axis, int64_t i, Visit visit) {
  const int64_t radius = axis.radius();
  for (int64_t k = -1; k < (axis.has_images(i) ? 2 * radius : 0); ++k) {
    const int64_t beyond = k < radius ? -1 - k : axis.in + k - radius;
    if (k < 0 || resolve(beyond, axis.in, axis.boundary) == i) visit(k < 0 ? i : beyond);
  }
}

template <class Types, class A>
struct Pointwise {
  static CUDACOURSE_HOST_DEVICE A read(const Stencil& s, int field, const Site& site) {
    const Field& from = s.fields[field];
    return Types::template load<A>(from.data, from.dtype,
                                   site.grid[field] + from.offset(site.point));
  }

  static CUDACOURSE_HOST_DEVICE bool is_held(const Stencil& s, const Site& site) {
    return s.has(Stencil::kHold) && read(s, Stencil::kHold, site) != 0;
  }

  // The input that the weight at `tap` multiplies, for the output at `site`.
  static CUDACOURSE_HOST_DEVICE A under_tap(const Stencil& s, Site site, const Point& tap) {
    for (int a = kZ; a <= kX; ++a) {
      site.point[a] = s.axes[a].resolve(site.point[a] + tap[a] - s.axes[a].origin);
      if (site.point[a] == kOutside) return s.fill.as<A>();
    }
    return s.transposed_hold && is_held(s, site) ? 0 : read(s, Stencil::kInput, site);
  }

  static CUDACOURSE_HOST_DEVICE A add_window(const Stencil& s, const Site& site, A sum) {
    // A fold reads zeros beyond the ends. Skipping those spares a corner's many images most taps.
    Point first{};
    Point end{};
    for (int a = kZ; a <= kX; ++a) {
      const Axis& axis = s.axes[a];
      const int64_t before = axis.origin - site.point[a];
      first[a] = axis.folded && before > 0 ? before : 0;
      end[a] = axis.folded ? least(before + axis.in, axis.window) : axis.window;
    }
    for (int64_t z = first[kZ]; z < end[kZ]; ++z) {
      for (int64_t y = first[kY]; y < end[kY]; ++y) {
        const A* row =
            static_cast<const A*>(s.weights.data) + (z * s.axes[kY].window + y) * s.axes[kX].window;
        for (int64_t x = first[kX]; x < end[kX]; ++x) {
          if (row[x] != 0) sum = multiply_add(row[x], under_tap(s, site, {z, y, x}), sum);
        }
      }
    }
    return sum;
  }

  // A folded point gathers from its images, so it needs no atomics.
  static CUDACOURSE_HOST_DEVICE A correlate(const Stencil& s, const Site& site) {
    A sum = 0;
    for_each_image(s.axes[kZ], site.point[kZ], [&](int64_t z) {
      for_each_image(s.axes[kY], site.point[kY], [&](int64_t y) {
        for_each_image(s.axes[kX], site.point[kX],
                       [&](int64_t x) { sum = add_window(s, {site.grid, {z, y, x}}, sum); });
      });
    });
    return sum;
  }

  // Applies `source` and `hold` to a correlation.
  static CUDACOURSE_HOST_DEVICE A finish(const Stencil& s, const Site& site, A sum) {
    if (is_held(s, site)) {
      const A before = read(s, Stencil::kInput, site);
      return s.transposed_hold ? sum + before : before;
    }
    return s.has(Stencil::kSource) ? sum + read(s, Stencil::kSource, site) : sum;
  }

  // Whether a transposed step would multiply by the weights anything but zero from this point.
  static CUDACOURSE_HOST_DEVICE bool spreads(const Stencil& s, const Site& site) {
    if (s.has(Stencil::kSource) && read(s, Stencil::kSource, site) != 0) return true;
    return read(s, Stencil::kInput, site) != 0 && !(s.transposed_hold && is_held(s, site));
  }

  // One output's term in the gradient of the weight at `tap`. An output without a gradient, such as
  // a held one, adds nothing even if its window covers a NaN.
  static CUDACOURSE_HOST_DEVICE A weight_gradient(const Stencil& s, const Site& site,
                                                  const Point& tap) {
    const A gradient = read(s, Stencil::kOutputGradient, site);
    return gradient == 0 ? 0 : gradient * under_tap(s, site, tap);
  }
};

}  // namespace cudacourse::kernels::stencil
