// Which of several bins of equal width a value falls in, exactly.
//
// Edge i is min + i * step, in doubles with two roundings, as in numpy.linspace. Dividing by the
// step would put values near an edge on the wrong side of it. So the division only finds the
// nearest edge, and one comparison with that edge decides. There is no branch, so data that sits on
// edges, as zeros often do, costs what any other does.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/common/functors.h"
#include "kernels/histogram/keys.h"

namespace cudacourse::kernels::histogram {

template <class Key>
class EvenBins {
 public:
  // Up to here, the five roundings of a float's guess come to less than a quarter of a bin.
  static constexpr int kMostBinsForFloat = 1 << 19;

  // Bounds that are reversed or not finite hold no value.
  CUDACOURSE_HOST_DEVICE EvenBins(Exact from, Exact to, int bins) : last_(bins - 1) {
    const double min = from.rounded, max = to.rounded;
    if (!(std::isfinite(min) && std::isfinite(max) && min <= max)) return;
    low_ = at_least<Key>({min});
    high_ = at_most<Key>({max});
    halved_ = !std::isfinite(max - min);
    min_ = halved_ ? min / 2 : min;
    step_ = ((halved_ ? max / 2 : max) - min_) / bins;
    if (min == max) {
      offset_ = static_cast<Key>(bins >> 1);
      return;
    }
    scale_ = static_cast<Key>(1 / step_);
    offset_ = static_cast<Key>((low_ - min) / step_);
    const bool edges_are_even = step_ > 0x1p-48 * std::fmax(std::fabs(min), std::fabs(max));
    can_guess_ = edges_are_even && std::isfinite(high_ - low_) && std::isfinite(scale_) &&
                 scale_ >= std::numeric_limits<Key>::min() &&
                 (sizeof(Key) == 8 || bins <= kMostBinsForFloat);
  }

  // Gives up exactness for the bins of torch.histc. The bounds must be numbers of that float type.
  CUDACOURSE_HOST_DEVICE void round_as_torch(DType dtype) {
    can_guess_ = false;
    rounding_bytes_ = dtype == DType::kFloat32 ? 4 : 8;
  }

  // Calls use(f), where f(value) is the bin or kNoBin. A loop inside `use` is compiled for each f.
  CUDACOURSE_NO_EXEC_CHECK
  template <class Use>
  CUDACOURSE_HOST_DEVICE void with_function(Use use) const {
    if (can_guess_) {
      use([this](Key value) { return guess_and_correct(value); });
    } else {
      use([this](Key value) {
        if (!holds(value)) return kNoBin;
        if (rounding_bytes_ == 4) return divide<float>(value);
        return sizeof(Key) == 8 && rounding_bytes_ == 8 ? divide<Key>(value) : bisect(*this, value);
      });
    }
  }

 private:
  CUDACOURSE_HOST_DEVICE bool holds(Key value) const { return (value >= low_) & (value <= high_); }

  CUDACOURSE_HOST_DEVICE double edge(int i) const {
    return multiply_then_add<double>(i, step_, min_);
  }

  // Adding 2^23 to a float, or 2^52 to a double, leaves the nearest integer in the lowest bits.
  static CUDACOURSE_HOST_DEVICE int nearest(Key position) {
    if constexpr (sizeof(Key) == 4) {
      return std::bit_cast<int32_t>(position + 0x1p23F) & 0x7fffff;
    } else {
      return static_cast<int>(std::bit_cast<int64_t>(position + 0x1p52) & 0x7fffffff);
    }
  }

  CUDACOURSE_HOST_DEVICE int guess_and_correct(Key value) const {
    const int i = nearest((value - low_) * scale_ + offset_);
    const int bin = i - static_cast<int>(value < edge(i));
    return holds(value) ? (bin < last_ ? bin : last_) : kNoBin;
  }

  template <class Real>
  CUDACOURSE_HOST_DEVICE int divide(Key value) const {
    const auto low = static_cast<Real>(low_), width = static_cast<Real>(high_) - low;
    const auto bin =
        static_cast<int>((static_cast<Real>(value) - low) * static_cast<Real>(last_ + 1) / width);
    return bin < last_ ? bin : last_;
  }

  // For ranges so narrow that rounding moves their edges, or so wide that the guess overflows.
  static CUDACOURSE_HOST_DEVICE_NOINLINE int bisect(EvenBins bins, Key value) {
    int first = 0;
    for (int last = bins.last_; first < last;) {
      const int middle = last - (last - first) / 2;
      if (value < bins.edge(middle) * (bins.halved_ ? 2 : 1)) {
        last = middle - 1;
      } else {
        first = middle;
      }
    }
    return first;
  }

  Key low_ = 1;
  Key high_ = 0;
  Key scale_ = 0;
  Key offset_ = 0;
  double min_ = 0;
  double step_ = 0;
  int last_;
  bool halved_ = false;  // min_ and step_ are halved, because max - min overflows
  bool can_guess_ = true;
  uint8_t rounding_bytes_ = 0;  // of the float type that round_as_torch was given, or 0
};

// Doubles skip integers beyond 2^53, such as times in nanoseconds. So a range that lies out there
// counts from its own start.
template <>
class EvenBins<int64_t> {
 public:
  CUDACOURSE_HOST_DEVICE EvenBins(Exact from, Exact to, int bins)
      : origin_(is_far(from, to) ? static_cast<uint64_t>(at_least<WideInteger>(from)) : 0),
        min_(is_far(from, to) ? 0 : from.rounded),
        max_(is_far(from, to) ? (to.rounded - from.rounded) + (to.rest - from.rest) : to.rounded),
        bins_({min_}, {max_}, bins) {
    using Limits = std::numeric_limits<int64_t>;
    const auto low = std::max<WideInteger>(at_least<WideInteger>(from), Limits::min());
    const auto high = std::min<WideInteger>(at_most<WideInteger>(to), Limits::max());
    if (low > high) return;
    low_ = static_cast<int64_t>(low);
    high_ = static_cast<int64_t>(high);
  }

  CUDACOURSE_NO_EXEC_CHECK
  template <class Use>
  CUDACOURSE_HOST_DEVICE void with_function(Use use) const {
    bins_.with_function([&](auto bin_of) {
      use([=, this](int64_t value) {
        // Rounding down cannot carry a value across an edge.
        const auto distance = static_cast<int64_t>(value - origin_);
        const auto position = round_down(distance);
        const int bin = bin_of(position < min_ ? min_ : position > max_ ? max_ : position);
        return low_ <= value && value <= high_ ? bin : kNoBin;
      });
    });
  }

 private:
  static CUDACOURSE_HOST_DEVICE double round_down(int64_t value) {
#ifdef __CUDA_ARCH__
    return __ll2double_rd(value);
#else
    return at_most<double>(Exact::of_integer(value));
#endif
  }

  static CUDACOURSE_HOST_DEVICE bool is_far(Exact from, Exact to) {
    return std::fabs(from.rounded) >= 0x1p52 && to.rounded - from.rounded < 0x1p62;
  }

  int64_t low_ = 1;
  int64_t high_ = 0;
  uint64_t origin_;
  double min_;
  double max_;
  EvenBins<double> bins_;
};

}  // namespace cudacourse::kernels::histogram
