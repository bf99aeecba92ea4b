// CUB's device algorithms behind a C interface, for cub.py. As in CUB, a call with null scratch
// only reports how much scratch it needs.
#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#if __has_include(<cub/device/device_topk.cuh>)
#include <cub/device/device_topk.cuh>
#define HAS_TOPK
#endif

struct Above {
  float limit;
  __device__ bool operator()(float value) const { return value > limit; }
};

extern "C" {

int cub_version() {
  return CUB_VERSION;
}

int cub_sum(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x, float* out) {
  return cub::DeviceReduce::Sum(scratch, *bytes, x, out, n, stream);
}

int cub_argmax(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x,
               int64_t* index, float* value) {
  return cub::DeviceReduce::ArgMax(scratch, *bytes, x, value, index, n, stream);
}

int cub_cumsum(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x,
               float* out) {
  return cub::DeviceScan::InclusiveSum(scratch, *bytes, x, out, n, stream);
}

int cub_cumsum_int64(void* scratch, size_t* bytes, cudaStream_t stream, int n, const int64_t* x,
                     int64_t* out) {
  return cub::DeviceScan::InclusiveSum(scratch, *bytes, x, out, n, stream);
}

int cub_histogram(void* scratch, size_t* bytes, cudaStream_t stream, int n, const uint8_t* x,
                  int* counts) {
  return cub::DeviceHistogram::HistogramEven(scratch, *bytes, x, counts, 257, 0, 256, n, stream);
}

int cub_histogram_int64(void* scratch, size_t* bytes, cudaStream_t stream, int n, const int64_t* x,
                        int* counts, int bins) {
  return cub::DeviceHistogram::HistogramEven(scratch, *bytes, x, counts, bins + 1, int64_t{0},
                                             int64_t{bins}, n, stream);
}

int cub_histc(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x, int* counts,
              int bins, int reach) {
  const float high = reach;
  return cub::DeviceHistogram::HistogramEven(scratch, *bytes, x, counts, bins + 1, -high, high, n,
                                             stream);
}

int cub_histogram_edges(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x,
                        int* counts, const float* edges, int bins) {
  return cub::DeviceHistogram::HistogramRange(scratch, *bytes, x, counts, bins + 1, edges, n,
                                              stream);
}

int cub_select(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x,
               const bool* mask, float* out, int* count) {
  return cub::DeviceSelect::Flagged(scratch, *bytes, x, mask, out, count, n, stream);
}

int cub_select_above(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x,
                     int limit, float* out, int* count) {
  return cub::DeviceSelect::If(scratch, *bytes, x, out, count, n, Above{1.F * limit}, stream);
}

int cub_nonzero(void* scratch, size_t* bytes, cudaStream_t stream, int n, const bool* mask,
                int64_t* out, int* count) {
  return cub::DeviceSelect::Flagged(scratch, *bytes, thrust::counting_iterator<int>(0), mask, out,
                                    count, n, stream);
}

#ifdef HAS_TOPK
// Its results come in no order, and it may take any of equal values.
int cub_topk(void* scratch, size_t* bytes, cudaStream_t stream, int n, const float* x, int k,
             float* values, int64_t* indices) {
  namespace execution = cuda::execution;
  const auto any_order = execution::require(execution::determinism::not_guaranteed,
                                            execution::output_ordering::unsorted);
  return cub::DeviceTopK::MaxPairs(scratch, *bytes, x, values,
                                   thrust::counting_iterator<int64_t>(0), indices, n, k,
                                   cuda::std::execution::env{cuda::stream_ref(stream), any_order});
}
#endif
}
