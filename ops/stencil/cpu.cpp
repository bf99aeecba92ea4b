// Stencils on the CPU.
#include "ops/common/cpu.h"

#include "kernels/stencil/step/point.h"
#include "ops/common/convert.h"
#include "ops/stencil/run.h"

namespace cudacourse::ops {
namespace {

using kernels::kOutside;
using kernels::stencil::Axis;
using kernels::stencil::kX;
using kernels::stencil::kY;
using kernels::stencil::kZ;
using kernels::stencil::Site;
using kernels::stencil::Sites;

template <class A>
using At = kernels::stencil::Pointwise<Types, A>;

// The longest piece of a row that is computed at once.
constexpr int64_t kPiece = 1024;
// The multiply-adds of each thread between two chances to interrupt.
constexpr int64_t kWorkAtOnce = 1 << 27;
constexpr int64_t kFewestAtOnce = 64;  // outputs
// Summing a gradient in two levels keeps its rounding error small.
constexpr int64_t kTermsPerGroup = 64;

// Fills `line` with the inputs that one row of the window meets, for the outputs from `site` on.
template <class A>
void load_line(const Stencil& s, const Site& site, int64_t tap_z, int64_t tap_y, int64_t length,
               A* line) {
  const A fill = s.fill.as<A>();
  const int64_t z = s.axes[kZ].resolve(site.point[kZ] + tap_z - s.axes[kZ].origin);
  const int64_t y = s.axes[kY].resolve(site.point[kY] + tap_y - s.axes[kY].origin);
  if (z == kOutside || y == kOutside) {
    std::fill_n(line, length, fill);
    return;
  }
  const Axis& axis = s.axes[kX];
  const kernels::stencil::Field& input = s.fields[Stencil::kInput];
  const int64_t step = input.strides[kX];
  const int64_t left = site.point[kX] - axis.origin;
  const int64_t begin = std::clamp<int64_t>(-left, 0, length);
  const int64_t end = std::clamp<int64_t>(axis.in - left, begin, length);
  Types::all(input.dtype, [&]<class T>() {
    const T* row =
        static_cast<const T*>(input.data) + site.grid[Stencil::kInput] + input.offset({z, y, 0});
    const auto beyond = [&](int64_t i) {
      const int64_t x = axis.resolve(left + i);
      return x == kOutside ? fill : cast<A>(row[x * step]);
    };
    for (int64_t i = 0; i < begin; ++i) line[i] = beyond(i);
    if (begin < end) convert_strided(row + (left + begin) * step, step, end - begin, line + begin);
    for (int64_t i = end; i < length; ++i) line[i] = beyond(i);
  });
  for (int64_t i = 0; s.transposed_hold && i < length; ++i) {
    const int64_t x = axis.resolve(left + i);
    if (x != kOutside && At<A>::is_held(s, {site.grid, {z, y, x}})) line[i] = 0;
  }
}

// The correlation of `count` outputs of one row. Each tap is one loop that vectorises.
template <class A>
void correlate_piece(const Stencil& s, const Site& site, int64_t count, A* line, A* sums) {
  const A* weights = static_cast<const A*>(s.weights.data);
  const int64_t width = s.axes[kX].window;
  std::fill_n(sums, count, 0);
  for (int64_t row = 0; row < s.axes[kZ].window * s.axes[kY].window; ++row, weights += width) {
    if (std::count(weights, weights + width, 0) == width) continue;
    load_line(s, site, row / s.axes[kY].window, row % s.axes[kY].window, count + width - 1, line);
    with_simd([&] {
      for (int64_t x = 0; x < width; ++x) {
        const A weight = weights[x];
        if (weight == 0) continue;
        for (int64_t i = 0; i < count; ++i)
          sums[i] = kernels::plus_product(sums[i], weight, line[x + i]);
      }
    });
  }
}

// Applies folds, `source` and `hold`, point by point.
template <class A>
void finish_piece(const Stencil& s, Site site, int64_t count, A* sums) {
  const auto has_images = [&](int a) { return s.axes[a].has_images(site.point[a]); };
  const bool whole_row = has_images(kZ) || has_images(kY);
  for (int64_t i = 0; i < count; ++i, ++site.point[kX]) {
    if (whole_row || has_images(kX)) sums[i] = At<A>::correlate(s, site);
    sums[i] = At<A>::finish(s, site, sums[i]);
  }
}

template <class A>
void correlate_range(const Stencil& s, const Sites& outputs, int64_t begin, int64_t end) {
  std::vector<A> line(kPiece + s.axes[kX].window - 1);
  std::vector<A> sums(kPiece);
  while (begin < end) {
    const Site site = outputs.at(s, begin);
    const int64_t count = std::min({kPiece, end - begin, s.axes[kX].out - site.point[kX]});
    correlate_piece(s, site, count, line.data(), sums.data());
    if (s.folds() || s.has_fields()) finish_piece(s, site, count, sums.data());
    Types::all(s.out_dtype, [&]<class T>() {
      convert(sums.data(), count, static_cast<T*>(s.out) + outputs.offset(s, begin));
    });
    begin += count;
  }
}

template <class A>
double sum_weight_gradient(const Stencil& s, const Sites& outputs,
                           const kernels::stencil::Point& tap, int64_t begin, int64_t end) {
  double sum = 0;
  for (int64_t group = begin; group < end; group += kTermsPerGroup) {
    double terms = 0;
    for (int64_t i = group; i < std::min(group + kTermsPerGroup, end); ++i) {
      terms += At<A>::weight_gradient(s, outputs.at(s, i), tap);
    }
    sum += terms;
  }
  return sum;
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static bool takes_separable(const Stencil& /*s*/) { return false; }
  static int64_t plan(const Stencil& /*s*/, const Tensor& /*weights*/) { return 1; }

  static void clear_unused_weights(const Stencil& s) {
    const Sites inputs(s, &Axis::in);
    for (int64_t i = 0; i < inputs.count(); ++i) {
      if (At<double>::spreads(s, inputs.at(s, i))) return;
    }
    std::memset(const_cast<void*>(s.weights.data), 0, s.weights.count * size_of(s.compute));
  }

  static void correlate(const Stencil& s) {
    const Sites outputs(s, &Axis::out);
    const int64_t at_once = std::max(kWorkAtOnce / s.taps(), kFewestAtOnce) * at::get_num_threads();
    with_compute_type(s, [&]<class A>() {
      for (int64_t first = 0; first < outputs.count(); first += at_once) {
        if (first > 0) allow_interrupt();
        parallel_ranges(std::min(at_once, outputs.count() - first), s.taps(),
                        [&](int64_t begin, int64_t end) {
                          correlate_range<A>(s, outputs, first + begin, first + end);
                        });
      }
    });
  }

  static void weight_gradient(const Stencil& s, int64_t chunks) {
    const Sites outputs(s, &Axis::out);
    const Sites window(s, &Axis::window);
    const int64_t length = ceil_div(outputs.count(), chunks);
    with_float_type(s, [&]<class A>() {
      parallel_tasks(chunks * s.taps(), length, [&](int64_t task) {
        const int64_t first = task / s.taps() * length;
        static_cast<A*>(s.out)[task] = static_cast<A>(
            sum_weight_gradient<A>(s, outputs, window.at(s, task % s.taps()).point, first,
                                   std::min(first + length, outputs.count())));
      });
    });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Stencils<Cpu>)
CUDACOURSE_BIND(Meta, Stencils<Cpu>)

}  // namespace cudacourse::ops
