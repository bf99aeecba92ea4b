// Stencils on CUDA.
#include "ops/common/cuda.h"

#include "kernels/stencil/launchers.h"
#include "kernels/stencil/plan/runs.h"
#include "ops/stencil/run.h"

namespace cudacourse::ops {
namespace {

using kernels::stencil::Combine;

class Gpu : public OnGpu {
 public:
  using OnGpu::OnGpu;

  static constexpr int64_t kWidestFoldedBox = 16;

  static bool takes_separable(const Stencil& s) {
    return kernels::stencil::takes_separable(s, kernels::current_card());
  }

  int64_t plan(const Stencil& s, StencilProblem& problem) {
    schedule_ = kernels::stencil::schedule(s, kernels::current_card());
    for (Tensor* taps : {&problem.weights, &problem.column}) {
      if (schedule_.needs_upload && taps->defined() && taps->is_cpu()) *taps = place(*taps);
    }
    return schedule_.depth;
  }

  void correlate(const Stencil& pass) const {
    launch(kernels::stencil::correlate, pass, schedule_);
  }

  static bool slides_both(const Stencil& s, Combine combine) {
    return kernels::stencil::slides_both(s, {cell_bytes(s, combine)}, kernels::current_card());
  }

  void slide(const Stencil& s, Combine combine) const {
    launch(kernels::stencil::slide, s, combine, scratch(slide_scratch_bytes(s, combine)).get());
  }

  void weight_gradient(const Stencil& s, int64_t chunks) const {
    launch(kernels::stencil::correlate_weight_gradient, s, chunks);
  }

  void clear_unused_weights(const Stencil& s) const {
    launch(kernels::stencil::clear_unused_weights, s);
  }

 private:
  kernels::stencil::Schedule schedule_;
};

}  // namespace

CUDACOURSE_BIND(CUDA, Stencils<Gpu>)

}  // namespace cudacourse::ops
