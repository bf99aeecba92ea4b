// Turns a scan's offsets into the bits of its Segments.
#include "kernels/common/launch.cuh"
#include "kernels/scan/scan.h"
// After the others, as it asks.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::scan {
namespace {

__global__ void mark_each_offset(const __grid_constant__ Scan scan, uint32_t* starts) {
  const int64_t i = global_thread();
  if (i >= scan.offsets.count) return;
  const bool in_order = i == 0 || scan.offsets[i - 1] <= scan.offsets[i];
  assert(in_order && "cudacourse: offsets must ascend");
  const int64_t position = scan.boundary(i);
  if (within(position, scan.length)) atomicOr(starts + position / 32, 1U << position % 32);
}

}  // namespace

cudaError_t mark_segments(const Scan& scan, uint32_t* starts, cudaStream_t stream) {
  return launch(mark_each_offset, thread_for_each(scan.offsets.count), stream, scan, starts);
}

}  // namespace cudacourse::kernels::scan
