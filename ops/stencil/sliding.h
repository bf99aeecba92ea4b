// Runs box_sum and the filters of extremes on a Device, which has:
//   slides_both(stencil, combine)  whether it should take these two axes in one pass
//   slide(stencil, combine)        as in kernels/stencil/launchers.h
//   kWidestFoldedBox               the radius up to which a box's gradient is a stencil of ones
#pragma once

#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/ones.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/common/library.h"
#include "ops/stencil/passes.h"

namespace cudacourse::ops {

template <class Device>
class Sliding {
 public:
  static void implement(torch::Library& m) {
    m.impl("box_sum", &box_sum<at::Scalar>);
    m.impl("box_sum.tensor", &box_sum<Tensor>);
    m.impl("maximum_filter", &extreme<Combine::kMax, at::Scalar>);
    m.impl("maximum_filter.tensor", &extreme<Combine::kMax, Tensor>);
    m.impl("minimum_filter", &extreme<Combine::kMin, at::Scalar>);
    m.impl("minimum_filter.tensor", &extreme<Combine::kMin, Tensor>);
    m.impl("_box_sum_adjoint", &box_sum_adjoint);
    m.impl("_take_at_extremes", &take_at_extremes);
  }

 private:
  using Mode = std::string_view;
  using Boundary = kernels::Boundary;
  using Combine = kernels::stencil::Combine;

  static Tensor launch(const Tensor& x, Stencil s, Combine combine, at::IntArrayRef shape,
                       at::ScalarType dtype, bool pads = false) {
    const Device device(x);
    Tensor out = pads ? empty_with_padded_rows(at::DimVector(shape), x.options().dtype(dtype))
                      : device.empty(shape, dtype);
    s.out = out.mutable_data_ptr();
    s.out_dtype = to_dtype(c10::toRealValueType(dtype));
    s.out_pitch = pads ? out.stride(-2) : shape.back();
    device.slide(s, combine);
    return out;
  }

  // One pass, over one axis or over two whose windows are short. With `pads`, the rows of its
  // result start on cache lines, for the pass that follows.
  static Tensor take_pass(StencilProblem problem, Combine combine, at::ScalarType dtype,
                          bool pads) {
    using kernels::stencil::kX;
    using kernels::stencil::kY;
    const Tensor& x = problem.fields[Stencil::kInput];
    at::DimVector shape = concrete(problem.window.shape_after(x));
    Stencil s = describe(problem, shape, 1);
    for (auto& each : s.axes) each.folded = false;  // box_sum_adjoint needs no folds
    const int a = s.axes[kX].window > 1 ? kX : kY;
    kernels::stencil::Axis& axis = s.axes[a];
    const int64_t repeats = shorten(axis, combine);
    if (repeats == 0) return launch(x, s, combine, shape, dtype, pads);

    Tensor sums = launch(x, s, combine, shape, problem.compute);
    shape[shape.size() - 3 + a] = 1;
    const auto total = [&](int64_t first, int64_t count) {
      axis = {axis.in, 1, count, -first, axis.boundary};
      return launch(x, s, combine, shape, problem.compute);
    };
    const int64_t period = period_of(axis);
    const Tensor lost =
        period > 0 ? total(0, period) : cudacourse::add(total(-1, 1), total(axis.in, 1));
    return cudacourse::add(sums, lost, repeats).to(dtype);
  }

  // Innermost first, with the last two axes at once if the Device wants that. Sums are not rounded
  // between passes, and beyond a constant end they are sums of the fill value.
  static Tensor slide(const Window& window, Tensor x, Combine combine, const Numeric& value) {
    const bool sums = combine == Combine::kSum;
    const auto dtype = sums ? result_dtype(x) : x.scalar_type();
    const auto compute = sums ? compute_dtype(x) : comparing_dtype(x);
    const at::DimVector shape = concrete(window.shape_after(x));
    if (x.numel() == 0) return at::zeros(shape, x.options().dtype(dtype));

    const at::DimVector sizes = concrete(window.sizes);
    const int64_t rank = std::ssize(sizes);
    const int64_t outermost =
        std::find_if(sizes.begin(), sizes.end() - 1, [](int64_t size) { return size > 1; }) -
        sizes.begin();
    Numeric fill = value.ready_for(compute);
    for (int64_t a = rank - 1; a >= outermost; --a) {
      // A window of 1 needs no pass, unless a later one would have to copy `x` to flatten it.
      if (sizes[a] == 1 && a > outermost && (a == outermost + 1 || x.is_contiguous())) continue;
      StencilProblem problem = along_axis(window, a, {{}, compute, fill, {x}});
      int64_t cells = sizes[a];
      if (a == rank - 1 && a > outermost && std::max(cells, sizes[a - 1]) <= kLongestKeptWindow) {
        StencilProblem both{window.part(a - 1, 2), compute, fill, {x}};
        const Stencil s = describe(both, concrete(both.window.shape_after(x)), 1);
        if (Device(x).slides_both(s, combine)) {
          problem = std::move(both);
          cells *= sizes[--a];
        }
      }
      x = take_pass(std::move(problem), combine, sums && a > outermost ? compute : dtype,
                    /*pads=*/a == rank - 1 && a == outermost + 1);
      if (sums && a > outermost) fill = times(fill, cells, compute);
    }
    return x.dim() == std::ssize(shape) ? x : x.view(shape);
  }

  // A number for an integer `x` is one that the checks have found whole.
  static Numeric fill_for(const Tensor& x, const Numeric& value) {
    return x.is_floating_point() || value.tensor.defined() ? value : Numeric(value.number.toLong());
  }

  template <class Value>
  static Tensor box_sum(const Tensor& x, at::IntArrayRef radius, Mode mode, const Value& value) {
    const Window window = check_box_sum(false, x, radius, mode, value);
    if (only_checks(x)) return empty_after(window, x);
    return slide(window, x, Combine::kSum, fill_for(x, value));
  }

  template <Combine kCombine, class Value>
  static Tensor extreme(const Tensor& x, at::IntArrayRef size, Mode mode, const Value& value) {
    const Window window = check_extreme(kCombine == Combine::kMin, x, size, mode, value);
    if (only_checks(x)) return empty_result(window.shape_after(x), x.options());
    return slide(window, x, kCombine, fill_for(x, value));
  }

  // The transpose of a box along dimension `d` alone, which counts from the end, with `replicate`.
  // Output i read the first element radius - i times more than it does with a constant end.
  static Tensor replicated_back(const Tensor& g, int64_t d, int64_t radius) {
    Window window{c10::SymDimVector(-d, 1), Boundaries(-d, Boundary::kConstant)};
    window.sizes[0] = 2 * radius + 1;
    Tensor out = slide(window, g, Combine::kSum, {});
    const int64_t n = g.size(d), near = std::min(radius, n);
    at::DimVector shape(-d, 1);
    shape[0] = near;
    const Tensor counts = at::arange(radius, radius - near, -1, g.options()).view(shape);
    out.select(d, 0).add_(cudacourse::dot(g.narrow(d, 0, near), counts, d));
    out.select(d, -1).add_(cudacourse::dot(g.narrow(d, n - near, near), counts.flip(0), d));
    return out;
  }

  // A box is its own transpose, but for `replicate` and for the ends of `reflect`, which have half
  // as many images as other elements.
  static Tensor box_sum_adjoint(const Tensor& gradient, at::IntArrayRef radius, Mode mode) {
    Window window = check_box_sum(true, gradient, radius, mode, {});
    if (only_checks(gradient)) return empty_after(window, gradient);
    const auto has = [&](Boundary b) { return std::ranges::count(window.boundaries, b) > 0; };
    if (!(has(Boundary::kReflect) || has(Boundary::kReplicate)) || gradient.numel() == 0)
      return slide(window, gradient, Combine::kSum, {});
    const at::AutoDispatchBelowADInplaceOrView guard;
    const auto compute = compute_dtype(gradient);
    if (std::ranges::max(radius) <= Device::kWidestFoldedBox) {
      c10::SmallVector<Tensor, 3> ones;
      for (const int64_t r : radius) ones.push_back(at::ones({2 * r + 1}, compute));
      return run_axes<Device>(window, gradient, ones, {});
    }
    const int64_t rank = std::ssize(radius);
    // Doubled ends could overflow where the result does not, so all is first made that much
    // smaller.
    const double headroom = 1 << std::ranges::count(window.boundaries, Boundary::kReflect);
    Tensor state = headroom > 1 ? gradient.to(compute).div(headroom) : gradient.to(compute);
    const auto scale_ends = [&](double factor) {
      for (int64_t d = -rank; d < 0; ++d) {
        if (window.boundaries[rank + d] != Boundary::kReflect) continue;
        state.slice(d, 0, state.size(d), std::max<int64_t>(state.size(d) - 1, 1)).mul_(factor);
      }
    };
    scale_ends(2);
    for (int64_t a = 0; a < rank; ++a) {
      if (window.boundaries[a] != Boundary::kReplicate || radius[a] == 0) continue;
      state = replicated_back(state, a - rank, radius[a]);
      window.sizes[a] = 1;
    }
    if (std::ranges::max(concrete(window.sizes)) > 1)
      state = slide(window, state, Combine::kSum, {});
    scale_ends(0.5);
    if (headroom > 1) state.mul_(headroom);
    return state.to(gradient.scalar_type());
  }

  // The flat position in `x` of each window's first extreme, found by sliding pairs of a value and
  // its position.
  static Tensor first_extremes(const Window& window, const Tensor& x, const Numeric& value,
                               bool is_min) {
    // The fill value meets the elements in the type that the filter compared them in.
    Numeric fill = value.ready_for(comparing_dtype(x));
    if (x.scalar_type() != at::kDouble) fill.number = to_number(fill.number).single;
    const Tensor keys = is_min ? x.neg().to(at::kDouble) : x.to(at::kDouble);
    const Tensor pairs = at::complex(keys, at::arange(x.numel(), keys.options()).view(x.sizes()));
    fill = times(fill, is_min ? -1 : 1, at::kDouble);
    return at::imag(slide(window, pairs, Combine::kFirstMax, fill)).to(at::kLong).flatten();
  }

  static Tensor take_at_extremes(const Tensor& values, const Tensor& x, at::IntArrayRef size,
                                 Mode mode, const at::Scalar& number, const OptionalTensor& stored,
                                 bool is_min, bool transposed) {
    const Numeric fill(number, or_undefined(stored));
    const Window window = check_take(values, x, size, mode, fill, transposed);
    const auto shape = transposed ? c10::SymDimVector(x.sym_sizes()) : window.shape_after(x);
    if (only_checks(x)) return empty_result(shape, values.options());
    if (x.numel() == 0) return at::zeros(concrete(shape), values.options());
    const at::AutoDispatchBelowADInplaceOrView guard;
    const Tensor index = first_extremes(window, x, fill, is_min), flat = values.flatten();
    return (transposed ? cudacourse::scatter_reduce(flat, index, x.numel(), "sum")
                       : cudacourse::gather_rows(flat, index))
        .view(concrete(shape));
  }
};

}  // namespace cudacourse::ops
