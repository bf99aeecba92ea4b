// Loops over a contiguous tile of a row that the compiler does not find by itself. Each shortcut
// gives what its functor would, or nothing if it does not apply.
#pragma once

#include <cstring>
#include <optional>

#include "ops/common/halves.h"
#include "ops/reduce/cpu_row.h"

namespace cudacourse::ops {

struct RowTile {
  kernels::Input in;
  int64_t offset;
  int count;  // at least kLanes

  template <class T>
  const T* as() const {
    return static_cast<const T*>(in.data) + offset;
  }
};

template <class Op, class Index>
std::optional<typename Op::Value> shortcut(const Op& /*op*/, RowTile /*tile*/, Index /*index*/) {
  return std::nullopt;
}

#ifdef __x86_64__

CUDACOURSE_F16C inline __m256 load_eight(const float* from) {
  return _mm256_loadu_ps(from);
}

namespace avx2 {

constexpr int kVectors = kLanes / kEight;

// The order is that of Row::reduce, so the bits are too.
template <class T>
CUDACOURSE_F16C float sum(const T* x, int count) {
  __m256 totals[kVectors]{};
  for (int first = 0; first + kLanes <= count; first += kLanes) {
    for (int64_t v = 0; v < kVectors; ++v) totals[v] += load_eight(x + first + v * kEight);
  }
  std::array<float, kLanes> lanes{};
  std::memcpy(lanes.data(), totals, sizeof(lanes));
  return finish_lanes(kernels::Sum<float>{}, lanes, [x](int k) -> float { return x[k]; }, count);
}

// The least and the greatest of a tile; one that is not wanted is any element. The
// instructions drop NaNs, so this gives up if the sum is one.
template <bool kLeast, bool kGreatest>
CUDACOURSE_F16C std::optional<std::array<float, 2>> ends(RowTile tile) {
  if (tile.in.dtype != kernels::DType::kFloat32) return std::nullopt;
  const auto* x = tile.as<float>();
  const int count = tile.count;
  __m256 low[2], high[2], totals[2]{};
  low[0] = low[1] = high[0] = high[1] = _mm256_set1_ps(*x);
  for (int first = 0; first < count; first += kLanes) {
    const float* block = x + std::min(first, count - kLanes);
    for (int64_t v = 0; v < 2; ++v) {
      const __m256 a = _mm256_loadu_ps(block + v * kEight);
      const __m256 b = _mm256_loadu_ps(block + (v + 2) * kEight);
      if (kLeast) low[v] = _mm256_min_ps(low[v], _mm256_min_ps(a, b));
      if (kGreatest) high[v] = _mm256_max_ps(high[v], _mm256_max_ps(a, b));
      totals[v] += a + b;
    }
  }
  if (_mm256_movemask_ps(_mm256_cmp_ps(totals[0], totals[1], _CMP_UNORD_Q)) != 0)
    return std::nullopt;
  const __m256 least = _mm256_min_ps(low[0], low[1]), greatest = _mm256_max_ps(high[0], high[1]);
  std::array found{least[0], greatest[0]};
  for (int k = 1; k < kEight; ++k)
    found = {std::min(found[0], least[k]), std::max(found[1], greatest[k])};
  return found;
}

// Where a value that is there first occurs.
CUDACOURSE_F16C inline int find(const float* x, int count, float value) {
  const __m256 wanted = _mm256_set1_ps(value);
  int first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    __m256 any = _mm256_setzero_ps();
    for (int64_t v = 0; v < kVectors; ++v) {
      any = _mm256_or_ps(
          any, _mm256_cmp_ps(_mm256_loadu_ps(x + first + v * kEight), wanted, _CMP_EQ_OQ));
    }
    if (_mm256_movemask_ps(any) != 0) break;
  }
  while (x[first] != value) ++first;
  return first;
}

}  // namespace avx2

template <class Index>
std::optional<float> shortcut(const kernels::reduce::Summation<float>& /*op*/, RowTile tile,
                              Index /*index*/) {
  using enum kernels::DType;
  if (tile.in.dtype == kFloat16) return avx2::sum(tile.as<c10::Half>(), tile.count);
  if (tile.in.dtype == kBFloat16) return avx2::sum(tile.as<c10::BFloat16>(), tile.count);
  return std::nullopt;
}

template <class Index>
std::optional<std::array<float, 2>> shortcut(const kernels::reduce::Mean<float>& op, RowTile tile,
                                             Index index) {
  const auto sum = tile.in.dtype == kernels::DType::kFloat32
                       ? avx2::sum(tile.as<float>(), tile.count)
                       : shortcut(kernels::reduce::Summation<float>{}, tile, index);
  if (!sum || !kernels::is_finite(*sum)) return std::nullopt;
  return {{*sum, *sum * op.shrink}};
}

template <class Index>
auto shortcut(const kernels::reduce::MinMax<float>& /*op*/, RowTile tile, Index /*index*/) {
  return avx2::ends<true, true>(tile);
}

template <bool kGreater, class Index>
std::optional<float> shortcut(const OneEnd<float, kGreater>& /*op*/, RowTile tile,
                              Index /*index*/) {
  const auto ends = avx2::ends<!kGreater, kGreater>(tile);
  return ends ? std::optional((*ends)[kGreater ? 1 : 0]) : std::nullopt;
}

template <class Index>
std::optional<kernels::reduce::ArgMax<float>::Value> shortcut(
    const kernels::reduce::ArgMax<float>& op, RowTile tile, Index index) {
  const auto best = op.sign > 0 ? shortcut(OneEnd<float, true>{}, tile, index)
                                : shortcut(OneEnd<float, false>{}, tile, index);
  if (!best) return std::nullopt;
  return {{*best * static_cast<float>(op.sign),
           index(avx2::find(tile.as<float>(), tile.count, *best))}};
}

#endif

}  // namespace cudacourse::ops
