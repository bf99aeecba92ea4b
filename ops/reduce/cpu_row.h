// A tile of a row on the CPU, in loops that the compiler vectorises.
#pragma once

#include "kernels/reduce/reductions.h"

namespace cudacourse::ops {

constexpr int kLanes = 32;  // independent totals along a row, for the vectoriser

// One end of MinMax. Here, unlike on the GPU, the other would double the time.
template <class A, bool kGreater>
struct OneEnd : kernels::reduce::Reads<A>, kernels::Extreme<A, kGreater> {
  template <class Batch, class Index>
  A of(const Batch& batch, Index /*index*/) const {
    return kernels::reduce::reduce_elements(batch, kernels::Extreme<A, kGreater>{});
  }
  std::array<A, 2> results(A end) const { return {end, end}; }
};

// Reduces the lanes as a tree, and then the terms that did not fill them.
template <class Op, class Term>
auto finish_lanes(Op op, std::array<typename Op::Value, kLanes> lanes, Term term, int count) {
  if (count >= kLanes) {
#pragma GCC unroll 5
    for (int half = kLanes / 2; half > 0; half /= 2) {
      for (int k = 0; k < half; ++k) lanes[k] = op(lanes[k], lanes[k + half]);
    }
  }
  auto rest = Op::identity();
  for (int k = count - count % kLanes; k < count; ++k) rest = op(rest, term(k));
  return op(lanes[0], rest);
}

// The tile as a batch for the functors.
template <class E>
struct Row {
  using Element = E;

  std::array<const E*, 2> values{};
  int count = 0;

  E at(int k, int input = 0) const { return values[input][k]; }

  template <class Op, class Term>
  auto reduce(Op op, Term term) const {
    std::array<typename Op::Value, kLanes> lanes{};
    lanes.fill(Op::identity());
    for (int first = 0; first + kLanes <= count; first += kLanes) {
      for (int k = 0; k < kLanes; ++k) lanes[k] = op(lanes[k], term(first + k));
    }
    return finish_lanes(op, lanes, term, count);
  }

  template <class Term>
  std::array<E, 2> sum_and_squares(Term term) const {
    return reduce(kernels::reduce::SumEach<E>{},
                  [&](int k) { return std::array{term(k), term(k) * term(k)}; });
  }

  // Here it stays where it is.
  int bring_up_greatest() const {
    const E top = kernels::reduce::reduce_elements(*this, kernels::Max<E>{});
    return find([&](int k) { return at(k) == top || kernels::is_nan(at(k)); });
  }

  template <class Test>
  int find(Test test) const {
    int k = 0;
    while (!test(k)) ++k;
    return k;
  }
};

}  // namespace cudacourse::ops
