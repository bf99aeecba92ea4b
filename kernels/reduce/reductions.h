// The functors of the reductions, for the CPU and the GPU. As common/functors.h says, each has a
// Value, its identity, and a call operator that combines two. Here each also has:
//   of(batch, index)  the Value of a batch (see batch.h), where index(k) numbers element k
//   results(value)    what to store for a finished line, and then what its gradient needs
#pragma once

#include <cmath>
#include <limits>

#include "kernels/common/dtype.h"
#include "kernels/common/exp.h"
#include "kernels/reduce/batch.h"

namespace cudacourse::kernels::reduce {

// What a functor reads, unless it says otherwise.
template <class A>
struct Reads {
  using Element = A;
  static constexpr int kInputs = 1;
  static constexpr bool kConverts = false;  // whether it also reads a T whose Acc<T> is not A

  // Whether a row must be read, given its place in the second input.
  static CUDACOURSE_HOST_DEVICE bool wants(Input /*other*/, int64_t /*offset*/) { return true; }
};

template <class Op, class Batch>
CUDACOURSE_HOST_DEVICE auto reduce_elements(const Batch& batch, Op op) {
  return batch.reduce(op, [&](int k) { return batch.at(k); });
}

template <class A>
struct Summation : Reads<A>, Sum<A> {
  static constexpr bool kConverts = true;

  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE A of(const Batch& batch, Index /*index*/) const {
    return reduce_elements(batch, Sum<typename Batch::Element>{});
  }
  CUDACOURSE_HOST_DEVICE std::array<A, 1> results(A total) const { return {total}; }
};

// Two sums side by side.
template <class A>
struct SumEach {
  using Value = std::array<A, 2>;
  static CUDACOURSE_HOST_DEVICE Value identity() { return {}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    return {a[0] + b[0], a[1] + b[1]};
  }
};

// A sum can overflow where its mean does not. So the Value is the sum, and the same sum shrunk by a
// power of two above the count. That one cannot overflow, but would lose tiny elements.
template <class A>
struct Mean : Reads<A>, SumEach<A> {
  using Value = std::array<A, 2>;
  static constexpr bool kConverts = true;

  explicit Mean(double elements)
      : count(static_cast<A>(elements)),
        shrink(static_cast<A>(std::ldexp(0.25, -std::ilogb(elements + 1)))) {}

  A count;
  A shrink;

  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index /*index*/) const {
    const A sum = reduce_elements(batch, Sum<A>{});
    if (is_finite(sum)) return {sum, sum * shrink};
    return {sum, batch.reduce(Sum<A>{}, [&](int k) { return batch.at(k) * shrink; })};
  }
  // Adding 0 makes a mean of -0 alone +0, as in torch.
  CUDACOURSE_HOST_DEVICE std::array<A, 1> results(Value sums) const {
    return {is_finite(sums[0]) ? (sums[0] + 0) / count : sums[1] / (count * shrink)};
  }
};

template <class A>
struct DotProduct : Reads<A>, Sum<A> {
  static constexpr int kInputs = 2;

  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE A of(const Batch& batch, Index /*index*/) const {
    return batch.reduce(Sum<A>{}, [&](int k) { return batch.at(k, 0) * batch.at(k, 1); });
  }
  CUDACOURSE_HOST_DEVICE std::array<A, 1> results(A total) const { return {total}; }
};

// Finding both ends costs no more time than finding one, so this serves amin and amax too.
template <class A>
struct MinMax : Reads<A> {
  using Value = std::array<A, 2>;

  static CUDACOURSE_HOST_DEVICE Value identity() {
    return {Min<A>::identity(), Max<A>::identity()};
  }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    return {Min<A>{}(a[0], b[0]), Max<A>{}(a[1], b[1])};
  }
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index /*index*/) const {
    using E = typename Batch::Element;
    return {reduce_elements(batch, Min<E>{}), reduce_elements(batch, Max<E>{})};
  }
  CUDACOURSE_HOST_DEVICE Value results(Value ends) const { return ends; }
};

template <class A>
struct ArgMax : Reads<A> {
  struct alignas(16) Value {
    A key;
    int64_t index;
  };

  int sign = 1;  // -1 finds the least

  static CUDACOURSE_HOST_DEVICE Value identity() {
    return {Max<A>::identity(), std::numeric_limits<int64_t>::max()};
  }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    const bool a_wins = a.index < b.index ? is_as_great(a.key, b.key) : !is_as_great(b.key, a.key);
    return a_wins ? a : b;
  }
  // Finding the best key and then its position takes fewer instructions than carrying both along.
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index index) const {
    const auto key = [&](int k) { return to_key(batch.at(k)); };
    const auto best = batch.reduce(Max<typename Batch::Element>{}, key);
    const int place = is_nan(best) ? batch.find([&](int k) { return is_nan(key(k)); })
                                   : batch.find([&](int k) { return key(k) == best; });
    return {best, index(place)};
  }
  CUDACOURSE_HOST_DEVICE std::array<int64_t, 1> results(Value best) const { return {best.index}; }

 private:
  static CUDACOURSE_HOST_DEVICE bool is_as_great(A a, A b) { return a >= b || is_nan(a); }

  // Flipping an integer's bits reverses the order, and cannot overflow.
  template <class E>
  CUDACOURSE_HOST_DEVICE E to_key(E x) const {
    if constexpr (std::is_integral_v<E>) {
      return x ^ static_cast<E>(sign >> 1);
    } else {
      return x * static_cast<E>(sign);
    }
  }
};

// Variance and mean. A batch adds up its deviations from a guess at its mean, and batches merge as
// in Chan, Golub and LeVeque (1979).
//
// With huge elements, the sum of squares can overflow where the variance does not. Such a batch is
// reduced again with each element multiplied by `shrink`, a power of two, and a negative count
// marks its Value as shrunk. Whatever merges with such a Value is shrunk too.
template <class A>
struct Moments : Reads<A> {
  // The mean is base + rest. In one number, a large mean's rounding would swamp a small variance.
  struct alignas(16) Value {
    A count;
    A base;
    A rest;
    A squares;  // of the deviations
  };

  // The variance is the sum of squares divided by `freedom`, the degrees of freedom.
  Moments(double count, double freedom)
      : freedom(static_cast<A>(std::max(freedom, 0.0))),
        grow(static_cast<A>(std::ldexp(1, std::ilogb(std::max(count, freedom) + 1) / 2 + 8))),
        shrink(1 / grow) {}

  A freedom;
  A grow;
  A shrink;

  static CUDACOURSE_HOST_DEVICE Value identity() { return {}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    const Value both = merge(a, b);
    return a.count == 0 ? b : both;  // selecting is quicker than branching
  }
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index /*index*/) const {
    Value all = of_scaled(batch, 1);
    if (all.squares + all.base * all.base <= kHuge * kHuge) return all;
    all = of_scaled(batch, shrink);
    all.count = -all.count;
    return all;
  }
  // The mean comes twice, since the gradient needs one that is not rounded to a half type.
  CUDACOURSE_HOST_DEVICE std::array<A, 3> results(Value all) const {
    const A scale = all.count < 0 ? grow : 1;
    const A mean = (all.base + all.rest) * scale;
    return {all.squares / freedom * scale * scale, mean, mean};
  }

 protected:
  // Up to here, the squares of 2^63 elements cannot overflow.
  static constexpr A kHuge = sizeof(A) == sizeof(float) ? 0x1p30 : 0x1p478;

  CUDACOURSE_HOST_DEVICE Value merge(Value a, Value b) const {
    const bool shrinks = Min<A>{}(a.count, b.count) < 0;
    if (shrinks) {
      a = shrunk(a);
      b = shrunk(b);
    }
    const A count = a.count + b.count;
    const A gap = (b.base - a.base) + (b.rest - a.rest);
    const A move = gap * rough_ratio(b.count, count);
    const A rest = a.rest + move;
    const A base = a.base + rest;
    // After an infinite element, `rest` keeps the mean's sign.
    return {shrinks ? -count : count, is_finite(gap) ? base : 0,
            is_finite(gap) ? rest - (base - a.base) : a.rest + b.rest,
            a.squares + b.squares + gap * (move * a.count)};
  }

  // The Value of the shrunk elements, but with a positive count.
  CUDACOURSE_HOST_DEVICE Value shrunk(Value value) const {
    const A scale = value.count < 0 ? 1 : shrink;
    return {std::abs(value.count), value.base * scale, value.rest * scale,
            value.squares * scale * scale};
  }

  template <class Batch>
  static CUDACOURSE_HOST_DEVICE Value of_scaled(const Batch& batch, A scale) {
    const A base = guess_mean(batch, scale);
    const auto [sum, squares] =
        batch.sum_and_squares([&](int k) { return batch.at(k) * scale - base; });
    const auto count = static_cast<A>(batch.count);
    const A rest = sum / count;
    // With one rounding, so that sum * rest cannot overflow and turn infinite `squares` into NaN.
    return {count, base, rest, multiply_add(-sum, rest, squares)};
  }

  // From the first four elements, times `scale`. It is exact if they are equal.
  template <class Batch>
  static CUDACOURSE_HOST_DEVICE A guess_mean(const Batch& batch, A scale) {
    const A first = batch.at(0) * scale;
    A excess = 0;
    CUDACOURSE_UNROLL
    for (int k = 1; k < 4; ++k) {
      if (k < batch.count) excess += batch.at(k) * scale - first;
    }
    const A guess = first + excess / 4;
    return is_finite(guess) ? guess : 0;
  }
};

template <class A>
struct LogSumExp : Reads<A> {
  static constexpr bool kConverts = true;

  // The peak is the greatest element. It is kept finite, so that x - peak is never inf - inf.
  struct Value {
    A peak;
    A excess;  // the sum of e^(x - peak), less the peak's own 1, which would swallow tiny terms
  };

  // Whether the excess must keep its digits even where the result would round them away.
  bool keeps_excess = false;

  static CUDACOURSE_HOST_DEVICE Value identity() { return {std::numeric_limits<A>::lowest(), -1}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    const Value high = a.peak < b.peak ? b : a;
    const Value low = a.peak < b.peak ? a : b;
    return {high.peak, high.excess + (low.excess + 1) * exp_nonpositive(low.peak - high.peak)};
  }
  // A total and one more element, in fewer steps than by way of that element's Value.
  CUDACOURSE_HOST_DEVICE Value with(Value total, A x) const {
    const A capped = Min<A>{}(x, std::numeric_limits<A>::max());
    const A ratio = exp_nonpositive(-std::abs(capped - total.peak));
    const A as_peak = (total.excess + 1) * ratio + (x - capped), as_term = total.excess + ratio;
    return x > total.peak ? Value{capped, as_peak} : Value{total.peak, as_term};
  }
  // With the greatest element first, only the first term is the peak's.
  template <int kSize, class Index>
    requires(kSize <= 16)
  CUDACOURSE_HOST_DEVICE Value of(RegisterBatch<A, kSize, 1> batch, Index /*index*/) const {
    const A peak = kept_finite(batch.at(batch.bring_up_greatest()));
    const auto term = [&](int k) { return exp_nonpositive(batch.at(k) - peak) - (k == 0); };
    return {peak, batch.reduce(Sum<A>{}, term)};
  }
  // A longer batch seldom has only tiny terms beside the peak's. So it adds up all of them, and
  // only in that case again without the peak's.
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index /*index*/) const {
    const A peak = kept_finite(reduce_elements(batch, Max<A>{}));
    const auto term = [&](int k) { return exp_nonpositive(batch.at(k) - peak); };
    const A sum = batch.reduce(Sum<A>{}, term);
    // The digits lost by adding the peak's term, 1, show only in a result near 0.
    if (!(1 <= sum && sum < 2 && (keeps_excess || std::abs(peak) < 2))) return {peak, sum - 1};
    return {peak, batch.reduce(Sum<A>{}, [&](int k) { return term(k) < 1 ? term(k) : 0; })};
  }
  CUDACOURSE_HOST_DEVICE std::array<A, 3> results(Value all) const {
    return {all.peak + log_sum(all.excess), all.peak, all.excess};
  }

  // This is log1p by way of log, which is cheaper. `lost` is what adding 1 rounds away.
  static CUDACOURSE_HOST_DEVICE A log_sum(A excess) {
    const A sum = 1 + excess;
    const A lost = is_finite(sum) ? excess - (sum - 1) : 0;
    return std::log(sum) + rough_ratio(lost, sum > 1 ? sum : 1);
  }
};

// Op, where only its first kCount results are wanted. On short lines, even asking whether the
// others are would cost a twentieth of the time.
template <class Op, size_t kCount>
struct FirstResults : Op {
  CUDACOURSE_HOST_DEVICE auto results(typename Op::Value value) const {
    const auto all = Op::results(value);
    std::array<typename decltype(all)::value_type, kCount> first{};
    for (size_t i = 0; i < kCount; ++i) first[i] = all[i];
    return first;
  }
};

// Reduces the Values that an earlier pass of Op left.
template <class Op>
struct Merging : Op {
  using Element = typename Op::Value;
  static constexpr int kInputs = 1;

  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Element of(const Batch& batch, Index /*index*/) const {
    return reduce_elements<Op>(batch, *this);
  }
};

template <class Op>
constexpr bool kMerges = false;
template <class Op>
inline constexpr bool kMerges<Merging<Op>> = true;

}  // namespace cudacourse::kernels::reduce
