// Segments: argument checks, result types and result shapes.
#include "ops/common/dtype.h"
#include "ops/compact/compact.h"
#include "ops/segment/segment.h"

namespace cudacourse::ops {
namespace {

constexpr std::array<std::string_view, 7> kNames = {"sum",       "mean",   "amax",  "amin",
                                                    "logsumexp", "argmax", "argmin"};

// The least and the greatest value of an integer dtype.
std::array<int64_t, 2> integer_range(at::ScalarType dtype) {
  return Types::integers(to_dtype(dtype), []<class T>() -> std::array<int64_t, 2> {
    if constexpr (std::is_integral_v<T>) {
      return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    }
    return {0, 1};
  });
}

void check_empty(const Check& check, const at::Scalar& empty, at::ScalarType dtype) {
  check.that(!empty.isComplex(), "empty must be real");
  if (c10::isFloatingType(dtype) || empty.isSymbolic()) return;
  const auto [least, most] = integer_range(dtype);
  check.that(empty.isIntegral(/*includeBool=*/true) && empty.type() != at::kUInt64 &&
                 least <= empty.toLong() && empty.toLong() <= most,
             "empty must be an integer from ", least, " to ", most, " for a result of ",
             dtype_name(dtype), ", but is ", empty);
}

// Returns the result's dtype.
at::ScalarType check_reduction(const Check& check, const Tensor& x, std::string_view name,
                               const std::optional<at::Scalar>& empty) {
  check.that(std::ranges::count(kNames, name) > 0,
             "reduce must be sum, mean, amax, amin, logsumexp, argmax or argmin, but is '", name,
             "'");
  const Reduce reduce = to_reduce(name);
  const bool needs_floats = reduce == Reduce::kMean || reduce == Reduce::kLogSumExp;
  check.dtype("x", x.scalar_type(), needs_floats ? Accepts::kFloats : Accepts::kReals);
  check.that(x.dim() > 0, "x must have at least 1 dimension, but has 0");
  const bool gives_positions = reduce == Reduce::kArgMax || reduce == Reduce::kArgMin;
  const auto of_values = reduce == Reduce::kSum ? sum_dtype(x) : x.scalar_type();
  const auto dtype = gives_positions ? at::kLong : of_values;
  if (empty) check_empty(check, *empty, dtype);
  return dtype;
}

void check_weights(const Check& check, const Tensor& weights, const Tensor& x,
                   const c10::SymInt& entries) {
  check.dtype("weights", weights.scalar_type(),
              x.is_floating_point() ? Accepts::kReals : Accepts::kIntegers);
  check.same_device("weights", weights, "x", x);
  check.sizes(weights.dim() == 1 ? weights.sym_size(0).sym_eq(entries) : c10::SymBool(false),
              "weights must have shape [", entries, "], one for each row that is reduced, but has ",
              weights.sym_sizes());
}

// Returns the number of segments.
c10::SymInt check_offsets(const Check& check, const Tensor& offsets, const Tensor& x) {
  check.indices_beside("offsets", offsets, "x", x);
  check.sizes(offsets.sym_size(0).sym_ge(1), "offsets must have at least 1 entry, but has 0");
  return offsets.sym_size(0) - 1;
}

void check_pairs(const Check& check, const Tensor& gradient, const Tensor& sources,
                 const OptionalTensor& targets) {
  check.dtype("gradient", gradient.scalar_type(), Accepts::kFloats);
  check.that(gradient.dim() > 0, "gradient must have at least 1 dimension, but has 0");
  check.indices_beside("sources", sources, "gradient", gradient);
  check.indices_beside("targets", targets, "gradient", gradient);
  if (targets) check.same_shape("targets", *targets, "sources", sources.sym_sizes());
}

void check_same_rows(const Check& check, const Tensor& gradient, const Tensor& x,
                     const c10::SymInt& count) {
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  check.same_device("gradient", gradient, "x", x);
  check.that(x.dim() > 0, "x must have at least 1 dimension, but has 0");
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape[0] = count;
  check.same_shape("gradient", gradient, "the result", shape);
}

}  // namespace

Reduce to_reduce(std::string_view name) {
  return static_cast<Reduce>(std::ranges::find(kNames, name) - kNames.begin());
}

kernels::Number result_of_empty(Reduce reduce, at::ScalarType dtype,
                                const std::optional<at::Scalar>& empty) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (empty) return to_number(*empty);
  if (reduce == Reduce::kSum || reduce == Reduce::kMean) return {};
  if (reduce == Reduce::kArgMax || reduce == Reduce::kArgMin) return to_number(-1);
  const bool is_min = reduce == Reduce::kMin;
  if (c10::isFloatingType(dtype)) return to_number(is_min ? kInfinity : -kInfinity);
  return to_number(integer_range(dtype)[is_min ? 1 : 0]);
}

Tensor segment_reduce_meta(const Tensor& x, const Tensor& offsets, std::string_view reduce,
                           const OptionalTensor& order, const OptionalTensor& weights,
                           const std::optional<at::Scalar>& empty) {
  constexpr Check check("segment_reduce");
  const auto dtype = check_reduction(check, x, reduce, empty);
  const c10::SymInt count = check_offsets(check, offsets, x);
  check.indices_beside("order", order, "x", x);
  if (weights) {
    check.that(to_reduce(reduce) <= Reduce::kMean, "weights go with sum and mean, but reduce is '",
               reduce, "'");
    check_weights(check, *weights, x, order.value_or(x).sym_size(0));
  }
  return empty_rows(x, count, dtype);
}

at::ScalarType check_scatter_reduce(const Tensor& x, const Tensor& index, const c10::SymInt& size,
                                    std::string_view reduce,
                                    const std::optional<at::Scalar>& empty) {
  constexpr Check check("scatter_reduce");
  const auto dtype = check_reduction(check, x, reduce, empty);
  check.indices("index", index);
  check.row_for_each("x", x, "index", index);
  check_grouping(check, index, "size", size);
  return dtype;
}

Tensor segment_spread_meta(const Tensor& values, const Tensor& offsets, c10::SymInt size) {
  constexpr Check check("_segment_spread");
  check.that(values.scalar_type() == check_reduction(check, values, "sum", {}),
             "values must be floats or int64");
  check.sizes(check_offsets(check, offsets, values).sym_eq(values.sym_size(0)),
              "values must have a row for each segment");
  return empty_rows(values, std::move(size));
}

Tensor scatter_products_meta(const Tensor& gradient, const Tensor& sources,
                             const OptionalTensor& targets, const OptionalTensor& weights,
                             c10::SymInt size) {
  constexpr Check check("_scatter_products");
  check_pairs(check, gradient, sources, targets);
  if (weights) check_weights(check, *weights, gradient, sources.sym_size(0));
  if (!targets) check.sizes(size.sym_eq(sources.sym_size(0)), "size must be the length of sources");
  return empty_rows(gradient, std::move(size));
}

Tensor row_dots_meta(const Tensor& gradient, const Tensor& sources, const OptionalTensor& targets,
                     const Tensor& x) {
  constexpr Check check("_row_dots");
  check_pairs(check, gradient, sources, targets);
  check_same_rows(check, gradient, x, gradient.sym_size(0));
  check.that(gradient.scalar_type() == x.scalar_type(), "gradient must have the dtype of x");
  return empty_result(sources.sym_sizes(), x.options().dtype(accumulator_dtype(x.scalar_type())));
}

Tensor segment_reduce_backward_meta(const Tensor& gradient, const Tensor& x, const Tensor& offsets,
                                    const OptionalTensor& order, std::string_view reduce) {
  constexpr Check check("_segment_reduce_backward");
  check.that(Reduce::kMax <= to_reduce(reduce) && to_reduce(reduce) <= Reduce::kLogSumExp,
             "reduce must be amax, amin or logsumexp, but is '", reduce, "'");
  check.indices_beside("order", order, "x", x);
  check_same_rows(check, gradient, x, check_offsets(check, offsets, x));
  return empty_result(x.sym_sizes(), x.options());
}

}  // namespace cudacourse::ops
