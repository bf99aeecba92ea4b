// The reductions that serve gradients. They are functors like those of reductions.h.
#pragma once

#include "kernels/elementwise/activations.h"
#include "kernels/reduce/reductions.h"

namespace cudacourse::kernels::reduce {

// The least and the greatest element, and how many equal each, since those share its gradient. None
// equals a NaN.
template <class A>
struct TiedMinMax : Reads<A> {
  struct End {
    A value;
    A ties;
  };
  struct alignas(16) Value {
    End low;
    End high;
  };

  static CUDACOURSE_HOST_DEVICE Value identity() {
    return {{Min<A>::identity(), 0}, {Max<A>::identity(), 0}};
  }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    return {merge(Min<A>{}, a.low, b.low), merge(Max<A>{}, a.high, b.high)};
  }
  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE Value of(const Batch& batch, Index /*index*/) const {
    const auto counted = [&](A end) {
      return End{end, batch.reduce(Sum<A>{}, [&](int k) -> A { return batch.at(k) == end; })};
    };
    return {counted(reduce_elements(batch, Min<A>{})), counted(reduce_elements(batch, Max<A>{}))};
  }
  CUDACOURSE_HOST_DEVICE std::array<A, 4> results(Value ends) const {
    return {ends.low.value, ends.high.value, ends.low.ties, ends.high.ties};
  }

 private:
  template <class Better>
  static CUDACOURSE_HOST_DEVICE End merge(Better better, End a, End b) {
    const A end = better(a.value, b.value);
    return {end, (a.value == end ? a.ties : 0) + (b.value == end ? b.ties : 0)};
  }
};

// The gradient of a factor that was broadcast: the sum of the result's gradient times the other
// factor. For `gated`, that is the activation of the second input.
template <class A>
struct ChainSum : Reads<A>, Sum<A> {
  static constexpr int kInputs = 2;
  static constexpr bool kConverts = true;

  bool is_gated = false;
  elementwise::Activation activation{};

  template <class Batch, class Index>
  CUDACOURSE_HOST_DEVICE A of(const Batch& batch, Index /*index*/) const {
    const auto sum = [&](auto factor) {
      return batch.reduce(Sum<A>{},
                          [&](int k) { return chained(batch.at(k, 0), factor(batch.at(k, 1))); });
    };
    if (is_gated) return sum([&](A gate) { return activated(activation, gate); });
    return sum([](A factor) { return factor; });
  }
  CUDACOURSE_HOST_DEVICE std::array<A, 1> results(A total) const { return {total}; }

 private:
  // Inlined, it would put five activations in each kernel for each element of a batch.
  static CUDACOURSE_HOST_DEVICE_NOINLINE A activated(elementwise::Activation activation, A gate) {
    return elementwise::activate<A>(activation, gate).value;
  }
};

}  // namespace cudacourse::kernels::reduce
