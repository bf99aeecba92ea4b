// Turns `x cmp value` into a Criterion, on the host or on the device.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/common/exact.h"
#include "kernels/compact/criterion.h"

namespace cudacourse::kernels::compact {

enum class Comparison : uint8_t { kLt, kLe, kGt, kGe, kEq, kNe };

// The keys from `first` to `last`. There are none if those are out of order.
struct Keys {
  WideInteger first;
  WideInteger last;
};

// All the keys that stand for numbers, and those that equal a value. For a value between two keys,
// `equal` is the empty range in that gap.
struct KeyLine {
  Keys all{};
  Keys equal{};
  uint64_t flip = 0;
};

// As torch rounds it: an integer goes straight to float32, and a half type through float32.
template <class T>
CUDACOURSE_HOST_DEVICE double round_to(Exact value) {
  if (value.rest == 0) return cast<double>(cast<T>(value.rounded));
  const auto integer = static_cast<int64_t>(at_least<WideInteger>(value));
  return cast<double>(cast<T>(static_cast<Acc<T>>(integer)));
}

// `value` is one that a T holds.
template <class T>
CUDACOURSE_HOST_DEVICE KeyLine float_line(double value) {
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
CUDACOURSE_HOST_DEVICE KeyLine integer_line(Exact value) {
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

// For kNe, the keys that it drops.
CUDACOURSE_HOST_DEVICE Keys matching(const KeyLine& line, Comparison cmp) {
  if (cmp == Comparison::kLt) return {line.all.first, line.equal.first - 1};
  if (cmp == Comparison::kLe) return {line.all.first, line.equal.last};
  if (cmp == Comparison::kGt) return {line.equal.last + 1, line.all.last};
  if (cmp == Comparison::kGe) return {line.equal.first, line.all.last};
  return line.equal;
}

template <class Types>
CUDACOURSE_HOST_DEVICE Criterion to_criterion(DType dtype, Comparison cmp, Exact value) {
  const KeyLine line = Types::all(dtype, [&]<class T>() {
    if constexpr (kIsFloat<T>) {
      return float_line<T>(round_to<T>(value));
    } else {
      return integer_line<T>(value);
    }
  });
  Keys keys = matching(line, cmp);
  if (keys.first < line.all.first) keys.first = line.all.first;
  if (keys.last > line.all.last) keys.last = line.all.last;
  if (keys.first <= keys.last && !std::isnan(value.rounded)) {
    return {line.flip, static_cast<uint64_t>(keys.first),
            static_cast<uint64_t>(keys.last - keys.first), cmp == Comparison::kNe};
  }
  // To match nothing is to be outside a range of everything.
  return {.span = std::numeric_limits<uint64_t>::max(), .outside = cmp != Comparison::kNe};
}

}  // namespace cudacourse::kernels::compact
