// A prefix sum and a sort of every 32 elements. The lanes of a warp can read each other's
// registers, which saves a store, a load and two barriers at every step.
#include <numeric>

#include "kernels/scan/plan.h"
#include "lesson.cuh"

// These two give each lane the value of lane `from`.
struct ByMemory {
  static __device__ int read(int value, int from) {
    __shared__ int slots[kBlock];
    slots[threadIdx.x] = value;
    __syncwarp();
    value = slots[threadIdx.x / kWarp * kWarp + from];
    __syncwarp();
    return value;
  }
};

struct ByShuffle {
  static __device__ int read(int value, int from) { return __shfl_sync(kAllLanes, value, from); }
};

// After each step, a lane has the sum of twice as many elements.
template <class Lanes>
__global__ void prefix_sum(const int* x, int* out) {
  const int lane = threadIdx.x % kWarp;
  int sum = x[thread_index()];
  for (int reach = 1; reach < kWarp; reach *= 2) {
    const int earlier = Lanes::read(sum, max(lane - reach, 0));
    if (lane >= reach) sum += earlier;
  }
  out[thread_index()] = sum;
}

// Runs that rise and fall in turn merge into runs of twice the length. In each comparison, one lane
// of a pair keeps the lesser value and the other the greater.
template <class Lanes>
__global__ void bitonic_sort(const int* x, int* out) {
  const int lane = threadIdx.x % kWarp;
  int value = x[thread_index()];
  for (int run = 2; run <= kWarp; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      const int other = Lanes::read(value, lane ^ gap);
      const bool rising = (lane & run) == 0, is_first = (lane & gap) == 0;
      value = rising == is_first ? min(value, other) : max(value, other);
    }
  }
  out[thread_index()] = value;
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = side * side;
  const auto values = whole_numbers<int>(count, -999, 999);
  std::vector<int> sums(count), sorted = values;
  for (int i = 0; i < count; i += kWarp) {
    std::partial_sum(values.begin() + i, values.begin() + i + kWarp, sums.begin() + i);
    std::sort(sorted.begin() + i, sorted.begin() + i + kWarp);
  }
  const DeviceArray<int> x(values);
  const auto rung = [&](const Ladder<int>& ladder, const char* name, auto kernel) {
    ladder.climb(name, [&] { kernel<<<count / kBlock, kBlock>>>(x.data(), ladder.out.data()); });
  };

  const Ladder<int> summing("prefix sum", sums);
  rung(summing, "shared memory", prefix_sum<ByMemory>);
  rung(summing, "shuffles", prefix_sum<ByShuffle>);

  library::scan::Scan scan;
  scan.in[0] = {x.data(), library::DType::kInt32};
  scan.out[0] = {summing.out.data(), library::DType::kInt32};
  scan.lines = line<5>(count / kWarp, {kWarp, 0, 0, kWarp, 0});
  scan.length = kWarp;
  scan.strides = {1, 0, 0, 1, 0};
  using Launcher = library::scan::GpuScan<library::scan::RunningSum<int64_t>>;
  const library::scan::ScanPlan plan = Launcher::plan(scan);
  const DeviceArray<char> scratch(Launcher::scratch_bytes(scan, plan));
  summing.climb("cudacourse", [&] { check(Launcher::run(scan, plan, scratch.data(), nullptr)); });

  const Ladder<int> sorting("bitonic sort", sorted);
  rung(sorting, "shared memory", bitonic_sort<ByMemory>);
  rung(sorting, "shuffles", bitonic_sort<ByShuffle>);
}
