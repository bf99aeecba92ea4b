// Derivatives of the histograms, which are linear in their weights. Summing weights into bins and
// looking bins up are each the adjoint of the other. Values, edges and bounds only choose bins.
#include "ops/common/autograd.h"

#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/histogram/histogram.h"

namespace cudacourse::ops {
namespace {

Gradients histogram_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& labels,
                             OptionalDim dim) {
  return {bin_lookup(dim ? gradient : gradient.flatten(), labels, dim)};
}

// tally(weights) is the operator, and label() gives the bin of each element.
template <class Tally, class Label>
Tensor differentiate(const char* name, const OptionalTensor& given_weights, OptionalDim dim,
                     const Tally& tally, const Label& label) {
  Tensor out = below_autograd([&] { return tally(given_weights); });
  const Tensor weights = or_undefined(given_weights);
  if (needs_gradient(weights))
    record<histogram_backward>(name, out, {weights}, below_autograd(label), dim);
  if (has_tangent(weights)) set_tangent(out, tally(tangent(weights)));
  return out;
}

Tensor bincount_autograd(const Tensor& x, c10::SymInt bins, const OptionalTensor& weights,
                         OptionalDim dim) {
  return differentiate(
      "CudacourseBincountBackward", weights, dim,
      [&](const OptionalTensor& w) { return cudacourse::bincount(x, bins, w, dim); },
      [&] { return x; });
}

template <class Bound>
Tensor histc_autograd(const Tensor& x, c10::SymInt bins, const Bound& min, const Bound& max,
                      const OptionalTensor& weights, OptionalDim dim) {
  return differentiate(
      "CudacourseHistcBackward", weights, dim,
      [&](const OptionalTensor& w) { return cudacourse::histc(x, bins, min, max, w, dim); },
      [&] { return histc_labels(x, bins, min, max, dim); });
}

Tensor histogram_autograd(const Tensor& x, const Tensor& edges, const OptionalTensor& weights,
                          OptionalDim dim) {
  return differentiate(
      "CudacourseHistogramBackward", weights, dim,
      [&](const OptionalTensor& w) { return cudacourse::histogram(x, edges, w, dim); },
      [&] { return histogram_labels(x.unsqueeze(-1), edges); });
}

Tensor histogramdd_autograd(const Tensor& points, at::TensorList edges,
                            const OptionalTensor& weights) {
  return differentiate(
      "CudacourseHistogramddBackward", weights, std::nullopt,
      [&](const OptionalTensor& w) { return cudacourse::histogramdd(points, edges, w); },
      [&] { return histogram_labels(points, edges); });
}

Gradients bin_lookup_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& x,
                              const Shape& table, OptionalDim dim) {
  const int64_t along = c10::maybe_wrap_dim(dim.value_or(0), static_cast<int64_t>(table.size()));
  return {cudacourse::bincount(x, table[along], gradient, dim)};
}

Tensor bin_lookup_autograd(const Tensor& table, const Tensor& x, OptionalDim dim) {
  Tensor out = below_autograd([&] { return bin_lookup(table, x, dim); });
  if (needs_gradient(table)) {
    record<bin_lookup_backward>("CudacourseBinLookupBackward", out, {table}, x, table.sym_sizes(),
                                dim);
  }
  if (has_tangent(table)) set_tangent(out, bin_lookup(tangent(table), x, dim));
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("bincount", TORCH_FN(bincount_autograd));
  m.impl("histc", TORCH_FN(histc_autograd<at::Scalar>));
  m.impl("histc.range", TORCH_FN(histc_autograd<Tensor>));
  m.impl("histogram", TORCH_FN(histogram_autograd));
  m.impl("histogramdd", TORCH_FN(histogramdd_autograd));
  m.impl("_bin_lookup", TORCH_FN(bin_lookup_autograd));
  // These give integers.
  for (const char* name : {"bincount2d", "_histc_as_torch", "_histc_labels", "_histc_labels.range",
                           "_histogram_labels"}) {
    m.impl(name, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace cudacourse::ops
