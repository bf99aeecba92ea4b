// Selections on CUDA.
#include "ops/common/cuda.h"

#include "kernels/selection/plan.h"
#include "ops/selection/run.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  void run(const Selection& selection) const {
    const kernels::selection::Plan plan = make_plan(selection, kernels::current_card());
    launch(kernels::selection::select, selection, plan, scratch(plan.scratch_bytes).get());
  }

  void run(const Sampling& sampling) const { launch(kernels::selection::sample, sampling); }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Selections<Gpu>)

}  // namespace cudacourse::ops
