// Loads batches for the kernels of columns.cuh, which learn the input's dtype only at run time.
// They branch on it once for a whole round, so that all the loads of the round are in flight
// together.
#pragma once

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/reduce/plan.h"

namespace cudacourse::kernels::reduce {

// Calls `f.operator()<T>()` with the type that an input is stored in.
template <class Op, class F>
__device__ void with_stored_type(Input in, F f) {
  if constexpr (kMerges<Op>) {
    f.template operator()<typename Op::Element>();
  } else {
    Types::all(in.dtype, [&]<class T>() {
      if constexpr (Op::kConverts || std::is_same_v<Acc<T>, typename Op::Element>) {
        f.template operator()<T>();
      }
    });
  }
}

// A batch from each of a thread's lines: up to counts[j] elements of line j, from `first` on and
// `gap` apart.
template <class Op, int kDepth, size_t kLines>
__device__ auto load_batches(const ReducePass& pass,
                             const std::array<ReducePass::Offsets, kLines>& starts,
                             const std::array<int, kLines>& counts, int first, int gap) {
  using Element = typename Op::Element;
  std::array<RegisterBatch<Element, kDepth, Op::kInputs>, kLines> batches;
  // Inputs that share a dtype are loaded together.
  constexpr int kTogether = Op::kConverts ? 1 : Op::kInputs;
#pragma unroll
  for (int input = 0; input < Op::kInputs; input += kTogether) {
    const auto each = [input](auto visit) {
#pragma unroll
      for (int i = 0; i < kLines * kTogether; ++i) {
#pragma unroll
        for (int k = 0; k < kDepth; ++k) visit(i / kTogether, input + i % kTogether, k);
      }
    };
    with_stored_type<Op>(pass.in[input], [&]<class T>() {
      T stored[kLines][Op::kInputs][kDepth]{};
      const T* address = nullptr;
      each([&](int j, int n, int k) {
        const T* data = static_cast<const T*>(pass.in[n].data);
        address = k == 0 ? data + starts[j][n] + first * pass.strides[n]
                         : address + gap * pass.strides[n];
        if (k < counts[j]) stored[j][n][k] = *address;
      });
      each([&](int j, int n, int k) {
        if constexpr (kMerges<Op>) {
          batches[j].values[n][k] = stored[j][n][k];
        } else {
          batches[j].values[n][k] = cast<Element>(stored[j][n][k]);
        }
      });
    });
  }
  return batches;
}

// The same for four lines side by side, of floats or of bytes.
// If `aligned`, one load brings an element of all four.
template <class Op, int kDepth>
__device__ auto load_quads(const ReducePass& pass, const ReducePass::Offsets& start, int count,
                           int first, int gap, bool aligned) {
  constexpr bool kTakesFloats = kIsFloat<typename Op::Element>;
  using Element = std::conditional_t<kTakesFloats, float, int>;
  std::array<RegisterBatch<Element, kDepth, Op::kInputs>, kQuad> batches;
  const auto load = [&]<class T, class Word>() {
    using Words = std::array<Word, kQuad * sizeof(T) / sizeof(Word)>;
    Words stored[Op::kInputs][kDepth]{};
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      const T* address =
          static_cast<const T*>(pass.in[n].data) + start[n] + first * pass.strides[n];
#pragma unroll
      for (int k = 0; k < kDepth; ++k, address = opaque(address + gap * pass.strides[n])) {
#pragma unroll
        for (int j = 0; j < Words().size(); ++j) {
          if (k < count) stored[n][k][j] = __ldg(reinterpret_cast<const Word*>(address) + j);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < Op::kInputs * kDepth; ++i) {
      const auto row = same_bits<std::array<T, kQuad>>(stored[i / kDepth][i % kDepth]);
#pragma unroll
      for (int j = 0; j < kQuad; ++j)
        batches[j].values[i / kDepth][i % kDepth] = cast<Element>(row[j]);
    }
  };
  Types::all(pass.in[0].dtype, [&]<class T>() {
    if constexpr (kIsFloat<T> == kTakesFloats && sizeof(T) <= (kTakesFloats ? sizeof(float) : 1)) {
      aligned ? load.template operator()<T, Bits<kQuad * sizeof(T)>>()
              : load.template operator()<T, Bits<sizeof(T)>>();
    }
  });
  return batches;
}

}  // namespace cudacourse::kernels::reduce
