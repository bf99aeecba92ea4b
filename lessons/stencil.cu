// A window of seven taps along a line, with zeros beyond its ends. Seven outputs read each input.
#include "library_stencil.cuh"

constexpr int kRadius = 3;
constexpr int kTaps = 2 * kRadius + 1;

// When all lanes read the same address, constant memory costs no load.
__constant__ float constant_weights[kTaps];

__host__ __device__ float element(const float* x, int i, int count) {
  return 0 <= i && i < count ? x[i] : 0;
}

// Only the cache saves the six repeated reads.
__global__ void from_global(const float* x, int count, const float* weights, float* out) {
  const int i = thread_index();
  float sum = 0;
  for (int k = 0; k < kTaps; ++k) sum += weights[k] * element(x, i + k - kRadius, count);
  out[i] = sum;
}

// A block loads its elements once, with a halo of kRadius more on each side.
template <bool kConstantWeights>
__global__ void from_shared(const float* x, int count, const float* weights, float* out) {
  __shared__ float tile[kBlock + 2 * kRadius];
  const int first = blockIdx.x * kBlock;
  for (int j = threadIdx.x; j < kBlock + 2 * kRadius; j += kBlock) {
    tile[j] = element(x, first + j - kRadius, count);
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < kTaps; ++k) {
    sum += (kConstantWeights ? constant_weights[k] : weights[k]) * tile[threadIdx.x + k];
  }
  out[thread_index()] = sum;
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv), count = side * side;
  const auto values = whole_numbers<float>(count, -9, 9), taps = whole_numbers<float>(kTaps, 1, 9);
  std::vector<float> expected(count);
  for (int i = 0; i < count; ++i) {
    for (int k = 0; k < kTaps; ++k)
      expected[i] += taps[k] * element(values.data(), i + k - kRadius, count);
  }
  const DeviceArray<float> x(values), weights(taps);
  check(cudaMemcpyToSymbol(constant_weights, taps.data(), weights.bytes()));

  const Ladder<float> ladder("seven taps", expected);
  const auto rung = [&](const char* name, auto kernel) {
    ladder.climb(name, [&] {
      kernel<<<count / kBlock, kBlock>>>(x.data(), count, weights.data(), ladder.out.data());
    });
  };
  rung("global memory", from_global);
  rung("shared tile with a halo", from_shared<false>);
  rung("weights in constant memory", from_shared<true>);
  climb_library_stencil(ladder, x.data(), taps, {},
                        centred_axis(count, kTaps, library::Boundary::kConstant));
}
