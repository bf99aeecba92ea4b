// Forms of the functors for columns on the CPU. There the compiler vectorises across the columns,
// which a branch would prevent. So these always do the work that the GPU saves for rare values.
#pragma once

#include "kernels/reduce/reductions.h"

namespace cudacourse::ops {

template <class Op>
struct Branchless : Op {};

template <class A>
struct Branchless<kernels::reduce::Mean<A>> : kernels::reduce::Mean<A> {
  template <class Batch, class Index>
  std::array<A, 2> of(const Batch& batch, Index /*index*/) const {
    const kernels::Sum<A> add;
    return {kernels::reduce::reduce_elements(batch, add),
            batch.reduce(add, [&](int k) { return batch.at(k) * this->shrink; })};
  }
};

template <class A>
struct Branchless<kernels::reduce::LogSumExp<A>> : kernels::reduce::LogSumExp<A> {
  using Value = typename kernels::reduce::LogSumExp<A>::Value;

  Value operator()(const Value& a, const Value& b) const {
    const A peak = a.peak < b.peak ? b.peak : a.peak;
    const A high = a.peak < b.peak ? b.excess : a.excess;
    const A low = a.peak < b.peak ? a.excess : b.excess;
    return {peak, high + (low + 1) * kernels::exp_nonpositive(-std::abs(a.peak - b.peak))};
  }
  // Terms of 1 are added up apart from the others.
  template <class Batch, class Index>
  Value of(const Batch& batch, Index /*index*/) const {
    constexpr A kMost = std::numeric_limits<A>::max();
    const A top = kernels::reduce::reduce_elements(batch, kernels::Max<A>{});
    const A capped = top < kMost ? top : kMost;
    const A peak = capped > -kMost ? capped : -kMost;
    const auto [small, ones] = batch.reduce(kernels::reduce::SumEach<A>{}, [&](int k) {
      const A term = kernels::exp_nonpositive(batch.at(k) - peak);
      const A one = term < 1 ? 0 : 1;
      return std::array{term - one, one};
    });
    return {peak, small + (ones - 1)};
  }
};

template <class A>
struct Branchless<kernels::reduce::Moments<A>> : kernels::reduce::Moments<A> {
  using Value = typename kernels::reduce::Moments<A>::Value;

  // As Moments::merge. Neither Value may be the identity.
  Value operator()(const Value& a, const Value& b) const {
    const A shrunk = this->shrink;
    const A a_scale = (a.count > 0) & (b.count < 0) ? shrunk : 1;
    const A b_scale = (b.count > 0) & (a.count < 0) ? shrunk : 1;
    const A a_count = std::abs(a.count), count = a_count + std::abs(b.count);
    const A a_base = a.base * a_scale, a_rest = a.rest * a_scale;
    const A gap = (b.base * b_scale - a_base) + (b.rest * b_scale - a_rest);
    const A move = gap * (std::abs(b.count) / count);
    const A rest = a_rest + move, base = a_base + rest;
    const A squares = a.squares * a_scale * a_scale + b.squares * b_scale * b_scale;
    return {(a.count < 0) | (b.count < 0) ? -count : count, kernels::is_finite(gap) ? base : 0,
            kernels::is_finite(gap) ? rest - (base - a_base) : a.rest + b.rest,
            squares + gap * (move * a_count)};
  }
  template <class Batch, class Index>
  Value of(const Batch& batch, Index /*index*/) const {
    const A size = batch.reduce(kernels::Sum<A>{}, [&](int k) { return std::abs(batch.at(k)); });
    const A shrunk = this->shrink;
    const A scale = size > this->kHuge ? shrunk : 1;
    const A base = this->guess_mean(batch, scale);
    const auto [sum, squares] =
        batch.sum_and_squares([&](int k) { return batch.at(k) * scale - base; });
    const auto count = static_cast<A>(batch.count);
    const A rest = sum / count;
    // Infinite `squares` stay so, unless an element is infinite too.
    const A excess = kernels::is_finite(squares) ? sum * rest : 0 * rest;
    return {size > this->kHuge ? -count : count, base, rest, squares - excess};
  }
};

}  // namespace cudacourse::ops
