// Steps of bytes alone, such as cellular automata, are limited by integer arithmetic. So they hold
// two points in a register, one in each half, and an instruction serves both. With 8 columns, the
// second of a thread's four pairs has columns 1 and 5. It is as if the warp had 64 lanes of 4
// columns.
//
// A byte lies in the low bits of its half, and a true bool fills it.
#pragma once

#include "kernels/evolve/device/tile.cuh"

namespace cudacourse::kernels::evolve::pairs {

using Pair = unsigned;

CUDACOURSE_INLINE Pair of(unsigned char low, unsigned char high) {
  return low | high << 16;
}

CUDACOURSE_INLINE Pair of(bool low, bool high) {
  return opaque((low ? 0xFFFF : 0) | (high ? 0xFFFF0000 : 0));
}

template <class T>
CUDACOURSE_INLINE T half(Pair pair, int which) {
  return static_cast<T>(pair >> 16 * which & 0xFF);
}

// From the half that is kOffset further on, in the warp of 64.
template <int kOffset>
CUDACOURSE_INLINE Pair from_lane(Pair pair) {
  const auto of_lane = [&]<int kLanesOn>() {
    return kLanesOn == 0 ? pair : evolve::from_lane<kLanesOn>(pair);
  };
  const Pair first = of_lane.template operator()<(kOffset >> 1)>();
  if constexpr (kOffset % 2 == 0) return first;
  return first >> 16 | of_lane.template operator()<(kOffset >> 1) + 1>() << 16;
}

// A sum runs over into the spare bits, and is trimmed only for what is not another sum.
CUDACOURSE_INLINE Pair trimmed(Pair a) {
  return a & 0x00FF00FF;
}

using functions::add, functions::both, functions::differ, functions::either;

CUDACOURSE_INLINE Pair sub(Pair a, Pair b) {
  return trimmed(a + 0x01000100 - b);
}

CUDACOURSE_INLINE Pair mul(Pair a, Pair b) {
  return (a * b & 0xFF) | ((a >> 16) * (b & 0xFF0000) & 0xFF0000);
}

CUDACOURSE_INLINE Pair choose(Pair condition, Pair a, Pair b) {
  return (a & condition) | (b & ~condition);
}

// As float16, bytes are tiny numbers in the same order. The hardware compares two of those at once.
CUDACOURSE_INLINE Pair eq(Pair a, Pair b) {
  return halves_equal(a, b);
}

CUDACOURSE_INLINE Pair lt(Pair a, Pair b) {
  return halves_less(a, b);
}

CUDACOURSE_INLINE Pair ne(Pair a, Pair b) {
  return ~eq(a, b);
}

CUDACOURSE_INLINE Pair le(Pair a, Pair b) {
  return ~lt(b, a);
}

CUDACOURSE_INLINE Pair gt(Pair a, Pair b) {
  return lt(b, a);
}

CUDACOURSE_INLINE Pair ge(Pair a, Pair b) {
  return ~lt(a, b);
}

CUDACOURSE_INLINE Pair minimum(Pair a, Pair b) {
  return choose(lt(a, b), a, b);
}

CUDACOURSE_INLINE Pair maximum(Pair a, Pair b) {
  return choose(lt(a, b), b, a);
}

}  // namespace cudacourse::kernels::evolve::pairs
