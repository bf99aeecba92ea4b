// The keys that the points of sources and receivers are sorted by.
#pragma once

#include <array>

#include "kernels/common/portable.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::evolve {

struct PointKeys {
  // The sum of a point's coordinates times their `strides`, or -1 if it lies outside.
  CUDACOURSE_HOST_DEVICE int64_t operator[](int64_t point) const {
    int64_t key = 0;
    for (int row = 0; row < rows; ++row) {
      const int64_t coordinate = data[row * row_stride + point * point_stride];
      if (!within(coordinate, sizes[row])) return -1;
      key += coordinate * strides[row];
    }
    return key;
  }

  const int64_t* data = nullptr;  // a row for each coordinate
  int64_t row_stride = 0;
  int64_t point_stride = 0;
  int64_t count = 0;
  int rows = 0;
  std::array<int64_t, 4> sizes{};
  std::array<int64_t, 4> strides{};
};

// In the order of the list, which is not empty. A point outside is a device-side assertion.
cudaError_t write_keys(const PointKeys& points, int64_t* keys, cudaStream_t stream);

// Likewise in ascending order, with where each was in the list, for up to kFewPoints.
constexpr int64_t kFewPoints = 8192;
cudaError_t sort_few(const PointKeys& points, int64_t* keys, int64_t* order, cudaStream_t stream);

// For each column, and for one past the last, how many of the sorted keys are below column * depth.
cudaError_t find_starts(const int64_t* keys, int64_t count, int64_t depth, int64_t columns,
                        int64_t* starts, cudaStream_t stream);

}  // namespace cudacourse::kernels::evolve
