// Keeping the elements that are not zero. Each needs a place in the result that no other takes.
#include "kernels/compact/compact.h"
#include "lesson.cuh"

// Whoever comes first gets the next place, so the order changes from run to run.
__global__ void atomic_counter(const int* x, int* next, int* out) {
  const int value = x[thread_index()];
  if (value != 0) out[atomicAdd(next, 1)] = value;
}

__device__ int lanes_before(unsigned votes) {
  return __popc(votes & ((1U << threadIdx.x % kWarp) - 1));
}

// A warp votes, and its first lane takes the places for all. nvcc often does this by itself.
__global__ void warp_aggregated(const int* x, int* next, int* out) {
  const int value = x[thread_index()];
  const unsigned votes = __ballot_sync(kAllLanes, value != 0);
  const int taken = threadIdx.x % kWarp == 0 ? atomicAdd(next, __popc(votes)) : 0;
  const int first = __shfl_sync(kAllLanes, taken, 0);
  if (value != 0) out[first + lanes_before(votes)] = value;
}

// To keep the order, a block must know how many come before it. So count, scan, and read again.
__global__ void count_blocks(const int* x, int* counts) {
  const int kept = __syncthreads_count(x[thread_index()] != 0);
  if (threadIdx.x == 0) counts[blockIdx.x] = kept;
}

// One block, in which each thread has a run of the counts.
__global__ void counts_to_starts(int* counts, int blocks) {
  __shared__ int totals[kBlock];
  const int run = (blocks + kBlock - 1) / kBlock;
  const int begin = threadIdx.x * run, end = min(begin + run, blocks);
  int total = 0;
  for (int i = begin; i < end; ++i) total += counts[i];
  totals[threadIdx.x] = total;
  __syncthreads();
  int start = 0;
  for (int t = 0; t < threadIdx.x; ++t) start += totals[t];
  for (int i = begin; i < end; ++i) {
    const int kept = counts[i];
    counts[i] = start;
    start += kept;
  }
}

__global__ void place_in_order(const int* x, const int* starts, int* out) {
  __shared__ int kept[kWarps];
  const int value = x[thread_index()], warp = threadIdx.x / kWarp;
  const unsigned votes = __ballot_sync(kAllLanes, value != 0);
  if (threadIdx.x % kWarp == 0) kept[warp] = __popc(votes);
  __syncthreads();
  int place = starts[blockIdx.x] + lanes_before(votes);
  for (int w = 0; w < warp; ++w) place += kept[w];
  if (value != 0) out[place] = value;
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = side * side, blocks = count / kBlock;
  std::vector<int> values = whole_numbers<int>(count, -999, 999), expected;
  for (int& value : values) {
    if (value < 0) value = 0;
    if (value != 0) expected.push_back(value);
  }
  const DeviceArray<int> x(values), next(1), counts(blocks);
  const Ladder<int> ladder("keep half", expected);
  int* out = ladder.out.data();

  const auto unordered = [&](const char* name, auto kernel) {
    const auto run = [&] {
      next.fill_bytes(0);
      kernel<<<blocks, kBlock>>>(x.data(), next.data(), out);
    };
    ladder.climb(name, run, {.any_order = true});
  };
  unordered("atomic counter", atomic_counter);
  unordered("warp-aggregated", warp_aggregated);
  ladder.climb("ordered", [&] {
    count_blocks<<<blocks, kBlock>>>(x.data(), counts.data());
    counts_to_starts<<<1, kBlock>>>(counts.data(), blocks);
    place_in_order<<<blocks, kBlock>>>(x.data(), counts.data(), out);
  });

  // The library has the same three steps, with tiles of 8,192 and 16-byte loads.
  const library::compact::Elements elements{x.data(), sizeof(int), line<1>(count, {1})};
  const DeviceArray<char> scratch(
      library::compact::Marks(elements, library::compact::Stash::kYes, nullptr).scratch_bytes);
  const library::compact::Marks marks(elements, library::compact::Stash::kYes, scratch.data());
  ladder.climb("cudacourse", [&] {
    check(library::compact::mark(elements, library::compact::AnyCriterion{}, marks, nullptr,
                                 nullptr));
    check(library::compact::gather(marks, elements, out, nullptr));
  });
}
