// Maps a row-major index to element offsets in N tensors that share one shape.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdint>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

// Division by a fixed positive number as a multiply and a shift (Granlund and Montgomery, 1994).
// A GPU has no divide instruction. Exact for every non-negative int64.
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(divisor),
        shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(divisor - 1)))) {
    const __uint128_t excess = (__uint128_t{1} << shift_) - divisor;
    magic_ = static_cast<uint64_t>((excess << 64U) / divisor) + 1;
  }

  CUDACOURSE_HOST_DEVICE int64_t divisor() const { return divisor_; }

  // Leaves the quotient in `n` and returns the remainder.
  CUDACOURSE_HOST_DEVICE int64_t divmod(int64_t& n) const {
    const auto dividend = static_cast<uint64_t>(n);
    const auto high = static_cast<uint64_t>((__uint128_t{dividend} * magic_) >> 64U);
    n = static_cast<int64_t>((high + dividend) >> shift_);
    return static_cast<int64_t>(dividend) - n * divisor_;
  }

  // The same in a quarter of the instructions, where both numbers are below 2^31.
  CUDACOURSE_HOST_DEVICE uint32_t divmod(uint32_t& n) const {
    const uint32_t dividend = n, magic = static_cast<uint32_t>((magic_ - 1) >> 32U) + 1;
    n = (static_cast<uint32_t>(uint64_t{dividend} * magic >> 32U) + dividend) >> shift_;
    return dividend - n * static_cast<uint32_t>(divisor_);
  }

 private:
  int64_t divisor_ = 1;
  uint64_t magic_ = 1;
  int shift_ = 0;
};

constexpr int kMaxRank = 8;

// Dimension 0 is the innermost, and is called a row. No size is 0 and no stride is negative.
template <int N>
struct Layout {
  using Offsets = std::array<int64_t, N>;

  struct Position {
    Offsets offsets;
    int64_t column;  // the index within the row
  };

  int rank = 1;
  int64_t count = 1;
  std::array<Divider, kMaxRank> sizes{};
  std::array<Offsets, kMaxRank> strides{};

  CUDACOURSE_HOST_DEVICE int64_t row_length() const { return sizes[0].divisor(); }

  CUDACOURSE_HOST_DEVICE Position locate(int64_t index) const {
    Position at{};
    at.column = rank == 1 ? index : sizes[0].divmod(index);
    advance(at.offsets, 0, at.column);
    CUDACOURSE_NO_UNROLL
    for (int d = 1; d < rank; ++d) {
      advance(at.offsets, d, d + 1 == rank ? index : sizes[d].divmod(index));
    }
    return at;
  }

  // The same in a fifth of the instructions, if the host has found that is_small_matrix().
  CUDACOURSE_HOST_DEVICE Position locate(int64_t index, bool small_matrix) const {
    if (!small_matrix) return locate(index);
    auto row = static_cast<uint32_t>(index);
    const uint32_t column = sizes[0].divmod(row);
    Position at{{}, column};
    for (int n = 0; n < N; ++n) {
      at.offsets[n] = row * static_cast<uint32_t>(strides[1][n]) +
                      column * static_cast<uint32_t>(strides[0][n]);
    }
    return at;
  }

  CUDACOURSE_HOST_DEVICE Offsets offsets(int64_t index) const { return locate(index).offsets; }

  // Whether the count or an extent is 2^31 or more.
  bool is_huge() const {
    return count > INT_MAX || std::ranges::max(offsets(count - 1)) >= INT_MAX;
  }

  bool is_small_matrix() const { return rank == 2 && !is_huge(); }

  // Whether the offsets of tensor `n` are 0, 1, 2 and so on.
  bool is_contiguous(int n) const { return rank == 1 && (count == 1 || strides[0][n] == 1); }

  // One more than the largest offset in tensor `n`.
  int64_t extent(int n) const { return offsets(count - 1)[n] + 1; }

  // Whether each stride of tensor `n`, from dimension `first` outwards, is a multiple of `unit`.
  bool strides_divide(int n, int64_t unit, int first = 0) const {
    for (int d = first; d < rank; ++d) {
      if (strides[d][n] % unit != 0) return false;
    }
    return true;
  }

 private:
  CUDACOURSE_HOST_DEVICE void advance(Offsets& offsets, int d, int64_t steps) const {
    for (int n = 0; n < N; ++n) offsets[n] += steps * strides[d][n];
  }
};

}  // namespace cudacourse::kernels
