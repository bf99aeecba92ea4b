// Selections: argument checks, result types and result shapes.
#include <ATen/TensorSubclassLikeUtils.h>

#include "ops/common/dims.h"
#include "ops/selection/selection.h"

namespace cudacourse::ops {
namespace {

using kernels::selection::Interpolation;
using kernels::selection::Kind;

SelectionCall start(const Check& check, const Tensor& x, at::OptionalIntArrayRef dims, Kind kind) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  SelectionCall call{x, reduced_dims(check, dims, x.dim()), {}};
  call.wanted.kind = kind;
  return call;
}

c10::SymInt length_of(const SelectionCall& call) {
  return count_reduced(call.x.sym_sizes(), call.dims);
}

// Calls test(value) for each element of a tensor that the host can read at once. A kernel checks
// those of the others.
template <class Test>
void check_on_host(const Tensor& tensor, const Tensor& x, const Test& test) {
  if (!tensor.is_cpu() || x.is_meta() || at::isTensorSubclassLike(tensor)) return;
  const Tensor dense = tensor.contiguous();
  const auto [data, dtype] = to_input(dense);
  for (int64_t i = 0; i < dense.numel(); ++i) test(Types::load<double>(data, dtype, i));
}

Interpolation find_interpolation(const Check& check, std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames = {"linear", "lower", "higher", "midpoint",
                                                      "nearest"};
  const auto* found = std::ranges::find(kNames, name);
  check.that(found != kNames.end(), "interpolation must be linear, lower, higher, midpoint or ",
             "nearest, but is '", name, "'");
  return static_cast<Interpolation>(found - kNames.begin());
}

// As in NumPy, only integers that are interpolated change their type.
at::TensorOptions quantile_options(const SelectionCall& call) {
  const Interpolation how = call.wanted.interpolation;
  const bool mixes = how == Interpolation::kLinear || how == Interpolation::kMidpoint;
  return call.x.options().dtype(mixes && !call.x.is_floating_point() ? at::kDouble
                                                                     : call.x.scalar_type());
}

}  // namespace

SelectionCall topk_meta(const Tensor& x, const c10::SymInt& k, int64_t dim, bool largest) {
  constexpr Check check("topk");
  SelectionCall call = start(check, x, dim, Kind::kHead);
  check.sizes(k.sym_ge(0) & k.sym_le(length_of(call)), "k must be from 0 to the length of dim, ",
              length_of(call), ", but is ", k);
  call.wanted.descends = largest;
  call.values = empty_result(reduced_shape(x.sym_sizes(), call.dims, true, k), x.options());
  call.indices = call.empty_like_values(at::kLong);
  return call;
}

SelectionCall kthvalue_meta(const Tensor& x, const c10::SymInt& k, int64_t dim, bool keepdim) {
  constexpr Check check("kthvalue");
  SelectionCall call = start(check, x, dim, Kind::kRank);
  check.sizes(k.sym_ge(1) & k.sym_le(length_of(call)), "k must be from 1 to the length of dim, ",
              length_of(call), ", but is ", k);
  call.wanted.rank = k.maybe_as_int().value_or(1) - 1;  // nothing runs for a symbolic one
  call.values = empty_result(reduced_shape(x.sym_sizes(), call.dims, keepdim), x.options());
  call.indices = call.empty_like_values(at::kLong);
  return call;
}

SelectionCall median_meta(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim,
                          bool skips_nan, bool has_indices) {
  const Check check = median_check(skips_nan);
  SelectionCall call = start(check, x, dims, Kind::kMedian);
  // As in torch, the median of no floats is NaN. It has no index.
  if (has_indices || !x.is_floating_point()) check_not_empty(check, x, call.dims);
  call.wanted.skips_nan = skips_nan;
  call.values = empty_result(reduced_shape(x.sym_sizes(), call.dims, keepdim), x.options());
  if (has_indices) call.indices = call.empty_like_values(at::kLong);
  return call;
}

SelectionCall quantile_meta(const Tensor& x, const Numeric& q, at::OptionalIntArrayRef dims,
                            bool keepdim, std::string_view interpolation, bool skips_nan) {
  const Check check = quantile_check(skips_nan);
  SelectionCall call = start(check, x, dims, Kind::kQuantile);
  check_not_empty(check, x, call.dims);
  call.wanted.skips_nan = skips_nan;
  call.wanted.interpolation = find_interpolation(check, interpolation);
  const auto check_level = [&](double level) {
    check.that(level >= 0 && level <= 1, "q must be from 0 to 1, but is ", level);
  };
  check_level(call.wanted.only_level = q.number.toDouble());
  if (call.levels = q.tensor; call.levels.defined()) {
    check.that(q.tensor.dim() <= 1, "q must have at most 1 dimension, but has ", q.tensor.dim());
    check.dtype("q", q.tensor.scalar_type(), Accepts::kReals);
    check.host_or_same_device("q", q.tensor, "x", x);
    check_on_host(q.tensor, x, check_level);
  }
  c10::SymDimVector shape = reduced_shape(x.sym_sizes(), call.dims, keepdim);
  if (q.tensor.defined() && q.tensor.dim() == 1) shape.insert(shape.begin(), q.tensor.sym_size(0));
  call.values = empty_result(shape, quantile_options(call));
  return call;
}

void sample_meta(SamplingCall& call) {
  using namespace kernels::selection;
  constexpr Check check("sample");
  constexpr std::array kNames = {"uniform", "temperature", "top_k", "top_p", "min_p"};
  constexpr int64_t kMostTokens = int64_t{1} << 31;
  const Tensor& logits = call.logits;
  check.dtype("logits", logits.scalar_type(), Accepts::kFloats);
  check.that(logits.dim() > 0, "logits must have a dimension");
  const c10::SymInt tokens = logits.sym_size(-1);
  check.sizes(tokens.sym_ge(1) & tokens.sym_le(kMostTokens),
              "logits must have from 1 to 2^31 tokens in a row, but have ", tokens);
  const c10::SymIntArrayRef rows = logits.sym_sizes().slice(0, logits.dim() - 1);
  for (int which = 0; which < kSettings; ++which) {
    const char* name = kNames[which];
    const auto check_value = [&](double value) {
      check.that(is_allowed(which, value), name, " must be ",
                 is_share(which) ? "from 0 to 1" : "finite and not negative", ", but is ", value);
    };
    check_value(call.numbers[which]);
    const Tensor& given = call.given[which];
    if (!given.defined()) continue;
    check.dtype(name, given.scalar_type(), which == kTopK ? Accepts::kIntegers : Accepts::kReals);
    check.broadcasts_to(name, given, "the rows of logits", rows);
    check.number_or_same_device(name, given, "logits", logits);
    check_on_host(given, logits, check_value);
  }
  call.tokens = empty_result(rows, logits.options().dtype(at::kLong));
}

}  // namespace cudacourse::ops
