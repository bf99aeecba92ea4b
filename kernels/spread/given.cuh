// Reads the numbers that a spread is given for a line.
#pragma once

#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/spread/spread.h"

namespace cudacourse::kernels::spread {

template <class A>
struct Given {
  const Spread& spread;
  const Spread::Offsets& at;
  int64_t first;  // the position at which the part starts

  // A switch on the dtype would wait for each number before it asked for the next. Without a
  // branch, the loads of all of them are in flight together.
  __device__ A operator()(int n) const {
    const DType dtype = spread.given[n].dtype;
    const bool is_half = dtype == DType::kFloat16 || dtype == DType::kBFloat16;
    const auto half = load_if<uint16_t>(is_half, n);
    const auto single = load_if<uint32_t>(dtype == DType::kFloat32, n);
    const float if_float16 = cast<float>(same_bits<__half>(half));
    const float otherwise = __uint_as_float(single | uint32_t{half} << 16);  // one of the two is 0
    const float narrow = dtype == DType::kFloat16 ? if_float16 : otherwise;
    if constexpr (sizeof(A) == sizeof(float)) return narrow;
    return dtype == DType::kFloat64 ? load_if<A>(dtype == DType::kFloat64, n) : narrow;
  }

  __device__ int position(int n) const {
    return position_in_part(reduce::read_target(spread.given[n], at[Spread::kGiven + n]), first);
  }

 private:
  template <class T>
  __device__ T load_if(bool wanted, int n) const {
    return wanted ? __ldg(static_cast<const T*>(spread.given[n].data) + at[Spread::kGiven + n]) : 0;
  }
};

}  // namespace cudacourse::kernels::spread
