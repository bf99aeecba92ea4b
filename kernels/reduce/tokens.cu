// The kernels of token_stats.
#include "kernels/reduce/engine.cuh"
#include "kernels/reduce/tokens.h"
// After the others, as it asks.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::reduce {
namespace {

template <class A>
__global__ void pick_target_of_each_row(const __grid_constant__ TargetPick<A> pick) {
  await_earlier_kernels();
  const int64_t row = global_thread();
  const A scale = pick.settings.scale.template as<A>();
  const bool is_valid = row > 0 || (scale > 0 && is_finite(scale));
  assert(is_valid && "cudacourse::token_stats: temperature must be positive and finite");
  if (row < pick.rows.count) pick.template finish<Types>(row);
}

}  // namespace

template <class A>
cudaError_t pick_targets(const TargetPick<A>& pick, cudaStream_t stream) {
  Grid grid = thread_for_each(pick.rows.count);
  grid.is_dependent = true;
  return launch(pick_target_of_each_row<A>, grid, stream, pick);
}

template cudaError_t pick_targets(const TargetPick<float>&, cudaStream_t);
template cudaError_t pick_targets(const TargetPick<double>&, cudaStream_t);
template struct GpuReduction<Entropy<float>>;
template struct GpuReduction<Entropy<double>>;

}  // namespace cudacourse::kernels::reduce
