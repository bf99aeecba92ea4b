// Variance and mean of float32 and half types on the CPU. Float64 has the digits and the range to
// do without the precautions of kernels::reduce::Moments, which keep a loop from vectorising.
#pragma once

#include <algorithm>

#include "kernels/reduce/reductions.h"

namespace cudacourse::ops {

struct WidenedMoments : kernels::reduce::Reads<double> {
  struct Value {
    double count;
    double sum;
    double mean;     // NaN after an infinity, where `sum` keeps its sign
    double squares;  // of the deviations
  };

  WidenedMoments(double /*count*/, double freedom) : freedom(std::max(freedom, 0.0)) {}

  double freedom;

  static Value identity() { return {}; }
  Value operator()(Value a, Value b) const {
    const double count = a.count + b.count;
    const double gap = b.mean - a.mean;
    const double move = gap * (b.count / std::max(count, 1.0));
    return {count, a.sum + b.sum, a.mean + move, a.squares + b.squares + gap * a.count * move};
  }
  template <class Batch, class Index>
  Value of(const Batch& batch, Index /*index*/) const {
    const double base = kernels::is_finite(batch.at(0)) ? batch.at(0) : 0;
    const auto [excess, squares] = batch.reduce(kernels::reduce::SumEach<double>{}, [&](int k) {
      const double deviation = batch.at(k) - base;
      return std::array{deviation, deviation * deviation};
    });
    const double count = batch.count;
    const double rest = excess / count;
    return {count, count * base + excess, base + rest, squares - excess * rest};
  }
  std::array<double, 3> results(Value all) const {
    return {all.squares / freedom, all.sum / all.count, all.sum / all.count};
  }
};

}  // namespace cudacourse::ops
