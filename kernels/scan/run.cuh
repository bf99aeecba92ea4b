// A run: the neighbouring slots of a scan's tile that one thread goes over. They are part of a
// line, or several short lines. Sets of them are masks, in which bit i stands for slot i of the
// run.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/scan/chain.cuh"
#include "kernels/scan/stage.cuh"

namespace cudacourse::kernels::scan {

template <class Op>
class Run {
 public:
  using A = typename Op::Element;
  using Value = typename Op::Value;
  static constexpr int kSlots = kItems<Op>;
  using Stages = Stage<A, kSlots>[Op::kInputs];

  // `first` is the line and position of slot 0.
  __device__ Run(const Scan& scan, const ScanPlan& plan, Segments segments, Stages& stages,
                 Spot<int64_t> first)
      : scan_(scan), plan_(plan), segments_(segments), first_(first) {
    for (int n = 0; n < Op::kInputs; ++n) slots_[n] = stages[n].at(threadIdx.x * kSlots);
    restarts_ = plan.line_starts & ~1U;
    if (segments.bits == nullptr || first.position >= scan.length) return;
    const uint32_t cuts = segments.bits[first.position / 32] >> first.position % 32;
    restarts_ |= in_each_line(cuts & ~0U >> (32 - kSlots));
  }

  __device__ bool has_restarts() const { return restarts_ != 0; }

  // Brings in `initial`. A recurrence takes a segment's first step from it, and that slot then
  // ignores the past. A functor that looks ahead sees it from a segment's last slot.
  __device__ void seed() {
    if constexpr (kIsRecurrence<Op>) {
      if (scan_.initial.data == nullptr && segments_.bits == nullptr) return;
      for_each_in(restarts_ | (first_.position == 0 ? 1 : 0), [&](int i, int64_t line) {
        A y = initial(line);
        slots_[0][i] = Op::step(y, at(i)).results[0];
        slots_[1][i] = 0;
      });
    } else if constexpr (Op::kLooksAhead) {
      for_each_in(ends(), [&](int i, int64_t line) { slots_[Scan::kResult][i] = initial(line); });
    }
  }

  // For a run within one line, in which only a segment can start.
  template <bool kRestarts>
  __device__ Carry<Op> reduce() const {
    Value total = Op::identity();
    if constexpr (Op::kFindsPositions) {
      int found = 0;
#pragma unroll 8
      for (int i = 0; i < kSlots; ++i) {
        if (kRestarts && restarts(i)) total = Op::identity();
        if (Op::step(total.best[0], at(i)).is_marked) found = i;
      }
      total.position = first_.position + found;
    } else {
#pragma unroll 8
      for (int i = 0; i < kSlots; ++i) {
        if (kRestarts && restarts(i)) total = Op::kMayFail ? Value{} : Op::identity();
        total = Op::extend(total, at(i));
        if (ends_group(i)) total = Op{}(Op::identity(), total);
      }
    }
    return {total, has_restarts()};
  }

  // Replaces the input by its running totals. `before` joins each one last, so that a large prefix
  // is rounded once and not at every step.
  template <bool kRestarts>
  __device__ void accumulate(Value before, bool exclusive) {
    Value own = Op::identity();
#pragma unroll 8
    for (int i = 0; i < kSlots; ++i) {
      if (kRestarts && restarts(i)) own = before = Op::identity();
      const Value through = Op::extend(own, at(i));
      slots_[0][i] = Op::result(before, exclusive ? own : through);
      own = through;
      if (ends_group(i)) before = Op{}(before, std::exchange(own, Op::identity()));
    }
  }

  // Replaces the inputs by a stepper's results, and returns the slots that it has marked. Each step
  // waits for the one before, so a round's inputs are loaded from shared memory ahead of it.
  __device__ uint32_t step(Value before) {
    constexpr int kRound = Op::kInputs < 3 ? 8 : 4;
    auto state = Op::resume(before);
    uint32_t marked = 0;
#pragma unroll 2
    for (int first = 0; first < kSlots; first += kRound) {
      std::array<A, Op::kInputs> inputs[kRound];
#pragma unroll
      for (int k = 0; k < kRound; ++k) inputs[k] = at(first + k);
#pragma unroll
      for (int k = 0; k < kRound; ++k) {
        if (restarts(first + k)) state = first_state<Op>(0);
        const auto step = Op::step(state, inputs[k]);
        for (int n = 0; n < Op::kOutputs; ++n) slots_[n][first + k] = step.results[n];
        if (step.is_marked) marked |= 1U << (first + k);
      }
    }
    return marked;
  }

  // Adds up result `n` over the tile's part of each line, or with `posts` over the whole line, in a
  // relay. All threads of the block must call this.
  __device__ void write_sums(int n, Post<A>* posts) const {
    const uint32_t counted = n == Scan::kOfInitial ? ends() : existing();
    const int positions = 1 << plan_.position_bits;
    const int span = min(positions, kSlots), group = positions / span;
    const int64_t tile = first_.position >> plan_.position_bits;
    A* sums = static_cast<A*>(scan_.out[n].data);
    for (int first = 0; first < kSlots; first += span) {
      A sum = 0;
      for (int i = first; i < first + span; ++i) sum += counted >> i & 1 ? slots_[n][i] : 0;
      sum = block_reduce(sum, Sum<A>{}, group);
      const int64_t line = line_of(first);
      if ((threadIdx.x & (group - 1)) != 0 || line >= scan_.lines.count) continue;
      if (posts == nullptr) {
        sums[tile * scan_.lines.count + line] = sum;
      } else {
        sum += relay<RunningSum<A>>(posts[line], tile, {sum, false}).value;
        if (tile == plan_.tiles - 1) sums[line] = sum;
      }
    }
    __syncthreads();
  }

  // Calls visit(slot, line) for each of those slots that exists.
  template <class Visit>
  __device__ void for_each_in(uint32_t mask, Visit visit) const {
    if (mask == 0) return;
    for (mask &= existing(); mask != 0; mask &= mask - 1) {
      const int i = __ffs(mask) - 1;
      if (line_of(i) < scan_.lines.count) visit(i, line_of(i));
    }
  }

 private:
  // The product repeats the slots of the first line for the others.
  __device__ uint32_t in_each_line(uint32_t mask) const { return mask * plan_.line_starts; }

  __device__ int count() const {
    return static_cast<int>(std::clamp<int64_t>(scan_.length - first_.position, 0, kSlots));
  }
  __device__ uint32_t existing() const {
    return count() == 0 ? 0 : in_each_line(~0U >> (32 - count()));
  }
  __device__ uint32_t ends() const {
    const bool at_last = count() > 0 && segments_.ends(first_.position + count() - 1);
    return (restarts_ >> 1 & existing()) | (at_last ? in_each_line(1U << (count() - 1)) : 0);
  }
  __device__ int64_t line_of(int i) const { return first_.line + (i >> plan_.position_bits); }
  __device__ A initial(int64_t line) const {
    return scan_.template initial_at<Op, Types>(scan_.lines.offsets(line)[Scan::kInitial]);
  }

  static __device__ bool ends_group(unsigned i) {
    return Op::kGroup < kSlots && (i + 1) % Op::kGroup == 0;
  }
  __device__ bool restarts(int i) const { return restarts_ >> i & 1; }
  __device__ std::array<A, Op::kInputs> at(int i) const {
    std::array<A, Op::kInputs> inputs;
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = slots_[n][i];
    return inputs;
  }

  const Scan& scan_;
  const ScanPlan& plan_;
  Segments segments_;
  Spot<int64_t> first_;
  A* slots_[Op::kInputs];
  uint32_t restarts_;  // where the scan starts again
};

}  // namespace cudacourse::kernels::scan
