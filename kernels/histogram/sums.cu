// The last kernel of a float sum: one thread to a bin rounds it to the dtype of the weights.
#include "kernels/histogram/sums.cuh"

namespace cudacourse::kernels::histogram {
namespace {

template <class Tally>
__global__ void round_cells(Tally tally, Output out, int64_t cells, DType dtype) {
  const int64_t cell = global_thread();
  if (cell >= cells) return;
  const auto total = static_cast<const typename Tally::Total*>(out.scratch)[cell];
  Types::store(out.cells, dtype, cell, tally.value(total, cell));
}

template <class Tally>
cudaError_t launch_rounding(const Binning& binning, Tally tally, Output out, cudaStream_t stream) {
  return launch(round_cells<Tally>, thread_for_each(binning.cells()), stream, tally, out,
                binning.cells(), binning.weights.dtype);
}

}  // namespace

size_t histogram_scratch_bytes(const Binning& binning, bool repeatable) {
  if (!binning.has_float_weights()) return 0;
  const size_t fixed_point = sizeof(FixedPointSum::Total) + sizeof(LargestExponent::Total);
  return binning.cells() * (repeatable ? fixed_point : sizeof(FloatSum::Total));
}

cudaError_t round_sums(const Binning& binning, FloatSum tally, Output out, cudaStream_t stream) {
  return launch_rounding(binning, tally, out, stream);
}

cudaError_t round_sums(const Binning& binning, FixedPointSum tally, Output out,
                       cudaStream_t stream) {
  return launch_rounding(binning, tally, out, stream);
}

}  // namespace cudacourse::kernels::histogram
