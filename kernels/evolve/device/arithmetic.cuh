// What generated kernels compute in their own way. None of it branches: a turn is hundreds of
// instructions, which the compiler can interleave only if they are one straight run.
#pragma once

#include "kernels/evolve/device/tile.cuh"

namespace cudacourse::kernels::evolve {

struct BFloat16 {
  BFloat16() = default;
  CUDACOURSE_INLINE explicit BFloat16(float value) {
    const unsigned wide = bits_of(value);  // which is rounded to the nearest even
    bits = value != value ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  CUDACOURSE_INLINE explicit operator float() const { return float_of(bits << 16); }
  unsigned short bits;
};

template <class T>
CUDACOURSE_INLINE T choose(bool condition, T a, T b) {
  return condition ? a : b;
}

// A condition on the position alone is a mask, all ones or all zeros. A thread has only seven
// predicates, and fused steps have dozens of such conditions.
CUDACOURSE_INLINE int mask(bool condition) {
  return opaque(condition ? -1 : 0);
}

template <class T>
CUDACOURSE_INLINE T blend(int mask, T a, T b) {
  if constexpr (!kIsFloat<T>) {
    return static_cast<T>((a & mask) | (b & ~mask));
  } else if constexpr (sizeof(T) == 4) {
    return float_of(blend<int>(mask, bits_of(a), bits_of(b)));
  } else {
    return choose(mask != 0, a, b);
  }
}

// CUDA's own division calls a subroutine for unusual operands, of which 0 is one. This scales both
// so that the divisor is just below 1, and corrects the hardware's estimate once. It is within one
// unit in the last place, or four of the least float, and a quotient that is a whole number is
// exact.
CUDACOURSE_INLINE float divide_floats(float a, float b) {
  const int power = static_cast<int>(~bits_of(b) & 0x7F000000) - 0x01000000;
  const float scale = float_of(maximum(power, 0x00800000));
  a *= scale;
  b *= scale;
  const float reciprocal = estimate_reciprocal(b);
  const float estimate = a * reciprocal;
  const float error = fma(-estimate, b, a);
  // An estimate of 0 or infinity is right as it is.
  return choose(fabs(error) < fabs(a), fma(error, reciprocal, estimate), estimate);
}

// Likewise.
CUDACOURSE_INLINE float sqrt_of_float(float a) {
  const float reciprocal = inverse_sqrt(a);
  const float estimate = a * reciprocal;
  const float root = fma(fma(-estimate, estimate, a), reciprocal / 2, estimate);
  return choose(a == 0 || a == float_of(0x7F800000), a, root);
}

}  // namespace cudacourse::kernels::evolve
