// Stencils on CUDA.
#include "ops/common/cuda.h"

#include "kernels/common/upload.h"
#include "ops/common/library.h"
#include "ops/stencil/run.h"

namespace cudacourse::ops {
namespace {

using kernels::stencil::Stencil;

class Gpu final : public StencilDevice {
 public:
  explicit Gpu(Tensor input) : input_(std::move(input)) {}

  bool takes_separable(const Stencil& s) const override {
    const OnDevice device(input_);
    return kernels::stencil::takes_separable(s);
  }

  int64_t plan(const Stencil& s) override {
    const OnDevice device(input_);
    schedule_ = kernels::stencil::schedule(s);
    if (schedule_.needs_upload) {
      uploaded_ = device.scratch(s.weights.count * size_of(s.compute));
      device.launch(kernels::upload, s.weights.data, uploaded_.nbytes(),
                    uploaded_.mutable_data_ptr());
    }
    return schedule_.depth;
  }

  void correlate(const Stencil& pass) override {
    Stencil s = pass;
    if (schedule_.needs_upload) s.weights = {uploaded_.const_data_ptr(), s.weights.count, false};
    OnDevice(input_).launch(kernels::stencil::correlate, s, schedule_);
  }

  void weight_gradient(const Stencil& s, int64_t chunks) override {
    OnDevice(input_).launch(kernels::stencil::correlate_weight_gradient, s, chunks);
  }

 private:
  Tensor input_;
  kernels::stencil::Schedule schedule_;
  Tensor uploaded_;
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  implement_stencils<Gpu>(m);
}

}  // namespace cudacourse::ops
