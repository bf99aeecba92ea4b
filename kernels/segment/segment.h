// Segments: the problem description and the launchers.
//
// There is a list of entries, and offsets cut it into segments. Each entry stands for a row of the
// input. A reduction combines the rows of each segment, column by column. A spread goes the other
// way, from a few numbers for each segment to all its rows. Neither uses an atomic, so the shapes
// and the offsets alone fix the order of the arithmetic.
#pragma once

#include "kernels/common/indices.h"
#include "kernels/common/number.h"
#include "kernels/reduce/reduce.h"

namespace cudacourse::kernels::segment {

struct Segments {
  Indices offsets;
  int64_t entries = 0;
  // Whether the entries before the first offset, and those after the last, are segments too.
  bool has_outer = false;

  CUDACOURSE_HOST_DEVICE int64_t count() const { return offsets.count + (has_outer ? 1 : -1); }

  // For s up to count(). An offset may lie beyond the entries, but a start does not.
  CUDACOURSE_HOST_DEVICE int64_t offset(int64_t s) const {
    if (!has_outer) return offsets[s];
    return s == 0 ? INT64_MIN : s > offsets.count ? INT64_MAX : offsets[s - 1];
  }
  CUDACOURSE_HOST_DEVICE int64_t clamped(int64_t offset) const {
    return offset < 0 ? 0 : least(offset, entries);
  }
  CUDACOURSE_HOST_DEVICE int64_t start(int64_t s) const { return clamped(offset(s)); }
};

// Every array has its rows along dimension 0, and the same columns in the other dimensions.
struct Problem {
  // The places in the layout: two inputs, the output, and the numbers given for each segment.
  static constexpr int kIn = 0;
  static constexpr int kOther = 1;
  static constexpr int kOut = 2;
  static constexpr int kGiven = 3;
  using Offsets = Layout<4>::Offsets;

  Segments segments;
  Layout<4> columns;
  Offsets row_strides{};

  std::array<Input, 2> in{};
  std::array<Input, 3> given{};
  bool gives_outer =
      true;  // if not, the given rows are for the inner segments, and the outer get 0
  std::array<Output, 4> out{};  // a spread has one

  // The rest is for reductions. With an order, entry e stands for row order[e], and else for row e.
  Indices order;
  int64_t rows = 0;  // that the order may name
  Input weights;     // for each entry, or null
  int64_t weight_stride = 0;
  Number empty;  // the result of a segment with no entries
  // In a gradient, a row out of range is zeros, and a zero stays one whatever its weight.
  bool is_gradient = false;
  Indices
      owners;  // for terms that need it, each entry's segment. If null, entry e is in segment e.

  CUDACOURSE_HOST_DEVICE bool has_order() const { return order.data != nullptr; }

  template <class T>
  CUDACOURSE_HOST_DEVICE const T* element(int input, int64_t row, const Offsets& column) const {
    return static_cast<const T*>(in[input].data) + row * row_strides[input] + column[input];
  }

  // Stores the results of a segment of `length` entries, for the first `count` of some columns that
  // lie `step` apart in the output. A position becomes a row of the input.
  template <class Types, size_t kMost, class Op>
  CUDACOURSE_HOST_DEVICE void finish(Op op, const std::array<typename Op::Value, kMost>& values,
                                     int64_t segment, int64_t length, int64_t column, int count = 1,
                                     int64_t step = 0) const {
    using A = typename Op::Element;
    if constexpr (std::is_same_v<Op, reduce::Mean<A>>) op.count = static_cast<A>(length);
    using Results = decltype(op.results(values[0]));
    using Result = typename Results::value_type;
    CUDACOURSE_UNROLL
    for (size_t n = 0; n < std::tuple_size_v<Results>; ++n) {
      if (out[n].data == nullptr) continue;
      std::array<Result, kMost> numbers{};
      CUDACOURSE_UNROLL
      for (size_t c = 0; c < kMost; ++c) {
        numbers[c] = length > 0 ? op.results(values[c])[n] : empty.as<Result>();
        if constexpr (std::is_same_v<Op, reduce::ArgMax<A>>) {
          if (has_order() && length > 0 && int(c) < count) numbers[c] = order[numbers[c]];
        }
      }
      reduce::with_result_type<Types, Result>(out[n].dtype, [&]<class T>() {
        T* to = static_cast<T*>(out[n].data) + segment * row_strides[kOut] + column;
        CUDACOURSE_UNROLL
        for (int c = 0; c < int{kMost}; ++c) {
          if (c < count) to[c * step] = cast<T>(numbers[c]);
        }
      });
    }
  }

  // What a formula of spread/formulas.h keeps of a segment. load(array, offset) reads a number.
  CUDACOURSE_NO_EXEC_CHECK
  template <class Formula, class Load>
  CUDACOURSE_HOST_DEVICE auto line(const Formula& formula, int64_t segment, const Offsets& column,
                                   const Load& load) const {
    const int64_t row = gives_outer ? segment : segment - 1;
    const bool is_given = gives_outer || within(row, segments.count() - 2);
    const int64_t offset = row * row_strides[kGiven] + column[kGiven];
    return formula.line([&](int n) { return is_given ? load(given[n], offset) : 0; });
  }
};

// Result e is the dot product of row index[0][e] of one input and row index[1][e] of the other, or
// 0 if either is out of range. The first is a gradient: its zeros add nothing, even beside a NaN.
struct RowDots {
  std::array<const void*, 2> in{};
  DType dtype{};
  Layout<2> columns;
  std::array<int64_t, 2> rows{};
  std::array<int64_t, 2> row_strides{};
  std::array<Indices, 2> index{};  // if the second is null, it stands for 0, 1, 2 and so on
  void* out = nullptr;             // of the dtype's Acc

  // Where the two rows start, or -1.
  CUDACOURSE_HOST_DEVICE std::array<int64_t, 2> locate(int64_t e) const {
    const int64_t first = index[0][e], second = index[1].data != nullptr ? index[1][e] : e;
    if (!within(first, rows[0]) || !within(second, rows[1])) return {-1, -1};
    return {first * row_strides[0], second * row_strides[1]};
  }
};

// The launchers. Op is a functor of reduce/reductions.h, and Term one of terms.h.
template <class Op, class Term>
struct GpuSegmentReduction {
  static size_t scratch_bytes(const Problem& problem);
  static cudaError_t run(const Problem& problem, const Op& op, void* scratch, cudaStream_t stream);
};

// For a formula of spread/formulas.h. The segments must include the outer ones.
template <class Formula>
cudaError_t spread_segments(const Problem& problem, const Formula& formula, cudaStream_t stream);

// A reduction to a LogSumExp's peak and excess, and a spread of a Softmax from those, in less than
// their two passes. It may leave most of those numbers unwritten.
template <class A>
struct GpuSegmentSoftmax {
  static bool takes(const Problem& spread);
  static size_t scratch_bytes(const Problem& spread);
  static cudaError_t run(const Problem& reduction, const Problem& spread, bool is_log,
                         void* scratch, cudaStream_t stream);
};

cudaError_t dot_rows(const RowDots& dots, cudaStream_t stream);

}  // namespace cudacourse::kernels::segment
