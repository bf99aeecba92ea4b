// Histograms with bins of equal width, with the kernel of scatter.cuh.
#include "kernels/histogram/gather.cuh"
#include "kernels/histogram/sums.cuh"

namespace cudacourse::kernels::histogram {

cudaError_t histogram(const Binning& binning, const Range& rule, Output out, cudaStream_t stream) {
  if (!counts_in_packs(current_card(), binning)) {
    return with_wide_key(binning.x.dtype, [&]<class Key>() {
      return sum_batches<RangeFinder<Types, Key>>(binning, rule, out, stream);
    });
  }
  return Types::all(binning.x.dtype, [&]<class T>() {
    return scatter<WalkPacks<T>, RangeFinder<Types, KeyOf<T>>>(binning, rule, Count{}, out.cells,
                                                               stream);
  });
}

cudaError_t label(const Binning& binning, const Range& rule, int32_t* out, cudaStream_t stream) {
  return with_wide_key(binning.x.dtype, [&]<class Key>() {
    return gather<RangeFinder<Types, Key>>(binning, rule, TakeBin{}, out, stream);
  });
}

}  // namespace cudacourse::kernels::histogram
