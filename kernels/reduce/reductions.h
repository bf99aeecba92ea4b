// The functors of the reduction engine, for the CPU and the GPU. Beside what functors.h asks for,
// each has:
//   of(batch, index)  the Value of a batch of elements, where index(k) numbers element k
//   results(value)    what to store for a finished line
//
// A batch is in registers or in cache, so a functor can go over it twice for one read of memory.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "kernels/common/decay.h"
#include "kernels/common/dtype.h"
#include "kernels/common/functors.h"

namespace cudacourse::kernels {

// A batch that is small enough to unroll. Elements from `count` on do not exist.
template <class E, int kSize, int kInputs>
struct Few {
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

  A divisor = 1;  // for a mean

  template <class Batch, class Index>
  CUDACOURSE_SHARED A of(const Batch& batch, Index /*index*/) const {
    return fold_elements(batch, Sum<typename Batch::Element>{});
  }
  CUDACOURSE_SHARED std::array<A, 1> results(A total) const {
    if constexpr (std::is_floating_point_v<A>) return {divisor == 1 ? total : total / divisor};
    return {total};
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

// For a quotient that may be an ulp or two off.
template <class A>
CUDACOURSE_SHARED A rough_ratio(A a, A b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<A, float>) return __fdividef(a, b);
#endif
  return a / b;
}

// Variance and mean. A batch adds up its deviations from a guess at its mean, and batches merge as
// in Chan, Golub and LeVeque (1979).
template <class A>
struct Moments : Reads<A> {
  // The mean is base + rest. In one number, a large mean's rounding would swamp a small variance.
  struct alignas(16) Value {
    A count;
    A base;
    A rest;
    A squares;  // of the deviations, each times `shrink`
  };

  // The variance is the sum of squares over `freedom`. Shrinking the squares by more than that, and
  // exactly, keeps their sum from overflowing unless the variance does.
  explicit Moments(double freedom)
      : grow(static_cast<A>(std::exp2(std::ceil(std::log2(std::max(freedom, 1.0)) / 2) + 5))),
        shrink(1 / grow),
        divisor(static_cast<A>(std::max(freedom, 0.0) * shrink * shrink)) {}

  A grow;
  A shrink;
  A divisor;

  static CUDACOURSE_SHARED Value identity() { return {}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    const A count = a.count + b.count;
    const A gap = (b.base - a.base) + (b.rest - a.rest);
    const A move = gap * rough_ratio(b.count, count);
    const A rest = a.rest + move;
    const A base = a.base + rest;
    const A between = gap * shrink * a.count * (move * shrink);
    const Value both{count, base, rest - (base - a.base), a.squares + b.squares + between};
    return a.count == 0 ? b : b.count == 0 ? a : both;
  }
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    const A base = guess_mean(batch);
    const auto [sum, squares] = batch.fold(SumEach{}, [&](int k) {
      const A deviation = batch.at(k) * shrink - base * shrink;
      return std::array{deviation, deviation * deviation};
    });
    const auto count = static_cast<A>(batch.count);
    const A rest = sum / count;
    return {count, base, rest * grow, squares - sum * rest};
  }
  CUDACOURSE_SHARED std::array<A, 2> results(Value all) const {
    return {all.squares / divisor, all.base + all.rest};
  }

 private:
  struct SumEach {
    using Value = std::array<A, 2>;
    static CUDACOURSE_SHARED Value identity() { return {}; }
    CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
      return {a[0] + b[0], a[1] + b[1]};
    }
  };

  // From the first four elements. It is exact if they are equal.
  template <class Batch>
  static CUDACOURSE_SHARED A guess_mean(const Batch& batch) {
    A excess = 0;
    CUDACOURSE_UNROLL
    for (int k = 1; k < 4; ++k) {
      if (k < batch.count) excess += batch.at(k) - batch.at(0);
    }
    return batch.at(0) + excess / 4;
  }
};

template <class A>
struct LogSumExp : Reads<A> {
  static constexpr bool kConverts = true;

  // The peak is kept finite, so that no infinity is taken from another.
  struct Value {
    A peak;
    A sum;  // of e^(x - peak)
  };

  static CUDACOURSE_SHARED Value identity() { return {std::numeric_limits<A>::lowest(), 0}; }
  CUDACOURSE_SHARED Value operator()(Value a, Value b) const {
    const Value high = a.peak < b.peak ? b : a;
    const Value low = a.peak < b.peak ? a : b;
    return {high.peak, high.sum + low.sum * decay(low.peak - high.peak)};
  }
  template <class Batch, class Index>
  CUDACOURSE_SHARED Value of(const Batch& batch, Index /*index*/) const {
    constexpr A kMost = std::numeric_limits<A>::max();
    const A top = fold_elements(batch, Max<A>{});
    const A capped = top < kMost ? top : kMost;
    const A peak = capped > -kMost ? capped : -kMost;
    return {peak, batch.fold(Sum<A>{}, [&](int k) { return decay(batch.at(k) - peak); })};
  }
  CUDACOURSE_SHARED std::array<A, 1> results(Value all) const {
    return {all.peak + std::log(all.sum)};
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
