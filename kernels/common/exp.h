// e^x for x <= 0, infinity or NaN, which is all that logsumexp and the activations need. In
// float32 it is far cheaper than the library's, and off by about 1e-7 at most.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

CUDACOURSE_HOST_DEVICE double exp_nonpositive(double x) {
  return std::exp(x);
}

CUDACOURSE_HOST_DEVICE float exp_nonpositive(float x) {
  constexpr float kLog2E = 1.44269504F;
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * kLog2E));
  return x;
#else
  // 2^n * e^r, with no branch or call, so that a loop of it vectorises. Adding kRounder leaves the
  // biased exponent of 2^n in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  constexpr float kLeast = -87;
  const float biased = x * kLog2E + kRounder;
  const float n = biased - kRounder;
  const float r = x - n * kLn2High - n * kLn2Low;
  float series = 1.0F / 5040;
  for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F}) {
    series = series * r + 1 / factorial;
  }
  const float power = series * std::bit_cast<float>(std::bit_cast<uint32_t>(biased) << 23U);
  const float unless_tiny = x > 0 ? x : power;
  return x < kLeast ? 0 : unless_tiny;
#endif
}

}  // namespace cudacourse::kernels
