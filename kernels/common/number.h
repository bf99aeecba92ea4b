// Numbers, ready for whichever type a kernel computes in.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

// A number from the host, in each of those types.
struct Number {
  double real = 0;
  int64_t integer = 0;
  float single = 0;

  template <class A>
  CUDACOURSE_HOST_DEVICE A as() const {
    if constexpr (std::is_same_v<A, double>) return real;
    if constexpr (std::is_same_v<A, float>) return single;
    if constexpr (std::is_integral_v<A>) return static_cast<A>(integer);
  }
};

// A number from the host, or one in device memory. The kernel reads that itself, so the host need
// not wait for it.
struct AnyNumber {
  Number given;
  const void* stored = nullptr;  // if not null, it replaces `given`, and has the type asked for

  template <class A>
  CUDACOURSE_HOST_DEVICE A as() const {
    return stored != nullptr ? *static_cast<const A*>(stored) : given.as<A>();
  }
};

}  // namespace cudacourse::kernels
