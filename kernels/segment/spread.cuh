// Works out each element of some rows from that element and the Line of its segment, by a formula
// of spread/formulas.h. Each thread keeps to its column, and neighbouring parts take neighbouring
// rows.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/segment/terms.h"
#include "kernels/segment/tile.cuh"

namespace cudacourse::kernels::segment {

// Gives every entry the label that its segment's last entry has, by a running minimum from the
// right: [0 a 0 0 b 0 c] becomes [a a b b b c c]. A barrier must come before it and after.
__device__ inline void fill_labels(const Tile& tile) {
  Label* labels = tile.labels();
  const int each = (tile.entries + kThreads - 1) / kThreads | 1;  // odd, to spread over the banks
  const int end = tile.entries - threadIdx.x * each, begin = max(end - each, 0);
  int next = INT_MAX;
  for (int e = end - 1; e >= begin; --e) next = labels[e] != 0 ? labels[e] : next;
  next = block_scan(next, Min<int>{}, kThreads).before;
  for (int e = end - 1; e >= begin; --e) labels[e] = next = labels[e] != 0 ? labels[e] : next;
}

// The Line that an entry's label names, in this thread's column.
template <class Line>
__device__ Line labelled_line(const Share& share, const Tile& tile, int e) {
  return tile.array<Line>(tile.labels()[e])[share.column];
}

// This thread's column of the inputs, from row `first` of the problem on.
template <class In, int kInputs>
struct InputRows {
  int64_t first;
  std::array<const In*, kInputs> cells;
  std::array<int64_t, kInputs> strides;

  __device__ InputRows(const Problem& problem, const Share& share, int64_t row) : first(row) {
#pragma unroll
    for (int n = 0; n < kInputs; ++n) {
      cells[n] = problem.element<In>(n, row, share.offsets);
      strides[n] = problem.row_strides[n];
    }
  }
};

// Takes those rows from `begin` to `end`, where line(e) is the Line for row e of them.
template <int kBatch, class Formula, class Rows, class LineOf>
__device__ void spread_rows(const Formula& formula, const Problem& problem, const Plan& plan,
                            const Share& share, const Rows& rows, int begin, int end, LineOf line) {
  using A = typename Formula::Element;
  int e = begin + share.part;
  const auto take = [&]<bool kAllExist>() {
    const auto exists = [&](int k) { return kAllExist || e + k * plan.parts < end; };
    std::array<A, Formula::kInputs> inputs[kBatch];
#pragma unroll
    for (int n = 0; n < Formula::kInputs; ++n) {
      const auto* from = rows.cells[n] + e * rows.strides[n];
#pragma unroll
      for (int k = 0; k < kBatch; ++k, from += plan.parts * rows.strides[n]) {
        inputs[k][n] = cast<A>(exists(k) ? *from : std::remove_cvref_t<decltype(*from)>{});
      }
    }
    A results[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      results[k] = formula.at(line(exists(k) ? e + k * plan.parts : e), inputs[k], 0);
    }
    const auto store = [&]<class T>() {
      const int64_t stride = problem.row_strides[Problem::kOut];
      T* to = static_cast<T*>(problem.out[0].data) + (rows.first + e) * stride +
              share.offsets[Problem::kOut];
#pragma unroll
      for (int k = 0; k < kBatch; ++k, to += plan.parts * stride) {
        if (exists(k)) *to = cast<T>(results[k]);
      }
    };
    if constexpr (kIsFloat<A>) {
      Types::floats(problem.out[0].dtype, store);
    } else {
      store.template operator()<A>();
    }
  };
  if (!share.has_work) return;
#pragma unroll 1
  for (; e + (kBatch - 1) * plan.parts < end; e += kBatch * plan.parts) {
    take.template operator()<true>();
  }
  if (e < end) take.template operator()<false>();
}

// A segment's Line in this thread's column, from the numbers that are given as T.
template <class T, class Formula>
__device__ auto given_line(const Formula& formula, const Problem& problem, const Share& share,
                           int64_t segment) {
  return problem.line(formula, segment, share.offsets, [](Input given, int64_t offset) {
    return cast<typename Formula::Element>(static_cast<const T*>(given.data)[offset]);
  });
}

}  // namespace cudacourse::kernels::segment
