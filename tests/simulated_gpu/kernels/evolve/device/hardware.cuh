// Takes the place of the product's file of this name.
#pragma once

#include "tests/simulated_gpu/calls.h"

#define CUDACOURSE_KERNEL
#define CUDACOURSE_ARGUMENT const

namespace cudacourse::kernels::evolve {

inline simulated::Calls* calls;

inline int lane() {
  return calls->lane;
}

inline int warp() {
  return calls->warp;
}

inline unsigned block() {
  return calls->index;
}

template <int kOffset, class T>
T from_lane(T value) {
  long word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  word = calls->shuffle(word, kOffset);
  __builtin_memcpy(&value, &word, sizeof(T));
  return value;
}

inline void sync_warp() {
  calls->sync_warp();
}

inline void sync_block() {
  calls->sync_block();
}

inline bool any_in_warp(bool condition) {
  return calls->any_in_warp(condition);
}

inline bool any_in_block(bool condition) {
  return calls->any_in_block(condition);
}

inline int lowest_bit(unsigned bits) {
  return __builtin_ctz(bits);
}

inline char* shared_bytes() {
  return calls->shared;
}

inline int opaque(int value) {
  return value;
}

template <class T>
T* advanced(T* from, Index count, Index stride_bytes) {
  return from + count * (stride_bytes / static_cast<long>(sizeof(T)));
}

// As far off as the hardware may be.
inline float estimate_reciprocal(float value) {
  const float exact = 1 / value;
  return isnormal(exact) ? nextafterf(exact, 0) : exact;
}

inline unsigned halves_equal(unsigned a, unsigned b) {
  return ((a & 0xFFFF) == (b & 0xFFFF) ? 0xFFFF : 0) | (a >> 16 == b >> 16 ? 0xFFFF0000 : 0);
}

inline unsigned halves_less(unsigned a, unsigned b) {
  return ((a & 0xFFFF) < (b & 0xFFFF) ? 0xFFFF : 0) | (a >> 16 < b >> 16 ? 0xFFFF0000 : 0);
}

inline void prefetch(const void* /*address*/) {}

inline void await_earlier_kernels() {}

using Float16 = _Float16;

inline unsigned bits_of(float value) {
  return __builtin_bit_cast(unsigned, value);
}

inline float float_of(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}

}  // namespace cudacourse::kernels::evolve
