// Picks the tally for a histogram's weights. Float sums are merged in scratch memory at double
// precision or better, and then rounded once.
#pragma once

#include "kernels/histogram/scatter.cuh"

namespace cudacourse::kernels::histogram {

// These round the sums in out.scratch into out.cells.
cudaError_t round_sums(const Binning& binning, FloatSum tally, Output out, cudaStream_t stream);
cudaError_t round_sums(const Binning& binning, FixedPointSum tally, Output out,
                       cudaStream_t stream);

template <class Finder>
cudaError_t sum_batches(const Binning& binning, const typename Finder::Rule& rule, Output out,
                        cudaStream_t stream) {
  const auto pass = [&](auto tally, void* totals) {
    return scatter<WalkBatches, Finder>(binning, rule, tally, totals, stream);
  };
  if (binning.weights.data == nullptr) return pass(Count{}, out.cells);
  if (!binning.has_float_weights()) return pass(IntegerSum{}, out.cells);
  if (!out.repeatable) {
    CUDACOURSE_TRY(pass(FloatSum{}, out.scratch));
    return round_sums(binning, FloatSum{}, out, stream);
  }
  auto* exponents = reinterpret_cast<unsigned*>(static_cast<FixedPointSum::Limbs*>(out.scratch) +
                                                binning.cells());
  const int digits = 62 - std::bit_width<uint64_t>(binning.elements.count);
  const FixedPointSum tally{{}, exponents, digits};
  CUDACOURSE_TRY(pass(LargestExponent{}, exponents));
  CUDACOURSE_TRY(pass(tally, out.scratch));
  return round_sums(binning, tally, out, stream);
}

}  // namespace cudacourse::kernels::histogram
