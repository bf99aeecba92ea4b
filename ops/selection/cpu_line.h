// Selection within one line on the CPU, with the codes of kernels/selection/codes.h.
#pragma once

#include <span>
#include <vector>

#include "kernels/selection/selection.h"
#include "ops/common/cpu.h"
#include "ops/common/simd.h"

namespace cudacourse::ops {

// It keeps its buffers from one line to the next.
template <class Stored, class Code>
class CpuLine {
  static constexpr int64_t kMostHeld = 1 << 18;  // keys. A longer line is read again for each pass.

 public:
  using Key = kernels::selection::Coding::Key<Stored>;
  static constexpr int64_t kRun = 1024;

  explicit CpuLine(const kernels::selection::Lines& lines)
      : lines_(lines), coding_(lines.coding), keys_(is_held() ? length() : kRun) {}

  int64_t length() const { return lines_.length(); }
  const kernels::selection::Coding& coding() const { return coding_; }
  Code code(Key key, int64_t index) const { return coding_.template code<Code>(key, index); }

  void move_to(int64_t offset) {
    data_ = static_cast<const Stored*>(lines_.x.data) + offset;
    if (is_held()) read(0, length(), keys_.data());
  }

  // The keys of up to kRun elements.
  std::span<const Key> run(int64_t first) {
    const auto count = static_cast<size_t>(std::min(kRun, length() - first));
    if (is_held()) return {keys_.data() + first, count};
    read(first, first + static_cast<int64_t>(count), keys_.data());
    return {keys_.data(), count};
  }

  // Calls visit(code), in order, for each whose key is from `low` to `high`. The visit may lower
  // `high`. A few vector instructions pass over the stretches that have none.
  template <class Visit>
  void for_each_within(Key low, const Key& high, const Visit& visit) {
    constexpr int64_t kStretch = 64;
    for (int64_t first = 0; first < length(); first += kRun) {
      const std::span<const Key> keys = run(first);
      for (int64_t start = 0; start < std::ssize(keys); start += kStretch) {
        const int64_t count = std::min(kStretch, std::ssize(keys) - start);
        for (uint64_t rest = within(&keys[start], count, low, high); rest != 0; rest &= rest - 1) {
          const int64_t i = start + std::countr_zero(rest);
          visit(code(keys[i], first + i));
        }
      }
    }
  }

  Key key_of(Code code) const { return static_cast<Key>(kernels::selection::key_of(code)); }

 private:
  bool is_held() const { return length() <= kMostHeld; }

  void read(int64_t begin, int64_t end, Key* keys) const {
    const int64_t stride = lines_.along.strides[0][0];
    for_each_run(lines_.along, begin, end, [&](int64_t index, const auto& offsets, int64_t count) {
      const Stored* from = data_ + offsets[0];
      Key* to = keys + (index - begin);
      with_simd([=, coding = coding_] {
        if (stride == 1) {
          for (int64_t i = 0; i < count; ++i) to[i] = coding.key(from[i]);
        } else {
          for (int64_t i = 0; i < count; ++i) to[i] = coding.key(from[i * stride]);
        }
      });
    });
  }

  // A bit for each of up to 64 keys. A product gathers eight bytes' lowest bits.
  static uint64_t within(const Key* keys, int64_t count, Key low, Key high) {
    uint64_t bits = 0;
    with_simd([&] {
      std::array<uint8_t, 64> flags{};
      for (int64_t i = 0; i < count; ++i) flags[i] = keys[i] - low <= high - low;
      for (int shift = 0; const uint64_t word : std::bit_cast<std::array<uint64_t, 8>>(flags))
        bits |= (word * 0x0102040810204080 >> 56) << std::exchange(shift, shift + 8);
    });
    return bits;
  }

  const kernels::selection::Lines& lines_;
  kernels::selection::Coding coding_;
  std::vector<Key> keys_;
  const Stored* data_ = nullptr;
};

}  // namespace cudacourse::ops
