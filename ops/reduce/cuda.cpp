// Reductions on CUDA.
#include "ops/common/cuda.h"

#include "ops/reduce/run.h"

namespace cudacourse::ops {
namespace {

class Gpu {
 public:
  template <class A>
  using Moments = kernels::reduce::Moments<A>;

  explicit Gpu(const Tensor& x) : device_(x) {}

  static c10::Allocator* allocator() { return c10::cuda::CUDACachingAllocator::get(); }

  template <class Op>
  static int64_t tile_length(const ReducePass& pass) {
    return kernels::reduce::GpuReduction<Op>::tile_length(pass);
  }

  template <class Op>
  void run(const ReducePass& pass, const Op& op) const {
    device_.launch(kernels::reduce::GpuReduction<Op>::run, pass, op);
  }

 private:
  OnDevice device_;
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  Reductions<Gpu>::implement(m);
}

}  // namespace cudacourse::ops
