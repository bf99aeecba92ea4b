// Reductions on CUDA.
#include "ops/common/cuda.h"

#include "ops/reduce/run.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <class A>
  using Moments = kernels::reduce::Moments<A>;

  template <class Op>
  static int64_t tile_length(const ReducePass& pass) {
    return kernels::reduce::GpuReduction<Op>::tile_length(pass);
  }

  template <class Op>
  void run(const ReducePass& pass, const Op& op) const {
    launch(kernels::reduce::GpuReduction<Op>::run, pass, op);
  }

  template <class A>
  void run(const ReducePass& pass, const Moments<A>& op) const {
    run_for_wanted<2>(pass, op);
  }

  template <class A>
  void run(const ReducePass& pass, const kernels::reduce::LogSumExp<A>& op) const {
    run_for_wanted<1>(pass, op);
  }

  // What follows the first kCount results is only for a gradient.
  template <size_t kCount, class Op>
  void run_for_wanted(const ReducePass& pass, const Op& op) const {
    if (pass.results[kCount].data == nullptr)
      return run(pass, kernels::reduce::FirstResults<Op, kCount>{op});
    launch(kernels::reduce::GpuReduction<Op>::run, pass, op);
  }

  template <class A>
  void run(const kernels::reduce::TargetPick<A>& pick) const {
    launch(kernels::reduce::pick_targets<A>, pick);
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Reductions<Gpu>)

}  // namespace cudacourse::ops
