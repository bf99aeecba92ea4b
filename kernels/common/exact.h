// Comparing across types without rounding. To test values of one type against a bound of another,
// round the bound once, to the neighbour on the proper side. Every answer is then the same.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/common/dtype.h"

namespace cudacourse::kernels {

// Any double or int64, as `rounded + rest`. The second is 0 but for integers beyond 2^53.
struct Exact {
  double rounded = 0;
  double rest = 0;

  static CUDACOURSE_HOST_DEVICE Exact of_integer(int64_t value) {
    const int64_t low = value & 0x7ff;  // without these bits, a double holds it
    const auto rounded = static_cast<double>(value);
    return {rounded, (static_cast<double>(value - low) - rounded) + static_cast<double>(low)};
  }

  template <class Types>
  static CUDACOURSE_HOST_DEVICE Exact load(const Input& input, int64_t offset) {
    if (input.dtype == DType::kInt64)
      return of_integer(static_cast<const int64_t*>(input.data)[offset]);
    return {Types::template load<double>(input.data, input.dtype, offset)};
  }

  CUDACOURSE_HOST_DEVICE bool operator<=(Exact other) const {
    return rounded == other.rounded ? rest <= other.rest : rounded < other.rounded;
  }
};

// Holds every int64, and bounds that lie beyond them all.
using WideInteger = __int128_t;

// The least float, double or WideInteger that is not below `bound`.
template <class T>
CUDACOURSE_HOST_DEVICE T at_least(Exact bound) {
  if constexpr (std::is_same_v<T, WideInteger>) {
    const double near = std::fmin(std::fmax(bound.rounded, -0x1p64), 0x1p64);
    return static_cast<T>(std::ceil(near)) + static_cast<int>(bound.rest);
  } else {
    const auto nearest = static_cast<T>(bound.rounded);
    return bound <= Exact{nearest} ? nearest
                                   : std::nextafter(nearest, std::numeric_limits<T>::infinity());
  }
}

template <class T>
CUDACOURSE_HOST_DEVICE T at_most(Exact bound) {
  return -at_least<T>({-bound.rounded, -bound.rest});
}

}  // namespace cudacourse::kernels
