// The gradient of a running product, for a line where ProductGradient has failed. One thread takes
// the line, in numbers that can neither overflow nor underflow.
#pragma once

#include "kernels/scan/scan.h"

namespace cudacourse::kernels::scan {

// fraction * 2^exponent. As in a derivative, 0 times anything is 0.
class Unbounded {
 public:
  CUDACOURSE_HOST_DEVICE explicit Unbounded(double value, int64_t exponent = 0) {
    int own = 0;
    fraction_ = is_finite(value) ? std::frexp(value, &own) : value;
    exponent_ = value == 0 ? kOfZero : exponent + own;
  }

  // As a multiple of 2^unit.
  CUDACOURSE_HOST_DEVICE double rounded(int64_t unit = 0) const {
    return std::ldexp(fraction_,
                      static_cast<int>(std::clamp<int64_t>(exponent_ - unit, -4000, 4000)));
  }

  CUDACOURSE_HOST_DEVICE Unbounded operator+(Unbounded other) const {
    const int64_t unit = std::max(exponent_, other.exponent_);
    return Unbounded(rounded(unit) + other.rounded(unit), unit);
  }
  CUDACOURSE_HOST_DEVICE Unbounded operator*(Unbounded other) const {
    return Unbounded(other.fraction_ == 0 ? 0 : chained(fraction_, other.fraction_),
                     exponent_ + other.exponent_);
  }
  CUDACOURSE_HOST_DEVICE Unbounded operator/(Unbounded other) const {
    return Unbounded(fraction_ / other.fraction_, exponent_ - other.exponent_);
  }

 private:
  static constexpr int64_t kOfZero = INT64_MIN / 4;

  double fraction_;
  int64_t exponent_;
};

// Positions run backwards in time, so an element's earlier factors are those at greater positions.
// Their product comes from that of the whole segment, by dividing as the scan goes. Once one of
// them is 0, infinite or NaN, so is the product, and the saved result has it.
template <class Types>
CUDACOURSE_HOST_DEVICE void redo_product_gradient(const Scan& scan, Segments segments,
                                                  int64_t line) {
  const Scan::Offsets start = scan.lines.offsets(line);
  const auto read = [&](int n, int64_t position) {
    return Types::template load<double>(scan.in[n].data, scan.in[n].dtype,
                                        start[n] + position * scan.strides[n]);
  };
  for (int64_t first = 0, last = 0; first < scan.length; first = ++last) {
    while (!segments.ends(last)) ++last;
    Unbounded earlier(1);
    int64_t plain = last;  // the factors beyond this position are neither 0, infinite nor NaN
    for (; plain > first; --plain) {
      const double x = read(Scan::kFactor, plain);
      if (x == 0 || !is_finite(x)) break;
      earlier = earlier * Unbounded(x);
    }
    Unbounded sent(0);
    for (int64_t position = first; position <= last; ++position) {
      const Unbounded x(read(Scan::kFactor, position));
      const Unbounded later = Unbounded(read(Scan::kX, position)) + sent;
      sent = later * x;
      if (position > plain) earlier = earlier / x;
      const Unbounded result =
          later * (position < plain ? Unbounded(read(Scan::kResult, position)) : earlier);
      Types::store(scan.out[0].data, scan.out[0].dtype,
                   start[Scan::kOut] + position * scan.strides[Scan::kOut], result.rounded());
    }
  }
}

}  // namespace cudacourse::kernels::scan
