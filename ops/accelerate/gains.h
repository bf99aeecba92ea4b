// Where our kernels are measurably faster than torch's.
#pragma once

#include <ATen/core/Tensor.h>

namespace cudacourse::ops {

// An input, seen as the lines that an operator works along.
struct Work {
  const at::Tensor& x;
  int64_t length = 1;   // of a line
  bool is_last = true;  // whether lines run along the last dimensions
  int64_t k = 1;        // the results of a line, where the caller chooses how many

  int64_t lines() const { return x.numel() / length; }
};

enum class Job : uint8_t {
  kTopk,
  kKthvalue,
  kMedian,
  kQuantile,
  kScan,
  kCummax,
  kLogsumexp,
  kVarMean,
  kArgmax,
  kBincount,
  kHistc,
  kNonzero,
  kMaskedSelect,
  kSegmentReduce,
  kIndexAdd,
};

bool is_faster(Job job, const Work& work);

}  // namespace cudacourse::ops
