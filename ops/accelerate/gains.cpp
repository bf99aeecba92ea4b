// The limits were read from the times of random calls on an H100 and an H200, and on a CPU with two
// cores. `make bench-accelerate` checks them. Torch's own weak spots set most of them.
#include "ops/accelerate/gains.h"

namespace cudacourse::ops {
namespace {

constexpr int64_t kKi = 1 << 10, kMi = 1 << 20;
constexpr int64_t kMostLevels = 16;  // of a quantile. With many, a sort is as good.

// Torch is slow on very many short rows, and where long lines leave most of the card idle.
bool scans_faster(const Work& work) {
  const int64_t size = work.x.numel(), length = work.length;
  if (!work.is_last) {
    return (length >= 2 * kKi && size >= 16 * kKi) ||
           (length >= 192 && size >= 128 * kKi && work.lines() <= 32 * kKi);
  }
  return (length <= 32 && work.lines() >= 32 * kKi) || length >= 16 * kKi ||
         (size >= 4 * kMi && (length <= 128 || length > kKi));
}

bool is_faster_on_gpu(Job job, const Work& work) {
  const at::Tensor& x = work.x;
  const int64_t size = x.numel(), length = work.length, lines = work.lines(), k = work.k;
  const bool has_dense_rows = x.stride(-1) == 1;
  switch (job) {
    case Job::kTopk:
      return x.element_size() > 1 && k <= 1000 && (work.is_last || length <= 128 * kKi) &&
             (size >= 512 * kKi || (length >= 8 * kKi && size >= 32 * kKi)) &&
             (k <= 128 || lines >= 16 || length >= 4 * kMi);
    case Job::kKthvalue:
      return x.element_size() > 1 && (length >= 16 * kKi || (length <= 32 && size >= 128 * kKi) ||
                                      (length >= 256 && size >= 2 * kMi));
    case Job::kMedian:
      return size >= kMi;
    case Job::kQuantile:
      return k <= kMostLevels;
    case Job::kScan:  // torch gives a single line to CUB
      return lines > 1 && scans_faster(work);
    case Job::kCummax:
      return scans_faster(work);
    case Job::kLogsumexp:
      return true;
    case Job::kVarMean:
      return lines > 1 && size >= 4 * kMi && work.is_last && has_dense_rows && length <= 8 * kKi &&
             (length <= 128 || size >= 8 * kMi);
    case Job::kArgmax:
      return size >= 4 * kMi && work.is_last && has_dense_rows && length <= 128;
    case Job::kBincount:
      return size >= 2 * kMi && has_dense_rows;
    case Job::kHistc:
      return size >= 6 * kMi && k <= 20000;
    case Job::kNonzero:
      return size >= 128 * kKi && x.is_contiguous();
    case Job::kMaskedSelect:
      return size >= 4 * kKi && has_dense_rows;
    case Job::kSegmentReduce:
      return size >= 2 * kMi && x.is_contiguous() &&
             (x.dim() == 1 || (length >= 512 * k && k * lines <= 16 * kKi));
    case Job::kIndexAdd:
      return size >= kMi && x.is_contiguous() && length == x.size(0) && length >= 4 * k &&
             length >= 32 * kKi;
  }
  return false;
}

bool is_faster_on_cpu(Job job, const Work& work) {
  const int64_t size = work.x.numel(), length = work.length;
  switch (job) {
    case Job::kKthvalue:
      return size >= 32 * kKi && length >= 256 && length <= 128 * kKi;
    case Job::kQuantile:
      return size >= 16 * kKi && length >= kKi && work.k <= kMostLevels;
    case Job::kVarMean:
      return size >= 16 * kKi && length >= 64;
    case Job::kHistc:
      return size >= 512 * kKi;
    default:
      return false;
  }
}

}  // namespace

bool is_faster(Job job, const Work& work) {
  return work.x.is_cuda() ? is_faster_on_gpu(job, work) : is_faster_on_cpu(job, work);
}

}  // namespace cudacourse::ops
