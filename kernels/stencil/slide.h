// Sliding windows: sums and extremes, which need no weights.
//
// A Stencil describes them too. It has one step and no z axis, and a window may have any origin.
// Cells are combined in their order, and nothing is ever subtracted, so a NaN or a bright spot
// stays within the windows that cover it.
#pragma once

#include "kernels/common/functors.h"
#include "kernels/stencil/stencil.h"

namespace cudacourse::kernels::stencil {

enum class Combine : uint8_t { kSum, kMax, kMin, kFirstMax };

// What kFirstMax works on. To torch it is a complex128.
struct Candidate {
  static constexpr double kNowhere = -1;  // the position of the fill value

  double key;
  double position;
};

struct FirstMax {
  using Value = Candidate;
  CUDACOURSE_HOST_DEVICE Candidate operator()(Candidate a, Candidate b) const {
    return b.key <= a.key || is_nan(a.key) ? a : b;
  }
};

inline int cell_bytes(const Stencil& s, Combine combine) {
  return static_cast<int>(combine == Combine::kFirstMax ? sizeof(Candidate) : size_of(s.compute));
}

// Calls f(op) with the functor.
template <class F>
auto with_combiner(const Stencil& s, Combine combine, const F& f) {
  if (combine == Combine::kFirstMax) return f(FirstMax{});
  const auto with_type = [&]<class A>() {
    return combine == Combine::kSum   ? f(Sum<A>{})
           : combine == Combine::kMax ? f(Max<A>{})
                                      : f(Min<A>{});
  };
  if (is_float(s.compute)) return with_float_type(s, with_type);
  return s.compute == DType::kInt32 ? with_type.template operator()<int32_t>()
                                    : with_type.template operator()<int64_t>();
}

template <class A>
CUDACOURSE_HOST_DEVICE A fill_cell(const Stencil& s) {
  if constexpr (std::is_same_v<A, Candidate>) {
    return {s.fill.as<double>(), Candidate::kNowhere};
  } else {
    return s.fill.as<A>();
  }
}

// Calls `f.operator()<T>()` with the type of a dtype that holds cells of type A.
CUDACOURSE_NO_EXEC_CHECK
template <class Types, class A, class F>
CUDACOURSE_HOST_DEVICE void with_stored_cells(DType dtype, const F& f) {
  const auto if_it_fits = [&]<class T>() {
    if constexpr (std::is_same_v<A, double> ? sizeof(T) == 8 : sizeof(T) <= sizeof(A))
      f.template operator()<T>();
  };
  if constexpr (std::is_same_v<A, Candidate>) {
    f.template operator()<Candidate>();
  } else if constexpr (kIsFloat<A>) {
    Types::floats(dtype, if_it_fits);
  } else {
    Types::integers(dtype, if_it_fits);
  }
}

}  // namespace cudacourse::kernels::stencil
