// Which element a position beyond the end of an axis stands for.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

enum class Boundary : uint8_t {
  kConstant,   // v v | a b c d | v v
  kReplicate,  // a a | a b c d | d d
  kReflect,    // c b | a b c d | c b
  kSymmetric,  // b a | a b c d | d c
  kCircular,   // c d | a b c d | a b
  kValid,      // no output looks beyond the ends
};

constexpr bool mirrors(Boundary boundary) {
  return boundary == Boundary::kReplicate || boundary == Boundary::kReflect ||
         boundary == Boundary::kSymmetric;
}

// The position holds the fill value, not an element.
constexpr int64_t kOutside = -1;

// After how many positions a circular or mirrored axis repeats. A mirrored one runs backwards in
// the second half of them.
CUDACOURSE_HOST_DEVICE int64_t period(int64_t size, Boundary boundary) {
  if (boundary == Boundary::kCircular) return size;
  return 2 * (size - (boundary == Boundary::kSymmetric ? 0 : 1));
}

// The element that a position beyond an end repeats.
CUDACOURSE_HOST_DEVICE int64_t repeated_inline(int64_t i, int64_t size, Boundary boundary) {
  if (boundary == Boundary::kReplicate || size == 1) return i < 0 ? 0 : size - 1;
  const int64_t repeats_edge = boundary == Boundary::kSymmetric ? 1 : 0;
  const int64_t period = kernels::period(size, boundary);
  // A long division, by shifts: the GPU's own would cost every caller registers.
  CUDACOURSE_NO_UNROLL
  while (!within(i, period)) {
    int64_t periods = period;
    CUDACOURSE_NO_UNROLL
    while (periods <= (i < 0 ? -i : i) / 2) periods *= 2;
    i += i < 0 ? periods : -periods;
  }
  return i < size ? i : period - repeats_edge - i;
}

// Kept out of line, or the GPU would work it out for every position and then select. But a call
// costs a kernel its uniform registers, so one that resolves few positions asks for `kInline`.
CUDACOURSE_HOST_DEVICE_NOINLINE int64_t repeated(int64_t i, int64_t size, Boundary boundary) {
  return repeated_inline(i, size, boundary);
}

// How far inside a mirroring end the element lies that a position `beyond` it repeats. The nearest
// position is 1 beyond.
template <bool kInline = false>
CUDACOURSE_HOST_DEVICE int mirrored(int beyond, int64_t size, Boundary boundary) {
  if (boundary == Boundary::kReplicate) return 0;
  if (beyond >= size)
    return static_cast<int>(kInline ? repeated_inline(-beyond, size, boundary)
                                    : repeated(-beyond, size, boundary));
  return boundary == Boundary::kReflect ? beyond : beyond - 1;
}

// `i` may be any distance outside [0, size).
template <bool kInline = false>
CUDACOURSE_HOST_DEVICE int64_t resolve(int64_t i, int64_t size, Boundary boundary) {
  if (within(i, size)) return i;
  if (boundary == Boundary::kConstant || boundary == Boundary::kValid) return kOutside;
  return kInline ? repeated_inline(i, size, boundary) : repeated(i, size, boundary);
}

}  // namespace cudacourse::kernels
