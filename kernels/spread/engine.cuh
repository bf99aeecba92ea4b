// Launches the kernel that plan.h picks for a spread. The .cu files beside this one compile the
// kernels for a few formulas each.
#pragma once

#include "kernels/spread/columns.cuh"
#include "kernels/spread/rows.cuh"

namespace cudacourse::kernels::spread {

// The current card, as the code that it runs can use it.
template <class Op>
Card usable_card() {
  Card card = current_card();
  PreparedKernel prepared;
  prepare(reinterpret_cast<const void*>(spread_columns<Op, kShallow>),
          prepared);  // a launch reports failure
  card.has_clusters &= prepared.is_for_hopper;
  return card;
}

template <class Op>
bool GpuSpread<Op>::holds_lines(const Spread& spread) {
  return make_plan(spread, kTraitsOf<Op>, usable_card<Op>()).has_value();
}

template <class Op>
cudaError_t GpuSpread<Op>::run(const Spread& spread, const Op& op, cudaStream_t stream) {
  const Plan plan = make_plan(spread, kTraitsOf<Op>, usable_card<Op>()).value();
  if (!plan.takes_rows) {
    return launch(plan.depth == kShallow ? spread_columns<Op, kShallow>
                                         : spread_columns<Op, depth_of(kTraitsOf<Op>)>,
                  plan.grid, stream, spread, plan, op);
  }
  return Types::floats(spread.in[0].dtype, [&]<class In>() {
    return Types::floats(spread.out.dtype, [&]<class Out>() {
      constexpr bool kMatch = std::is_same_v<In, Out> || sizeof(In) != sizeof(Out);
      if constexpr (kMatch && has_row_kernel(kTraitsOf<Op>, sizeof(In), sizeof(Out))) {
        return launch(spread_rows<In, Out, Op>, plan.grid, stream, spread, plan, op);
      } else {
        return cudaErrorInvalidValue;
      }
    });
  });
}

}  // namespace cudacourse::kernels::spread
