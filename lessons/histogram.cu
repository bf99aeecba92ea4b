// Counting bytes. Atomics on one address take turns, so each rung has more copies of the counters.
#include "kernels/histogram/histogram.h"

#include "lesson.cuh"

constexpr int kBins = 256;
using Count = unsigned long long;

__global__ void global_atomics(const uint8_t* bytes, int count, Count* counts) {
  for (int i = thread_index(); i < count; i += thread_count())
    atomicAdd(&counts[bytes[i]], Count{1});
}

// A block counts by itself, and adds each of its bins to the result once.
__global__ void shared_atomics(const uint8_t* bytes, int count, Count* counts) {
  __shared__ unsigned own[kBins];
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = thread_index(); i < count; i += thread_count()) atomicAdd(&own[bytes[i]], 1U);
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x)
    atomicAdd(&counts[bin], Count{own[bin]});
}

void climb(const char* title, const std::vector<uint8_t>& values) {
  const int count = values.size();
  std::vector<Count> expected(kBins);
  for (const uint8_t value : values) ++expected[value];
  const DeviceArray<uint8_t> bytes(values);
  const Ladder<Count> ladder(title, expected);

  ladder.climb("global atomics", [&] {
    ladder.out.fill_bytes(0);
    global_atomics<<<many_blocks(), kBlock>>>(bytes.data(), count, ladder.out.data());
  });
  ladder.climb("shared atomics", [&] {
    ladder.out.fill_bytes(0);
    shared_atomics<<<many_blocks(), kBlock>>>(bytes.data(), count, ladder.out.data());
  });

  // The library loads 16 bytes at a time, and gives each lane counters in a bank of its own.
  library::histogram::Binning binning;
  binning.x = {bytes.data(), library::DType::kUInt8};
  binning.bins = kBins;
  binning.elements = line<2>(count, {1, 0});
  const DeviceArray<char> scratch(library::histogram::histogram_scratch_bytes(binning, false));
  ladder.climb("cudacourse", [&] {
    check(library::histogram::histogram(binning, library::histogram::Labels{},
                                        {ladder.out.data(), scratch.data()}, nullptr));
  });
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = 4 * side * side;
  climb("uniform bytes", whole_numbers<uint8_t>(count, 0, kBins - 1));
  climb("four values", whole_numbers<uint8_t>(count, 0, 3));
}
