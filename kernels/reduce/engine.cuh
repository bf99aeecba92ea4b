// Picks the kernel for a pass. The .cu files beside this one compile it for a few functors each.
#pragma once

#include "kernels/reduce/columns.cuh"
#include "kernels/reduce/rows.cuh"

namespace cudacourse::kernels::reduce {

template <class Op>
bool reads_packs(const ReducePass& pass) {
  const bool native = with_accumulator(
      pass.in_dtype, [&]<class A>() { return std::is_same_v<A, typename Op::Element>; });
  return native && !pass.merges && pass.length > ColumnTuning::kBrief &&
         pass.strides[ReducePass::kIn] == 1 && pass.strides[Op::kInputs - 1] == 1;
}

template <class Op>
int64_t GpuReduction<Op>::tile_length(const ReducePass& pass) {
  return reads_packs<Op>(pass) ? RowTuning<Op>::tile_length(pass)
                               : column_shape<Op>(pass).tile_length;
}

template <class Op>
cudaError_t GpuReduction<Op>::run(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  if (pass.merges) return launch_columns(pass, Merging<Op>{op}, stream);
  if (pass.length <= ColumnTuning::kBrief) return launch_brief_lines(pass, op, stream);
  if (!reads_packs<Op>(pass)) return launch_columns(pass, op, stream);
  return Types::all(pass.in_dtype, [&]<class T>() {
    if constexpr (std::is_same_v<Acc<T>, typename Op::Element>) {
      return launch_rows<T>(pass, op, stream);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace cudacourse::kernels::reduce
