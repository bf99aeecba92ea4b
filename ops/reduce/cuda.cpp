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
};

}  // namespace

CUDACOURSE_BIND(CUDA, Reductions<Gpu>)

}  // namespace cudacourse::ops
