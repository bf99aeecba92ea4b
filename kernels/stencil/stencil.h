// Steps of a stencil: the problem description and the launchers.
//
// Every kernel adds a point's taps in row-major order with fused multiply-adds, starting from zero.
// So all give the same bits, however many steps they fuse. A weight of zero is no tap: it brings in
// no NaN or infinity.
#pragma once

#include <array>

#include "kernels/common/boundary.h"
#include "kernels/common/dtype.h"
#include "kernels/common/layout.h"
#include "kernels/common/number.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::stencil {

// Every stencil has three axes. Those that the weights lack have a window of 1.
constexpr int kZ = 0;
constexpr int kY = 1;
constexpr int kX = 2;
using Point = std::array<int64_t, 3>;

// Along an axis, a step makes out[i] the sum over k of weights[k] * in[i + k - origin].
//
// The transpose of a step is a step with flipped weights. Where the boundary mirrors, that axis is
// `folded`: it reads zeros beyond the ends, computes outputs there too, and adds each of those to
// the element that its position stands for.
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
  CUDACOURSE_HOST_DEVICE int64_t resolve(int64_t i) const {
    return kernels::resolve(i, in, folded ? Boundary::kConstant : boundary);
  }
};

// One of the tensors that a step reads.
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

  std::array<Axis, 3> axes;
  std::array<Field, 3> fields;  // source and hold may be null
  Layout<3> batch;              // where each grid starts in each field
  void* out = nullptr;          // dense, but for the padding of its rows
  int64_t out_pitch = 1;
  DType out_dtype{};
  DType compute{};  // float32, float64, int32 or int64
  int64_t steps = 1;
  // `hold` is transposed: x = correlate(hold ? 0 : x, weights) + (hold ? x : 0). There is then no
  // source, and the fill value is zero.
  bool absorbs = false;

  Taps weights;
  Taps column;  // if not empty, the window is the outer product of this and the row `weights`
  AnyNumber fill;

  CUDACOURSE_HOST_DEVICE bool has(int field) const { return fields[field].data != nullptr; }

  CUDACOURSE_HOST_DEVICE bool has_fields() const { return has(kSource) || has(kHold); }

  // Whether a kernel keeps one more value for each point: its source, or what it has absorbed.
  CUDACOURSE_HOST_DEVICE bool has_extra() const { return has(kSource) || absorbs; }

  CUDACOURSE_HOST_DEVICE bool folds() const {
    return axes[kZ].folded || axes[kY].folded || axes[kX].folded;
  }

  int field_count() const { return (has(kSource) ? 1 : 0) + (has(kHold) ? 1 : 0); }
  bool converts() const { return fields[kInput].dtype != compute || out_dtype != compute; }

  CUDACOURSE_HOST_DEVICE int64_t taps() const {
    return axes[kZ].window * axes[kY].window * axes[kX].window;
  }
};

// Calls `f.operator()<A>()` with the type that the stencil computes in.
template <class F>
auto with_compute_type(const Stencil& stencil, F&& f) {
  switch (stencil.compute) {
    case DType::kFloat32:
      return f.template operator()<float>();
    case DType::kFloat64:
      return f.template operator()<double>();
    case DType::kInt32:
      return f.template operator()<int32_t>();
    default:
      return f.template operator()<int64_t>();
  }
}

// The same, for a stencil that is known to compute in floats.
template <class F>
auto with_float_type(const Stencil& stencil, F&& f) {
  if (stencil.compute == DType::kFloat32) return f.template operator()<float>();
  return f.template operator()<double>();
}

// How the GPU runs a stencil: in passes over memory, each of up to `depth` steps.
struct Schedule {
  enum class Kernel : uint8_t { kPoints, kSweep, kResident, kMarch, kCascade, kSeparable };

  Kernel kernel = Kernel::kPoints;
  int64_t depth = 1;
  std::array<int, 3> core{};  // the outputs of one block
  int strip_rows = 0;         // of one thread, where the kernel offers a choice
  double clocks = 0;          // an estimate for one step, to compare schedules by
  bool needs_upload = false;  // the weights must be on the device
  bool skips_zeros = true;    // unless the host has seen that the kernel's taps have none
  // Where not 0, the kernel leaves the ends of that axis to a sweep with this core.
  std::array<std::array<int, 3>, 3> repairs{};
  bool folds_arms = false;  // the kernel leaves every fold to arms.cu
};

// The others take a separable stencil only if this says so.
bool takes_separable(const Stencil& stencil);

Schedule schedule(const Stencil& stencil);

// One pass. The stencil has at most `schedule.depth` steps.
cudaError_t correlate(const Stencil& stencil, const Schedule& schedule, cudaStream_t stream);

// The source field holds the gradient of one step's output. stencil.out takes [chunks][taps]
// partial sums, in the type that the stencil computes in.
cudaError_t correlate_weight_gradient(const Stencil& stencil, int64_t chunks, cudaStream_t stream);

}  // namespace cudacourse::kernels::stencil
