#include "ops/compact/comparison.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/common/unit.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

constexpr Check kCheck("select_if");

// Holds every double and every 64-bit integer exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

Exact to_exact(const at::Scalar& value) {
  if (value.isComplex()) kCheck.that(false, "value must be real, but is ", value.toComplexDouble());
  if (value.isFloatingPoint()) return value.toDouble();
  if (value.type() == at::kUInt64) return static_cast<Exact>(value.toUInt64());
  return static_cast<Exact>(value.toLong());
}

// As torch rounds: to a half type through float32.
template <class T>
T round_to(const at::Scalar& value) {
  return cast<T>(static_cast<Acc<T>>(to_exact(value)));
}

// The keys from `first` to `last`. There are none if those are out of order, or NaN.
struct Keys {
  Exact first;
  Exact last;
};

// All the keys that stand for numbers, and those that equal the value. For a value between two
// keys, `equal` is the empty range in that gap.
struct KeyLine {
  Keys all{};
  Keys equal{};
  uint64_t flip = 0;
};

template <class T>
KeyLine float_line(const at::Scalar& value) {
  return kernels::with_unsigned(sizeof(T), [&]<class Bits>() {
    using Signed = std::make_signed_t<Bits>;
    const kernels::Criterion sorting{.flip = std::numeric_limits<Signed>::max()};
    const auto key = [&](T number) -> Exact {
      Bits bits = 0;
      std::memcpy(&bits, &number, std::min(sizeof(bits), sizeof(number)));
      return std::isnan(cast<double>(number)) ? NAN
                                              : Exact{1} * static_cast<Signed>(sorting.key(bits));
    };
    const T rounded = round_to<T>(value);
    const T infinity = std::numeric_limits<T>::infinity();
    const Keys zeros{-1, 0};
    const Keys equal = cast<double>(rounded) == 0 ? zeros : Keys{key(rounded), key(rounded)};
    return KeyLine{{key(-infinity), key(infinity)}, equal, sorting.flip};
  });
}

template <class T>
KeyLine integer_line(const at::Scalar& value) {
  const Exact exact = to_exact(value);
  Keys equal{std::ceil(exact), std::floor(exact)};
  if constexpr (std::is_same_v<T, kernels::Bool>) {
    constexpr Exact kLastTrue = std::numeric_limits<uint8_t>::max();
    if (equal.first > 1) equal.first = kLastTrue + 1;
    if (equal.last >= 1) equal.last = kLastTrue;
    return {{0, kLastTrue}, equal};
  } else {
    return {{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}, equal};
  }
}

// For "ne", the keys that it drops.
Keys matching(const KeyLine& line, std::string_view cmp) {
  if (cmp == "lt") return {line.all.first, line.equal.first - 1};
  if (cmp == "le") return {line.all.first, line.equal.last};
  if (cmp == "gt") return {line.equal.last + 1, line.all.last};
  if (cmp == "ge") return {line.equal.first, line.all.last};
  kCheck.that(cmp == "eq" || cmp == "ne", "cmp must be lt, le, gt, ge, eq or ne, but is '", cmp,
              "'");
  return line.equal;
}

}  // namespace

kernels::Criterion to_criterion(const Tensor& x, std::string_view cmp, const at::Scalar& value) {
  kCheck.dtype("x", x.scalar_type(), Accepts::kReals);
  const KeyLine line = Types::all(to_dtype(x.scalar_type()), [&]<class T>() {
    if constexpr (kernels::kIsFloat<T>) {
      return float_line<T>(value);
    } else {
      return integer_line<T>(value);
    }
  });
  Keys keys = matching(line, cmp);
  if (keys.first < line.all.first) keys.first = line.all.first;
  if (keys.last > line.all.last) keys.last = line.all.last;
  if (keys.first <= keys.last) {
    const auto low = static_cast<uint64_t>(static_cast<int64_t>(keys.first));
    return {line.flip, low, static_cast<uint64_t>(keys.last - keys.first), cmp == "ne"};
  }
  // To match nothing is to be outside a range of everything.
  return {.span = std::numeric_limits<uint64_t>::max(), .outside = cmp != "ne"};
}

Tensor to_mask(const Tensor& x, std::string_view cmp, const at::Scalar& value) {
  const double rounded = Types::floats(to_dtype(x.scalar_type()),
                                       [&]<class T>() { return cast<double>(round_to<T>(value)); });
  if (cmp == "lt") return x.lt(rounded);
  if (cmp == "le") return x.le(rounded);
  if (cmp == "gt") return x.gt(rounded);
  if (cmp == "ge") return x.ge(rounded);
  return cmp == "eq" ? x.eq(rounded) : x.ne(rounded);
}

}  // namespace cudacourse::ops
