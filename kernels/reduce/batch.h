// A batch is the elements of a line that a functor reduces in one call. They are in registers on
// the GPU and in cache on the CPU, so a functor can go over them twice for one read of memory.
#pragma once

#include <array>
#include <utility>

#include "kernels/common/functors.h"

namespace cudacourse::kernels::reduce {

// A batch that is small enough to unroll. Elements from `count` on do not exist.
template <class E, int kSize, int kInputs>
struct RegisterBatch {
  static_assert(std::has_single_bit(unsigned{kSize}));
  using Element = E;

  std::array<std::array<E, kSize>, kInputs> values{};
  int count = kSize;

  CUDACOURSE_HOST_DEVICE E at(int k, int input = 0) const { return values[input][k]; }

  // Reduces term(k) over the elements, as a balanced tree.
  template <int kTerms = kSize, class Op, class Term>
  CUDACOURSE_HOST_DEVICE typename Op::Value reduce(Op op, Term term, int first = 0) const {
    if constexpr (kTerms == 1) {
      return first == 0 || first < count ? term(first) : Op::identity();
    } else {
      return op(reduce<kTerms / 2>(op, term, first),
                reduce<kTerms / 2>(op, term, first + kTerms / 2));
    }
  }

  // The sum of term(k) and that of its square. Unlike a tree, a chain fuses each square into its
  // sum. Even and odd k have a chain each, and the two run side by side.
  template <class Term>
  CUDACOURSE_HOST_DEVICE std::array<E, 2> sum_and_squares(Term term) const {
    std::array<E, 2> sums{};
    std::array<E, 2> squares{};
    CUDACOURSE_UNROLL
    for (int k = 0; k < kSize; ++k) {
      if (k > 0 && k >= count) continue;
      const E value = term(k);
      sums[k % 2] = k < 2 ? value : sums[k % 2] + value;
      squares[k % 2] = k < 2 ? value * value : plus_product(squares[k % 2], value, value);
    }
    return {sums[0] + sums[1], squares[0] + squares[1]};
  }

  // Returns where the greatest element is, having moved it there. Each comparison with the
  // greatest so far leaves the loser in its place, so [3, 7, 5] becomes [7, 3, 5].
  CUDACOURSE_HOST_DEVICE int bring_up_greatest() {
    std::array<E, kSize>& x = values[0];
    CUDACOURSE_UNROLL
    for (int k = 1; k < kSize; ++k) {
      if (k < count) x[k] = Min<E>{}(x[k], std::exchange(x[0], Max<E>{}(x[0], x[k])));
    }
    return 0;
  }

  // The first k that passes. One of the elements must.
  template <class Test>
  CUDACOURSE_HOST_DEVICE int find(Test test) const {
    int found = 0;
    CUDACOURSE_UNROLL
    for (int k = kSize - 1; k >= 0; --k) found = test(k) ? k : found;
    return found;
  }
};

// Calls take(min(count, kSize)). The branches look alike, but the compiler knows more of the count
// in each: it drops all checks of it from the first, and the upper half of the batch from the
// second.
CUDACOURSE_NO_EXEC_CHECK
template <int kSize, bool kSkipsUpperHalf = true, class Take>
CUDACOURSE_HOST_DEVICE void with_count(int count, Take take) {
  if (count >= kSize) {
    take(kSize);
  } else if (kSkipsUpperHalf && count <= kSize / 2) {  // NOLINT(*-branch-clone)
    take(count);
  } else {
    take(count);
  }
}

}  // namespace cudacourse::kernels::reduce
