// Scans: the functors that the CPU and the GPU share, the problem description and the launcher.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/functors.h"
#include "kernels/common/layout.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels {

// Beside what functors.h asks for, a scan's functor has:
//   of(inputs)             the Value of one position
//   result(before, value)  what to store after both
// Its call operator takes the earlier Value first, and need not commute.
template <class A>
struct RunningSum : Sum<A> {
  using Element = A;
  static constexpr int kInputs = 1;

  static CUDACOURSE_SHARED A of(std::array<A, 1> inputs) { return inputs[0]; }
  static CUDACOURSE_SHARED A result(A before, A own) { return Sum<A>{}(before, own); }
};

// A step is the map y -> a * y + b, and two such maps in turn make another.
template <class A>
struct Recurrence {
  using Element = A;
  static constexpr int kInputs = 2;

  // The factor is a + low. Products of numbers just under 1 all round the same way, so over a long
  // stretch those errors would add up.
  struct Value {
    A b;
    A a;
    A low;
  };

  static CUDACOURSE_SHARED Value identity() { return {0, 1, 0}; }
  CUDACOURSE_SHARED Value operator()(Value first, Value then) const {
    const A a = then.a * first.a;
    const A low = multiply_add(then.a, first.low, multiply_add(then.a, first.a, -a));
    return {multiply_add(then.a + then.low, first.b, then.b), a,
            multiply_add(then.low, first.a, low)};
  }
  // Adding -0 changes nothing, so the compiler can leave that out.
  static CUDACOURSE_SHARED Value of(std::array<A, 2> inputs) {
    return {inputs[0], inputs[1], -0.0};
  }
  static CUDACOURSE_SHARED A result(Value before, Value own) {
    return multiply_add(own.a, before.b, own.b);
  }
};

struct Scan {
  // The places in the layouts. kX is the `b` of a Recurrence, and kFactor its `a`.
  static constexpr int kX = 0;
  static constexpr int kFactor = 1;
  static constexpr int kOut = 2;
  static constexpr int kInitial = 3;
  using Offsets = Layout<4>::Offsets;

  std::array<Input, 2> in;
  Input initial;  // may be null
  void* out = nullptr;
  DType out_dtype{};
  bool exclusive = false;

  // A reverse scan starts at the last element of each line, and has negative strides.
  Layout<4> lines;
  int64_t length = 1;
  Offsets strides{};
  bool reverse = false;

  // Segments start at these indices of each line.
  const int64_t* offsets = nullptr;
  int64_t offset_count = 0;
  int64_t offset_stride = 0;

  // How many steps of the scan come before the boundary at offset `i`. It may lie outside the line.
  CUDACOURSE_SHARED int64_t boundary(int64_t i) const {
    const int64_t offset = offsets[i * offset_stride];
    return reverse && within(offset, length + 1) ? length - offset : offset;
  }
};

// The launcher, for each functor above.
template <class Op>
struct GpuScan {
  static size_t scratch_bytes(const Scan& scan);
  static cudaError_t run(const Scan& scan, void* scratch, cudaStream_t stream);
};

}  // namespace cudacourse::kernels
