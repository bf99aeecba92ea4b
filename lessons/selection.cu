// Finding a median. Radix selection learns its digits from the first to the last, and never orders
// the other keys. These are not negative, so they compare as their bits do.
#include <cub/device/device_radix_sort.cuh>

#include "kernels/selection/plan.h"
#include "lesson.cuh"

constexpr int kKeyBits = 32;
constexpr int kLists = 2048;

// The state between passes. It stays on the device, so the host never waits for a pass.
struct Search {
  unsigned known;      // the median's digits so far, in their places
  int rank;            // of the median among the candidates: the keys that start with those digits
  int counts[kBlock];  // of the candidates, by their next digit

  // The last `open` bits are not known yet.
  __device__ bool is_candidate(unsigned key, int open) const {
    return uint64_t{key ^ known} >> open == 0;
  }
};

// Each block has a list of keys, with room for `share` of them.
struct Lists {
  unsigned* all;
  int* lengths;
  int share;

  __device__ unsigned* keys() const { return all + blockIdx.x * share; }
  __device__ int& length() const { return lengths[blockIdx.x]; }
};

__global__ void start(Search* search, int rank) {
  *search = {0, rank, {}};
}

// A histogram of the next `bits`, which each block first makes in shared memory.
__global__ void count_digits(Lists list, Search* search, int open, int bits) {
  __shared__ int own[kBlock];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < list.length(); i += kBlock) {
    const unsigned key = list.keys()[i];
    if (search->is_candidate(key, open)) atomicAdd(&own[(key >> (open - bits)) % (1 << bits)], 1);
  }
  __syncthreads();
  if (own[threadIdx.x] > 0) atomicAdd(&search->counts[threadIdx.x], own[threadIdx.x]);
}

// One thread walks through the counts until they cover the rank.
__global__ void pick_digit(Search* search, int open, int bits, unsigned* median) {
  unsigned digit = 0;
  int rank = search->rank;
  while (rank >= search->counts[digit]) rank -= search->counts[digit++];
  *median = search->known | digit << (open - bits);
  *search = {*median, rank, {}};
}

// With one list for all blocks, the queue at its length would cost more than the copy saves.
__global__ void copy_candidates(Lists list, const Search* search, int open, Lists kept) {
  __shared__ int length;
  if (threadIdx.x == 0) length = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < list.length(); i += kBlock) {
    const unsigned key = list.keys()[i];
    if (search->is_candidate(key, open)) kept.keys()[atomicAdd(&length, 1)] = key;
  }
  __syncthreads();
  if (threadIdx.x == 0) kept.length() = length;
}

void climb_sort(const Ladder<unsigned>& ladder, const unsigned* keys, int count, int rank) {
  const DeviceArray<unsigned> sorted(count);
  size_t bytes = 0;
  check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, keys, sorted.data(), count));
  const DeviceArray<char> scratch(bytes);
  ladder.climb("sort everything", [&] {
    check(cub::DeviceRadixSort::SortKeys(scratch.data(), bytes, keys, sorted.data(), count));
    check(cudaMemcpyAsync(ladder.out.data(), sorted.data() + rank, sizeof(unsigned),
                          cudaMemcpyDeviceToDevice));
  });
}

void climb_digits(const Ladder<unsigned>& ladder, unsigned* keys, int count, int rank) {
  const int share = count / kLists;
  const DeviceArray<int> lengths(std::vector(kLists, share)), kept_lengths(kLists);
  const DeviceArray<unsigned> kept(count);  // all keys could share their first digit
  const DeviceArray<Search> search(1);
  const auto select = [&](int bits, bool copies) {
    Lists list{keys, lengths.data(), share};
    start<<<1, 1>>>(search.data(), rank);
    for (int open = kKeyBits; open > 0; open -= bits) {
      if (copies && open == kKeyBits - bits) {
        const Lists candidates{kept.data(), kept_lengths.data(), share};
        copy_candidates<<<kLists, kBlock>>>(list, search.data(), open, candidates);
        list = candidates;
      }
      count_digits<<<kLists, kBlock>>>(list, search.data(), open, bits);
      pick_digit<<<1, 1>>>(search.data(), open, bits, ladder.out.data());
    }
  };
  ladder.climb("a bit in each pass", [&] { select(1, /*copies=*/false); });
  ladder.climb("a byte in each pass", [&] { select(8, /*copies=*/false); });
  ladder.climb("then only the candidates", [&] { select(8, /*copies=*/true); });
}

// The library's digits have up to 14 bits, and one launch takes all of its passes.
void climb_library(const Ladder<unsigned>& ladder, const unsigned* keys, int count, int rank) {
  library::selection::Selection s;
  s.x = {keys, library::DType::kInt32};
  s.along = line<1>(count, {1});
  s.coding = {s.x.dtype, count, /*descends=*/false};
  s.kind = library::selection::Kind::kRank;
  s.rank = rank;
  s.values = {ladder.out.data(), s.x.dtype};
  const library::selection::Plan plan = make_plan(s, library::current_card());
  const DeviceArray<char> scratch(plan.scratch_bytes);
  ladder.climb("cudacourse",
               [&] { check(library::selection::select(s, plan, scratch.data(), nullptr)); });
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = side * side, rank = (count - 1) / 2;
  std::vector<unsigned> values = whole_numbers<unsigned>(count, 1, INT32_MAX);
  const DeviceArray<unsigned> keys(values);
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  const Ladder<unsigned> ladder("median", {values[rank]});
  climb_sort(ladder, keys.data(), count, rank);
  climb_digits(ladder, keys.data(), count, rank);
  climb_library(ladder, keys.data(), count, rank);
}
