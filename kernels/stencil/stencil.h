// Steps of a stencil: the description of the problem, for the CPU and the GPU.
//
// Every kernel adds a point's taps in row-major order with fused multiply-adds, starting from zero.
// So all give the same bits, however many steps they fuse. A weight of zero is no tap: it brings in
// no NaN or infinity.
//
// plan/ picks a kernel and its tiles, tile/ moves a tile to and from shared memory, and step/ says
// what is computed at each point. The kernels beside this file put those together.
#pragma once

#include <array>

#include "kernels/common/boundary.h"
#include "kernels/common/dtype.h"
#include "kernels/common/layout.h"
#include "kernels/common/number.h"

namespace cudacourse::kernels::stencil {

// Every stencil has three axes. Those that the weights lack have a window of 1.
constexpr int kZ = 0;
constexpr int kY = 1;
constexpr int kX = 2;
using Point = std::array<int64_t, 3>;

// Along an axis, a step makes out[i] the sum over k of weights[k] * in[i + k - origin].
//
// A gradient takes the transpose of that, which is a step with flipped weights. Where the boundary
// mirrors, an element was also read at positions beyond the ends, its mirror images. So the
// transposed axis is `folded`: it reads zeros beyond the ends, computes outputs there too, and adds
// each of those to the element that its position mirrors. That addition is called a fold.
struct Axis {
  int64_t in = 1;   // the length before the first step
  int64_t out = 1;  // and after the last
  int64_t window = 1;
  int64_t origin = 0;
  Boundary boundary = Boundary::kConstant;
  bool folded = false;

  CUDACOURSE_HOST_DEVICE int64_t radius() const { return window / 2; }

  int64_t longest() const { return in > out ? in : out; }

  // How far a step moves the first output, when windows are thought of as centred.
  CUDACOURSE_HOST_DEVICE int64_t shift() const {
    return boundary == Boundary::kValid ? radius() - origin : 0;
  }

  // Whether what lies beyond the ends is the fill value.
  CUDACOURSE_HOST_DEVICE bool fills() const {
    return folded || boundary == Boundary::kConstant || boundary == Boundary::kValid;
  }

  // Whether positions beyond the ends may fold onto element `i`.
  CUDACOURSE_HOST_DEVICE bool has_images(int64_t i) const {
    return folded && (i <= radius() || i >= in - 1 - radius());
  }

  // The input that position `i` reads, or kOutside.
  template <bool kInline = false>
  CUDACOURSE_HOST_DEVICE int64_t resolve(int64_t i) const {
    return kernels::resolve<kInline>(i, in, folded ? Boundary::kConstant : boundary);
  }
};

// One of the tensors that a step reads: the input, `source` or `hold`.
struct Field {
  const void* data = nullptr;
  DType dtype{};
  Point strides{};

  CUDACOURSE_HOST_DEVICE int64_t offset(const Point& at) const {
    return at[kZ] * strides[kZ] + at[kY] * strides[kY] + at[kX] * strides[kX];
  }
};

// Dense weights in the type that the stencil computes in.
struct Taps {
  const void* data = nullptr;
  int64_t count = 0;
  bool on_host = true;
};

// `steps` times, x = hold ? x : correlate(x, weights) + source, for a batch of grids.
struct Stencil {
  static constexpr int kInput = 0;
  static constexpr int kSource = 1;
  static constexpr int kHold = 2;
  static constexpr int kFields = 3;
  static constexpr int kOutputGradient = kSource;  // where the weights' gradient is computed

  std::array<Axis, 3> axes;
  std::array<Field, kFields> fields;  // source and hold may be null
  Layout<kFields> batch;              // where each grid starts in each field
  void* out = nullptr;                // dense, but for the padding of its rows
  int64_t out_pitch = 1;
  DType out_dtype{};
  DType compute{};  // float32 or float64, or for a sliding window int32 or int64
  int64_t steps = 1;
  // For gradients: x = correlate(hold ? 0 : x, weights) + (hold ? x : 0). There is then no source,
  // and the fill value is zero.
  bool transposed_hold = false;

  Taps weights;
  Taps column;  // if not empty, the window is the outer product of this and the row `weights`
  AnyNumber fill;

  CUDACOURSE_HOST_DEVICE bool has(int field) const { return fields[field].data != nullptr; }

  // All that the code outside step/ knows of a step: how many fields it reads beside the input,
  // whether it keeps an extra value for each point, whether it may replace a point's correlation,
  // and whether it changes the cells before it correlates them.
  int field_count() const { return (has(kSource) ? 1 : 0) + (has(kHold) ? 1 : 0); }
  CUDACOURSE_HOST_DEVICE bool has_fields() const { return has(kSource) || has(kHold); }
  CUDACOURSE_HOST_DEVICE bool has_extra() const { return has(kSource) || transposed_hold; }
  bool masks_points() const { return has(kHold); }
  CUDACOURSE_HOST_DEVICE bool edits_input() const { return transposed_hold; }

  CUDACOURSE_HOST_DEVICE bool folds() const {
    return axes[kZ].folded || axes[kY].folded || axes[kX].folded;
  }

  bool converts() const { return fields[kInput].dtype != compute || out_dtype != compute; }

  CUDACOURSE_HOST_DEVICE int64_t taps() const {
    return axes[kZ].window * axes[kY].window * axes[kX].window;
  }
};

// Calls `f.operator()<A>()` with the float type that the stencil computes in.
template <class F>
auto with_float_type(const Stencil& stencil, F&& f) {
  if (stencil.compute == DType::kFloat32) return f.template operator()<float>();
  return f.template operator()<double>();
}

}  // namespace cudacourse::kernels::stencil
