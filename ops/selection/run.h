// Runs the selections on a Device, which has `run(selection)` and `run(sampling)`.
#pragma once

#include <ATen/ops/rand.h>

#include "ops/common/library.h"
#include "ops/selection/selection.h"

namespace cudacourse::ops {

template <class Device>
class Selections {
 public:
  static void implement(torch::Library& m) {
    m.impl("topk", &topk);
    m.impl("kthvalue", &kthvalue);
    m.impl("median", &median</*kSkipsNan=*/false>);
    m.impl("nanmedian", &median</*kSkipsNan=*/true>);
    m.impl("median.dim", &median_along</*kSkipsNan=*/false>);
    m.impl("nanmedian.dim", &median_along</*kSkipsNan=*/true>);
    m.impl("quantile", &quantile</*kSkipsNan=*/false, double>);
    m.impl("nanquantile", &quantile</*kSkipsNan=*/true, double>);
    m.impl("quantile.tensor", &quantile</*kSkipsNan=*/false, const Tensor&>);
    m.impl("nanquantile.tensor", &quantile</*kSkipsNan=*/true, const Tensor&>);
    m.impl("_quantile_forward", &quantile_parts);
    m.impl("sample", &sample);
  }

 private:
  static SelectionCall run(SelectionCall call) {
    if (only_checks(call.x) || call.values.numel() == 0) return call;
    if (call.x.numel() == 0) {
      call.values.fill_(std::numeric_limits<double>::quiet_NaN());
      return call;
    }
    const Device device(call.x);
    if (call.levels.defined() && call.levels.device() != call.x.device())
      call.levels = device.place(call.levels.to(at::kDouble).contiguous());
    device.run(call.describe());
    return call;
  }

  static TensorPair with_indices(SelectionCall call) {
    call = run(std::move(call));
    return {std::move(call.values), std::move(call.indices)};
  }

  // NOLINTBEGIN(*-unnecessary-value-param): the dispatcher passes these by value
  static TensorPair topk(const Tensor& x, c10::SymInt k, int64_t dim, bool largest,
                         bool /*sorted*/) {
    return with_indices(topk_meta(x, k, dim, largest));
  }

  static TensorPair kthvalue(const Tensor& x, c10::SymInt k, int64_t dim, bool keepdim) {
    return with_indices(kthvalue_meta(x, k, dim, keepdim));
  }

  static Tensor sample(const Tensor& logits, const OptionalTensor& uniform,
                       const OptionalTensor& temperatures, const OptionalTensor& top_ks,
                       const OptionalTensor& top_ps, const OptionalTensor& min_ps,
                       double temperature, c10::SymInt top_k, double top_p, double min_p,
                       std::optional<at::Generator> generator) {
    const auto k = static_cast<double>(top_k.maybe_as_int().value_or(0));
    SamplingCall call{logits,
                      {or_undefined(uniform), or_undefined(temperatures), or_undefined(top_ks),
                       or_undefined(top_ps), or_undefined(min_ps)},
                      {0, temperature, k, top_p, min_p}};
    sample_meta(call);
    if (only_checks(logits) || call.tokens.numel() == 0) return call.tokens;
    if (Tensor& drawn = call.given[kernels::selection::kUniform]; !drawn.defined())
      drawn =
          at::rand(call.tokens.sizes(), std::move(generator), logits.options().dtype(at::kFloat));
    Device(logits).run(call.describe());
    return call.tokens;
  }
  // NOLINTEND(*-unnecessary-value-param)

  template <bool kSkipsNan>
  static Tensor median(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim) {
    return run(median_meta(x, dims, keepdim, kSkipsNan, /*has_indices=*/false)).values;
  }

  template <bool kSkipsNan>
  static TensorPair median_along(const Tensor& x, int64_t dim, bool keepdim) {
    return with_indices(median_meta(x, dim, keepdim, kSkipsNan, /*has_indices=*/true));
  }

  template <bool kSkipsNan, class Levels>
  static Tensor quantile(const Tensor& x, Levels q, at::OptionalIntArrayRef dim, bool keepdim,
                         std::string_view interpolation) {
    return run(quantile_meta(x, Numeric(q), dim, keepdim, interpolation, kSkipsNan)).values;
  }

  static QuantileParts quantile_parts(const Tensor& x, const Tensor& q, at::OptionalIntArrayRef dim,
                                      std::string_view interpolation, bool skips_nan,
                                      bool single_ranks) {
    SelectionCall call = quantile_meta(x, q, dim, /*keepdim=*/false, interpolation, skips_nan);
    call.wanted.has_single_ranks = single_ranks;
    call.gaps = call.empty_like_values(at::kDouble);
    call.indices = call.empty_like_values(at::kLong);
    call.upper_indices = call.empty_like_values(at::kLong);
    call.weights = call.empty_like_values(at::kDouble);
    call = run(std::move(call));
    return {call.values, call.gaps, call.indices, call.upper_indices, call.weights};
  }
};

}  // namespace cudacourse::ops
