// A 1-D tensor of positions, such as row numbers or the offsets of segments.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

struct Indices {
  const void* data = nullptr;
  bool is_int32 = false;  // or else int64
  int64_t count = 0;
  int64_t stride = 1;

  CUDACOURSE_HOST_DEVICE int64_t operator[](int64_t i) const {
    return is_int32 ? static_cast<const int32_t*>(data)[i * stride]
                    : static_cast<const int64_t*>(data)[i * stride];
  }
};

}  // namespace cudacourse::kernels
