// The functors of the reduction engine, for the CPU and the GPU. Beside what functors.h asks for,
// each has:
//   of(batch, index)  the Value of a batch of elements, where index(k) numbers element k
//   results(value)    what to store for a finished line
//
// A batch is in registers or in cache, so a functor can go over it twice for one read of memory.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/common/decay.h"
#include "kernels/common/dtype.h"
#include "kernels/common/functors.h"

namespace cudacourse::kernels {

// A batch that is small enough to unroll. Elements from `count` on do not exist.
template <class E, int kSize, int kInputs>
struct Few {
  static_assert(std::has_single_bit(unsigned{kSize}));
  using Element = E;

  std::array<std::array<E, kSize>, kInputs> values{};
  int count = kSize;

  CUDACOURSE_SHARED E at(int k, int input = 0) const { return values[input][k]; }

  // Folds term(k) over the elements, as a balanced tree.
  template <int kTerms = kSize, class Op, class Term>
  CUDACOURSE_SHARED typename Op::Value fold(Op op, Term term, int first = 0) const {
    if constexpr (kTerms == 1) {
      return first == 0 || first < count ? term(first) : Op::identity();
    } else {
      return op(fold<kTerms / 2>(op, term, first), fold<kTerms / 2>(op, term, first + kTerms / 2));
    }
  }

  // The first k that passes. One of the elements must.
  template <class Test>
  CUDACOURSE_SHARED int find(Test test) const {
    int found = 0;
    CUDACOURSE_UNROLL
    for (int k = kSize - 1; k >= 0; --k) found = test(k) ? k : found;
    return found;
  }
};

// What a functor reads, unless it says otherwise.
template <class A>
struct Reads {
  using Element = A;
  static constexpr int kInputs = 1;
  static constexpr bool kConverts = false;  // whether it takes a T whose Acc<T> is not A
};

// Folds the elements themselves.
template <class Op, class Batch>
CUDACOURSE_SHARED auto fold_elements(const Batch& batch, Op op) {
  return batch.fold(op, [&](int k) { return batch.at(k); });
}

template <class A>
struct Summation : Reads<A>, Sum<A> {
  static constexpr bool kConverts = true;

  template <class Batch, class Index>
  CUDACOURSE_SHARED A of(const Batch& batch, Index /*index*/) const {
    return fold_elements(batch, Sum<typename Batch::Element>{});
  }
  CUDACOURSE_SHARED std::array<A, 1> results(A total) const { return {total}; }
};

// Two sums side by side.
template <class A>
struct SumEach {
  using Value = std::array<A, 2>;
  static CUDACOURSE_SHARED Value identity() { return {}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const { return {a[0] + b[0], a[1] + b[1]}; }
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
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    const A sum = fold_elements(batch, Sum<A>{});
    if (is_finite(sum)) return {sum, sum * shrink};
    return {sum, batch.fold(Sum<A>{}, [&](int k) { return batch.at(k) * shrink; })};
  }
  // Adding 0 makes a mean of -0 alone +0, as in torch.
  CUDACOURSE_SHARED std::array<A, 1> results(Value sums) const {
    return {is_finite(sums[0]) ? (sums[0] + 0) / count : sums[1] / (count * shrink)};
  }
};

template <class A>
struct DotProduct : Reads<A>, Sum<A> {
  static constexpr int kInputs = 2;

  template <class Batch, class Index>
  CUDACOURSE_SHARED A of(const Batch& batch, Index /*index*/) const {
    return batch.fold(Sum<A>{}, [&](int k) { return batch.at(k, 0) * batch.at(k, 1); });
  }
  CUDACOURSE_SHARED std::array<A, 1> results(A total) const { return {total}; }
};

// Finding both ends costs no more time than finding one, so this serves amin and amax too.
template <class A>
struct MinMax : Reads<A> {
  using Value = std::array<A, 2>;

  static CUDACOURSE_SHARED Value identity() { return {Min<A>::identity(), Max<A>::identity()}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    return {Min<A>{}(a[0], b[0]), Max<A>{}(a[1], b[1])};
  }
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    using E = typename Batch::Element;
    return {fold_elements(batch, Min<E>{}), fold_elements(batch, Max<E>{})};
  }
  CUDACOURSE_SHARED Value results(Value ends) const { return ends; }
};

template <class A>
struct ArgMax : Reads<A> {
  struct alignas(16) Value {
    A key;
    int64_t index;
  };

  int sign = 1;  // -1 finds the least

  static CUDACOURSE_SHARED Value identity() {
    return {Max<A>::identity(), std::numeric_limits<int64_t>::max()};
  }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    const bool a_wins = a.index < b.index ? is_as_great(a.key, b.key) : !is_as_great(b.key, a.key);
    return a_wins ? a : b;
  }
  // Finding the key and then its place takes fewer instructions than carrying both along.
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index index) const {
    const auto key = [&](int k) { return to_key(batch.at(k)); };
    const auto best = batch.fold(Max<typename Batch::Element>{}, key);
    const int place = is_nan(best) ? batch.find([&](int k) { return is_nan(key(k)); })
                                   : batch.find([&](int k) { return key(k) == best; });
    return {best, index(place)};
  }
  CUDACOURSE_SHARED std::array<int64_t, 1> results(Value best) const { return {best.index}; }

 private:
  static CUDACOURSE_SHARED bool is_as_great(A a, A b) { return a >= b || is_nan(a); }

  // Flipping an integer's bits reverses the order, and cannot overflow.
  template <class E>
  CUDACOURSE_SHARED E to_key(E x) const {
    if constexpr (std::is_integral_v<E>) {
      return x ^ static_cast<E>(sign >> 1);
    } else {
      return x * static_cast<E>(sign);
    }
  }
};

// Variance and mean. A batch adds up its deviations from a guess at its mean, and batches merge as
// in Chan, Golub and LeVeque (1979). As in Mean, shrunk sums stand in for any that overflow.
template <class A>
struct Moments : Reads<A> {
  // The mean is base + rest. In one number, a large mean's rounding would swamp a small variance.
  struct alignas(2 * sizeof(A)) Value {
    A count;
    A base;
    A rest;
    A squares;         // of the deviations
    A shrunk_squares;  // the same, times shrink^2
    A shrunk_sum;      // of the elements, times shrink^2
  };

  // The variance is the sum of squares over `freedom`.
  Moments(double count, double freedom)
      : freedom(static_cast<A>(std::max(freedom, 0.0))),
        grow(static_cast<A>(std::ldexp(1, std::ilogb(std::max(count, freedom) + 1) / 2 + 6))),
        shrink(1 / grow) {}

  A freedom;
  A grow;
  A shrink;

  static CUDACOURSE_SHARED Value identity() { return {}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    const A count = a.count + b.count;
    const A gap = (b.base - a.base) + (b.rest - a.rest);
    const A move = gap * rough_ratio(b.count, count);
    const A rest = a.rest + move;
    const A base = a.base + rest;
    const Value both{count,
                     base,
                     rest - (base - a.base),
                     a.squares + b.squares + gap * a.count * move,
                     a.shrunk_squares + b.shrunk_squares + gap * shrink * a.count * (move * shrink),
                     a.shrunk_sum + b.shrunk_sum};
    return a.count == 0 ? b : b.count == 0 ? a : both;
  }
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    // In quarters, since the difference of two whole elements could overflow.
    const A base = guess_quarter_mean(batch);
    const auto sum_deviations = [&](A scale) {
      return batch.fold(SumEach<A>{}, [&](int k) {
        const A deviation = (batch.at(k) / 4 - base) * scale;
        return std::array{deviation, deviation * deviation};
      });
    };
    std::array<A, 2> sums = sum_deviations(1);
    const bool overflows = !is_finite(sums[1]);
    if (overflows) sums = sum_deviations(shrink);
    const A to_plain = overflows ? 4 * grow : 4;
    const A to_shrunk = to_plain * shrink;

    const auto count = static_cast<A>(batch.count);
    const A rest = sums[0] / count;
    const A squares = sums[1] - sums[0] * rest;
    return {count,
            4 * base,
            rest * to_plain,
            squares * to_plain * to_plain,
            squares * to_shrunk * to_shrunk,
            (4 * shrink * base + rest * to_shrunk) * (count * shrink)};
  }
  CUDACOURSE_SHARED std::array<A, 2> results(Value all) const {
    const A scale = shrink * shrink;
    const A mean = all.base + all.rest;
    if (is_finite(all.squares) && is_finite(mean)) return {all.squares / freedom, mean};
    // Between finite elements, a NaN can only come of a variance that overflows.
    const bool overflows = is_nan(all.shrunk_squares) && is_finite(all.shrunk_sum);
    return {overflows ? std::numeric_limits<A>::infinity() : all.shrunk_squares / (freedom * scale),
            is_finite(mean) ? mean : all.shrunk_sum / (all.count * scale)};
  }

 private:
  // From the first four elements. It is exact if they are equal, and four times it is finite.
  template <class Batch>
  static CUDACOURSE_SHARED A guess_quarter_mean(const Batch& batch) {
    const A first = batch.at(0) / 4;
    A excess = 0;
    CUDACOURSE_UNROLL
    for (int k = 1; k < 4; ++k) {
      if (k < batch.count) excess += batch.at(k) / 4 - first;
    }
    const A guess = first + excess / 4;
    return is_finite(4 * guess) ? guess : 0;
  }
};

template <class A>
struct LogSumExp : Reads<A> {
  static constexpr bool kConverts = true;

  // The peak is kept finite, so that no infinity is taken from another.
  struct Value {
    A peak;
    A excess;  // the sum of e^(x - peak), less the peak's own 1, which would swallow tiny terms
  };

  static CUDACOURSE_SHARED Value identity() { return {std::numeric_limits<A>::lowest(), -1}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    const Value high = a.peak < b.peak ? b : a;
    const Value low = a.peak < b.peak ? a : b;
    return {high.peak, high.excess + (low.excess + 1) * decay(low.peak - high.peak)};
  }
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    constexpr A kMost = std::numeric_limits<A>::max();
    const A top = fold_elements(batch, Max<A>{});
    const A capped = top < kMost ? top : kMost;
    const A peak = capped > -kMost ? capped : -kMost;
    const auto term = [&](int k) { return decay(batch.at(k) - peak); };
    const A sum = batch.fold(Sum<A>{}, term);
    // The digits that the 1 took show only in a result near 0.
    if (!(sum < 2 && std::abs(peak) < 2)) return {peak, sum - 1};
    return {peak, batch.fold(Sum<A>{}, [&](int k) { return term(k) < 1 ? term(k) : 0; })};
  }
  CUDACOURSE_SHARED std::array<A, 1> results(Value all) const {
    // This is log1p by way of log, which is cheaper. `lost` is what adding 1 rounds away.
    const A sum = 1 + all.excess;
    const A lost = is_finite(sum) ? all.excess - (sum - 1) : 0;
    return {all.peak + (std::log(sum) + lost / (sum > 1 ? sum : 1))};
  }
};

// Reduces the Values that an earlier pass of Op left.
template <class Op>
struct Merging : Op {
  using Element = typename Op::Value;
  static constexpr int kInputs = 1;

  template <class Batch, class Index>
  CUDACOURSE_SHARED Element of(const Batch& batch, Index /*index*/) const {
    return fold_elements<Op>(batch, *this);
  }
};

template <class Op>
constexpr bool kMerges = false;
template <class Op>
inline constexpr bool kMerges<Merging<Op>> = true;

}  // namespace cudacourse::kernels
