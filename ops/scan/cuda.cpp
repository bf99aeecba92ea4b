// Scans on CUDA.
#include "ops/common/cuda.h"

#include <cudacourse/cudacourse.h>

#include "kernels/scan/plan.h"
#include "ops/scan/run.h"

namespace cudacourse::ops {
namespace {

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <template <class> class Op, class A>
  void run(const Check& /*check*/, ScanProblem& problem) const {
    using Launcher = kernels::scan::GpuScan<Op<A>>;
    kernels::scan::Scan& scan = problem.scan;
    auto& outs = problem.tensors.outs;
    const kernels::scan::ScanPlan plan = Launcher::plan(scan);
    // An output that is added up along the lines may first get several sums for each.
    std::array<Tensor, 3> parts;
    for (size_t n = 0; n < parts.size(); ++n) {
      if (!scan.is_summed[n] || plan.sums_of_a_line() == 1) continue;
      parts[n] = empty({plan.sums_of_a_line(), scan.lines.count}, outs[n].scalar_type());
      scan.out[n] = to_output(parts[n]);
    }
    launch(Launcher::run, scan, plan, scratch(Launcher::scratch_bytes(scan, plan)).get());
    for (size_t n = 0; n < parts.size(); ++n) {
      if (parts[n].defined()) outs[n].view(-1).copy_(cudacourse::sum(parts[n], 0));
    }
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Scans<Gpu>)

}  // namespace cudacourse::ops
