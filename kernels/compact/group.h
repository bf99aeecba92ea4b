// A stable counting sort of integer keys.
#pragma once

#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::compact {

struct Grouping {
  static constexpr int64_t kMostKeys = 65536;

  Input keys;
  int64_t stride = 1;
  int64_t count = 0;
  int num_keys = 0;
  int64_t* order = nullptr;    // `count` positions
  int64_t* offsets = nullptr;  // where each group starts, the last one included

  // Keys out of range make one more group.
  CUDACOURSE_HOST_DEVICE int group_of(int64_t key) const {
    return within(key, num_keys) ? static_cast<int>(key) : num_keys;
  }
};

size_t group_scratch_bytes(const Grouping& grouping);
cudaError_t group(const Grouping& grouping, void* scratch, cudaStream_t stream);

}  // namespace cudacourse::kernels::compact
