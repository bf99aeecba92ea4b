// Elementwise operators on CUDA.
#include "ops/common/cuda.h"

#include "ops/elementwise/run.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <class Op>
  void run(const Map<Op::kInputs>& map, const Op& op) const {
    launch(kernels::elementwise::GpuMap<Op>::run, map, op);
  }

  void run(const kernels::transpose::Transpose& problem) const {
    launch(kernels::transpose::transpose, problem);
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Elementwise<Gpu>)

}  // namespace cudacourse::ops
