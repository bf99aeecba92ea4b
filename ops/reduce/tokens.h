// Describes a call of token_stats to the kernels of kernels/reduce/tokens.h.
#pragma once

#include <cmath>

#include "kernels/reduce/tokens.h"
#include "ops/common/dims.h"
#include "ops/reduce/passes.h"

namespace cudacourse::ops {

// 1 / temperature, for a kernel that computes in `dtype`. One on the GPU is checked there.
inline Numeric to_scale(const Numeric& temperature, at::ScalarType dtype) {
  const Numeric ready = temperature.ready_for(dtype);
  if (ready.tensor.defined()) return ready.tensor.reciprocal();
  const at::Scalar scale = 1 / ready.number.toDouble();
  const double used = dtype == at::kDouble ? to_number(scale).real : to_number(scale).single;
  Check("token_stats")
      .that(used > 0 && std::isfinite(used), "temperature must be positive and finite, but is ",
            ready.number);
  return scale;
}

// For one row or more. It holds the memory that its descriptions point to.
class TokenProblem {
 public:
  TokenProblem(Tensor logits, Tensor targets, TensorTriple out)
      : logits_(std::move(logits)), targets_(std::move(targets)), out_(std::move(out)) {
    if (rows().fits()) return;
    logits_ = logits_.contiguous();
    targets_ = targets_.contiguous();
  }

  Reduction reduction() const {
    using enum kernels::reduce::Statistic;
    const Tensor& all = std::get<2>(out_);
    return {{logits_, targets_.unsqueeze(-1)},
            {{all[kEntropy], all[kPeak], all[kLogSum]}, DimSet().set(targets_.dim())}};
  }

  template <class A>
  kernels::reduce::TargetPick<A> pick(const kernels::reduce::Entropy<A>& op) const {
    const auto& [logprob, entropy, statistics] = out_;
    return {to_input(logits_),
            to_input(targets_),
            rows().layout(),
            logits_.size(-1),
            logits_.stride(-1),
            op,
            statistics.template mutable_data_ptr<A>(),
            logprob.template mutable_data_ptr<A>(),
            entropy.template mutable_data_ptr<A>()};
  }

 private:
  Dims<2> rows() const {
    Dims<2> dims;
    for (int64_t d = targets_.dim() - 1; d >= 0; --d)
      dims.push({targets_.size(d), {logits_.stride(d), targets_.stride(d)}});
    return dims.merge();
  }

  Tensor logits_;
  Tensor targets_;
  TensorTriple out_;
};

}  // namespace cudacourse::ops
