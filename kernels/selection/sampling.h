// Sampling a token from each row of logits.
//
// A token's mass is its probability in fixed point, with the best token as the unit. Integers add
// up alike in any order, so a row's token depends on nothing but the row.
#pragma once

#include <cstring>
#include <limits>

#include "kernels/common/exp.h"
#include "kernels/selection/selection.h"

namespace cudacourse::kernels::selection {

enum Setting : uint8_t { kUniform, kTemperature, kTopK, kTopP, kMinP, kSettings };

CUDACOURSE_HOST_DEVICE bool is_share(int setting) {
  return setting != kTemperature && setting != kTopK;
}

CUDACOURSE_HOST_DEVICE bool is_allowed(int setting, double value) {
  return value >= 0 && value <= (is_share(setting) ? 1 : std::numeric_limits<double>::max());
}

// Its codes descend, so the best token has the least.
struct Sampling : Lines {
  using Rows = Layout<kSettings + 1>;  // the offsets in each setting, and then in the logits

  template <class Types>
  CUDACOURSE_HOST_DEVICE double setting(int which, const Rows::Offsets& row) const {
    const auto [data, dtype] = given[which];
    return data != nullptr ? Types::template load<double>(data, dtype, row[which]) : numbers[which];
  }

  // How many of the best tokens these settings keep.
  CUDACOURSE_HOST_DEVICE int64_t kept(double temperature, double top_k) const {
    if (temperature == 0) return 1;
    return top_k > 0 && top_k < static_cast<double>(length()) ? static_cast<int64_t>(top_k)
                                                              : length();
  }

  Rows rows;
  std::array<Input, kSettings> given{};  // null where the number holds for all rows
  std::array<double, kSettings> numbers{};
  int64_t* tokens = nullptr;
};

// The masses of a row whose logits have the type Float.
template <class Float, class Stored>
class Masses {
  using Key = Coding::Key<Stored>;
  using A = Acc<Float>;
  using Limits = std::numeric_limits<A>;

 public:
  CUDACOURSE_HOST_DEVICE Masses(const Coding& coding, Key best, double temperature)
      : coding_(coding),
        peak_(logit(best)),
        scale_(static_cast<A>(std::fmin(std::fmax(1 / temperature, Limits::min()), Limits::max()))),
        unit_(static_cast<A>(uint64_t{1} << (62 - coding.index_bits))) {}

  // False if the row has a NaN, or nothing but -inf.
  CUDACOURSE_HOST_DEVICE bool exist() const { return peak_ > -Limits::infinity(); }

  // It rounds up, so it is 0 only if the probability is. Infinite logits share all the mass.
  CUDACOURSE_HOST_DEVICE uint64_t operator()(Key key) const {
    const A gap = logit(key) == peak_ ? 0 : logit(key) - peak_;
    return static_cast<int64_t>(std::ceil(exp_nonpositive(gap * scale_) * unit_));
  }

  // The least mass that reaches that share of the best token's.
  CUDACOURSE_HOST_DEVICE uint64_t least(double share) const {
    return static_cast<uint64_t>(std::ceil(share * unit_));
  }

 private:
  CUDACOURSE_HOST_DEVICE A logit(Key key) const {
    Float value{};
    const auto bits = coding_.template float_of<Stored>(key);
    memcpy(static_cast<void*>(&value), &bits, sizeof(value));
    return cast<A>(value);
  }

  const Coding& coding_;
  A peak_;
  A scale_;
  A unit_;
};

// A token is found by the mass that may come before it. That is less than `top_p` of the total for
// the last token of the nucleus, and at most `uniform` of it for the one that is drawn.
CUDACOURSE_HOST_DEVICE uint64_t last_of_nucleus(double top_p, uint64_t total) {
  if (top_p == 1) return total - 1;
  const auto needed = static_cast<int64_t>(std::ceil(top_p * static_cast<double>(total)));
  return needed > 0 ? least(needed, static_cast<int64_t>(total)) - 1 : 0;
}

CUDACOURSE_HOST_DEVICE uint64_t drawn(double uniform, uint64_t total) {
  return least(static_cast<int64_t>(uniform * static_cast<double>(total)),
               static_cast<int64_t>(total) - 1);
}

// Calls `f.operator()<Float, Stored, Code>()` for logits, of which a row has at most 2^31.
template <class Types, class F>
auto with_logits(DType dtype, const F& f) {
  return Types::floats(dtype, [&]<class Float>() {
    using Wider = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
    using Stored = std::conditional_t<sizeof(Float) == 2, uint16_t, Wider>;
    using Code = std::conditional_t<sizeof(Float) == 8, WideCode, uint64_t>;
    return f.template operator()<Float, Stored, Code>();
  });
}

}  // namespace cudacourse::kernels::selection
