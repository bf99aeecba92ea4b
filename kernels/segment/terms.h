// What an entry adds to its segment, for the CPU and the GPU. A term has:
//   with_type<Types>(dtype, f)           calls f.operator()<T>() with the inputs' type
//   at<T>(problem, row, segment, column) its value
#pragma once

#include "kernels/reduce/gradients.h"
#include "kernels/segment/segment.h"
#include "kernels/spread/formulas.h"

namespace cudacourse::kernels::segment {

// The row as it is stored.
template <class A>
struct Stored {
  CUDACOURSE_NO_EXEC_CHECK
  template <class Types, class F>
  static CUDACOURSE_HOST_DEVICE void with_type(DType dtype, const F& f) {
    Types::all(dtype, f);
  }
  template <class T>
  static CUDACOURSE_HOST_DEVICE A at(const Problem& problem, int64_t row, int64_t /*segment*/,
                                     const Problem::Offsets& column) {
    return cast<A>(*problem.element<T>(Problem::kIn, row, column));
  }
};

struct OfFloats {
  CUDACOURSE_NO_EXEC_CHECK
  template <class Types, class F>
  static CUDACOURSE_HOST_DEVICE void with_type(DType dtype, const F& f) {
    Types::floats(dtype, f);
  }
};

// A gradient times a slope of the same dtype.
template <class A>
struct Product : OfFloats {
  template <class T>
  static CUDACOURSE_HOST_DEVICE A at(const Problem& problem, int64_t row, int64_t /*segment*/,
                                     const Problem::Offsets& column) {
    return chained(cast<A>(*problem.element<T>(Problem::kIn, row, column)),
                   cast<A>(*problem.element<T>(Problem::kOther, row, column)));
  }
};

// For the gradient of a reduction, where the roles are swapped. A segment here is a row of x, and
// its entries name the results that the row went into. The term is what one of those sends back, by
// a formula of spread/formulas.h whose numbers are given in its own type.
template <class Formula>
struct SentBack : OfFloats {
  using A = typename Formula::Element;

  template <class T>
  static CUDACOURSE_HOST_DEVICE A at(const Problem& problem, int64_t row, int64_t segment,
                                     const Problem::Offsets& column) {
    const int64_t offset = row * problem.row_strides[Problem::kGiven] + column[Problem::kGiven];
    const auto given = [&](size_t n) {
      return n < problem.given.size() ? static_cast<const A*>(problem.given[n].data)[offset] : 0;
    };
    const A x = cast<A>(*problem.element<T>(Problem::kIn, segment, column));
    return Formula{}.at(Formula{}.line(given), {x}, 0);
  }
};

template <class Op>
constexpr bool kTakesWeights = std::is_same_v<Op, reduce::Summation<typename Op::Element>> ||
                               std::is_same_v<Op, reduce::Mean<typename Op::Element>>;

template <class A>
CUDACOURSE_HOST_DEVICE A weighted(A term, A weight, bool is_gradient) {
  if constexpr (std::is_integral_v<A>) {
    return multiply_add<A>(term, weight, 0);
  } else {
    return is_gradient && term == 0 ? 0 : term * weight;
  }
}

// The Value of one entry.
template <class Op>
CUDACOURSE_HOST_DEVICE auto value_of(const Op& op, typename Op::Element term, int64_t entry) {
  const reduce::RegisterBatch<typename Op::Element, 1, 1> alone{{{{term}}}};
  return op.of(alone, [=](int /*k*/) { return entry; });
}

// The spread that gives each row its segment's number.
template <class A>
struct Repeat : spread::Formula<A, 0> {
  using Line = A;

  template <class Given>
  CUDACOURSE_HOST_DEVICE A line(const Given& given) const {
    return given(0);
  }
  CUDACOURSE_HOST_DEVICE A at(A number, std::array<A, 0> /*inputs*/, int /*position*/) const {
    return number;
  }
};

}  // namespace cudacourse::kernels::segment
