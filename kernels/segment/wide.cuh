// Reduces segments of wide rows, in registers.
//
// A warp walks along a span (plan.h), and lane i has columns i, i + 32, i + 64 and so on of its
// chunk. So loads and stores coalesce at any alignment, and all lanes meet a segment's end
// together. The lanes read 32 entries of the order and the weights at a time, and 32 offsets, and
// pass them round by shuffles. Rows are loaded in batches with no regard to the segments, which
// keeps as many in flight for short ones as for long ones. The limit is memory bandwidth.
//
// For example, a batch of 8 rows may hold the last 2 of one segment, all 5 of the next and the
// first of a third. The warp goes over it three times, each time with a mask of the rows that it
// takes.
#pragma once

#include "kernels/segment/leftovers.cuh"
#include "kernels/segment/terms.h"

namespace cudacourse::kernels::segment {

template <class Op, class Term, class T, int kColumns>
class WideWalk {
 public:
  using A = typename Op::Element;
  using Value = typename Op::Value;
  // The rows whose terms fill 64 registers, or 32 if the functor or the term needs many of its own.
  static constexpr bool kIsLight = sizeof(Value) == sizeof(A) && std::is_same_v<Term, Stored<A>>;
  static constexpr int kBatch = least((kIsLight ? 256 : 128) / sizeof(A) / kColumns, 16);

  __device__ WideWalk(const Problem& problem, const Op& op, Chunks::Chunk chunk, Place first,
                      Place last)
      : problem_(problem),
        op_(op),
        first_(first),
        entries_(last.entry - first.entry),
        ends_(last.segment - first.segment),
        has_all_columns_(chunk.width == kColumns * kWarpSize),
        columns_((chunk.width - lane_id() + kWarpSize - 1) / kWarpSize),
        offsets_(problem.columns.offsets(chunk.first + min(lane_id(), chunk.width - 1))),
        start_(checked_start(problem.segments, first.segment) - first.entry) {
    values_.fill(Op::identity());
    read_end();
  }

  // The span's first segment, if it ends here but began earlier.
  __device__ int64_t headed() const { return start_ < 0 && ends_ > 0 ? first_.segment : -1; }

  // `heads` is for this lane's first column.
  __device__ void run(Value* heads) {
    Entries own{};
    int e = 0;
    do {
      if (e % kWarpSize == 0 && e < entries_) own = read_entries(e);
      const int count = min(entries_ - e, kBatch);
      Batch batch;
      if (count > 0) {
        // Skipping a load costs a half type more instructions than the load does.
        const bool is_whole = sizeof(T) == 2 && has_all_columns_;
        batch = is_whole ? load(own, e, kColumns) : load(own, e, columns_);
        if constexpr (kTakesWeights<Op>) weigh(batch, own.weight, e);
      }
      unsigned left = own.exist >> e % kWarpSize & first_bits(count);
      while (true) {
        const bool ends = end_ <= e + count;
        const unsigned taken = ends ? left & first_bits(max(end_ - e, 0)) : left;
        if (taken != 0) add(batch, taken, e);
        if (!ends) break;
        left -= taken;
        finish_segment(heads);
      }
      e += kBatch;
    } while (e < entries_);
  }

  // Stores the Values of the open segment, `to` being for this lane's first column.
  __device__ void store_values(Value* to) const {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      if (c < columns_) to[c * kWarpSize] = values_[c];
    }
  }

 private:
  // Of 32 entries, this lane's, and a mask of those that stand for a row.
  struct Entries {
    int64_t row;
    A weight;
    unsigned exist;
  };

  struct Batch {
    A terms[kBatch][kColumns];
    A weights[kBatch];
  };

  // Row 0 stands in for a missing one, so that no load is behind a branch.
  __device__ Entries read_entries(int e) const {
    const int64_t entry = first_.entry + min(e + lane_id(), entries_ - 1);
    const bool has_weights = kTakesWeights<Op> && problem_.weights.data != nullptr;
    const A weight = has_weights ? weight_of<Types, A>(problem_, entry) : 1;
    const int64_t row = row_of(problem_, entry);
    return {max(row, int64_t{0}), weight, __ballot_sync(kAllLanes, row >= 0)};
  }

  __device__ Batch load(const Entries& own, int e, int count) const {
    SpacedColumns columns{offsets_, problem_.columns.strides[0]};
    columns.step[Problem::kIn] = 1;  // as the plan has checked, but now the compiler knows
    Batch batch;
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int64_t entry = first_.entry + min(e + k, entries_ - 1);
      const auto term =
          Term::template along<T>(problem_, shuffle_from(own.row, e + k), entry, columns);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) batch.terms[k][c] = term(c * kWarpSize, c < count);
    }
    return batch;
  }

  // Usually `add` multiplies by the weights as it adds. A gradient's zeros need more care only
  // beside a weight that is not finite.
  __device__ void weigh(Batch& batch, A own_weight, int e) const {
#pragma unroll
    for (int k = 0; k < kBatch; ++k) batch.weights[k] = shuffle_from(own_weight, e + k);
    if constexpr (kIsFloat<A>) {
      if (!problem_.is_gradient || __all_sync(kAllLanes, is_finite(own_weight))) return;
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        for (A& term : batch.terms[k]) term = chained(term, batch.weights[k]);
        batch.weights[k] = 1;
      }
    }
  }

  // The rows are combined before they meet the running Value, which keeps rounding errors small.
  __device__ void add(const Batch& batch, unsigned taken, int e) {
    std::array<Value, kColumns> piece;
    piece.fill(Op::identity());
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if ((taken >> k & 1) == 0) continue;
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        A term = batch.terms[k][c];
        if constexpr (kTakesWeights<Op>) term = weighted(term, batch.weights[k], false);
        piece[c] = with_term(op_, piece[c], term, first_.entry + e + k);
      }
    }
#pragma unroll
    for (int c = 0; c < kColumns; ++c) values_[c] = op_(values_[c], piece[c]);
  }

  __device__ void finish_segment(Value* heads) {
    if (start_ < 0) {
      store_values(heads);
    } else {
      const int64_t step = kWarpSize * problem_.columns.strides[0][Problem::kOut];
      problem_.finish<Types, kColumns>(op_, values_, first_.segment + ended_, end_ - start_,
                                       offsets_[Problem::kOut], columns_, step);
    }
    values_.fill(Op::identity());
    start_ = end_;
    ++ended_;
    read_end();
  }

  // Where the open segment ends, counted from the span's first entry. INT_MAX if that is not here.
  __device__ void read_end() {
    if (ended_ % kWarpSize == 0) {
      const int own = ended_ + lane_id();
      const int64_t s = first_.segment + min(own + 1, ends_);
      const int64_t end = checked_start(problem_.segments, s) - first_.entry;
      const int64_t before = shuffle_up(end, 1);
      expect_in_order((lane_id() == 0 ? start_ : before) <= end && end <= entries_);
      own_end_ = own < ends_ ? end : INT_MAX;
    }
    end_ = shuffle_from(own_end_, ended_);
  }

  const Problem& problem_;
  const Op& op_;
  Place first_;
  int entries_;
  int ends_;
  bool has_all_columns_;  // in every lane
  int columns_;           // that this lane has
  Problem::Offsets offsets_;

  std::array<Value, kColumns> values_;  // of the open segment
  int64_t start_;                       // of that segment, counted like its end
  int end_ = 0;
  int own_end_ = 0;
  int ended_ = 0;
};

template <class Op, class Term, class T, int kColumns>
__global__ void __launch_bounds__(WideTuning::kThreads,
                                  WideTuning::blocks(kColumns, sizeof(typename Op::Value)))
    reduce_wide(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                const Op op, Leftovers<typename Op::Value> left) {
  const int64_t warp = global_thread() / kWarpSize, span = warp / plan.chunks.count;
  if (span >= plan.spans) return;
  const Chunks::Chunk chunk = plan.chunks.at(problem, warp - span * plan.chunks.count);
  await_earlier_kernels();
  const auto [first, last] = locate_span(plan, problem.segments, span, WideTuning::kLongestUncut);
  const int64_t entries = last.entry - first.entry, items = entries + last.segment - first.segment;
  expect_in_order(entries >= 0 && items <= plan.span_cost() + WideTuning::kLongestUncut);

  const int64_t own = span * problem.columns.count + chunk.first + lane_id();
  WideWalk<Op, Term, T, kColumns> walk(problem, op, chunk, first, last);
  if (plan.spans > 1 && chunk.first == 0 && lane_id() == 0) left.headed[span] = walk.headed();
  walk.run(left.heads + own);
  if (plan.spans > 1) walk.store_values(left.tails + own);
}

}  // namespace cudacourse::kernels::segment
