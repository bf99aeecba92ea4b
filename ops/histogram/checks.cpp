// Histograms: argument checks and result shapes.

#include <cmath>

#include "kernels/histogram/histogram.h"
#include "ops/common/dtype.h"
#include "ops/histogram/histogram.h"

namespace cudacourse::ops {
namespace {

using kernels::histogram::Edges;
using kernels::histogram::kMostBins;

void check_count(const Check& check, const char* argument, const c10::SymInt& count) {
  check.sizes(count.sym_ge(1), argument, " must be at least 1, but is ", count);
}

// The bins replace `dim`, or all the dimensions.
c10::SymDimVector table_shape(const Check& check, const Tensor& x, const c10::SymInt& bins,
                              OptionalDim dim) {
  const int64_t d = dim ? check.dim(*dim, x.dim()) : 0;
  if (!dim || x.dim() == 0) return {bins};
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape[d] = bins;
  return shape;
}

// `elements` describes `shape`, which has one place for each element of the `argument` x.
at::TensorOptions table_options(const Check& check, const OptionalTensor& given_weights,
                                const char* argument, const Tensor& x, const char* elements,
                                c10::SymIntArrayRef shape) {
  const Tensor weights = or_undefined(given_weights);
  if (!weights.defined()) return x.options().dtype(at::kLong);
  check.dtype("weights", weights.scalar_type(), Accepts::kReals);
  check.same_device("weights", weights, argument, x);
  check.same_shape("weights", weights, elements, shape);
  return x.options().dtype(weights.is_floating_point() ? weights.scalar_type() : at::kLong);
}

Tensor empty_table(const Check& check, const Tensor& x, const c10::SymInt& bins,
                   const OptionalTensor& weights, OptionalDim dim) {
  const auto shape = table_shape(check, x, bins, dim);
  return empty_result(shape, table_options(check, weights, "x", x, "x", x.sym_sizes()));
}

void check_bound(const Check& check, const char* argument, const at::Scalar& bound,
                 const Tensor& /*x*/, OptionalDim /*dim*/) {
  check.that(!bound.isComplex() && std::isfinite(bound.toDouble()), argument,
             " must be real and finite, but is ", bound);
}

// A bound broadcasts to the shape of a reduction over `dim`, with or without keepdim.
void check_bound(const Check& check, const char* argument, const Tensor& bound, const Tensor& x,
                 OptionalDim dim) {
  check.dtype(argument, bound.scalar_type(), Accepts::kReals);
  check.same_device(argument, bound, "x", x);
  c10::SymDimVector slices;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (dim && d != check.dim(*dim, x.dim())) {
      slices.push_back(x.sym_size(d));
    } else if (bound.dim() == x.dim()) {
      slices.emplace_back(1);
    }
  }
  check.broadcasts_to(argument, bound, "the slices", slices);
}

template <class Bound>
void check_histc(const Check& check, const Tensor& x, const c10::SymInt& bins, const Bound& min,
                 const Bound& max, OptionalDim dim) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  check_count(check, "bins", bins);
  check.sizes(bins.sym_le(kMostBins), "bins must be at most ", kMostBins, ", but is ", bins);
  if (dim) check.dim(*dim, x.dim());
  check_bound(check, "min", min, x, dim);
  check_bound(check, "max", max, x, dim);
  if constexpr (std::is_same_v<Bound, at::Scalar>) {
    check.that(to_exact(min) <= to_exact(max), "min must not be above max, ", max, ", but is ",
               min);
  }
}

// Returns the number of bins. The order of the edges is checked when they are read.
c10::SymInt check_edges(const Check& check, const Tensor& edges, const char* argument,
                        const Tensor& x) {
  check.dtype("edges", edges.scalar_type(), Accepts::kReals);
  check.host_or_same_device("edges", edges, argument, x);
  check.that(edges.dim() == 1, "edges must have 1 dimension, but has ", edges.dim());
  const c10::SymInt count = edges.sym_size(0);
  check.sizes(count.sym_ge(2) & count.sym_le(Edges::kMostBinsPerAxis + 1),
              "edges must have from 2 to ", Edges::kMostBinsPerAxis + 1, " entries, but has ",
              count);
  return count - 1;
}

// Returns the number of bins along each axis.
c10::SymDimVector check_points(const Check& check, const Tensor& points, at::TensorList edges) {
  check.dtype("points", points.scalar_type(), Accepts::kReals);
  const auto axes = static_cast<int64_t>(edges.size());
  check.that(1 <= axes && axes <= Edges::kMostAxes, "edges must have from 1 to ", Edges::kMostAxes,
             " tensors, but has ", axes);
  check.sizes(points.sym_size(-1).sym_eq(axes), "edges must have a tensor for each of the ",
              points.sym_size(-1), " coordinates of points, but has ", axes);
  c10::SymDimVector shape;
  for (const Tensor& list : edges) shape.push_back(check_edges(check, list, "points", points));
  c10::SymInt total = 1;
  for (const c10::SymInt& bins : shape) {
    total *= bins;
    check.sizes(total.sym_le(kMostBins), "edges must make at most ", kMostBins, " bins, but make ",
                c10::SymIntArrayRef(shape));
  }
  return shape;
}

}  // namespace

Tensor bincount_meta(const Tensor& x, c10::SymInt bins, const OptionalTensor& weights,
                     OptionalDim dim) {
  constexpr Check check("bincount");
  check_count(check, "bins", bins);
  check.dtype("x", x.scalar_type(), Accepts::kIntegers);
  return empty_table(check, x, bins, weights, dim);
}

Tensor bincount2d_meta(const Tensor& row, const Tensor& col, c10::SymInt rows, c10::SymInt cols) {
  constexpr Check check("bincount2d");
  check.dtype("row", row.scalar_type(), Accepts::kIntegers);
  check.dtype("col", col.scalar_type(), Accepts::kIntegers);
  check.same_device("col", col, "row", row);
  check.same_shape("col", col, "row", row.sym_sizes());
  check_count(check, "rows", rows);
  check_count(check, "cols", cols);
  return empty_result({std::move(rows), std::move(cols)}, row.options().dtype(at::kLong));
}

template <class Bound>
Tensor histc_meta(const Tensor& x, c10::SymInt bins, const Bound& min, const Bound& max,
                  const OptionalTensor& weights, OptionalDim dim) {
  constexpr Check check("histc");
  check_histc(check, x, bins, min, max, dim);
  return empty_table(check, x, bins, weights, dim);
}

Tensor histogram_meta(const Tensor& x, const Tensor& edges, const OptionalTensor& weights,
                      OptionalDim dim) {
  constexpr Check check("histogram");
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  return empty_table(check, x, check_edges(check, edges, "x", x), weights, dim);
}

Tensor histogramdd_meta(const Tensor& points, at::TensorList edges, const OptionalTensor& weights) {
  constexpr Check check("histogramdd");
  check.that(points.dim() == 2, "points must have shape [N, D], but has ", points.sym_sizes());
  const auto shape = check_points(check, points, edges);
  return empty_result(shape, table_options(check, weights, "points", points, "a column of points",
                                           {points.sym_size(0)}));
}

Tensor bin_lookup_meta(const Tensor& table, const Tensor& x, OptionalDim dim) {
  constexpr Check check("_bin_lookup");
  check.dtype("table", table.scalar_type(), Accepts::kFloats);
  check.dtype("x", x.scalar_type(), Accepts::kIntegers);
  check.same_device("table", table, "x", x);
  check.that(table.dim() > 0, "table must have a dimension of bins, but is 0-dim");
  const auto bins = table.sym_size(check.dim(dim.value_or(0), table.dim()));
  check.same_shape("table", table, "the histograms", table_shape(check, x, bins, dim));
  return empty_result(x.sym_sizes(), table.options());
}

template <class Bound>
Tensor histc_labels_meta(const Tensor& x, c10::SymInt bins, const Bound& min, const Bound& max,
                         OptionalDim dim) {
  check_histc(Check("_histc_labels"), x, bins, min, max, dim);
  return empty_result(x.sym_sizes(), x.options().dtype(at::kInt));
}

Tensor histogram_labels_meta(const Tensor& points, at::TensorList edges) {
  constexpr Check check("_histogram_labels");
  check.that(points.dim() > 0, "points must have a dimension of coordinates, but is 0-dim");
  check_points(check, points, edges);
  return empty_result(points.sym_sizes().slice(0, points.dim() - 1),
                      points.options().dtype(at::kInt));
}

template Tensor histc_meta(const Tensor&, c10::SymInt, const at::Scalar&, const at::Scalar&,
                           const OptionalTensor&, OptionalDim);
template Tensor histc_meta(const Tensor&, c10::SymInt, const Tensor&, const Tensor&,
                           const OptionalTensor&, OptionalDim);
template Tensor histc_labels_meta(const Tensor&, c10::SymInt, const at::Scalar&, const at::Scalar&,
                                  OptionalDim);
template Tensor histc_labels_meta(const Tensor&, c10::SymInt, const Tensor&, const Tensor&,
                                  OptionalDim);

}  // namespace cudacourse::ops
