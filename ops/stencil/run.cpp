// Turns stencil calls into the passes that a device's kernels take.
#include "ops/stencil/run.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <cudacourse/cudacourse.h>

#include <numeric>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"
#include "ops/common/runtime.h"

namespace cudacourse::ops {
namespace {

using kernels::Boundary;
using kernels::stencil::Stencil;

// The weights' gradient is summed over chunks of the output, and then over the chunks.
constexpr int64_t kShortestChunk = 8192;
constexpr int64_t kMostPartialSums = int64_t{1} << 20;
// Between passes, long rows are padded to start on cache lines.
constexpr int64_t kRowPadding = 32;
constexpr int64_t kShortestPaddedRow = 256;
constexpr int64_t kFewestWidenedSteps = 5;

// A window, and what a kernel reads with it.
struct Problem {
  Window window;
  at::ScalarType compute;
  Numeric fill;                  // ready for `compute`
  std::array<Tensor, 3> fields;  // as in a Stencil
  Tensor weights{};
  Tensor column{};
  bool absorbs = false;
};

// Weights as a kernel takes them, on the device that they were given on.
Tensor as_taps(const Tensor& weights, at::ScalarType compute, bool transposed) {
  Tensor taps = weights.scalar_type() == compute ? weights : weights.to(compute);
  if (transposed) {
    at::DimVector dims(weights.dim());
    std::iota(dims.begin(), dims.end(), 0);
    taps = taps.flip(dims);
  }
  return taps.contiguous();
}

kernels::stencil::Taps describe_taps(const Tensor& taps) {
  return taps.defined() ? kernels::stencil::Taps{taps.const_data_ptr(), taps.numel(), taps.is_cpu()}
                        : kernels::stencil::Taps{};
}

// Steps that end in `shape`. It may replace the fields with copies in a simpler layout.
Stencil describe(Problem& problem, at::IntArrayRef shape, int64_t steps) {
  auto& [x, source, hold] = problem.fields;
  const Window& window = problem.window;
  const int64_t rank = x.dim();
  const int64_t batch_rank = rank - std::ssize(window.sizes);
  const auto merged = [&] {
    const auto is_batch = [&](int64_t d) { return d < batch_rank; };
    return std::apply(
        [&](const auto&... fields) { return Dims<3>(shape, is_batch, fields...).merge(); },
        problem.fields);
  };
  Dims<3> batch = merged();
  if (!batch.fits()) {
    x = x.contiguous();
    for (Tensor* field : {&source, &hold}) {
      if (field->defined()) *field = field->expand(shape).contiguous();
    }
    batch = merged();
  }

  Stencil s;
  s.batch = batch.layout();
  s.out_pitch = shape.back();
  s.out_dtype = to_dtype(result_dtype(x));
  s.compute = to_dtype(problem.compute);
  s.steps = steps;
  s.absorbs = problem.absorbs;
  s.weights = describe_taps(problem.weights);
  s.column = describe_taps(problem.column);
  s.fill = problem.fill.describe();
  for (int64_t d = batch_rank; d < rank; ++d) {
    const int64_t size = window.sizes[d - batch_rank].expect_int();
    const Boundary boundary = window.boundaries[d - batch_rank];
    const int64_t origin = boundary == Boundary::kValid ? 0 : size / 2;
    s.axes[d - rank + 3] = {x.size(d), shape[d],
                            size,      window.transposed ? size - 1 - origin : origin,
                            boundary,  window.transposed && size > 1 && kernels::mirrors(boundary)};
  }
  for (size_t n = 0; n < problem.fields.size(); ++n) {
    const Tensor& field = problem.fields[n];
    if (!field.defined()) continue;
    s.fields[n] = {field.const_data_ptr(), to_dtype(field.scalar_type())};
    for (int64_t d = batch_rank; d < rank; ++d)
      s.fields[n].strides[d - rank + 3] = broadcast_stride(field, d, rank);
  }
  return s;
}

at::DimVector concrete(const c10::SymDimVector& shape) {
  return at::DimVector(C10_AS_INTARRAYREF_SLOW(shape));
}

Tensor empty_with_padded_rows(at::DimVector shape, const at::TensorOptions& options) {
  const int64_t length = shape.back();
  if (length < kShortestPaddedRow || length % kRowPadding == 0) return at::empty(shape, options);
  shape.back() = kernels::round_up(length, kRowPadding);
  return at::empty(shape, options).narrow(-1, 0, length);
}

// Takes the steps in passes of even depth, between at most two buffers.
Tensor run_steps(StencilDevice& device, Problem problem, int64_t steps, at::ScalarType dtype) {
  Tensor& x = problem.fields[Stencil::kInput];
  const auto options = x.options().dtype(dtype);
  const at::DimVector last_shape = concrete(problem.window.shape_after(x, steps));
  if (x.numel() == 0) return at::zeros(last_shape, options);

  Stencil whole = describe(problem, last_shape, steps);
  whole.out_dtype = to_dtype(dtype);
  const int64_t depth = device.plan(whole);
  Tensor spare;
  for (int64_t left = steps; left > 0;) {
    allow_interrupt();
    const int64_t now = left <= depth ? left : ceil_div(left, (left - 1) / depth + 1);
    const bool is_first = left == steps;
    left -= now;
    const at::DimVector shape =
        left == 0 ? last_shape : concrete(problem.window.shape_after(x, now));
    if (left == 0 || !spare.defined() || !spare.sizes().equals(shape)) {
      spare.reset();
      spare = left == 0 ? at::empty(shape, options) : empty_with_padded_rows(shape, options);
    }
    Stencil pass = describe(problem, shape, now);
    pass.out = spare.mutable_data_ptr();
    pass.out_dtype = to_dtype(dtype);
    if (spare.dim() > 1) pass.out_pitch = spare.stride(-2);
    device.correlate(pass);
    std::swap(x, spare);
    if (is_first) spare.reset();
  }
  return x;
}

// One pass for each axis, innermost first, or for the last two at once. What lies between passes is
// not rounded, and beyond a constant end it is what the earlier passes make of the fill value.
Tensor run_axes(StencilDevice& device, const Window& window, Tensor x, at::TensorList weights,
                const Numeric& value) {
  const auto dtype = result_dtype(x), compute = compute_dtype(x);
  const auto taps = [&](int64_t a) { return as_taps(weights[a], compute, window.transposed); };
  const int64_t rank = std::ssize(weights);
  const at::DimVector shape = concrete(window.shape_after(x));
  if (x.numel() == 0) return at::zeros(shape, x.options().dtype(dtype));

  Numeric fill = value.ready_for(compute);
  for (int64_t a = rank - 1; a >= 0; --a) {
    Problem problem{window.part(a, 1), compute, fill, {x}, taps(a)};
    if (a < rank - 1) {
      // The axes after this one become a single row.
      problem.fields[Stencil::kInput] = x.flatten(a + 1 - rank);
      problem.window.sizes.emplace_back(1);
      problem.window.boundaries.push_back(Boundary::kConstant);
    } else if (a > 0) {
      Problem both{window.part(a - 1, 2), compute, problem.fill, {x}, problem.weights, taps(a - 1)};
      if (device.takes_separable(describe(both, concrete(both.window.shape_after(x)), 1))) {
        problem = std::move(both);
        --a;
      }
    }
    x = run_steps(device, problem, 1, a == 0 ? dtype : compute);

    const auto later = at::ArrayRef<Boundary>(window.boundaries).slice(0, a);
    if (fill.is_known_zero() || std::ranges::count(later, Boundary::kConstant) == 0) continue;
    std::ranges::fill(problem.window.boundaries, Boundary::kConstant);
    const at::Scalar number = compute == at::kFloat ? to_number(fill.number).single : fill.number;
    problem.fields[Stencil::kInput] =
        fill.tensor.defined() ? fill.tensor.view({1, 1}) : at::full({1, 1}, number, x.options());
    fill = run_steps(device, problem, 1, compute);
  }
  return x.dim() == std::ssize(shape) ? x : x.view(shape);
}

// Ones, unless the box is far wider than its axis. It then meets the same elements many times over,
// and a narrower window takes each of them once, times that count.
Tensor box_weights(int64_t radius, int64_t size, Boundary boundary, at::ScalarType dtype) {
  const bool wraps = boundary != Boundary::kConstant && boundary != Boundary::kReplicate;
  const int64_t period = std::max<int64_t>(boundary == Boundary::kReflect     ? 2 * size - 2
                                           : boundary == Boundary::kSymmetric ? 2 * size
                                                                              : size,
                                           1);
  const int64_t kept = radius < 2 * period ? radius : period + radius % period;
  // Unlike at::ones, this adds next to nothing to a small call.
  Tensor weights = at::empty({2 * kept + 1}, dtype);
  Types::all(to_dtype(dtype), [&]<class T>() {
    T* taps = static_cast<T*>(weights.mutable_data_ptr());
    std::fill_n(taps, 2 * kept + 1, cast<T>(1));
    if (kept == radius) return;
    if (wraps) {
      std::fill_n(taps, period, cast<T>(1 + 2 * (radius - kept) / period));
    } else {
      taps[0] = taps[2 * kept] = cast<T>(1 + radius - kept);
    }
  });
  return weights;
}

}  // namespace

Tensor run_stencil(StencilDevice&& device, Form form, const Tensor& x, const Tensor& weights,
                   std::string_view mode, const Numeric& value, const Tensor& source,
                   const Tensor& hold, int64_t steps) {
  const auto compute = compute_dtype(x);
  Problem problem{check_stencil(form.transposed, x, weights, mode, value, source, hold, steps),
                  compute,
                  value.ready_for(compute),
                  {x, source, hold}};
  if (steps == 0) return x.clone(at::MemoryFormat::Contiguous);
  problem.weights = as_taps(weights, compute, form.transposed);
  problem.absorbs = form.absorbs;
  // Half types fuse steps in 3D only as float32, so they are that from the first step to the last.
  const bool widens =
      x.scalar_type() != compute && weights.dim() == 3 && steps >= kFewestWidenedSteps;
  if (source.defined() && (widens || source.dtype() != x.dtype()))
    problem.fields[Stencil::kSource] = source.to(compute);
  if (!widens) return run_steps(device, std::move(problem), steps, x.scalar_type());
  for (const int64_t count : {int64_t{1}, steps - 2}) {
    problem.fields[Stencil::kInput] = run_steps(device, problem, count, compute);
  }
  return run_steps(device, std::move(problem), 1, x.scalar_type());
}

Tensor run_separable(StencilDevice&& device, bool transposed, const Tensor& x,
                     at::TensorList weights, std::string_view mode, const Numeric& value) {
  return run_axes(device, check_separable(transposed, x, weights, mode, value), x, weights, value);
}

Tensor run_box_sum(StencilDevice&& device, const Tensor& x, at::IntArrayRef radius,
                   std::string_view mode, const Numeric& value) {
  Window window = check_box_sum(x, radius, mode, value);
  c10::SmallVector<Tensor, 3> weights;
  for (int64_t a = 0, rank = std::ssize(radius); a < rank; ++a) {
    weights.push_back(
        box_weights(radius[a], x.size(a - rank), window.boundaries[a], compute_dtype(x)));
    window.sizes[a] = weights.back().numel();
  }
  const bool is_ready = x.is_floating_point() || value.tensor.defined();
  return run_axes(device, window, x, weights, is_ready ? value : Numeric(value.number.toLong()));
}

Tensor run_weight_gradient(StencilDevice&& device, const Tensor& x, const Tensor& gradient,
                           c10::SymIntArrayRef window, std::string_view mode, double value) {
  Problem problem{check_weight_gradient(x, gradient, window, mode),
                  compute_dtype(x),
                  at::Scalar(value),
                  {x, gradient.to(x.scalar_type())}};
  const auto shape = C10_AS_INTARRAYREF_SLOW(window);
  const auto options = x.options().dtype(problem.compute);
  if (x.numel() == 0) return at::zeros(shape, options);

  Stencil s = describe(problem, gradient.sizes(), 1);
  const int64_t chunks =
      std::min(ceil_div(gradient.numel(), kShortestChunk), ceil_div(kMostPartialSums, s.taps()));
  const Tensor partials = at::empty({chunks, s.taps()}, options);
  s.out = partials.mutable_data_ptr();
  device.weight_gradient(s, chunks);
  return cudacourse::sum(partials, 0).view(shape);
}

}  // namespace cudacourse::ops
