// What the files of the segments share.
#pragma once

#include "kernels/segment/segment.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

enum class Reduce : uint8_t { kSum, kMean, kMax, kMin, kLogSumExp, kArgMax, kArgMin };

// For a name that has passed its check.
Reduce to_reduce(std::string_view name);

// The adjoint of a sum of segments: `size` rows, each a copy of its segment's row of `values`, or
// zeros outside the segments.
Tensor segment_spread(const Tensor& values, const Tensor& offsets, c10::SymInt size);

// For each of `size` entries its segment, or -1.
Tensor segment_ids(const Tensor& offsets, c10::SymInt size);

// For each row of `x`, the sum of those in its segment, where `cuts` are offsets as in softmax.
Tensor sums_between_cuts(const Tensor& x, const Tensor& cuts);

// The gradients of a weighted sum, which are also each other's. In both, entry e joins row
// sources[e] of `gradient` to row targets[e] of x, or with no `targets` its row e. An entry with
// either out of range adds nothing, and nor does a 0 of `gradient`.
//
// The gradient of x, which has `size` rows: each gets gradient[sources[e]] * weights[e].
Tensor scatter_products(const Tensor& gradient, const Tensor& sources,
                        const OptionalTensor& targets, const OptionalTensor& weights,
                        c10::SymInt size);
// That of the weights: the dot product of each entry's two rows. It is never of a half type.
Tensor row_dots(const Tensor& gradient, const Tensor& sources, const OptionalTensor& targets,
                const Tensor& x);

// The gradient of x for amax, amin and logsumexp.
Tensor segment_reduce_backward(const Tensor& gradient, const Tensor& x, const Tensor& offsets,
                               const OptionalTensor& order, std::string_view reduce);

// These check the arguments and allocate the result.
Tensor segment_reduce_meta(const Tensor& x, const Tensor& offsets, std::string_view reduce,
                           const OptionalTensor& order, const OptionalTensor& weights,
                           const std::optional<at::Scalar>& empty);
Tensor segment_spread_meta(const Tensor& values, const Tensor& offsets, c10::SymInt size);
Tensor scatter_products_meta(const Tensor& gradient, const Tensor& sources,
                             const OptionalTensor& targets, const OptionalTensor& weights,
                             c10::SymInt size);
Tensor row_dots_meta(const Tensor& gradient, const Tensor& sources, const OptionalTensor& targets,
                     const Tensor& x);
Tensor segment_reduce_backward_meta(const Tensor& gradient, const Tensor& x, const Tensor& offsets,
                                    const OptionalTensor& order, std::string_view reduce);

// Returns the result's dtype.
at::ScalarType check_scatter_reduce(const Tensor& x, const Tensor& index, const c10::SymInt& size,
                                    std::string_view reduce,
                                    const std::optional<at::Scalar>& empty);

// What a segment with no entries gives, in a result of that dtype.
kernels::Number result_of_empty(Reduce reduce, at::ScalarType dtype,
                                const std::optional<at::Scalar>& empty);

// A checked call of softmax with offsets. With a `y`, it is the gradient, and `x` is that of `y`.
struct SegmentSoftmax {
  Check check;
  Tensor x;
  Tensor y;
  int64_t dim = 0;
  Tensor offsets;
  bool is_log = false;
  Tensor out;  // not empty
};

struct OnCpu;
class OnGpu;
void softmax_segments(const OnCpu& device, const SegmentSoftmax& call);
void softmax_segments(const OnGpu& device, const SegmentSoftmax& call);

// Describes tensors to a kernel, and holds the memory that it points to.
struct SegmentProblem : kernels::segment::Problem {
  using List = c10::SmallVector<Tensor, 4>;

  // All but `offsets` and one output may be undefined or left out. Rows have at least one element.
  struct Tensors {
    Tensor offsets{};
    List in{};     // of one dtype
    List out{};    // dense, and with the same strides
    List given{};  // with the same strides
    Tensor order{};
    Tensor weights{};
    Tensor owners{};
  };

  SegmentProblem(Tensors described, int64_t entries);

  Tensors tensors;
};

// Likewise for row_dots.
struct RowDotsProblem : kernels::segment::RowDots {
  RowDotsProblem(std::array<Tensor, 2> inputs, const Tensor& sources, const Tensor& targets,
                 const Tensor& result);

  std::array<Tensor, 2> tensors;
};

}  // namespace cudacourse::ops
