// What each spread computes, for the CPU and the GPU. A formula has:
//   Line                        what it keeps of a line
//   line(given)                 that, where given(n) is the line's number n
//   at(line, inputs, position)  the result for one element
// A kernel takes a line in parts. Positions count from the start of the part, and so does a number
// that is read as given.position(n).
//
// A formula that can find its own numbers also has a `reduction()`, line_of(total) for its Value,
// and a `padding()`: an element that adds nothing to the total.
#pragma once

#include "kernels/reduce/tokens.h"

namespace cudacourse::kernels::spread {

// -1 if it lies before the part, or far beyond it.
CUDACOURSE_HOST_DEVICE int position_in_part(int64_t position, int64_t first) {
  return position >= first && position - first < INT32_MAX ? static_cast<int>(position - first)
                                                           : -1;
}

// The defaults of a formula.
template <class A, int kCount = 1>
struct Formula {
  using Element = A;
  static constexpr int kInputs = kCount;

  // Whether a line is wanted. If not, its results are 0, and its inputs need not be read.
  template <class Given>
  static CUDACOURSE_HOST_DEVICE bool wants(const Given& /*given*/) {
    return true;
  }
};

template <class Op>
constexpr bool kCanReduce = requires(const Op& op) { op.reduction(); };

// Given the peak and the excess of a LogSumExp.
template <class A>
struct Softmax : Formula<A> {
  using Reduction = reduce::LogSumExp<A>;
  struct Line {
    A peak;
    A normaliser;  // 1 over the sum, or its logarithm
  };

  bool is_log = false;

  CUDACOURSE_HOST_DEVICE Reduction reduction() const { return {{}, /*keeps_excess=*/is_log}; }
  static CUDACOURSE_HOST_DEVICE A padding() { return -std::numeric_limits<A>::infinity(); }
  // As in torch, +inf makes the whole line NaN.
  CUDACOURSE_HOST_DEVICE Line line_of(typename Reduction::Value total) const {
    const A excess = is_finite(total.excess) ? total.excess : std::numeric_limits<A>::quiet_NaN();
    return {total.peak, is_log ? Reduction::log_sum(excess) : 1 / (1 + excess)};
  }
  template <class Given>
  CUDACOURSE_HOST_DEVICE Line line(const Given& given) const {
    return line_of({given(0), given(1)});
  }
  CUDACOURSE_HOST_DEVICE A at(Line line, std::array<A, 1> x, int /*position*/) const {
    const A gap = x[0] - line.peak;
    return is_log ? gap - line.normaliser : exp_nonpositive(gap) * line.normaliser;
  }
};

// The inputs are the result's gradient g and the result y. Given the sum of g * y, or for
// log_softmax that of g.
template <class A>
struct SoftmaxGradient : Formula<A, 2> {
  struct Reduction : reduce::Reads<A>, Sum<A> {
    static constexpr int kInputs = 2;

    bool is_log = false;

    template <class Batch, class Index>
    CUDACOURSE_HOST_DEVICE A of(const Batch& batch, Index /*index*/) const {
      return batch.reduce(Sum<A>{},
                          [&](int k) { return chained(batch.at(k), is_log ? 1 : batch.at(k, 1)); });
    }
  };
  using Line = A;

  bool is_log = false;

  CUDACOURSE_HOST_DEVICE Reduction reduction() const { return {{}, {}, is_log}; }
  static CUDACOURSE_HOST_DEVICE A padding() { return 0; }
  CUDACOURSE_HOST_DEVICE A line_of(A sum) const { return sum; }
  template <class Given>
  CUDACOURSE_HOST_DEVICE A line(const Given& given) const {
    return given(0);
  }
  CUDACOURSE_HOST_DEVICE A at(A sum, std::array<A, 2> inputs, int /*position*/) const {
    const auto [g, y] = inputs;
    return is_log ? g - chained(sum, exp_nonpositive(y)) : chained(g - sum, y);
  }
};

// The gradient of logsumexp is a softmax. Given the result's gradient, the peak and the excess. A
// line of nothing but -inf has a sum of 0, and sends back zeros.
template <class A>
struct LogSumExpGradient : Formula<A> {
  struct Line {
    A peak;
    A gradient;
    A normaliser;
  };

  template <class Given>
  CUDACOURSE_HOST_DEVICE Line line(const Given& given) const {
    const A sum = 1 + given(2);
    return {given(1), given(0), sum == 0 ? 0 : 1 / sum};
  }
  CUDACOURSE_HOST_DEVICE A at(Line line, std::array<A, 1> x, int /*position*/) const {
    return chained(line.gradient, exp_nonpositive(x[0] - line.peak) * line.normaliser);
  }
};

// Equal extremes share the gradient. Given the gradient, the value and the ties of an extreme, and
// perhaps those of a second one. A NaN has no ties, which makes its whole line NaN.
template <class A>
struct ExtremesGradient : Formula<A> {
  struct End {
    A value;
    A share;
  };
  using Line = std::array<End, 2>;

  template <class Given>
  CUDACOURSE_HOST_DEVICE Line line(const Given& given) const {
    const auto end = [&](int n) {
      return End{given(n + 1), given(n) == 0 ? 0 : given(n) / given(n + 2)};
    };
    return {end(0), end(3)};
  }
  CUDACOURSE_HOST_DEVICE A at(Line ends, std::array<A, 1> x, int /*position*/) const {
    const auto part = [&](End end) { return static_cast<A>(x[0] == end.value) * end.share; };
    return part(ends[0]) + part(ends[1]);
  }
};

// Given the gradient of the variance, the mean, and the mean's gradient.
template <class A>
struct MomentsGradient : Formula<A> {
  struct Line {
    A mean;
    A gradient;
    A of_mean;
  };

  A count;
  A slope;  // 2 over the degrees of freedom

  template <class Given>
  CUDACOURSE_HOST_DEVICE Line line(const Given& given) const {
    return {given(1), given(0), given(2) / count};
  }
  CUDACOURSE_HOST_DEVICE A at(Line line, std::array<A, 1> x, int /*position*/) const {
    return chained(line.gradient, (x[0] - line.mean) * slope) + line.of_mean;
  }
};

// The gradient of token_stats (see reduce/tokens.h). With g for the log-probability's gradient, h
// for that of the entropy H, and T for the temperature, a logit of probability p gets
//   -p * (g + h * (H + log p)) / T,
// and the target g / T more.
template <class A>
struct TokenGradient : Formula<A> {
  // It is given the statistics, and then these.
  using enum reduce::Statistic;
  static constexpr int kOfLogprob = kStatistics, kOfEntropy = kOfLogprob + 1,
                       kTarget = kOfEntropy + 1;

  struct Line {
    A peak;
    A scale;
    A log_sum;
    A constant;  // a logit gets p * (constant + slope * log p)
    A slope;
    A at_target;
    int target;
  };

  template <class Given>
  static CUDACOURSE_HOST_DEVICE bool wants(const Given& given) {
    const bool is_used = (given(kOfLogprob) != 0) | (given(kOfEntropy) != 0);
    return is_used & (given(kLogSum) != -std::numeric_limits<A>::infinity());
  }
  template <class Given>
  CUDACOURSE_HOST_DEVICE Line line(const Given& given) const {
    const A scale = given(kScale), logprob = given(kLogprob), entropy = given(kEntropy);
    const A h = given(kOfEntropy) * scale;
    // The NaN log-probability of a target that is out of range spoils a gradient that uses it.
    const A g = chained(given(kOfLogprob), is_nan(logprob) ? logprob : scale);
    // 1 - p would cancel for a confident target.
    const A log_p = reduce::finite_gap(logprob);
    const A at_target = -g * std::expm1(log_p) - h * exp_nonpositive(log_p) * (entropy + log_p);
    return {given(kPeak), scale,     given(kLogSum),         -g - h * entropy,
            -h,           at_target, given.position(kTarget)};
  }
  // A logit of -inf has no gradient, even as the target.
  CUDACOURSE_HOST_DEVICE A at(Line line, std::array<A, 1> x, int position) const {
    const A log_p = reduce::finite_gap((x[0] - line.peak) * line.scale - line.log_sum);
    const A share = exp_nonpositive(log_p) * plus_product(line.constant, line.slope, log_p);
    const bool can_occur = x[0] != -std::numeric_limits<A>::infinity();
    return position == line.target && can_occur ? line.at_target : share;
  }
};

}  // namespace cudacourse::kernels::spread
