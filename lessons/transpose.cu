// Transposing a square. Either the reads or the writes are strided, unless a tile is transposed in
// shared memory between them.
#include "kernels/transpose/transpose.h"

#include "lesson.cuh"

constexpr int kTile = 32;

// A warp reads along a row, and writes down a column.
__global__ void direct(const int* x, int side, int* out) {
  const int column = blockIdx.x * kTile + threadIdx.x;
  for (int r = threadIdx.y; r < kTile; r += blockDim.y) {
    const int row = blockIdx.y * kTile + r;
    out[column * side + row] = x[row * side + column];
  }
}

// Shared memory has 32 banks, so a column of a 32-wide tile lies in one, and its reads take turns.
// One more word in each row spreads the column over all.
template <int kPadding>
__global__ void through_tile(const int* x, int side, int* out) {
  __shared__ int tile[kTile][kTile + kPadding];
  const int left = blockIdx.x * kTile, top = blockIdx.y * kTile;
  for (int r = threadIdx.y; r < kTile; r += blockDim.y) {
    tile[r][threadIdx.x] = x[(top + r) * side + left + threadIdx.x];
  }
  __syncthreads();
  for (int c = threadIdx.y; c < kTile; c += blockDim.y) {
    out[(left + c) * side + top + threadIdx.x] = tile[threadIdx.x][c];
  }
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  const auto values = whole_numbers<int>(side * side, 0, 1 << 30);
  std::vector<int> expected(values.size());
  for (int i = 0; i < side * side; ++i) expected[i] = values[i % side * side + i / side];
  const DeviceArray<int> x(values);
  const dim3 grid(side / kTile, side / kTile), block(kTile, kBlock / kTile);

  const Ladder<int> ladder("transpose", expected);
  const auto rung = [&](const char* name, auto kernel) {
    ladder.climb(name, [&] { kernel<<<grid, block>>>(x.data(), side, ladder.out.data()); });
  };
  rung("strided writes", direct);
  rung("tile with bank conflicts", through_tile<0>);
  rung("padded tile", through_tile<1>);

  library::transpose::Transpose problem{x.data(), ladder.out.data(), sizeof(int)};
  problem.rows = problem.columns = problem.row_stride = problem.out_pitch = side;
  problem.column_stride = 1;
  ladder.climb("cudacourse", [&] { check(library::transpose::transpose(problem, nullptr)); });
}
