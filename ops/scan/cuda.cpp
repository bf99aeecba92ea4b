// Scans on CUDA.
#include "ops/common/cuda.h"

#include "ops/scan/run.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <template <class> class Op, class A>
  void run(const Check& /*check*/, const kernels::scan::Scan& scan) const {
    launch(kernels::scan::run, scan, Op<A>{},
           scratch(kernels::scan::scratch_bytes(scan, Op<A>{})).get());
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Scans<Gpu>)

}  // namespace cudacourse::ops
