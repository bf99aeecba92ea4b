// Temporal blocking: several steps of heat for one trip through memory.
//
// A tile cannot see past its rim, so each step spoils one more ring of its cells. Tiles therefore
// overlap, and each writes only its core. After 4 steps, a tile of 64 x 64 has a core of 56 x 56.
#include "library_stencil.cuh"
#include "plate.cuh"

constexpr int kSteps = 8;
constexpr int kTile = 64;
constexpr double kTolerance = 3e-4;  // 5 roundings in each step, of values below 128

// No heat flows between a plate and its mirror image. So a tile that loads the image beyond an edge
// can take its steps as if there were no edge.
__device__ float mirrored(Rows plate, int x, int y) {
  const auto inside = [&](int i) { return i < 0 ? -1 - i : min(i, 2 * plate.side - 1 - i); };
  return plate(inside(x), inside(y));
}

template <class F>
__device__ void for_each_cell(const F& f) {
  for (int y = threadIdx.y; y < kTile; y += kWarps) {
    for (int x = threadIdx.x; x < kTile; x += kWarp) f(x, y);
  }
}

// A block steps from one copy of its tile to the other, and back. Each cell costs five loads from
// shared memory in each step.
template <int kDepth>
__global__ void in_shared_memory(Rows plate, float* out) {
  constexpr int kCore = kTile - 2 * kDepth;
  __shared__ float tiles[2][kTile][kTile];
  const int left = blockIdx.x * kCore - kDepth, top = blockIdx.y * kCore - kDepth;
  for_each_cell([&](int x, int y) { tiles[0][y][x] = mirrored(plate, left + x, top + y); });

  for (int step = 1; step <= kDepth; ++step) {
    __syncthreads();
    const auto before = [&](int x, int y) { return tiles[(step - 1) % 2][y][x]; };
    for_each_cell([&](int x, int y) {
      if (min(x, y) < step || max(x, y) >= kTile - step) return;
      const float next = warmed(before, x, y);
      if (step < kDepth) {
        tiles[step % 2][y][x] = next;
      } else if (max(left + x, top + y) < plate.side) {
        out[(top + y) * plate.side + left + x] = next;
      }
    });
  }
}

// A warp has a tile of 32 x 32, and each lane a column of it. Neighbours above and below are in its
// own registers, and those beside it come by two shuffles. There is no barrier.
template <int kDepth>
__global__ void in_registers(Rows plate, float* out) {
  constexpr int kCore = kWarp - 2 * kDepth;
  const int lane = threadIdx.x, x = blockIdx.x * kCore - kDepth + lane;
  const int top = (blockIdx.y * kWarps + threadIdx.y) * kCore - kDepth;
  float column[kWarp];
#pragma unroll
  for (int y = 0; y < kWarp; ++y) column[y] = mirrored(plate, x, top + y);

#pragma unroll
  for (int step = 1; step <= kDepth; ++step) {
    float above = column[step - 1];  // as it was before this step
#pragma unroll
    for (int y = step; y < kWarp - step; ++y) {
      const auto before = [&](int right, int down) {
        if (right != 0) return __shfl_sync(kAllLanes, column[y], lane + right);
        return down < 0 ? above : column[y + down];
      };
      above = std::exchange(column[y], warmed(before, 0, 0));
    }
  }

  if (lane < kDepth || lane >= kWarp - kDepth || x >= plate.side) return;
#pragma unroll
  for (int y = kDepth; y < kWarp - kDepth; ++y) {
    if (top + y < plate.side) out[(top + y) * plate.side + x] = column[y];
  }
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  std::vector<float> values = whole_numbers<float>(side * side, 0, 99);
  const DeviceArray<float> cells(values);
  for (int step = 0; step < kSteps; ++step) values = step_on_host(values, side);
  const Ladder<float> ladder("eight heat steps", values);

  // A block of the kernel writes `width` by `height` cells.
  const auto rung = [&](const char* name, auto kernel, int depth, int width, int height) {
    const dim3 block(kWarp, kWarps);
    const dim3 grid(library::ceil_div(side, width), library::ceil_div(side, height));
    const auto pass = [&](const float* from, float* to, int /*steps*/) {
      kernel<<<grid, block>>>(Rows{from, side}, to);
    };
    climb_in_passes(ladder, name, cells.data(), kSteps, depth, pass, kTolerance);
  };
  rung("a launch for each step", through_pointers, 1, kWarp, kWarps);
  rung("2 steps in shared memory", in_shared_memory<2>, 2, kTile - 4, kTile - 4);
  rung("4 steps in shared memory", in_shared_memory<4>, 4, kTile - 8, kTile - 8);
  rung("8 steps in shared memory", in_shared_memory<8>, 8, kTile - 16, kTile - 16);
  rung("4 steps in registers", in_registers<4>, 4, kWarp - 8, kWarps * (kWarp - 8));

  const library::stencil::Axis axis = centred_axis(side, 3, library::Boundary::kReplicate);
  climb_library_stencil(ladder, cells.data(), kHeatWeights, axis, axis, kSteps, kTolerance);
}
