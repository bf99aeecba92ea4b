// Carries out one pass of a schedule.
#include "kernels/common/launch.cuh"
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/weights.cuh"

namespace cudacourse::kernels::stencil {
namespace {

cudaError_t sweep(const Stencil& s, const Schedule& schedule, const Launch& plan,
                  cudaStream_t stream) {
  return with_float_type(s, [&]<class A>() {
    return with_weight_type<A>(schedule.pattern, [&]<class W>() {
      return launch_sweep<A, W>(s, schedule.pattern, plan, stream);
    });
  });
}

}  // namespace

cudaError_t correlate(const Stencil& stencil, const Schedule& schedule, cudaStream_t stream) {
  if (schedule.kernel == Schedule::Kernel::kPoints) return launch_points(stencil, stream);
  if (schedule.kernel == Schedule::Kernel::kRuns) return launch_runs(stencil, schedule, stream);
  // In the order of Schedule::Kernel.
  constexpr TiledLauncher* kLaunchers[] = {nullptr,      sweep,          launch_resident,
                                           launch_march, launch_cascade, launch_separable};
  const Stencil s = stack_batch(stencil), first = before_repairs(s, schedule);
  CUDACOURSE_TRY(kLaunchers[static_cast<int>(schedule.kernel)](
      first, schedule, plan_launch(first, schedule), stream));
  for (int a = kZ; a <= kX; ++a) {
    if (schedule.folds_arms && s.axes[a].folded)
      CUDACOURSE_TRY(launch_arms(s, schedule.pattern, a, stream));
    if (schedule.repairs[a][a] == 0) continue;
    CUDACOURSE_TRY(
        sweep(s, schedule, plan_sweep(s, schedule.pattern, schedule.repairs[a], a), stream));
  }
  return cudaSuccess;
}

}  // namespace cudacourse::kernels::stencil
