// Derivatives of token_stats.
#include <ATen/ops/ones_like.h>
#include <cudacourse/cudacourse.h>

#include <limits>

#include "kernels/reduce/tokens.h"
#include "ops/common/autograd.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {
namespace {

// The slopes of the two results by each logit, in operators that have derivatives. They are those
// of TokenGradient in kernels/spread/formulas.h.
struct TokenSlopes {
  std::array<Tensor, 2> of_results;
  Tensor has_none;

  Tensor chained(const Tensor& change, size_t result) const {
    const Tensor& slopes = of_results.at(result);
    return chain_rule(change, slopes, slopes.scalar_type()).masked_fill(has_none, 0);
  }
};

TokenSlopes token_slopes(const Tensor& logits, const Tensor& targets, const Tensor& statistics) {
  using enum kernels::reduce::Statistic;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto of_row = [&](int statistic) { return statistics[statistic].unsqueeze(-1); };
  const Tensor is_unused = of_row(kLogSum).eq(-kInfinity), scale = of_row(kScale);
  const Tensor gaps = logits.to(scale.scalar_type()).sub(of_row(kPeak)).masked_fill(is_unused, 0);
  const Tensor log_p = cudacourse::log_softmax(gaps.mul(scale), -1)
                           .clamp_min(kernels::reduce::finite_gap(-kInfinity));
  const Tensor p = log_p.exp();
  const Tensor entropy = cudacourse::sum(p.mul(log_p), -1, /*keepdim=*/true).neg();

  const Tensor positions =
      cudacourse::cumsum(at::ones_like(logits, at::kBool), -1, {}, /*exclusive=*/true);
  const Tensor is_target = positions.eq(targets.unsqueeze(-1));
  const Tensor of_logprob = p.neg().add(is_target).masked_fill(
      of_row(kLogprob).isnan(), std::numeric_limits<double>::quiet_NaN());
  return {{of_logprob.mul(scale), p.mul(log_p.add(entropy)).mul(scale).neg()},
          is_unused.logical_or(logits.eq(-kInfinity))};
}

Tensor token_stats_backward_autograd(const Tensor& logits, const Tensor& targets,
                                     const Tensor& statistics, const OptionalTensor& of_logprob,
                                     const OptionalTensor& of_entropy) {
  const std::array gradients{or_undefined(of_logprob), or_undefined(of_entropy)};
  if (!has_derivative(logits, gradients[0], gradients[1])) {
    return below_autograd(
        [&] { return token_stats_backward(logits, targets, statistics, of_logprob, of_entropy); });
  }
  const auto slopes = token_slopes(logits, targets, statistics);
  Tensor total = statistics.new_zeros({}).expand_as(logits);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    total = total.add(slopes.chained(gradients[i].unsqueeze(-1), i));
  }
  return total.to(logits.scalar_type());
}

Gradients token_stats_gradient(const Gradients& gradients, Needs /*needs*/, const Tensor& logits,
                               const Tensor& targets, const Tensor& statistics) {
  return {token_stats_backward(logits, targets, statistics, if_defined(gradients[0]),
                               if_defined(gradients[1]))};
}

TensorTriple token_stats_forward_autograd(const Tensor& logits, const Tensor& targets,
                                          const OptionalTensor& stored_temperature,
                                          const at::Scalar& temperature, int64_t ignore_index) {
  TensorTriple out = below_autograd([&] {
    return token_stats_forward(logits, targets, stored_temperature, temperature, ignore_index);
  });
  const auto& [logprob, entropy, statistics] = out;
  if (needs_gradient(logits)) {
    record<token_stats_gradient>("CudacourseTokenStatsBackward", {logprob, entropy}, {logits},
                                 logits, targets, statistics);
  }
  if (has_tangent(logits)) {
    const auto slopes = token_slopes(primal(logits), targets, statistics);
    set_tangent(logprob, cudacourse::sum(slopes.chained(tangent(logits), 0), -1));
    set_tangent(entropy, cudacourse::sum(slopes.chained(tangent(logits), 1), -1));
  }
  return out;
}

template <class Value>
TensorPair token_stats_autograd(const Tensor& logits, const Tensor& targets,
                                const Value& temperature, int64_t ignore_index) {
  const Numeric given(temperature);
  Check("token_stats")
      .that(!has_derivative(given.tensor),
            "temperature has no derivative, so it must be detached. To learn it, "
            "divide the logits by it instead");
  if (!has_derivative(logits)) {
    return below_autograd(
        [&] { return cudacourse::token_stats(logits, targets, temperature, ignore_index); });
  }
  const TensorTriple out =
      token_stats_forward(logits, targets, if_defined(given.tensor), given.number, ignore_index);
  return {std::get<0>(out), std::get<1>(out)};
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("token_stats", TORCH_FN(token_stats_autograd<at::Scalar>));
  m.impl("token_stats.tensor", TORCH_FN(token_stats_autograd<Tensor>));
  m.impl("_token_stats_forward", TORCH_FN(token_stats_forward_autograd));
  m.impl("_token_stats_backward", TORCH_FN(token_stats_backward_autograd));
}

}  // namespace cudacourse::ops
