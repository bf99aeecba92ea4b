// Histograms on CUDA.
#include "ops/common/cuda.h"

#include <ATen/Context.h>

#include "ops/histogram/run.h"

namespace cudacourse::ops {
namespace {

using kernels::histogram::Binning;

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  template <class Rule>
  void histogram(const Binning& binning, const Rule& rule, const Tensor& out) const {
    const bool repeatable = at::globalContext().deterministicAlgorithms();
    const auto memory = scratch(kernels::histogram::histogram_scratch_bytes(binning, repeatable));
    const kernels::histogram::Output output{out.mutable_data_ptr(), memory.get(), repeatable};
    launch(
        [&](cudaStream_t on) { return kernels::histogram::histogram(binning, rule, output, on); });
  }

  template <class Rule>
  void label(const Binning& binning, const Rule& rule, int32_t* out) const {
    launch([&](cudaStream_t on) { return kernels::histogram::label(binning, rule, out, on); });
  }

  void bin_lookup(const Binning& binning, kernels::Input table, void* out) const {
    launch(kernels::histogram::bin_lookup, binning, table, out);
  }

  void find_range(const Binning& binning, double* bounds) const {
    launch(kernels::histogram::find_range, binning, bounds);
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Histograms<Gpu>)

}  // namespace cudacourse::ops
