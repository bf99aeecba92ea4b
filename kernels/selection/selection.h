// Selection: which elements of a sorted line are wanted, and how they become results.
#pragma once

#include <cmath>

#include "kernels/common/layout.h"
#include "kernels/selection/codes.h"

namespace cudacourse::kernels::selection {

// The elements of each of many lines.
struct Lines {
  CUDACOURSE_HOST_DEVICE int64_t length() const { return along.count; }
  CUDACOURSE_HOST_DEVICE int64_t offset(int64_t index) const {
    return along.rank == 1 ? index * along.strides[0][0] : along.offsets(index)[0];
  }

  Input x;
  Layout<1> along;
  Coding coding;
};

enum class Kind : uint8_t { kHead, kRank, kMedian, kQuantile };
enum class Interpolation : uint8_t { kLinear, kLower, kHigher, kMidpoint, kNearest };

// A result lies between the elements of two ranks, or is that of the lower if its weight is 0.
struct Between {
  int64_t lower = 0;
  int64_t upper = 0;
  double weight = 0;
};

struct Selection : Lines {
  // The ranks of a line's result, if the line has that many NaNs.
  template <class Types>
  CUDACOURSE_HOST_DEVICE Between ranks(int64_t result, int64_t nans) const {
    if (kind == Kind::kHead) return {result, result};
    if (kind == Kind::kRank) return {rank, rank};
    const int64_t numbers = length() - nans;
    const int64_t last = numbers > 0 ? numbers - 1 : 0;
    const bool is_nan = nans > 0 && !skips_nan;
    if (kind == Kind::kMedian) return {is_nan ? numbers : last / 2, is_nan ? numbers : last / 2};
    if (is_nan) return {length() - 1, length() - 1};

    double place = level<Types>(result) * static_cast<double>(last);
    if (has_single_ranks) place = static_cast<float>(place);
    if (interpolation == Interpolation::kLower) place = std::floor(place);
    if (interpolation == Interpolation::kHigher) place = std::ceil(place);
    if (interpolation == Interpolation::kNearest) place = std::rint(place);
    const auto lower = static_cast<int64_t>(place);
    const double weight = place - static_cast<double>(lower);
    if (weight == 0) return {lower, lower};
    return {lower, lower + 1, interpolation == Interpolation::kMidpoint ? 0.5 : weight};
  }

  template <class Types>
  CUDACOURSE_HOST_DEVICE double level(int64_t result) const {
    if (levels.data == nullptr) return only_level;
    return Types::template load<double>(levels.data, levels.dtype, result * level_stride);
  }

  // For a result that is the element at that index.
  template <class Stored>
  CUDACOURSE_HOST_DEVICE void write_element(const Layout<2>::Offsets& line, int64_t result,
                                            int64_t index) const {
    const int64_t out = line[1] + result * result_stride;
    static_cast<Stored*>(values.data)[out] =
        static_cast<const Stored*>(x.data)[line[0] + offset(index)];
    if (indices != nullptr) indices[out] = index;
  }

  // For any result. `found` has the indices that its ranks turned out to have.
  template <class Types, class Stored>
  CUDACOURSE_HOST_DEVICE void write(const Layout<2>::Offsets& line, int64_t result,
                                    const Between& found) const {
    const bool is_element = found.weight == 0 && values.dtype == x.dtype;
    if (is_element) write_element<Stored>(line, result, found.lower);
    if (is_element && gaps == nullptr) return;
    const int64_t out = line[1] + result * result_stride;
    const auto a = Types::template load<double>(x.data, x.dtype, line[0] + offset(found.lower));
    const auto b = Types::template load<double>(x.data, x.dtype, line[0] + offset(found.upper));
    if (!is_element) Types::store(values.data, values.dtype, out, interpolate(a, b, found.weight));
    if (gaps == nullptr) return;
    gaps[out] = b - a;
    indices[out] = found.lower;
    upper_indices[out] = found.upper;
    weights[out] = found.weight;
  }

  // As NumPy rounds it. Where the gap is not finite, NumPy would give NaN for a result that exists.
  static CUDACOURSE_HOST_DEVICE double interpolate(double a, double b, double weight) {
    const double gap = b - a;
    if (!std::isfinite(gap)) return a * (1 - weight) + b * weight;
    return weight < 0.5 ? a + gap * weight : b - gap * (1 - weight);
  }

  Layout<2> lines;  // their offsets in `x` and in the results
  Kind kind{};
  int64_t results = 1;  // of a line. Those of a kHead are its first in order.
  int64_t rank = 0;     // of a kRank
  bool descends = false;
  bool skips_nan = false;
  bool has_single_ranks = false;  // they round to float32, as torch's do for that dtype
  Interpolation interpolation{};
  Input levels;  // of a kQuantile, or null for `only_level`
  int64_t level_stride = 0;
  double only_level = 0;

  Output values;
  int64_t* indices = nullptr;  // null if they are not wanted
  double* gaps = nullptr;      // likewise these three, which a quantile's gradient needs
  int64_t* upper_indices = nullptr;
  double* weights = nullptr;
  int64_t result_stride = 0;
};

}  // namespace cudacourse::kernels::selection
