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
    s.fields[n] = {field.const_data_ptr(), to_dtype(field.scalar_type())};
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

// Ones, unless the box is far wider than its axis. It then meets the same elements many times over,
// and a narrower window takes each of them once, times that count.
Tensor box_weights(int64_t radius, int64_t size, Boundary boundary, at::ScalarType dtype) {
  const bool wraps = boundary != Boundary::kConstant && boundary != Boundary::kReplicate;
  const int64_t period =
      std::max<int64_t>(kernels::period(size, wraps ? boundary : Boundary::kCircular), 1);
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

}  // namespace cudacourse::ops
