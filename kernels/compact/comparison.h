// Which elements to keep. For every dtype, `x cmp value` becomes the same test, a Criterion:
// whether an integer made from the element's bits, its key, lies in a range. The host or the device
// works that range out once.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/common/exact.h"

namespace cudacourse::kernels::compact {

// Keeps the elements whose key is from `low` to `low + span`, or those outside that range. The
// default keeps all but zero.
struct Criterion {
  // A float's bits sort as a signed integer does, once those of a negative one are flipped below
  // the sign. NaNs then lie beyond the infinities. An integer is its own key.
  uint64_t flip = 0;
  uint64_t low = 0;
  uint64_t span = 0;
  bool outside = true;

  // T is the unsigned integer of the element's size.
  template <class T>
  CUDACOURSE_HOST_DEVICE T key(T bits) const {
    const auto sign = static_cast<std::make_signed_t<T>>(bits) >> (8 * sizeof(T) - 1);
    return bits ^ (static_cast<T>(sign) & static_cast<T>(flip));
  }

  // A key below `low` wraps around, so one comparison tests both ends, signed or not.
  template <class T>
  CUDACOURSE_HOST_DEVICE bool is_inside(T bits) const {
    return static_cast<T>(key(bits) - static_cast<T>(low)) <= static_cast<T>(span);
  }

  template <class T>
  CUDACOURSE_HOST_DEVICE bool keeps(T bits) const {
    return is_inside(bits) != outside;
  }
};

enum class Comparison : uint8_t { kLt, kLe, kGt, kGe, kEq, kNe };

// The keys from `first` to `last`. There are none if those are out of order.
struct Keys {
  WideInteger first;
  WideInteger last;
};

// All the keys that stand for numbers, and those that equal a value. For a value between two keys,
// `equal` is the empty range in that gap.
struct KeyRanges {
  Keys all{};
  Keys equal{};
  uint64_t flip = 0;
};

// Rounds `value` to T as torch does: an integer goes straight to float32, and to a 16-bit float
// through float32.
template <class T>
CUDACOURSE_HOST_DEVICE double round_to(Exact value) {
  if (value.rest == 0) return cast<double>(cast<T>(value.rounded));
  const auto integer = static_cast<int64_t>(at_least<WideInteger>(value));
  return cast<double>(cast<T>(static_cast<Acc<T>>(integer)));
}

// `value` is one that a T holds.
template <class T>
CUDACOURSE_HOST_DEVICE KeyRanges float_ranges(double value) {
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t,
                                  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
  using Signed = std::make_signed_t<Bits>;
  const Criterion sorting{.flip = std::numeric_limits<Signed>::max()};
  const auto key = [&](double number) -> WideInteger {
    const T rounded = cast<T>(number);
    Bits bits = 0;
    memcpy(&bits, &rounded, sizeof(bits));
    return static_cast<Signed>(sorting.key(bits));
  };
  const Keys zeros{-1, 0};
  const Keys equal = value == 0 ? zeros : Keys{key(value), key(value)};
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {{key(-kInfinity), key(kInfinity)}, equal, sorting.flip};
}

template <class T>
CUDACOURSE_HOST_DEVICE KeyRanges integer_ranges(Exact value) {
  Keys equal{at_least<WideInteger>(value), at_most<WideInteger>(value)};
  if constexpr (std::is_same_v<T, Bool>) {
    constexpr int kLastTrue = std::numeric_limits<uint8_t>::max();
    if (equal.first > 1) equal.first = kLastTrue + 1;
    if (equal.last >= 1) equal.last = kLastTrue;
    return {{0, kLastTrue}, equal};
  } else {
    return {{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}, equal};
  }
}

// The keys that pass the comparison. For kNe, those that fail it.
CUDACOURSE_HOST_DEVICE Keys matching(const KeyRanges& ranges, Comparison cmp) {
  if (cmp == Comparison::kLt) return {ranges.all.first, ranges.equal.first - 1};
  if (cmp == Comparison::kLe) return {ranges.all.first, ranges.equal.last};
  if (cmp == Comparison::kGt) return {ranges.equal.last + 1, ranges.all.last};
  if (cmp == Comparison::kGe) return {ranges.equal.first, ranges.all.last};
  return ranges.equal;
}

template <class Types>
CUDACOURSE_HOST_DEVICE Criterion to_criterion(DType dtype, Comparison cmp, Exact value) {
  const KeyRanges ranges = Types::all(dtype, [&]<class T>() {
    if constexpr (kIsFloat<T>) {
      return float_ranges<T>(round_to<T>(value));
    } else {
      return integer_ranges<T>(value);
    }
  });
  Keys keys = matching(ranges, cmp);
  if (keys.first < ranges.all.first) keys.first = ranges.all.first;
  if (keys.last > ranges.all.last) keys.last = ranges.all.last;
  if (keys.first <= keys.last && !std::isnan(value.rounded)) {
    return {ranges.flip, static_cast<uint64_t>(keys.first),
            static_cast<uint64_t>(keys.last - keys.first), cmp == Comparison::kNe};
  }
  // To match nothing is to be outside a range of everything.
  return {.span = std::numeric_limits<uint64_t>::max(), .outside = cmp != Comparison::kNe};
}

}  // namespace cudacourse::kernels::compact
