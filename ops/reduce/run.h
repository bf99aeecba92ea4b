// Runs the reductions on one device's kernels: each picks a functor for the engine.
//
// Its Device has `tile_length<Op>(pass)` and `run(pass, op)`, as in kernels/reduce/reduce.h,
// `run(pick)` for kernels/reduce/tokens.h, and the functor `Moments<A>` for variances.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/reduce/gradients.h"
#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reduce/passes.h"
#include "ops/reduce/tokens.h"

namespace cudacourse::ops {

template <class Device>
class Reductions {
 public:
  static void implement(torch::Library& m) {
    m.impl("sum", &sum);
    m.impl("mean", &mean);
    m.impl("amin", &extreme<End::kMin>);
    m.impl("amax", &extreme<End::kMax>);
    m.impl("aminmax", &aminmax);
    m.impl("argmin", &arg_extreme<End::kMin>);
    m.impl("argmax", &arg_extreme<End::kMax>);
    m.impl("var_mean", &var_mean);
    m.impl("logsumexp", &logsumexp);
    m.impl("dot", &dot);
    m.impl("token_stats", &token_stats<at::Scalar>);
    m.impl("token_stats.tensor", &token_stats<Tensor>);
    m.impl("_amin_forward", &extreme_forward<End::kMin>);
    m.impl("_amax_forward", &extreme_forward<End::kMax>);
    m.impl("_aminmax_forward", &aminmax_forward);
    m.impl("_var_mean_forward", &var_mean_forward);
    m.impl("_logsumexp_forward", &logsumexp_forward);
    m.impl("_token_stats_forward", &token_stats_forward);
    m.impl("_chain_sum", &chain_sum);
  }

 private:
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

  template <class Op>
  static void run(const Op& op, const Reduction& job) {
    if (only_checks(job.inputs[0])) return;
    const Device device(job.inputs[0]);
    reduce_in_passes(
        job, {[](const ReducePass& pass) { return Device::template tile_length<Op>(pass); },
              [&](const ReducePass& pass) { device.run(pass, op); }, sizeof(typename Op::Value),
              Device::scratch});
  }

  static DType dtype_of(const Tensor& tensor) { return to_dtype(tensor.scalar_type()); }

  // A symbolic count is never used, since nothing runs then.
  static double count(const Tensor& x, const Reduced& out) {
    return static_cast<double>(count_reduced(x.sym_sizes(), out.dims).maybe_as_int().value_or(0));
  }

  static Tensor sum(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                    OptionalDtype dtype) {
    const Reduced out = sum_meta(x, dim, keepdim, dtype);
    const auto add = [&]<class A>() { run(kernels::reduce::Summation<A>{}, {{x}, out}); };
    if (out.results[0].scalar_type() == at::kBool) {
      add.template operator()<bool>();
    } else {
      kernels::with_accumulator(dtype_of(out.results[0]), add);
    }
    return out.results[0];
  }

  static Tensor mean(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                     OptionalDtype dtype) {
    const Reduced out = mean_meta(x, dim, keepdim, dtype);
    kernels::with_float_accumulator(dtype_of(out.results[0]), [&]<class A>() {
      run(kernels::reduce::Mean<A>(count(x, out)), {{x}, out, kNan});
    });
    return out.results[0];
  }

  static void find_ends(const Tensor& x, const Reduced& out) {
    kernels::with_accumulator(dtype_of(x),
                              [&]<class A>() { run(kernels::reduce::MinMax<A>{}, {{x}, out}); });
  }

  template <End kEnd>
  static Tensor extreme(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    const Reduced out = extreme_meta(extreme_check(kEnd), x, dim, keepdim);
    find_ends(x, kEnd == End::kMin ? out : Reduced{{Tensor(), out.results[0]}, out.dims});
    return out.results[0];
  }

  static TensorPair aminmax(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    const Reduced out = aminmax_meta(x, dim, keepdim);
    find_ends(x, out);
    return {out.results[0], out.results[1]};
  }

  static void count_ties(const Tensor& x, const Reduced& out) {
    kernels::with_float_accumulator(
        dtype_of(x), [&]<class A>() { run(kernels::reduce::TiedMinMax<A>{}, {{x}, out}); });
  }

  template <End kEnd>
  static TensorPair extreme_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    Reduced out = extreme_meta(extreme_check(kEnd), x, dim, keepdim);
    constexpr int kPlace = kEnd == End::kMin ? 0 : 1;
    std::swap(out.results[0], out.results[kPlace]);
    out.results[kPlace + 2] = empty_statistic(out.results[kPlace]);
    count_ties(x, out);
    return {out.results[kPlace], out.results[kPlace + 2]};
  }

  static TensorQuad aminmax_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    Reduced out = aminmax_meta(x, dim, keepdim);
    for (const int n : {2, 3}) out.results[n] = empty_statistic(out.results[0]);
    count_ties(x, out);
    return std::tuple_cat(out.results);
  }

  template <End kEnd>
  static Tensor arg_extreme(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
    const Reduced out = arg_extreme_meta(arg_extreme_check(kEnd), x, dim, keepdim);
    kernels::with_accumulator(dtype_of(x), [&]<class A>() {
      run(kernels::reduce::ArgMax<A>{{}, kEnd == End::kMax ? 1 : -1},
          {{x}, out, 0, /*indexed=*/true});
    });
    return out.results[0];
  }

  static void find_moments(const Tensor& x, const at::Scalar& correction, const Reduced& out) {
    kernels::with_float_accumulator(dtype_of(x), [&]<class A>() {
      using Moments = typename Device::template Moments<A>;
      run(Moments(count(x, out), count(x, out) - to_number(correction).real), {{x}, out, kNan});
    });
  }

  static TensorPair var_mean(const Tensor& x, at::OptionalIntArrayRef dim,
                             const at::Scalar& correction, bool keepdim) {
    const Reduced out = var_mean_meta(x, dim, correction, keepdim);
    find_moments(x, correction, out);
    return {out.results[0], out.results[1]};
  }

  static TensorTriple var_mean_forward(const Tensor& x, at::OptionalIntArrayRef dim,
                                       const at::Scalar& correction, bool keepdim) {
    Reduced out = var_mean_meta(x, dim, correction, keepdim);
    out.results[2] = empty_statistic(out.results[0]);
    find_moments(x, correction, out);
    return {out.results[0], out.results[1], out.results[2]};
  }

  static void add_exponentials(const Tensor& x, const Reduced& out, bool keeps_excess) {
    kernels::with_float_accumulator(dtype_of(out.results[0]), [&]<class A>() {
      run(kernels::reduce::LogSumExp<A>{{}, keeps_excess},
          {{x}, out, -std::numeric_limits<double>::infinity()});
    });
  }

  static Tensor logsumexp(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                          OptionalDtype dtype) {
    const Reduced out = logsumexp_meta(x, dim, keepdim, dtype);
    add_exponentials(x, out, /*keeps_excess=*/false);
    return out.results[0];
  }

  static TensorTriple logsumexp_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                                        OptionalDtype dtype, bool keeps_excess) {
    Reduced out = logsumexp_meta(x, dim, keepdim, dtype);
    for (const int n : {1, 2}) out.results[n] = empty_statistic(out.results[0]);
    add_exponentials(x, out, keeps_excess);
    return {out.results[0], out.results[1], out.results[2]};
  }

  static TensorTriple token_stats_forward(const Tensor& logits, const Tensor& targets,
                                          const OptionalTensor& stored_temperature,
                                          const at::Scalar& temperature, int64_t ignore_index) {
    const Numeric given(temperature, or_undefined(stored_temperature));
    TensorTriple out = token_stats_meta(logits, targets, given);
    if (only_checks(logits) && (given.tensor.defined() || temperature.isSymbolic())) return out;
    const Numeric scale = to_scale(given, std::get<0>(out).scalar_type());
    if (only_checks(logits) || targets.numel() == 0) return out;
    const TokenProblem problem(logits, targets, out);
    kernels::with_float_accumulator(dtype_of(logits), [&]<class A>() {
      const kernels::reduce::Entropy<A> op{{}, scale.describe(), ignore_index};
      run(op, problem.reduction());
      Device(logits).run(problem.pick(op));
    });
    return out;
  }

  template <class Value>
  static TensorPair token_stats(const Tensor& logits, const Tensor& targets,
                                const Value& temperature, int64_t ignore_index) {
    const Numeric given(temperature);
    const auto [logprob, entropy, statistics] =
        token_stats_forward(logits, targets, if_defined(given.tensor), given.number, ignore_index);
    return {logprob, entropy};
  }

  static Tensor chain_sum(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                          at::ScalarType dtype, std::optional<std::string_view> act) {
    const Reduced out = chain_sum_meta(gradient, slope, dims, dtype);
    kernels::with_float_accumulator(dtype_of(out.results[0]), [&]<class A>() {
      kernels::reduce::ChainSum<A> op{{}, {}, act.has_value()};
      if (act) op.activation = parse_activation(*act);
      run(op, {{gradient, slope}, out});
    });
    return out.results[0];
  }

  static Tensor dot(const Tensor& a, const Tensor& b, int64_t dim) {
    const Reduced out = dot_meta(a, b, dim);
    kernels::with_float_accumulator(
        dtype_of(a), [&]<class A>() { run(kernels::reduce::DotProduct<A>{}, {{a, b}, out}); });
    return out.results[0];
  }
};

}  // namespace cudacourse::ops
