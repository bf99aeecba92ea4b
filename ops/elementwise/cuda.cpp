// Elementwise operators on CUDA.
#include "ops/common/cuda.h"

#include "ops/elementwise/elementwise.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnDevice {
  using OnDevice::OnDevice;

  template <class Op>
  void run(const kernels::elementwise::Map<Op::kInputs>& map, const Op& op) const {
    launch(kernels::elementwise::GpuMap<Op>::run, map, op);
  }

  void run(const kernels::transpose::Transpose& problem) const {
    launch(kernels::transpose::transpose, problem);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  Elementwise<Gpu>::implement(m);
}

}  // namespace cudacourse::ops
