// token_stats: one reduction finds each row's normaliser and entropy, and then one thread for each
// row picks its target.
//
// With gaps d = (x - peak) / temperature and their sum of exponentials S, a log-probability is
// d - log S, and the entropy is log S - sum(e^d * d) / S.
#pragma once

#include "kernels/common/indices.h"
#include "kernels/common/number.h"
#include "kernels/reduce/reduce.h"

namespace cudacourse::kernels::reduce {

// The target at that offset. Targets are int32 or int64.
CUDACOURSE_HOST_DEVICE int64_t read_target(Input targets, int64_t offset) {
  return Indices{targets.data, targets.dtype == DType::kInt32}[offset];
}

// From here down e^d is 0, so raising d to this changes nothing, but keeps 0 * d from being NaN.
template <class A>
CUDACOURSE_HOST_DEVICE A finite_gap(A gap) {
  return Max<A>{}(gap, -1000);
}

// LogSumExp with one more sum. The second input is the targets, and has one for each row.
template <class A>
struct Entropy : Reads<A> {
  struct Value {
    A peak;
    A excess;    // S - 1
    A weighted;  // the sum of e^d * d
  };

  AnyNumber scale;  // 1 / temperature
  int64_t ignore_index = 0;

  CUDACOURSE_HOST_DEVICE bool wants(Input targets, int64_t offset) const {
    return read_target(targets, offset) != ignore_index;
  }

  static CUDACOURSE_HOST_DEVICE Value identity() {
    return {std::numeric_limits<A>::lowest(), -1, 0};
  }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    const Value high = a.peak < b.peak ? b : a;
    const Value low = a.peak < b.peak ? a : b;
    const A gap = finite_gap((low.peak - high.peak) * scale.as<A>());
    const A shrink = exp_nonpositive(gap), sum = low.excess + 1;
    return {high.peak, high.excess + sum * shrink,
            high.weighted + (low.weighted + gap * sum) * shrink};
  }
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(Batch batch, Index /*index*/) const {
    const int top = batch.bring_up_greatest();
    const A peak = kept_finite(batch.at(top)), factor = scale.as<A>();
    const auto [excess, weighted] = batch.reduce(SumEach<A>{}, [&](int k) {
      const A gap = finite_gap((batch.at(k) - peak) * factor);
      const A term = exp_nonpositive(gap);
      return std::array{term - (k == top), term * gap};
    });
    return {peak, excess, weighted};
  }
  // The entropy, the peak and log S. A row of nothing but -inf has an entropy of 0, and one with
  // +inf has no distribution.
  CUDACOURSE_HOST_DEVICE std::array<A, 3> results(Value all) const {
    const A log_sum = is_finite(all.excess) ? LogSumExp<A>::log_sum(all.excess)
                                            : std::numeric_limits<A>::quiet_NaN();
    return {all.excess == -1 ? 0 : log_sum - all.weighted / (1 + all.excess), all.peak, log_sum};
  }
};

// What is kept of each row for its gradient. A kLogSum of -inf says that it has none.
enum Statistic : uint8_t { kLogprob, kEntropy, kPeak, kLogSum, kScale, kStatistics };

// What follows the reduction.
template <class A>
struct TargetPick {
  Input logits;
  Input targets;
  Layout<2> rows;  // in those two
  int64_t vocabulary = 0;
  int64_t stride = 0;  // along a row of logits
  Entropy<A> settings;

  A* statistics = nullptr;  // [kStatistics][rows], of which the reduction has written three
  A* logprob = nullptr;
  A* entropy = nullptr;

  template <class Types>
  CUDACOURSE_HOST_DEVICE void finish(int64_t row) const {
    const auto of = [&](Statistic statistic) -> A& {
      return statistics[statistic * rows.count + row];
    };
    const auto at = rows.offsets(row);
    const int64_t target = read_target(targets, at[1]);
    const A scale = settings.scale.template as<A>();
    A picked = std::numeric_limits<A>::quiet_NaN();
    if (target == settings.ignore_index) {
      picked = of(kEntropy) = 0;
      of(kLogSum) = -std::numeric_limits<A>::infinity();
    } else if (within(target, vocabulary)) {
      const A logit = Types::template load<A>(logits.data, logits.dtype, at[0] + target * stride);
      picked = (logit - of(kPeak)) * scale - of(kLogSum);
    }
    of(kScale) = scale;
    logprob[row] = of(kLogprob) = picked;
    entropy[row] = of(kEntropy);
  }
};

template <class A>
cudaError_t pick_targets(const TargetPick<A>& pick, cudaStream_t stream);

}  // namespace cudacourse::kernels::reduce
