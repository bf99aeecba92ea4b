// Heat on a square plate with insulated edges, for the lessons that step or draw it.
#pragma once

#include "lesson.cuh"

constexpr float kRate = 0.125F;

// A cell after one step. `at(x, y)` reads the plate before it.
template <class Plate>
__host__ __device__ float warmed(Plate at, int x, int y) {
  const float around = at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1);
  return at(x, y) + kRate * (around - 4 * at(x, y));
}

// The same step as the weights of a 3 x 3 stencil.
inline const std::vector<float> kHeatWeights{0, kRate, 0, kRate, 1 - 4 * kRate, kRate, 0, kRate, 0};

struct Rows {
  const float* cells;
  int side;

  __host__ __device__ float operator()(int x, int y) const {
    return cells[std::clamp(y, 0, side - 1) * side + std::clamp(x, 0, side - 1)];
  }
};

inline std::vector<float> step_on_host(const std::vector<float>& cells, int side) {
  std::vector<float> next(cells.size());
  for (int i = 0; i < side * side; ++i)
    next[i] = warmed(Rows{cells.data(), side}, i % side, i / side);
  return next;
}

// A thread for each cell.
__global__ void through_pointers(Rows plate, float* out) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  out[y * plate.side + x] = warmed(plate, x, y);
}
