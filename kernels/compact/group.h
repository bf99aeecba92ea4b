// A stable counting sort of integer keys.
#pragma once

#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::compact {

struct Grouping {
  // A position and its group share 64 bits. So the most keys go with kMostCount positions, and up
  // to kFewKeys with as many as a memory holds.
  static constexpr int64_t kMostKeys = INT32_MAX;
  static constexpr int64_t kMostCount = int64_t{1} << 33;
  static constexpr int64_t kFewKeys = 1 << 16;

  Input keys;
  int64_t stride = 1;
  int64_t count = 0;
  int64_t num_keys = 0;
  int64_t* order = nullptr;    // `count` positions
  int64_t* offsets = nullptr;  // where each group starts, the last one included

  // Keys out of range make one more group.
  CUDACOURSE_HOST_DEVICE int64_t group_of(int64_t key) const {
    return within(key, num_keys) ? key : num_keys;
  }
};

size_t group_scratch_bytes(const Grouping& grouping);
cudaError_t group(const Grouping& grouping, void* scratch, cudaStream_t stream);

}  // namespace cudacourse::kernels::compact
