// What an entry adds to its segment, for the CPU and the GPU. For inputs that are stored as T,
//   Term::along<T>(problem, row, entry, columns)(c, is_wanted)
// is the term in the c-th of some evenly spaced columns. If it is not wanted, nothing is read.
#pragma once

#include "kernels/reduce/gradients.h"
#include "kernels/segment/segment.h"
#include "kernels/spread/formulas.h"

#ifdef __CUDACC__
#include "kernels/common/opaque.cuh"
#endif

namespace cudacourse::kernels::segment {

// Calls `f.operator()<T>()` with the type of a dtype whose Acc is A.
CUDACOURSE_NO_EXEC_CHECK
template <class Types, class A, class F>
CUDACOURSE_HOST_DEVICE void with_stored_type(DType dtype, const F& f) {
  Types::all(dtype, [&]<class T>() {
    if constexpr (std::is_same_v<Acc<T>, A>) f.template operator()<T>();
  });
}

struct SpacedColumns {
  Problem::Offsets first{};
  Problem::Offsets step{};
};

// Reads those columns of one row of an array, whose place in the layout is `array`.
template <class T>
class RowReader {
 public:
  CUDACOURSE_HOST_DEVICE RowReader(const Problem& problem, Input input, int array, int64_t row,
                                   const SpacedColumns& columns)
      : first_(static_cast<const T*>(input.data) + row * problem.row_strides[array] +
               columns.first[array]),
        step_(columns.step[array]) {
#ifdef __CUDA_ARCH__
    // Or the compiler would work the address out again for each load that may not be wanted.
    first_ = opaque_global(first_);
#endif
  }

  CUDACOURSE_HOST_DEVICE Acc<T> operator()(int64_t c, bool is_wanted) const {
    return cast<Acc<T>>(is_wanted ? first_[c * step_] : T{});
  }

 private:
  const T* first_;
  int64_t step_;
};

// The row as it is stored.
template <class A>
struct Stored {
  template <class T>
  static CUDACOURSE_HOST_DEVICE auto along(const Problem& problem, int64_t row, int64_t /*entry*/,
                                           const SpacedColumns& columns) {
    return RowReader<T>(problem, problem.in[0], Problem::kIn, row, columns);
  }
};

// A gradient times a slope of the same dtype.
template <class A>
struct Product {
  template <class T>
  static CUDACOURSE_HOST_DEVICE auto along(const Problem& problem, int64_t row, int64_t /*entry*/,
                                           const SpacedColumns& columns) {
    const RowReader<T> gradient(problem, problem.in[0], Problem::kIn, row, columns);
    const RowReader<T> slope(problem, problem.in[1], Problem::kOther, row, columns);
    return [=](int64_t c, bool is_wanted) {
      return chained(gradient(c, is_wanted), slope(c, is_wanted));
    };
  }
};

// For the gradient of a reduction, where the roles are swapped. A segment here is a row of x, and
// its entries name the results that the row went into. The term is what one of those sends back, by
// a formula of spread/formulas.h whose numbers are given in its own type.
template <class Formula>
struct SentBack {
  using A = typename Formula::Element;

  template <class T>
  static CUDACOURSE_HOST_DEVICE auto along(const Problem& problem, int64_t row, int64_t entry,
                                           const SpacedColumns& columns) {
    const int64_t segment = problem.owners.data != nullptr ? problem.owners[entry] : entry;
    const RowReader<T> x(problem, problem.in[0], Problem::kIn, segment, columns);
    const auto reader = [&](int n) {
      return RowReader<A>(problem, problem.given[n], Problem::kGiven, row, columns);
    };
    const std::array numbers{reader(0), reader(1), reader(2)};
    return [=](int64_t c, bool is_wanted) {
      const auto given = [&](size_t n) {
        return n < numbers.size() ? numbers[n](c, is_wanted) : 0;
      };
      return Formula{}.at(Formula{}.line(given), {x(c, is_wanted)}, 0);
    };
  }
};

template <class Op>
constexpr bool kTakesWeights = std::is_same_v<Op, reduce::Summation<typename Op::Element>> ||
                               std::is_same_v<Op, reduce::Mean<typename Op::Element>>;

template <class Types, class A>
CUDACOURSE_HOST_DEVICE A weight_of(const Problem& problem, int64_t entry) {
  const auto [data, dtype] = problem.weights;
  return Types::template load<A>(data, dtype, entry * problem.weight_stride);
}

template <class A>
CUDACOURSE_HOST_DEVICE A weighted(A term, A weight, bool is_gradient) {
  if constexpr (std::is_integral_v<A>) {
    return multiply_add<A>(term, weight, 0);
  } else {
    return is_gradient && term == 0 ? 0 : term * weight;
  }
}

// A Value, after it has taken in the term of one more entry.
template <class Op, class Value>
CUDACOURSE_HOST_DEVICE Value with_term(const Op& op, Value value, typename Op::Element term,
                                       int64_t entry) {
  if constexpr (requires { op.with(value, term); }) {
    return op.with(value, term);
  } else {
    const reduce::RegisterBatch<typename Op::Element, 1, 1> alone{{{{term}}}};
    return op(value, op.of(alone, [=](int /*k*/) { return entry; }));
  }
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
