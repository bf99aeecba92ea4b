// SSIM on the CPU: the separable stencil blurs the four moments, of a few images at a time.
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include "ops/common/cpu.h"
#include "ops/image/run.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

using kernels::image::Moments;
using kernels::image::PixelPair;

constexpr int64_t kPixelsAtOnce = 1 << 18;
constexpr int64_t kCostOfPixel = 8;

// A contiguous tensor whose first dimension is the four moments.
template <class A>
class MomentPlanes {
 public:
  explicit MomentPlanes(const Tensor& tensor)
      : data_(tensor.mutable_data_ptr<A>()), count_(tensor.numel() / 4) {}

  Moments<A> operator[](int64_t i) const {
    return {{data_[i], data_[count_ + i], data_[2 * count_ + i], data_[3 * count_ + i]}};
  }

  void set(int64_t i, const Moments<A>& moments) const {
    for (int64_t k = 0; k < 4; ++k) data_[k * count_ + i] = moments.values[k];
  }

 private:
  A* data_;
  int64_t count_;
};

// Some of the images, contiguous and in the type A, and the moments of their windows.
template <class A>
class Part {
 public:
  const kernels::image::Similarity<A> similarity;
  std::array<Tensor, 2> weights;
  Tensor moments;

  // `x` and `y` are the images from `first` on.
  Part(const kernels::image::Ssim& s, int64_t first, const Tensor& x, const Tensor& y,
       std::string_view mode)
      : similarity(s.data_range.as<A>()),
        s_(s),
        first_(first),
        x_(x.to(c10::CppTypeToScalarType<A>::value).contiguous()),
        y_(y.to(x_.scalar_type()).contiguous()),
        pivots_(x.size(0) * x.size(1)) {
    for (int64_t plane = 0; plane < std::ssize(pivots_); ++plane)
      pivots_[plane] = source(plane).pivot();
    weights.fill(at::tensor(at::ArrayRef<double>(s.weights.data(), 2 * s.radius + 1)));
    const Tensor powers = at::empty({4, x.size(0), x.size(1), x.size(2), x.size(3)}, x_.options());
    for_each_pixel(
        [to = MomentPlanes<A>(powers)](int64_t i, int64_t /*image*/, PixelPair<A> from_pivot) {
          const auto [u, v] = from_pivot.uv();
          to.set(i, {{u, v, u * u, v * v}});
        });
    // Counted from a pivot, the fill value differs from plane to plane. With NaN in its place, a
    // window that covers it is not trusted, and so is measured again.
    const bool has_pivots =
        std::ranges::any_of(pivots_, [](auto p) { return p.x != 0 || p.y != 0; });
    const double fill = has_pivots ? std::numeric_limits<double>::quiet_NaN() : 0;
    moments = cudacourse::separable_stencil(powers, weights, mode, fill);
  }

  // Calls visit(index, image, pixels less their pivot).
  template <class Visit>
  void for_each_pixel(const Visit& visit) const {
    const A* xs = x_.const_data_ptr<A>();
    const A* ys = y_.const_data_ptr<A>();
    for_each_row(s_.x.size, [&](int64_t start, int64_t plane, int64_t /*row*/) {
      const PixelPair<A> pivot = pivots_[plane];
      const int64_t image = plane / s_.x.channels;
      for (int64_t i = start, end = start + s_.x.size.x; i < end; ++i)
        visit(i, image, PixelPair<A>{xs[i], ys[i]} - pivot);
    });
  }

  // Calls visit(index, image, statistics).
  template <class Visit>
  void for_each_window(const Visit& visit) const {
    const kernels::image::PerAxis<int64_t> size = s_.map_size();
    const kernels::image::PerAxis<int64_t> margin{s_.margin(s_.boundary.y),
                                                  s_.margin(s_.boundary.x)};
    for_each_row(size, [&](int64_t start, int64_t plane, int64_t row) {
      const PixelPair<A> pivot = pivots_[plane];
      const int64_t image = plane / s_.x.channels;
      const auto blurred = [start, uv = pivot.uv(),
                            all = MomentPlanes<A>(moments)](int64_t column) {
        return kernels::image::WindowStatistics<A>(all[start + column], uv);
      };
      // A row without doubts takes a loop without a branch, which vectorises.
      int doubts = 0;
      for (int64_t column = 0; column < size.x; ++column)
        doubts |= static_cast<int>(!similarity.can_trust(blurred(column)));
      if (doubts == 0) {
        for (int64_t column = 0; column < size.x; ++column)
          visit(start + column, image, blurred(column));
        return;
      }
      for (int64_t column = 0; column < size.x; ++column) {
        kernels::image::WindowStatistics<A> window = blurred(column);
        if (!similarity.can_trust(window))
          window = source(plane).measure({margin.y + row, margin.x + column}, pivot);
        visit(start + column, image, window);
      }
    });
  }

 private:
  kernels::image::PlanePair<Types, A> source(int64_t plane) const {
    return {s_, first_ + plane / s_.x.channels, plane % s_.x.channels};
  }

  // Calls visit(index of its first element, plane, row) for planes of that size.
  template <class Visit>
  void for_each_row(kernels::image::PerAxis<int64_t> size, const Visit& visit) const {
    parallel_tasks(std::ssize(pivots_) * size.y, kCostOfPixel * size.x,
                   [&](int64_t row) { visit(row * size.x, row / size.y, row % size.y); });
  }

  const kernels::image::Ssim& s_;
  int64_t first_;
  Tensor x_;
  Tensor y_;
  std::vector<PixelPair<A>> pivots_;  // of each plane
};

// Calls use(part, own) for each part, where own(tensor) is the part's slice of a batch.
template <class Use>
void for_each_part(const SsimProblem& s, const Use& use) {
  const int64_t step = ceil_div(kPixelsAtOnce, s.x_tensor.numel() / s.x.count);
  kernels::with_float_accumulator(s.compute(), [&]<class A>() {
    for (int64_t first = 0; first < s.x.count; first += step) {
      const auto own = [=](const Tensor& batch) { return batch.slice(0, first, first + step); };
      use(Part<A>(s, first, own(s.x_tensor), own(s.y_tensor), s.mode_name), own);
    }
  });
}

// Returns the part's gradients of x and y, stacked. `gradient` is contiguous.
template <class A>
Tensor part_gradients(const kernels::image::Ssim& s, const Part<A>& part, const Tensor& gradient,
                      std::string_view mode) {
  const A* seeds = gradient.const_data_ptr<A>();
  part.for_each_window(
      [seeds, similarity = part.similarity, count = static_cast<A>(s.map_count()),
       moments = MomentPlanes<A>(part.moments)](int64_t i, int64_t image, const auto& window) {
        moments.set(i, similarity.slopes(window, seeds[image] / count));
      });

  Tensor blurred = separable_adjoint(part.moments, part.weights, mode);
  part.for_each_pixel([seeds, slopes = MomentPlanes<A>(blurred)](int64_t i, int64_t image,
                                                                 PixelPair<A> from_pivot) {
    // A score without a gradient sends none back, even to an image with a NaN.
    const auto both = seeds[image] == 0 ? std::array<A, 2>{}
                                        : kernels::image::pixel_gradients(slopes[i], from_pivot);
    slopes.set(i, {{both[0], both[1]}});
  });
  return blurred.slice(0, 0, 2);
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static void ssim(const SsimProblem& s, const Tensor& out) {
    for_each_part(s, [&]<class A>(const Part<A>& part, const auto& own) {
      const Tensor map = at::empty(part.moments.sizes().slice(1), out.options());
      part.for_each_window([similarity = part.similarity, to = map.mutable_data_ptr<A>()](
                               int64_t i, int64_t /*image*/, const auto& window) {
        to[i] = similarity.value(window);
      });
      own(out).copy_(cudacourse::mean(map.flatten(1), 1));
    });
  }

  static void ssim_gradients(const SsimProblem& s, const Tensor& gradient, const Tensor& of_x,
                             const Tensor& of_y) {
    for_each_part(s, [&](const auto& part, const auto& own) {
      const Tensor both = part_gradients(s, part, own(gradient), s.mode_name);
      if (of_x.defined()) own(of_x).copy_(both[0]);
      if (of_y.defined()) own(of_y).copy_(both[1]);
    });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Similarities<Cpu>)
CUDACOURSE_BIND(Meta, Similarities<Cpu>)

}  // namespace cudacourse::ops
