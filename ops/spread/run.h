// Runs the spreads on a Device, which has `holds_lines<Op>(spread)` and `run(spread, op)`, as in
// kernels/spread/spread.h. Each picks a formula for the engine. A softmax with offsets goes to the
// segments' engine instead.
#pragma once

#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/common/library.h"
#include "ops/segment/segment.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {

template <class Device>
class Spreads {
 public:
  static void implement(torch::Library& m) {
    m.impl("softmax", &softmax</*kIsLog=*/false>);
    m.impl("log_softmax", &softmax</*kIsLog=*/true>);
    m.impl("_softmax_backward", &softmax_gradient);
    m.impl("_extremes_backward", &extremes_gradient);
    m.impl("_var_mean_backward", &var_mean_gradient);
    m.impl("_logsumexp_backward", &logsumexp_gradient);
    m.impl("_token_stats_backward", &token_stats_gradient);
  }

 private:
  // If the device cannot hold a line, `reduce` returns its numbers, from a pass of their own.
  template <template <class> class Op, class Reduce>
  static void normalise(std::array<Tensor, 2> inputs, const Tensor& out, int64_t dim, bool is_log,
                        at::ScalarType dtype, const Reduce& reduce) {
    if (only_checks(inputs[0]) || out.numel() == 0) return;
    const DimSet dims = reduced_dims(Check("softmax"), dim, out.dim());
    const Device device(out);
    SpreadProblem problem({inputs, out, {}}, dims);
    kernels::with_float_accumulator(to_dtype(dtype), [&]<class A>() {
      if (!Device::template holds_lines<Op<A>>(problem.spread))
        problem = SpreadProblem({inputs, out, below_autograd(reduce)}, dims);
      device.run(problem.spread, Op<A>{{}, is_log});
    });
  }

  // Runs a call that has offsets, and says whether it was one.
  static bool in_segments(const SegmentSoftmax& call) {
    if (!call.offsets.defined() || only_checks(call.x) || call.out.numel() == 0) return false;
    softmax_segments(Device(call.out), call);
    return true;
  }

  template <bool kIsLog>
  static Tensor softmax(const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                        OptionalDtype dtype) {
    constexpr Check check(kIsLog ? "log_softmax" : "softmax");
    Tensor out = softmax_meta(check, x, dim, offsets, dtype);
    if (in_segments({check, x, {}, dim, or_undefined(offsets), kIsLog, out})) return out;
    normalise<kernels::spread::Softmax>({x}, out, dim, kIsLog, out.scalar_type(), [&] {
      const auto [total, peak, excess] =
          logsumexp_forward(x, dim, /*keepdim=*/true, out.scalar_type(), /*keeps_excess=*/kIsLog);
      return std::vector{peak, excess};
    });
    return out;
  }

  static Tensor softmax_gradient(const Tensor& gradient, const Tensor& y, int64_t dim,
                                 const OptionalTensor& offsets, bool is_log, at::ScalarType dtype) {
    Tensor out = softmax_backward_meta(gradient, y, dim, offsets, dtype);
    if (in_segments(
            {Check("_softmax_backward"), gradient, y, dim, or_undefined(offsets), is_log, out}))
      return out;
    const auto wide = accumulator_dtype(y.scalar_type());
    normalise<kernels::spread::SoftmaxGradient>({gradient, y}, out, dim, is_log, wide, [&] {
      return std::vector{is_log ? cudacourse::sum(gradient, dim, /*keepdim=*/true, wide)
                                : chain_sum(gradient, y, dim, wide)};
    });
    return out;
  }

  // It computes in the type of `statistic`. Each setting is converted to that too.
  template <template <class> class Op, class... Settings>
  static Tensor run(const Check& check, const Tensor& x, std::vector<Tensor> given,
                    at::IntArrayRef dims, const Tensor& statistic, Settings... settings) {
    Tensor out = spread_meta(check, x, given);
    const DimSet reduced = dims.empty() ? DimSet() : reduced_dims(check, dims, x.dim());
    if (only_checks(x) || out.numel() == 0) return out;
    const Device device(x);
    const SpreadProblem problem({{x}, out, std::move(given)}, reduced);
    kernels::with_float_accumulator(to_dtype(statistic.scalar_type()), [&]<class A>() {
      device.run(problem.spread, Op<A>{{}, static_cast<A>(settings)...});
    });
    return out;
  }

  static Tensor extremes_gradient(const Tensor& x, const Tensor& gradient, const Tensor& extreme,
                                  const Tensor& ties, const OptionalTensor& other_gradient,
                                  const OptionalTensor& other_extreme,
                                  const OptionalTensor& other_ties, at::IntArrayRef dims) {
    return run<kernels::spread::ExtremesGradient>(
        Check("_extremes_backward"), x,
        {gradient, extreme, ties, or_undefined(other_gradient), or_undefined(other_extreme),
         or_undefined(other_ties)},
        dims, ties);
  }

  // A symbolic count is never used, since nothing runs then.
  static Tensor var_mean_gradient(const Tensor& x, const Tensor& of_var, const Tensor& mean,
                                  const OptionalTensor& of_mean, at::IntArrayRef dims,
                                  c10::SymInt count,  // NOLINT(*-unnecessary-value-param)
                                  const at::Scalar& correction) {
    const auto elements = static_cast<double>(count.maybe_as_int().value_or(0));
    return run<kernels::spread::MomentsGradient>(
        Check("_var_mean_backward"), x, {of_var, mean, or_undefined(of_mean)}, dims, mean, elements,
        2 / std::max(elements - to_number(correction).real, 0.0));
  }

  static Tensor logsumexp_gradient(const Tensor& x, const Tensor& gradient, const Tensor& peak,
                                   const Tensor& excess, at::IntArrayRef dims) {
    return run<kernels::spread::LogSumExpGradient>(Check("_logsumexp_backward"), x,
                                                   {gradient, peak, excess}, dims, peak);
  }

  static Tensor token_stats_gradient(const Tensor& logits, const Tensor& targets,
                                     const Tensor& statistics, const OptionalTensor& of_logprob,
                                     const OptionalTensor& of_entropy) {
    constexpr Check check("_token_stats_backward");
    check.dtype("targets", targets.scalar_type(), Accepts::kIndices);
    check.sizes(statistics.sym_size(0).sym_eq(kernels::reduce::kStatistics),
                "statistics are missing");
    std::vector<Tensor> given = statistics.unbind();
    given.insert(given.end(), {or_undefined(of_logprob), or_undefined(of_entropy), targets});
    for (Tensor& each : given) each = each.defined() ? each.unsqueeze(-1) : each;
    return run<kernels::spread::TokenGradient>(check, logits, std::move(given), -1, statistics);
  }
};

}  // namespace cudacourse::ops
