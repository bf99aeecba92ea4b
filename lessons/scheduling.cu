// How threads meet the hardware: what the device holds, which thread takes which pixel, and how
// many warps it takes to hide the latency of memory.
#include <fstream>

#include "lesson.cuh"

void describe_device() {
  const cudaDeviceProp p = properties();
  std::printf("card: %s\n", p.name);
  std::printf("compute capability %d.%d, %zu MiB of memory, %d MiB of L2\n", p.major, p.minor,
              p.totalGlobalMem >> 20, p.l2CacheSize >> 20);
  std::printf(
      "%d multiprocessors, each with %d warps, %d blocks, %d registers and %zu KiB shared\n",
      p.multiProcessorCount, p.maxThreadsPerMultiProcessor / kWarp, p.maxBlocksPerMultiProcessor,
      p.regsPerMultiprocessor, p.sharedMemPerMultiprocessor >> 10);
}

// From 0 to 254.
__host__ __device__ uint8_t ripple_at(int x, int y, int side) {
  const float rings = 48 * hypotf(x - side / 2, y - side / 3) / side;
  return 127 + 127 * cosf(2 * rings) / (1 + rings / 8);
}

// A warp is 32 threads that are consecutive in x. Those should take neighbours in memory.
template <bool kAlongRows>
__global__ void ripple(int side, uint8_t* image) {
  const int fast = blockIdx.x * blockDim.x + threadIdx.x,
            slow = blockIdx.y * blockDim.y + threadIdx.y;
  const int x = kAlongRows ? fast : slow, y = kAlongRows ? slow : fast;
  image[y * side + x] = ripple_at(x, y, side);
}

void draw_ripple(int side) {
  std::vector<uint8_t> expected(side * side);
  for (int i = 0; i < side * side; ++i) expected[i] = ripple_at(i % side, i / side, side);
  const dim3 block(kWarp, kWarps), grid(side / block.x, side / block.y);
  const Ladder<uint8_t> ladder("ripple", expected);
  const auto rung = [&](const char* name, auto kernel) {
    ladder.climb(name, [&] { kernel<<<grid, block>>>(side, ladder.out.data()); }, {.tolerance = 1});
  };
  rung("warps down columns", ripple<false>);
  rung("warps along rows", ripple<true>);

  const std::vector<uint8_t> pixels = ladder.out.read();
  std::ofstream file("ripple.pgm", std::ios::binary);
  file << "P5 " << side << ' ' << side << " 255\n";
  file.write(reinterpret_cast<const char*>(pixels.data()), pixels.size());
  if (!file.flush()) fail("cannot write ripple.pgm");
}

// A warp has one load in flight, and stalls on it. Only other warps can fill that time.
__global__ void copy_one_by_one(const int4* x, int count, int4* out) {
#pragma unroll 1
  for (int i = thread_index(); i < count; i += thread_count()) out[i] = x[i];
}

void hide_latency(int count) {
  const cudaDeviceProp p = properties();
  const auto values = whole_numbers<int>(count, 0, 1 << 30);
  const DeviceArray<int> x(values);
  const auto rung = [&](const Ladder<int>& ladder, int blocks, int warps) {
    ladder.climb(std::to_string(blocks) + " x " + std::to_string(warps) + " warps", [&] {
      copy_one_by_one<<<blocks * p.multiProcessorCount, warps * kWarp>>>(
          reinterpret_cast<const int4*>(x.data()), count / 4,
          reinterpret_cast<int4*>(ladder.out.data()));
    });
  };
  const Ladder<int> by_warps("one block on each multiprocessor", values);
  for (int warps = 1; warps <= 32; warps *= 2) rung(by_warps, 1, warps);
  const Ladder<int> by_blocks("several blocks on each", values);
  for (int blocks = 1; blocks <= p.maxBlocksPerMultiProcessor; blocks *= 2)
    rung(by_blocks, blocks, 2);
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  describe_device();
  draw_ripple(side);
  hide_latency(side * side);
}
