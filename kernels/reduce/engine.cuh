// Launches the kernel that plan.h picks for a pass. The .cu files beside this one compile the
// kernels for a few functors each.
#pragma once

#include "kernels/reduce/columns.cuh"
#include "kernels/reduce/rows.cuh"

namespace cudacourse::kernels::reduce {

template <class Op>
int64_t GpuReduction<Op>::tile_length(const ReducePass& pass) {
  return choose_tile_length(pass, kTraitsOf<Op>);
}

template <class Op>
cudaError_t GpuReduction<Op>::run(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  const Plan plan = make_plan(pass, kTraitsOf<Op>);
  const auto start = [&](auto kernel, const auto&... arguments) {
    return launch(kernel, plan.grid, stream, pass, arguments...);
  };
  if (pass.merges) {
    return start(reduce_columns<Merging<Op>, 1>, plan.columns, Merging<Op>{op});
  }
  if (plan.kernel == Kernel::kBriefLines) {
    constexpr int kLongest = longest_brief_column(kTraitsOf<Op>);
    return start(
        pass.length <= kBrief ? reduce_brief_lines<Op, kBrief> : reduce_brief_lines<Op, kLongest>,
        pass.lines.is_small_matrix(), op);
  }
  if (plan.kernel == Kernel::kColumns || plan.kernel == Kernel::kQuads) {
    constexpr DType kElement = kTraitsOf<Op>.element;
    constexpr int kWidest = kElement == DType::kFloat32 || kElement == DType::kInt64 ? kQuad : 1;
    return start(
        plan.kernel == Kernel::kQuads ? reduce_columns<Op, kWidest> : reduce_columns<Op, 1>,
        plan.columns, op);
  }
  return Types::all(pass.in[0].dtype, [&]<class T>() {
    if constexpr (std::is_same_v<Acc<T>, typename Op::Element>) {
      return start(
          plan.kernel == Kernel::kRows ? reduce_rows<T, Op, false> : reduce_rows<T, Op, true>,
          plan.rows, op);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace cudacourse::kernels::reduce
