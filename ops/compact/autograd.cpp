// Derivatives of compaction. It is linear, and comes in pairs of adjoints: selecting and
// spreading elements, keeping and placing rows, and gathering and scattering them.
#include "ops/common/autograd.h"

#include <ATen/ops/ones_like.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/compact/compact.h"
#include "ops/compact/comparison.h"

namespace cudacourse::ops {
namespace {

Gradients masked_select_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& mask,
                                 const Shape& broadcast, const Shape& x) {
  return {sum_to(masked_spread(gradient, mask.expand_symint(broadcast)), x)};
}

Tensor masked_select_autograd(const Tensor& x, const Tensor& mask) {
  Tensor out = below_autograd([&] { return cudacourse::masked_select(x, mask); });
  if (needs_gradient(x)) {
    const auto shape = masked_select_shape(x, mask);
    record<masked_select_backward>("CudacourseMaskedSelectBackward", out, {x}, mask,
                                   c10::SymIntArrayRef(shape), x.sym_sizes());
  }
  if (has_tangent(x)) set_tangent(out, cudacourse::masked_select(tangent(x), mask));
  return out;
}

template <class Value>
Tensor select_if_autograd(const Tensor& x, std::string_view cmp, const Value& value) {
  Tensor out = below_autograd([&] { return cudacourse::select_if(x, cmp, value); });
  if (!needs_gradient(x) && !has_tangent(x)) return out;
  const Tensor mask = to_mask(x, cmp, value);
  if (needs_gradient(x)) {
    record<masked_select_backward>("CudacourseSelectIfBackward", out, {x}, mask, x.sym_sizes(),
                                   x.sym_sizes());
  }
  if (has_tangent(x)) set_tangent(out, cudacourse::masked_select(tangent(x), mask));
  return out;
}

Gradients masked_spread_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& mask) {
  return {cudacourse::masked_select(gradient, mask)};
}

Tensor masked_spread_autograd(const Tensor& values, const Tensor& mask) {
  Tensor out = below_autograd([&] { return masked_spread(values, mask); });
  if (needs_gradient(values)) {
    record<masked_spread_backward>("CudacourseMaskedSpreadBackward", out, {values}, mask);
  }
  if (has_tangent(values)) set_tangent(out, masked_spread(tangent(values), mask));
  return out;
}

// A complex number is summed as its two parts.
Gradients gather_rows_backward(const Tensor& gradient, Needs needs, const Tensor& index,
                               const Shape& x) {
  if (gradient.is_complex()) {
    const Tensor parts = at::view_as_real(gradient.resolve_conj());
    return {at::view_as_complex(gather_rows_backward(parts, needs, index, x)[0])};
  }
  return {cudacourse::scatter_reduce(gradient, index, x[0], "sum")};
}

Tensor gather_rows_autograd(const Tensor& x, const Tensor& index) {
  Tensor out = below_autograd([&] { return cudacourse::gather_rows(x, index); });
  if (needs_gradient(x))
    record<gather_rows_backward>("CudacourseGatherRowsBackward", out, {x}, index, x.sym_sizes());
  if (has_tangent(x)) set_tangent(out, cudacourse::gather_rows(tangent(x), index));
  return out;
}

// No row is kept twice, so nothing needs adding up.
Gradients compact_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& index,
                           const Shape& x) {
  return {cudacourse::uncompact(gradient, index, x[0])};
}

Compacted compact_autograd(at::TensorList xs, const Tensor& mask,
                           std::optional<c10::SymInt> capacity) {
  Compacted out =
      below_autograd([&] { return cudacourse::compact(xs, mask, std::move(capacity)); });
  const auto& [rows, index, count] = out;
  for (size_t i = 0; i < xs.size(); ++i) {
    const Tensor& x = xs[i];
    if (needs_gradient(x))
      record<compact_backward>("CudacourseCompactBackward", rows[i], {x}, index, x.sym_sizes());
    if (has_tangent(x)) set_tangent(rows[i], cudacourse::gather_rows(tangent(x), index));
  }
  return out;
}

// A row that a later one replaced gets no gradient.
Gradients uncompact_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& index) {
  const Tensor ordinals = cudacourse::cumsum(at::ones_like(index), 0);
  const Tensor winners = cudacourse::uncompact(ordinals, index, gradient.sym_size(0));
  const Tensor has_won = cudacourse::gather_rows(winners, index).eq(ordinals);
  return {cudacourse::gather_rows(gradient, index.where(has_won, -1))};
}

Tensor uncompact_autograd(const Tensor& rows, const Tensor& index, c10::SymInt size) {
  Tensor out = below_autograd([&] { return cudacourse::uncompact(rows, index, size); });
  if (needs_gradient(rows)) {
    record<uncompact_backward>("CudacourseUncompactBackward", out, {rows}, index);
  }
  if (has_tangent(rows))
    set_tangent(out, cudacourse::uncompact(tangent(rows), index, std::move(size)));
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("masked_select", TORCH_FN(masked_select_autograd));
  m.impl("select_if", TORCH_FN(select_if_autograd<at::Scalar>));
  m.impl("select_if.tensor", TORCH_FN(select_if_autograd<Tensor>));
  m.impl("nonzero", torch::CppFunction::makeFallthrough());
  m.impl("compact", TORCH_FN(compact_autograd));
  m.impl("uncompact", TORCH_FN(uncompact_autograd));
  m.impl("group_by_key", torch::CppFunction::makeFallthrough());
  m.impl("_masked_spread", TORCH_FN(masked_spread_autograd));
  m.impl("gather_rows", TORCH_FN(gather_rows_autograd));
}

}  // namespace cudacourse::ops
