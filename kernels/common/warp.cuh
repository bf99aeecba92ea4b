// Reductions and scans across a warp, by shuffles. All 32 lanes must make each call.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "kernels/common/card.h"

namespace cudacourse::kernels {

constexpr unsigned kAllLanes = 0xffffffffU;

__device__ inline int lane_id() {
  return static_cast<int>(threadIdx.x % kWarpSize);
}

// A mask of the lowest `count` bits, from 0 to 32 or more.
__device__ inline unsigned first_bits(int count) {
  return __funnelshift_lc(~0U, 0, count);
}

// A shuffle moves 32 bits. T is a smaller integer, or any whole number of such words.
template <class T, class Shuffle>
__device__ T shuffle_words(T value, Shuffle shuffle) {
  if constexpr (sizeof(T) < sizeof(uint32_t)) {
    return static_cast<T>(shuffle(static_cast<uint32_t>(value)));
  } else {
    auto words = std::bit_cast<std::array<uint32_t, sizeof(T) / sizeof(uint32_t)>>(value);
    for (uint32_t& word : words) word = shuffle(word);
    return std::bit_cast<T>(words);
  }
}

// Lane i receives the value of lane i + distance, of lane i - distance, or of `lane`.
template <class T>
__device__ T shuffle_down(T value, int distance) {
  return shuffle_words(value, [=](uint32_t w) { return __shfl_down_sync(kAllLanes, w, distance); });
}

template <class T>
__device__ T shuffle_up(T value, int distance) {
  return shuffle_words(value, [=](uint32_t w) { return __shfl_up_sync(kAllLanes, w, distance); });
}

template <class T>
__device__ T shuffle_from(T value, int lane) {
  return shuffle_words(value, [=](uint32_t w) { return __shfl_sync(kAllLanes, w, lane); });
}

// Reduces each aligned group of `lanes` lanes, a power of two. A group's first lane has its result.
// `op` must commute.
template <class T, class Op>
__device__ T warp_reduce(T value, Op op, int lanes = kWarpSize) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = op(value, shuffle_down(value, distance));
  }
  return value;
}

// Each lane receives `op` over its group, up to and including itself. `op` need not commute.
template <class T, class Op>
__device__ T warp_inclusive_scan(T value, Op op, int lanes = kWarpSize) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = shuffle_up(value, distance);
    // A branch around a long `op` would split the warp, and slow down the shuffles that follow.
    value = op((lane_id() & (lanes - 1)) >= distance ? earlier : Op::identity(), value);
  }
  return value;
}

template <class T>
struct Prefix {
  T before;  // over the group's earlier threads
  T total;   // over the whole group
};

template <class T, class Op>
__device__ Prefix<T> warp_scan(T value, Op op, int lanes = kWarpSize) {
  const T through = warp_inclusive_scan(value, op, lanes);
  const T before = shuffle_up(through, 1);
  return {(lane_id() & (lanes - 1)) == 0 ? Op::identity() : before,
          shuffle_from(through, lane_id() | (lanes - 1))};
}

}  // namespace cudacourse::kernels
