#include "kernels/evolve/keys.h"

#include "kernels/common/launch.cuh"
// After the standard headers.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::evolve {
namespace {

__device__ int64_t checked_key(const PointKeys& points, int64_t point) {
  const int64_t key = points[point];
  assert(key >= 0 && "cudacourse::evolve: a point lies outside the grid");
  return key;
}

__global__ void find_keys(const __grid_constant__ PointKeys points, int64_t* keys) {
  if (const int64_t point = global_thread(); point < points.count)
    keys[point] = checked_key(points, point);
}

// A warp finds the place of one point by counting those that come before it. That is quadratic
// work, but a single launch.
__global__ void rank_points(const __grid_constant__ PointKeys points, int64_t* keys,
                            int64_t* order) {
  const int64_t point = global_thread() / kWarpSize;
  if (point >= points.count) return;
  const int64_t key = checked_key(points, point);
  int rank = 0;
  for (int64_t first = 0; first < points.count; first += kWarpSize) {
    const int64_t other = first + threadIdx.x % kWarpSize;
    const bool is_before = other < points.count && points[other] < key + (other < point);
    rank += __popc(__ballot_sync(~0U, is_before));
  }
  if (threadIdx.x % kWarpSize != 0) return;
  keys[rank] = key;
  order[rank] = point;
}

__global__ void search_columns(const int64_t* keys, int64_t count, int64_t depth, int64_t columns,
                               int64_t* starts) {
  const int64_t column = global_thread();
  if (column > columns) return;
  int64_t first = 0;
  for (int64_t end = count; first < end;) {
    const int64_t middle = (first + end) / 2;
    if (keys[middle] < column * depth)
      first = middle + 1;
    else
      end = middle;
  }
  starts[column] = first;
}

}  // namespace

cudaError_t write_keys(const PointKeys& points, int64_t* keys, cudaStream_t stream) {
  return launch(find_keys, thread_for_each(points.count), stream, points, keys);
}

cudaError_t sort_few(const PointKeys& points, int64_t* keys, int64_t* order, cudaStream_t stream) {
  if (points.count == 0) return cudaSuccess;
  return launch(rank_points, thread_for_each(points.count * kWarpSize), stream, points, keys,
                order);
}

cudaError_t find_starts(const int64_t* keys, int64_t count, int64_t depth, int64_t columns,
                        int64_t* starts, cudaStream_t stream) {
  return launch(search_columns, thread_for_each(columns + 1), stream, keys, count, depth, columns,
                starts);
}

}  // namespace cudacourse::kernels::evolve
