// What a program can compute at one point. The CPU and the generated kernels share these, so the
// file needs no header under NVRTC. They follow torch, and none of them traps, because points that
// no result depends on are computed too.
#pragma once

#ifdef __CUDACC_RTC__
#define CUDACOURSE_INLINE __device__ __forceinline__
#else
#include <math.h>  // NOLINT(*-deprecated-headers): CUDA has these names outside std
#define CUDACOURSE_INLINE inline
#endif

// X(name in the text, function, operands, the dtypes that it takes, GPU instructions in float32).
// The operands have one dtype, which is the result's too.
#define CUDACOURSE_EVOLVE_ARITHMETIC(X)          \
  X(add, add, 2, kNumbers, 1)                    \
  X(sub, sub, 2, kNumbers, 1)                    \
  X(mul, mul, 2, kNumbers, 1)                    \
  X(div, divide, 2, kNumbers, 10)                \
  X(floor_divide, floor_divide, 2, kNumbers, 40) \
  X(fmod, truncated_rest, 2, kNumbers, 30)       \
  X(remainder, floored_rest, 2, kNumbers, 30)    \
  X(neg, neg, 1, kNumbers, 0)                    \
  X(abs, magnitude, 1, kNumbers, 0)              \
  X(minimum, minimum, 2, kNumbers, 2)            \
  X(maximum, maximum, 2, kNumbers, 2)            \
  X(and, both, 2, kBits, 1)                      \
  X(or, either, 2, kBits, 1)                     \
  X(xor, differ, 2, kBits, 1)                    \
  X(not, invert, 1, kBits, 0)                    \
  X(left_shift, left_shift, 2, kIntegers, 2)     \
  X(right_shift, right_shift, 2, kIntegers, 2)   \
  X(sqrt, sqrt, 1, kFloats, 10)                  \
  X(rsqrt, inverse_sqrt, 1, kFloats, 5)          \
  X(pow, pow, 2, kFloats, 60)                    \
  X(hypot, hypot, 2, kFloats, 25)                \
  X(copysign, copysign, 2, kFloats, 1)           \
  X(exp, exp, 1, kFloats, 8)                     \
  X(exp2, exp2, 1, kFloats, 5)                   \
  X(expm1, expm1, 1, kFloats, 25)                \
  X(log, log, 1, kFloats, 25)                    \
  X(log2, log2, 1, kFloats, 25)                  \
  X(log10, log10, 1, kFloats, 25)                \
  X(log1p, log1p, 1, kFloats, 30)                \
  X(sin, sin, 1, kFloats, 40)                    \
  X(cos, cos, 1, kFloats, 40)                    \
  X(tan, tan, 1, kFloats, 40)                    \
  X(asin, asin, 1, kFloats, 25)                  \
  X(acos, acos, 1, kFloats, 25)                  \
  X(atan, atan, 1, kFloats, 25)                  \
  X(atan2, atan2, 2, kFloats, 45)                \
  X(sinh, sinh, 1, kFloats, 25)                  \
  X(cosh, cosh, 1, kFloats, 15)                  \
  X(tanh, tanh, 1, kFloats, 18)                  \
  X(asinh, asinh, 1, kFloats, 45)                \
  X(acosh, acosh, 1, kFloats, 45)                \
  X(atanh, atanh, 1, kFloats, 35)                \
  X(erf, erf, 1, kFloats, 25)                    \
  X(erfc, erfc, 1, kFloats, 45)                  \
  X(floor, floor, 1, kFloats, 4)                 \
  X(ceil, ceil, 1, kFloats, 4)                   \
  X(trunc, trunc, 1, kFloats, 4)                 \
  X(round, rint, 1, kFloats, 4)

// Likewise, but the result is bool.
#define CUDACOURSE_EVOLVE_COMPARISONS(X) \
  X(eq, eq, 2, kAny, 1)                  \
  X(ne, ne, 2, kAny, 1)                  \
  X(lt, lt, 2, kAny, 1)                  \
  X(le, le, 2, kAny, 1)                  \
  X(gt, gt, 2, kAny, 1)                  \
  X(ge, ge, 2, kAny, 1)

namespace cudacourse::kernels::evolve::functions {

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::ceil, ::copysign, ::cos, ::cosh,
    ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::floor, ::fma, ::hypot, ::log, ::log10, ::log1p, ::log2,
    ::pow, ::rint, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc;

// Integers wrap around, which C++ promises only for unsigned ones.
template <class T>
struct Wrapping {
  using Type = unsigned;
};
template <>
struct Wrapping<decltype(0L)> {
  using Type = unsigned long;
};
template <>
struct Wrapping<float> {
  using Type = float;
};
template <>
struct Wrapping<double> {
  using Type = double;
};

template <class T, class W = typename Wrapping<T>::Type>
CUDACOURSE_INLINE W wrapping(T a) {
  return static_cast<W>(a);
}

template <class T>
constexpr bool kIsFloat = static_cast<typename Wrapping<T>::Type>(0.5) != 0;

template <class T>
CUDACOURSE_INLINE T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <class T>
CUDACOURSE_INLINE T sub(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}

template <class T>
CUDACOURSE_INLINE T mul(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

template <class T>
CUDACOURSE_INLINE T neg(T a) {
  return static_cast<T>(-wrapping(a));
}

template <class T>
CUDACOURSE_INLINE bool is_negative(T a) {
  return a != 0 && !(a > 0);
}

template <class T>
CUDACOURSE_INLINE T magnitude(T a) {
  if constexpr (kIsFloat<T>) return fabs(a);
  return is_negative(a) ? neg(a) : a;
}

// Integers round towards zero, and give 0 for a divisor of 0.
template <class T>
CUDACOURSE_INLINE T divide(T a, T b) {
  if constexpr (!kIsFloat<T>) {
    if (b == 0) return 0;
    if (is_negative(b) && b == static_cast<T>(-1)) return neg(a);
  }
  return static_cast<T>(a / b);
}

// What is left of a division, with the sign of `a`.
template <class T>
CUDACOURSE_INLINE T truncated_rest(T a, T b) {
  if constexpr (kIsFloat<T>) return fmod(a, b);
  return sub(a, mul(divide(a, b), b));
}

// Likewise with the sign of `b`.
template <class T>
CUDACOURSE_INLINE T floored_rest(T a, T b) {
  const T rest = truncated_rest(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? add(rest, b) : rest;
}

template <class T>
CUDACOURSE_INLINE T floor_divide(T a, T b) {
  if (b == 0) return divide(a, b);
  const T rest = truncated_rest(a, b);
  const T borrow = rest != 0 && is_negative(rest) != is_negative(b) ? 1 : 0;
  const T quotient = sub(divide(sub(a, rest), b), borrow);
  if constexpr (kIsFloat<T>) {  // a whole number, but for its rounding
    const T below = floor(quotient);
    if (quotient == 0) return copysign(quotient, a / b);
    return quotient - below > static_cast<T>(0.5) ? below + 1 : below;
  }
  return quotient;
}

// A NaN wins.
template <class T>
CUDACOURSE_INLINE T minimum(T a, T b) {
  return a < b || a != a ? a : b;  // NOLINT(*-redundant-expression)
}

template <class T>
CUDACOURSE_INLINE T maximum(T a, T b) {
  return a > b || a != a ? a : b;  // NOLINT(*-redundant-expression)
}

template <class T>
CUDACOURSE_INLINE T inverse_sqrt(T a) {
#ifdef __CUDACC_RTC__
  return rsqrt(a);
#else
  return 1 / sqrt(a);
#endif
}

template <class T>
CUDACOURSE_INLINE T both(T a, T b) {
  return static_cast<T>(a & b);
}

template <class T>
CUDACOURSE_INLINE T either(T a, T b) {
  return static_cast<T>(a | b);
}

template <class T>
CUDACOURSE_INLINE T differ(T a, T b) {
  return static_cast<T>(a ^ b);
}

template <class T>
CUDACOURSE_INLINE T invert(T a) {
  return differ(a, static_cast<T>(-1));
}

// A count that is negative, or as large as the type, shifts every bit out.
template <class T>
CUDACOURSE_INLINE T left_shift(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : 0;
}

template <class T>
CUDACOURSE_INLINE T right_shift(T a, T b) {
  if (wrapping(b) < 8 * sizeof(T)) return static_cast<T>(a >> b);
  return static_cast<T>(is_negative(a) ? -1 : 0);
}

// A negative float reaches an unsigned type by way of a signed one.
template <class To, class From>
CUDACOURSE_INLINE To convert(From a) {
  constexpr bool kIsByte = sizeof(To) == 1 && static_cast<int>(static_cast<To>(2)) == 2;
  if constexpr (kIsFloat<From> && kIsByte) return static_cast<To>(static_cast<long>(a));
  return static_cast<To>(a);
}

#define CUDACOURSE_COMPARISON(name, relation) \
  template <class T>                          \
  CUDACOURSE_INLINE bool name(T a, T b) {     \
    return a relation b;                      \
  }
CUDACOURSE_COMPARISON(eq, ==)
CUDACOURSE_COMPARISON(ne, !=)
CUDACOURSE_COMPARISON(lt, <)
CUDACOURSE_COMPARISON(le, <=)
CUDACOURSE_COMPARISON(gt, >)
CUDACOURSE_COMPARISON(ge, >=)
#undef CUDACOURSE_COMPARISON

}  // namespace cudacourse::kernels::evolve::functions
