// Stencils on CUDA.
#include "ops/common/cuda.h"

#include "kernels/stencil/launchers.h"
#include "ops/stencil/run.h"

namespace cudacourse::ops {
namespace {

class Gpu : public OnGpu {
 public:
  using OnGpu::OnGpu;

  static bool takes_separable(const Stencil& s) {
    return kernels::stencil::takes_separable(s, kernels::current_card());
  }

  int64_t plan(const Stencil& s, const Tensor& weights) {
    schedule_ = kernels::stencil::schedule(s, kernels::current_card());
    if (schedule_.needs_upload) uploaded_ = place(weights);
    return schedule_.depth;
  }

  void correlate(Stencil pass) const {
    if (schedule_.needs_upload) pass.weights = describe_taps(uploaded_);
    launch(kernels::stencil::correlate, pass, schedule_);
  }

  void weight_gradient(const Stencil& s, int64_t chunks) const {
    launch(kernels::stencil::correlate_weight_gradient, s, chunks);
  }

  void clear_unused_weights(const Stencil& s) const {
    launch(kernels::stencil::clear_unused_weights, s);
  }

 private:
  kernels::stencil::Schedule schedule_;
  Tensor uploaded_;
};

}  // namespace

CUDACOURSE_BIND(CUDA, Stencils<Gpu>)

}  // namespace cudacourse::ops
