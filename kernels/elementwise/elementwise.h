// Elementwise operators: the problem that they share, and their launcher.
#pragma once

#include <array>

#include "kernels/common/dtype.h"
#include "kernels/common/layout.h"
#include "kernels/common/number.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::elementwise {

struct Operand {
  const void* data = nullptr;  // null where the operand is `constant`
  DType dtype{};
  Number constant;
};

// outs[i] = op(inputs at layout.offsets(i)). Each output is dense and aligned to 16 bytes.
template <int N>
struct Map {
  std::array<Operand, N> inputs;
  Layout<N> layout;
  std::array<Output, 2> outs{};
  DType dtype{};  // of the results. Only a gradient's outputs may be narrower, or null.
};

// Op is one of the formulas of formulas.h or activations.h.
template <class Op>
struct GpuMap {
  static cudaError_t run(const Map<Op::kInputs>& map, const Op& op, cudaStream_t stream);
};

}  // namespace cudacourse::kernels::elementwise
