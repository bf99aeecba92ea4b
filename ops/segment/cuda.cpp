// Segments on CUDA. Its kernels check the offsets and the order as they read them.
#include "ops/common/cuda.h"

#include "ops/segment/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::segment;

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <class Term, class Op>
  void reduce(const Check& /*check*/, const Problem& problem, const Op& op) const {
    using Launcher = GpuSegmentReduction<Op, Term>;
    launch(Launcher::run, problem, op, scratch(Launcher::scratch_bytes(problem)).get());
  }

  template <class Formula>
  void spread(const Check& /*check*/, const Problem& problem, const Formula& formula) const {
    launch(spread_segments<Formula>, problem, formula);
  }

  template <class A>
  bool try_fused_softmax(const Problem& reduction, const Problem& spread, bool is_log) const {
    using Launcher = GpuSegmentSoftmax<A>;
    if (!Launcher::takes(spread)) return false;
    launch(Launcher::run, reduction, spread, is_log,
           scratch(Launcher::scratch_bytes(spread)).get());
    return true;
  }

  void dot_rows(const RowDots& dots) const { launch(kernels::segment::dot_rows, dots); }
};

}  // namespace

void softmax_segments(const OnGpu& /*device*/, const SegmentSoftmax& call) {
  Segmented<Gpu>::softmax(call);
}

CUDACOURSE_BIND(CUDA, Segmented<Gpu>)

}  // namespace cudacourse::ops
