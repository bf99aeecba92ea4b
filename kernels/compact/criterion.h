// Which elements to keep. Every comparison with a constant, for every dtype, is one test of bits.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/portable.h"

namespace cudacourse::kernels::compact {

// Keeps the elements whose key is from `low` to `low + span`, or those outside that range. The
// default keeps all but zero.
struct Criterion {
  // A float's bits sort as a signed integer does, once those of a negative one are flipped below
  // the sign. NaNs then lie beyond the infinities. An integer is its own key.
  uint64_t flip = 0;
  uint64_t low = 0;
  uint64_t span = 0;
  bool outside = true;

  // T is the unsigned integer of the element's size.
  template <class T>
  CUDACOURSE_HOST_DEVICE T key(T bits) const {
    const auto sign = static_cast<std::make_signed_t<T>>(bits) >> (8 * sizeof(T) - 1);
    return bits ^ (static_cast<T>(sign) & static_cast<T>(flip));
  }

  // A key below `low` wraps around, so one comparison tests both ends, signed or not.
  template <class T>
  CUDACOURSE_HOST_DEVICE bool is_inside(T bits) const {
    return static_cast<T>(key(bits) - static_cast<T>(low)) <= static_cast<T>(span);
  }

  template <class T>
  CUDACOURSE_HOST_DEVICE bool keeps(T bits) const {
    return is_inside(bits) != outside;
  }
};

}  // namespace cudacourse::kernels::compact
