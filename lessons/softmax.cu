// The softmax of each row: exp(x - peak) over the sum of those. Without the row's peak, exp would
// overflow. A block takes a row, and each rung reads it less often than the one before.
#include <numeric>

#include "kernels/spread/spread.h"
#include "lesson.cuh"

constexpr int kRow = 4096;
constexpr int kEach = kRow / kBlock;  // the elements of a thread
// About 50 roundings of the largest result, which is near 1/300.
constexpr double kTolerance = 1e-8;

// The greatest of some elements, and their sum of exp(x - peak). A single x has {x, 1}.
struct Total {
  float peak;
  float sum;

  __device__ float share_of(float x) const { return expf(x - peak) / sum; }
};

// The online softmax: a sum can move to a higher peak, so it need not wait for the final one.
__device__ Total merge(Total a, Total b) {
  const Total high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
  return {high.peak, high.sum + low.sum * expf(low.peak - high.peak)};
}

// Where this thread's element k is.
__device__ int place(int k) {
  return blockIdx.x * kRow + k * kBlock + threadIdx.x;
}

// Joins `term(k)` of all elements in the row, and gives every thread the result.
template <class T, class Term, class Join>
__device__ T over_row(Term term, Join join) {
  __shared__ T tree[kBlock];
  T own = term(0);
#pragma unroll
  for (int k = 1; k < kEach; ++k) own = join(own, term(k));
  tree[threadIdx.x] = own;
  for (int half = kBlock / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tree[threadIdx.x] = join(tree[threadIdx.x], tree[threadIdx.x + half]);
  }
  __syncthreads();
  return tree[0];
}

__global__ void find_peaks(const float* x, Total* totals) {
  const float peak = over_row<float>([&](int k) { return x[place(k)]; },
                                     [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) totals[blockIdx.x].peak = peak;
}

__global__ void find_sums(const float* x, Total* totals) {
  const float peak = totals[blockIdx.x].peak;
  const float sum = over_row<float>([&](int k) { return expf(x[place(k)] - peak); }, std::plus());
  if (threadIdx.x == 0) totals[blockIdx.x].sum = sum;
}

__global__ void find_both(const float* x, Total* totals) {
  const Total total = over_row<Total>([&](int k) { return Total{x[place(k)], 1}; }, merge);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

__global__ void normalise(const float* x, const Total* totals, float* out) {
  const Total total = totals[blockIdx.x];
  for (int k = 0; k < kEach; ++k) out[place(k)] = total.share_of(x[place(k)]);
}

// A row that fits in a block's registers can wait there for its total.
__global__ void held_in_registers(const float* x, float* out) {
  float held[kEach];
  for (int k = 0; k < kEach; ++k) held[k] = x[place(k)];
  const Total total = over_row<Total>([&](int k) { return Total{held[k], 1}; }, merge);
  for (int k = 0; k < kEach; ++k) out[place(k)] = total.share_of(held[k]);
}

std::vector<float> softmax_on_host(std::vector<float> x) {
  for (auto row = x.begin(); row != x.end(); row += kRow) {
    const double sum = std::accumulate(
        row, row + kRow, 0.0, [](double before, double value) { return before + std::exp(value); });
    std::transform(row, row + kRow, row, [&](double value) { return std::exp(value) / sum; });
  }
  return x;
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), rows = side * side / kRow;
  const auto values = whole_numbers<float>(side * side, 80, 100);  // exp(89) is no float
  const DeviceArray<float> x(values);
  const DeviceArray<Total> totals(rows);
  const Ladder<float> ladder("rows of 4,096", softmax_on_host(values));
  float* out = ladder.out.data();
  const auto rung = [&](const char* name, const std::function<void()>& run) {
    totals.fill_bytes(0xff);  // so that the last rung's cannot pass for this one's
    ladder.climb(name, run, {.tolerance = kTolerance});
  };

  rung("three reads", [&] {
    find_peaks<<<rows, kBlock>>>(x.data(), totals.data());
    find_sums<<<rows, kBlock>>>(x.data(), totals.data());
    normalise<<<rows, kBlock>>>(x.data(), totals.data(), out);
  });
  rung("online, two reads", [&] {
    find_both<<<rows, kBlock>>>(x.data(), totals.data());
    normalise<<<rows, kBlock>>>(x.data(), totals.data(), out);
  });
  rung("in registers, one read", [&] { held_in_registers<<<rows, kBlock>>>(x.data(), out); });

  // The library holds a row in shared memory, and a long one in that of a cluster of blocks.
  using Softmax = library::spread::Softmax<float>;
  library::spread::Spread s;
  s.in[0] = {x.data(), library::DType::kFloat32};
  s.out = {out, library::DType::kFloat32};
  s.reduces = true;
  s.lines = line<s.kGiven + s.kMostGiven>(rows, {kRow, 0, kRow});
  s.length = kRow;
  s.strides = {1, 0, 1};
  rung("cudacourse", [&] { check(library::spread::GpuSpread<Softmax>::run(s, {}, nullptr)); });
}
