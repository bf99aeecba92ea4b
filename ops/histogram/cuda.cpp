// Histograms on CUDA.
#include "ops/common/cuda.h"

#include <ATen/Context.h>

#include "kernels/common/upload.h"
#include "ops/histogram/run.h"

namespace cudacourse::ops {
namespace {

using kernels::histogram::Binning;

class Gpu {
 public:
  explicit Gpu(const Tensor& input) : device_(input) {}

  Tensor place(const Tensor& edges) const {
    Tensor copy = device_.empty(edges.sizes(), edges.scalar_type());
    device_.launch(kernels::upload, edges.const_data_ptr(), edges.nbytes(),
                   copy.mutable_data_ptr());
    return copy;
  }

  template <class Rule>
  void histogram(const Binning& binning, const Rule& rule, const Tensor& out) const {
    const bool repeatable = at::globalContext().deterministicAlgorithms();
    const size_t bytes = kernels::histogram::histogram_scratch_bytes(binning, repeatable);
    const Tensor scratch = bytes > 0 ? device_.scratch(bytes) : Tensor();
    const kernels::histogram::Output output{
        out.mutable_data_ptr(), bytes > 0 ? scratch.mutable_data_ptr() : nullptr, repeatable};
    device_.launch(
        [&](cudaStream_t on) { return kernels::histogram::histogram(binning, rule, output, on); });
  }

  template <class Rule>
  void label(const Binning& binning, const Rule& rule, int32_t* out) const {
    device_.launch(
        [&](cudaStream_t on) { return kernels::histogram::label(binning, rule, out, on); });
  }

  void bin_lookup(const Binning& binning, kernels::Input table, void* out) const {
    device_.launch(kernels::histogram::bin_lookup, binning, table, out);
  }

  void find_range(const Binning& binning, double* bounds) const {
    device_.launch(kernels::histogram::find_range, binning, bounds);
  }

 private:
  OnDevice device_;
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  Histograms<Gpu>::implement(m);
}

}  // namespace cudacourse::ops
