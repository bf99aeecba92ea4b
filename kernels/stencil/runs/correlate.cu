// The kernel of kernel.cuh, for windows with weights.
#include "kernels/stencil/runs/kernel.cuh"

namespace cudacourse::kernels::stencil {

cudaError_t launch_runs(const Stencil& stencil, const Schedule& schedule, cudaStream_t stream) {
  const Stencil s = with_rows(stencil);
  return with_float_type(s, [&]<class A>() {
    const RunPlan plan = plan_runs(s, {sizeof(A)}, schedule.core);
    return launch(filter_runs<Correlate<A>>, plan.grid, stream, s, plan,
                  Correlate<A>{HostWeights<A>(s, {})});
  });
}

}  // namespace cudacourse::kernels::stencil
