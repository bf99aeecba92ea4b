// Stencils on the CPU.
#include "ops/common/cpu.h"

#include <c10/core/CPUAllocator.h>

#include "kernels/stencil/step/point.h"
#include "ops/stencil/cpu.h"
#include "ops/stencil/run.h"

namespace cudacourse::ops {
namespace {

using kernels::kOutside;
using kernels::stencil::Axis;
using kernels::stencil::Combine;
using kernels::stencil::kX;
using kernels::stencil::kY;
using kernels::stencil::kZ;
using kernels::stencil::Point;
using kernels::stencil::Site;
using kernels::stencil::Sites;

template <class A>
using At = kernels::stencil::Pointwise<Types, A>;

// The longest piece of a row that is computed at once.
constexpr int64_t kPiece = 1024;
// The multiply-adds of each thread between two chances to interrupt.
constexpr int64_t kWorkAtOnce = 1 << 27;
constexpr int64_t kFewestAtOnce = 64;  // outputs

// Fills `line` with the inputs that one row of the window meets, for the outputs from `site` on.
template <class A>
void load_taps(const Stencil& s, const Site& site, int64_t row, int64_t length, A* line) {
  const int64_t tap_z = row / s.axes[kY].window, tap_y = row % s.axes[kY].window;
  const Point first{site.point[kZ] + tap_z, site.point[kY] + tap_y, site.point[kX]};
  load_line(s, site.grid[Stencil::kInput], first, length, line);
  if (!s.transposed_hold) return;
  const auto resolve = [&](int a, int64_t i) {
    return s.axes[a].resolve(first[a] + i - s.axes[a].origin);
  };
  const int64_t z = resolve(kZ, 0), y = resolve(kY, 0);
  if (z == kOutside || y == kOutside) return;
  const kernels::stencil::Field& hold = s.fields[Stencil::kHold];
  const auto* held =
      static_cast<const uint8_t*>(hold.data) + site.grid[Stencil::kHold] + hold.offset({z, y, 0});
  const int64_t left = first[kX] - s.axes[kX].origin, step = hold.strides[kX];
  const int64_t begin = std::clamp<int64_t>(-left, 0, length),
                end = std::clamp<int64_t>(s.axes[kX].in - left, begin, length);
  with_simd([=] {
    for (int64_t i = begin; i < end; ++i) line[i] = held[(left + i) * step] != 0 ? 0 : line[i];
  });
  const auto clear_beyond_end = [&](int64_t i) {
    const int64_t x = resolve(kX, i);
    if (x != kOutside && held[x * step] != 0) line[i] = 0;
  };
  for (int64_t i = 0; i < begin; ++i) clear_beyond_end(i);
  for (int64_t i = end; i < length; ++i) clear_beyond_end(i);
}

// The correlation of `count` outputs of one row. Each tap is one loop that vectorises.
template <class A>
void correlate_piece(const Stencil& s, const Site& site, int64_t count, A* line, A* sums) {
  const A* weights = static_cast<const A*>(s.weights.data);
  const int64_t width = s.axes[kX].window;
  std::fill_n(sums, count, 0);
  for (int64_t row = 0; row < s.axes[kZ].window * s.axes[kY].window; ++row, weights += width) {
    if (std::count(weights, weights + width, 0) == width) continue;
    load_taps(s, site, row, count + width - 1, line);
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

// The same where axes are folded. Each image of the row is a piece of its own, which near an end
// grows to the positions beyond it. The row itself comes first and stays in `own`, where the rest
// is added to it. Returns where the outputs start in there.
template <class A>
A* fold_piece(const Stencil& s, const Site& site, int64_t count, A* line, A* own, A* image) {
  const Axis& axis = s.axes[kX];
  const int64_t first = site.point[kX], radius = axis.radius();
  const int64_t begin = axis.folded && first <= radius ? -radius : first;
  const int64_t end =
      axis.folded && first + count >= axis.in - radius ? axis.in + radius : first + count;
  A* sums = own + (first - begin);
  const auto add_row = [&](int64_t z, int64_t y) {
    A* terms = z == site.point[kZ] && y == site.point[kY] ? own : image;
    correlate_piece(s, {site.grid, {z, y, begin}}, end - begin, line, terms);
    if (terms == image) {
      with_simd([=] {
        for (int64_t i = 0; i < count; ++i) sums[i] += terms[first - begin + i];
      });
    }
    const auto fold = [&](int64_t beyond) {
      const int64_t i = kernels::resolve(beyond, axis.in, axis.boundary) - first;
      if (kernels::within(i, count)) sums[i] += terms[beyond - begin];
    };
    for (int64_t x = begin; x < 0; ++x) fold(x);
    for (int64_t x = axis.in; axis.folded && x < end; ++x) fold(x);
  };
  for_each_image(s.axes[kZ], site.point[kZ], [&](int64_t z) {
    for_each_image(s.axes[kY], site.point[kY], [&](int64_t y) { add_row(z, y); });
  });
  return sums;
}

// Calls visit(index, site, count) for pieces of rows that cover those outputs.
template <class Visit>
void for_each_piece(const Stencil& s, const Sites& outputs, int64_t begin, int64_t end,
                    const Visit& visit) {
  while (begin < end) {
    const Site site = outputs.at(s, begin);
    const int64_t count = std::min({kPiece, end - begin, s.axes[kX].out - site.point[kX]});
    visit(begin, site, count);
    begin += count;
  }
}

template <class A>
void correlate_range(const Stencil& s, const Sites& outputs, int64_t begin, int64_t end) {
  const int64_t longest = kPiece + (s.folds() ? 4 * s.axes[kX].radius() : 0);
  std::vector<A> line(longest + s.axes[kX].window - 1), image(s.folds() ? longest : 0);
  const c10::DataPtr aligned = c10::GetCPUAllocator()->allocate(longest * sizeof(A));
  for_each_piece(s, outputs, begin, end, [&](int64_t index, Site site, int64_t count) {
    A* sums = static_cast<A*>(aligned.get());
    if (s.axes[kX].folded || s.axes[kY].has_images(site.point[kY]) ||
        s.axes[kZ].has_images(site.point[kZ])) {
      sums = fold_piece(s, site, count, line.data(), sums, image.data());
    } else {
      correlate_piece(s, site, count, line.data(), sums);
    }
    for (int64_t i = 0; s.has_fields() && i < count; ++i, ++site.point[kX]) {
      sums[i] = At<A>::finish(s, site, sums[i]);
    }
    Types::all(s.out_dtype, [&]<class T>() {
      convert(sums, count, static_cast<T*>(s.out) + outputs.offset(s, index));
    });
  });
}

// In four sums side by side, which vectorises.
template <class A, size_t kCount>
double add_up(const std::array<A, kCount>& values) {
  std::array<double, 4> sums{};
  for (size_t first = 0; first < kCount; first += sums.size()) {
    for (size_t k = 0; k < sums.size(); ++k) sums[k] += values[first + k];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Deals `count` terms, a multiple of kLanes, to the sums. Four at a time save loads and stores.
template <class A, size_t kLanes, class Term>
void add_terms(std::array<A, kLanes>& sums, size_t count, const Term& term) {
  const auto pair = [&](size_t i) { return term(i) + term(i + kLanes); };
  size_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
#pragma omp simd
    for (size_t k = 0; k < kLanes; ++k) sums[k] += pair(i + k) + pair(i + 2 * kLanes + k);
  }
  for (; i < count; i += kLanes) {
#pragma omp simd
    for (size_t k = 0; k < kLanes; ++k) sums[k] += term(i + k);
  }
}

// The gradient of some rows of the window, over some outputs. Each tap has several sums side by
// side, which vectorises. They move to doubles after a few terms each, which keeps rounding errors
// small.
template <class A, class Product>
void sum_weight_gradient(const Stencil& s, const Sites& outputs, int64_t first_row, int64_t rows,
                         int64_t begin, int64_t end, Product product, A* out) {
  constexpr int64_t kLanes = 32;
  const int64_t width = s.axes[kX].window;
  const kernels::stencil::Field& field = s.fields[Stencil::kOutputGradient];
  std::vector<A> line(kPiece + width - 1), gradient(kPiece);
  std::vector<std::array<A, kLanes>> recent(rows * width);
  std::vector<double> totals(rows * width);
  int64_t terms = 0;
  for_each_piece(s, outputs, begin, end, [&](int64_t index, const Site& site, int64_t count) {
    Types::floats(field.dtype, [&]<class T>() {
      const int64_t offset = site.grid[Stencil::kOutputGradient] + field.offset(site.point);
      convert_strided(static_cast<const T*>(field.data) + offset, field.strides[kX], count,
                      gradient.data());
    });
    const int64_t padded = kernels::round_up(count, kLanes);
    std::fill_n(gradient.begin() + count, padded - count, 0);
    for (int64_t row = 0; row < rows; ++row) {
      load_taps(s, site, first_row + row, count + width - 1, line.data());
      with_simd([=, g = gradient.data(), cells = line.data(), lanes = &recent[row * width]] {
        for (int64_t x = 0; x < width; ++x) {
          add_terms(lanes[x], padded, [=](int64_t i) { return product(g[i], cells[x + i]); });
        }
      });
    }
    terms += padded;
    if (terms < kPiece && index + count < end) return;
    terms = 0;
    with_simd([&] {
      for (size_t tap = 0; tap < totals.size(); ++tap)
        totals[tap] += add_up(std::exchange(recent[tap], {}));
    });
  });
  std::ranges::transform(totals, out, [](double total) { return static_cast<A>(total); });
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static constexpr int64_t kWidestFoldedBox = 3;

  static bool takes_separable(const Stencil& /*s*/) { return false; }
  static int64_t plan(const Stencil& /*s*/, const StencilProblem& /*problem*/) { return 1; }
  static bool slides_both(const Stencil& /*s*/, Combine /*combine*/) { return false; }
  static void slide(const Stencil& s, Combine combine) { slide_on_cpu(s, combine); }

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
    with_float_type(s, [&]<class A>() {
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
    const int64_t length = ceil_div(outputs.count(), chunks);
    const int64_t width = s.axes[kX].window, rows = s.taps() / width;
    // A task takes as many rows of the window as keep their sums in L1.
    constexpr int64_t kTapsAtOnce = 128;
    const int64_t most = std::clamp<int64_t>(kTapsAtOnce / width, 1, rows),
                  parts = ceil_div(rows, most);
    with_float_type(s, [&]<class A>() {
      parallel_tasks(chunks * parts, length * most * width, [&](int64_t task) {
        const int64_t first = task / parts * length,
                      end = std::min(first + length, outputs.count());
        const int64_t row = task % parts * most, count = std::min(most, rows - row);
        A* out = static_cast<A*>(s.out) + task / parts * s.taps() + row * width;
        const auto sum = [&](auto product) {
          sum_weight_gradient(s, outputs, row, count, first, end, product, out);
        };
        // A gradient of 0 must add nothing even beside a NaN, but testing each is rarely needed.
        sum(std::multiplies<A>{});
        if (!std::all_of(out, out + count * width, [](A total) { return std::isfinite(total); }))
          sum([](A g, A cell) { return kernels::chained(g, cell); });
      });
    });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Stencils<Cpu>)
CUDACOURSE_BIND(Meta, Stencils<Cpu>)

}  // namespace cudacourse::ops
