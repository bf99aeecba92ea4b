// Adding up an array. Each rung sends fewer values through slow memory than the one before.
#include <numeric>

#include "kernels/reduce/reduce.h"
#include "lesson.cuh"

// A dot product is a sum whose terms are products.
struct Terms {
  const float* a;
  const float* b;  // null for a plain sum

  __device__ float operator[](int i) const { return b == nullptr ? a[i] : a[i] * b[i]; }
};

// All threads queue for one address.
__global__ void one_atomic_each(Terms terms, float* total) {
  atomicAdd(total, terms[thread_index()]);
}

// One level of a tree, and a launch for each. Every level goes through global memory.
__global__ void add_halves(Terms terms, int half, float* sums) {
  const int i = thread_index();
  if (i < half) sums[i] = terms[i] + terms[i + half];
}

// A launch takes eight levels, which stay in shared memory with a barrier between them.
__global__ void shared_tree(Terms terms, int count, float* totals) {
  __shared__ float sums[kBlock];
  sums[threadIdx.x] = thread_index() < count ? terms[thread_index()] : 0;
  for (int half = kBlock / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) totals[blockIdx.x] = sums[0];
}

// A thread first adds many terms in a register. A warp's tree needs no memory and no barrier.
__global__ void warp_shuffles(Terms terms, int count, float* total) {
  float sum = 0;
  for (int i = thread_index(); i < count; i += thread_count()) sum += terms[i];
  for (int half = kWarp / 2; half > 0; half /= 2) sum += __shfl_down_sync(kAllLanes, sum, half);
  if (threadIdx.x % kWarp == 0) atomicAdd(total, sum);
}

// The library loads 16 bytes at a time. A further pass replaces the atomics, so the order is fixed.
template <class Op>
void in_passes(Terms terms, int count, float* scratch, float* total) {
  using Launcher = library::reduce::GpuReduction<Op>;
  library::reduce::ReducePass pass;
  constexpr auto kFloat = library::DType::kFloat32;
  pass.in = {{{terms.a, kFloat}, {terms.b, kFloat}}};
  pass.results[0] = {total, kFloat};
  pass.length = count;
  do {
    pass.strides = {1, pass.in[1].data == nullptr ? 0 : 1, 0, 0};
    pass.tile_length = Launcher::tile_length(pass);
    pass.values = pass.tiles() > 1 ? scratch : nullptr;
    pass.strides[library::reduce::ReducePass::kOut] = pass.tiles() > 1 ? 1 : 0;
    check(Launcher::run(pass, Op{}, nullptr));
    pass.in = {{{scratch, kFloat}}};
    pass.merges = true;
    pass.length = pass.tiles();
    scratch += library::round_up(pass.length, kWarp);
  } while (pass.values != nullptr);
}

template <class Op>
void climb(const char* title, Terms terms, int count, float expected) {
  const Ladder<float> ladder(title, {expected});
  const DeviceArray<float> scratch(count / 2);
  float* total = ladder.out.data();
  ladder.climb("one atomic each", [&] {
    ladder.out.fill_bytes(0);
    one_atomic_each<<<count / kBlock, kBlock>>>(terms, total);
  });
  ladder.climb("tree in global memory", [&] {
    Terms level = terms;
    for (int half = count / 2; half > 0; half /= 2) {
      add_halves<<<library::ceil_div(half, kBlock), kBlock>>>(level, half,
                                                              half > 1 ? scratch.data() : total);
      level = {scratch.data(), nullptr};
    }
  });
  ladder.climb("tree in shared memory", [&] {
    Terms level = terms;
    float* totals = scratch.data();
    for (int left = count; left > 1;) {
      const int blocks = library::ceil_div(left, kBlock);
      shared_tree<<<blocks, kBlock>>>(level, left, blocks > 1 ? totals : total);
      level = {totals, nullptr};
      totals += blocks;
      left = blocks;
    }
  });
  ladder.climb("warp shuffles", [&] {
    ladder.out.fill_bytes(0);
    warp_shuffles<<<many_blocks(), kBlock>>>(terms, count, total);
  });
  ladder.climb("cudacourse", [&] { in_passes<Op>(terms, count, scratch.data(), total); });
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = side * side;
  const auto a = whole_numbers<float>(count, -2, 2), b = whole_numbers<float>(count, -2, 2);
  const DeviceArray<float> left(a), right(b);
  climb<library::reduce::Summation<float>>("sum", {left.data(), nullptr}, count,
                                           std::accumulate(a.begin(), a.end(), 0.0F));
  climb<library::reduce::DotProduct<float>>(
      "dot product", {left.data(), right.data()}, count,
      std::inner_product(a.begin(), a.end(), b.begin(), 0.0F));
}
