// Picks the tally for a histogram's weights. Float sums are added up in scratch memory at double
// precision or better, and a last kernel rounds them once.
#pragma once

#include "kernels/histogram/scatter.cuh"

namespace cudacourse::kernels::histogram {

// A thread for each cell rounds its sum in out.scratch to `dtype`, the weights'.
template <class Tally>
__global__ void round_cells(Tally tally, Output out, int64_t cells, DType dtype) {
  const int64_t cell = global_thread();
  if (cell >= cells) return;
  const auto total = static_cast<const typename Tally::Total*>(out.scratch)[cell];
  Types::store(out.cells, dtype, cell, tally.value(total, cell));
}

// The general case: any layout, and any weights.
template <class Finder>
cudaError_t sum_batches(const Binning& binning, const typename Finder::Rule& rule, Output out,
                        cudaStream_t stream) {
  const auto pass = [&](auto tally, void* totals) {
    return scatter<WalkBatches, Finder>(binning, rule, tally, totals, stream);
  };
  const auto float_pass = [&]<class Tally>(Tally tally) {
    CUDACOURSE_TRY(pass(tally, out.scratch));
    return launch(round_cells<Tally>, thread_for_each(binning.cells()), stream, tally, out,
                  binning.cells(), binning.weights.dtype);
  };
  if (binning.weights.data == nullptr) return pass(Count{}, out.cells);
  if (!binning.has_float_weights()) return pass(IntegerSum{}, out.cells);
  if (!out.repeatable) return float_pass(FloatSum{});

  // The scratch has the sums of all cells, and then their exponents.
  static_assert(sizeof(FixedPointSum::Total) + sizeof(LargestExponent::Total) == kRepeatableBytes);
  auto* exponents = reinterpret_cast<unsigned*>(static_cast<FixedPointSum::Limbs*>(out.scratch) +
                                                binning.cells());
  CUDACOURSE_TRY(pass(LargestExponent{}, exponents));
  return float_pass(FixedPointSum{{}, exponents, fixed_point_digits(binning)});
}

}  // namespace cudacourse::kernels::histogram
