// Division by a fixed positive number in one multiplication, for places within a tile. It is exact
// while the number times the divisor is below 2^31.
#pragma once

#include <utility>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

struct SmallDivider {
  unsigned divisor = 1;
  unsigned magic = 1U << 31U;

  SmallDivider() = default;
  explicit SmallDivider(int64_t by)
      : divisor(static_cast<unsigned>(by)), magic((1U << 31U) / divisor + 1) {}

  // The quotient and the remainder.
  CUDACOURSE_HOST_DEVICE std::pair<int, int> divide(unsigned n) const {
    const auto quotient = static_cast<unsigned>(uint64_t{n + n} * magic >> 32U);
    return {quotient, n - quotient * divisor};
  }
};

}  // namespace cudacourse::kernels
