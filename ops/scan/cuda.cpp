// Scans on CUDA.
#include "ops/common/cuda.h"

#include "ops/scan/scan.h"

namespace cudacourse::ops {
namespace {

struct Gpu {
  template <template <class> class Op, class A>
  static void run(const ScanProblem& problem) {
    using Launcher = kernels::scan::GpuScan<Op<A>>;
    const OnDevice device(problem.tensors.out);
    const size_t bytes = Launcher::scratch_bytes(problem.scan);
    const Tensor scratch = bytes > 0 ? device.scratch(bytes) : Tensor();
    device.launch(Launcher::run, problem.scan, bytes > 0 ? scratch.mutable_data_ptr() : nullptr);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  Scans<Gpu>::implement(m);
}

}  // namespace cudacourse::ops
