// Spreads on CUDA.
#include "ops/common/cuda.h"

#include "ops/spread/run.h"

namespace cudacourse::ops {
namespace {

using kernels::spread::GpuSpread;
using kernels::spread::Spread;

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <class Op>
  static bool holds_lines(const Spread& spread) {
    return GpuSpread<Op>::holds_lines(spread);
  }

  template <class Op>
  void run(const Spread& spread, const Op& op) const {
    launch(GpuSpread<Op>::run, spread, op);
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Spreads<Gpu>)

}  // namespace cudacourse::ops
