// What an element can receive from its bin, on the CPU or the GPU: the bin's number, or its entry
// in a table with the shape of the histograms.
#pragma once

#include "kernels/histogram/histogram.h"

namespace cudacourse::kernels::histogram {

struct TakeBin {
  CUDACOURSE_HOST_DEVICE int32_t operator()(const Binning& /*binning*/,
                                            const Binning::Start& /*start*/, int bin) const {
    return bin;
  }
};

template <class T>
struct TakeEntry {
  const T* table;
  CUDACOURSE_HOST_DEVICE T operator()(const Binning& binning, const Binning::Start& start,
                                      int64_t bin) const {
    return within(bin, binning.bins) ? table[binning.cell(start, bin)] : cast<T>(0);
  }
};

}  // namespace cudacourse::kernels::histogram
