#include "ops/stencil/problem.h"

#include <ATen/ops/empty.h>

#include <numeric>

#include "kernels/common/functors.h"
#include "ops/common/dims.h"

namespace cudacourse::ops {
namespace {

using kernels::Boundary;

// Between passes, long rows are padded to start on cache lines.
constexpr int64_t kRowPadding = 32;
constexpr int64_t kShortestPaddedRow = 256;

}  // namespace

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

Stencil describe(StencilProblem& problem, at::IntArrayRef shape, int64_t steps) {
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
  s.transposed_hold = problem.transposed_hold;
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
    s.fields[n] = {field.const_data_ptr(), to_dtype(c10::toRealValueType(field.scalar_type()))};
    for (int64_t d = batch_rank; d < rank; ++d)
      s.fields[n].strides[d - rank + 3] = broadcast_stride(field, d, rank);
  }
  return s;
}

bool are_finite(const Tensor& taps) {
  return kernels::with_float_accumulator(to_dtype(taps.scalar_type()), [&]<class A>() {
    return std::all_of(taps.const_data_ptr<A>(), taps.const_data_ptr<A>() + taps.numel(),
                       kernels::is_finite<A>);
  });
}

Tensor empty_with_padded_rows(at::DimVector shape, const at::TensorOptions& options) {
  const int64_t length = shape.back();
  if (length < kShortestPaddedRow || length % kRowPadding == 0) return at::empty(shape, options);
  shape.back() = kernels::round_up(length, kRowPadding);
  return at::empty(shape, options).narrow(-1, 0, length);
}

StencilProblem along_axis(const Window& window, int64_t a, StencilProblem problem) {
  problem.window = window.part(a, 1);
  if (const int64_t later = std::ssize(window.sizes) - 1 - a; later > 0) {
    problem.fields[Stencil::kInput] = problem.fields[Stencil::kInput].flatten(-later);
    problem.window.sizes.emplace_back(1);
    problem.window.boundaries.push_back(Boundary::kConstant);
  }
  return problem;
}

int64_t period_of(const kernels::stencil::Axis& axis) {
  if (axis.fills() || axis.boundary == Boundary::kReplicate) return 0;
  return std::max<int64_t>(kernels::period(axis.in, axis.boundary), 1);
}

int64_t shorten(kernels::stencil::Axis& axis, kernels::stencil::Combine combine) {
  if (axis.window <= kLongestKeptWindow || axis.boundary == Boundary::kValid) return 0;
  const bool sums = combine == kernels::stencil::Combine::kSum;
  int64_t repeats = 0;
  if (const int64_t period = period_of(axis); period > 0) {
    repeats = (axis.window - 1) / period;
    axis.window = sums ? axis.window - repeats * period : std::min(axis.window, period);
    axis.origin %= period;
  } else {
    const int64_t after = std::min(axis.window - 1 - axis.origin, axis.in);
    repeats = std::max<int64_t>(axis.origin - axis.in, 0);
    axis.origin -= repeats;
    axis.window = axis.origin + 1 + after;
  }
  return sums ? repeats : 0;
}

Numeric times(const Numeric& fill, int64_t factor, at::ScalarType compute) {
  if (fill.tensor.defined()) return fill.tensor.to(compute).mul(factor);
  if (at::isFloatingType(compute)) return {fill.number.toDouble() * static_cast<double>(factor)};
  return {kernels::multiply_add<int64_t>(fill.number.toLong(), factor, 0)};
}

}  // namespace cudacourse::ops
