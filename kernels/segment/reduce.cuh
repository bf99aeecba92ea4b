// Launches a reduction of segments: one kernel for the spans, and one for what they leave over.
#pragma once

#include "kernels/segment/narrow.cuh"
#include "kernels/segment/wide.cuh"

namespace cudacourse::kernels::segment {

// Integers narrower than their Acc have no kernels of their own: their terms are computed.
template <class T>
constexpr bool kHasKernels = kIsFloat<T> || std::is_same_v<T, int64_t>;

template <class Op, class Term>
constexpr bool kCanCopy = std::is_same_v<Term, Stored<typename Op::Element>>;

template <class Op, class Term>
Plan plan_for(const Problem& problem) {
  const bool has_kernels = is_float(problem.in[0].dtype) || problem.in[0].dtype == DType::kInt64;
  return plan_reduction(problem, {sizeof(typename Op::Element), sizeof(typename Op::Value),
                                  has_kernels, has_kernels && kCanCopy<Op, Term>});
}

// Float sums also have kernels whose lanes take fewer columns, and so more rows at once.
template <class Op, class Term, class T,
          int kColumns = WideTuning::most_columns(sizeof(T), sizeof(typename Op::Value))>
auto wide_kernel(int width) {
  if constexpr (kTakesWeights<Op> && std::is_same_v<Term, Stored<float>> &&
                kColumns * sizeof(T) > 4) {
    if (width <= kColumns / 2 * kWarpSize) return wide_kernel<Op, Term, T, kColumns / 2>(width);
  }
  return reduce_wide<Op, Term, T, kColumns>;
}

template <class Op, class Term>
auto kernel_for(const Plan& plan, DType dtype) {
  auto* kernel = reduce_narrow<Op, Term, void>;
  with_stored_type<Types, typename Op::Element>(dtype, [&]<class T>() {
    if constexpr (kHasKernels<T>) {
      if (plan.method == Method::kWide) kernel = wide_kernel<Op, Term, T>(plan.chunks.width);
      if constexpr (kCanCopy<Op, Term>) {
        if (plan.method == Method::kCopied) kernel = reduce_narrow<Op, Term, T>;
      }
    }
  });
  return kernel;
}

template <class Op, class Term>
size_t GpuSegmentReduction<Op, Term>::scratch_bytes(const Problem& problem) {
  return Leftovers<typename Op::Value>::bytes(problem, plan_for<Op, Term>(problem));
}

template <class Op, class Term>
cudaError_t GpuSegmentReduction<Op, Term>::run(const Problem& problem, const Op& op, void* scratch,
                                               cudaStream_t stream) {
  const Plan plan = plan_for<Op, Term>(problem);
  const Leftovers<typename Op::Value> left(problem, plan, scratch);
  const auto kernel = kernel_for<Op, Term>(plan, problem.in[0].dtype);
  CUDACOURSE_TRY(launch(kernel, plan.grid, stream, problem, plan, op, left));
  return plan.spans > 1 ? launch_finish_heads(problem, plan, op, left, stream) : cudaSuccess;
}

}  // namespace cudacourse::kernels::segment
