// Reduces segments of any lengths in a fixed order, at the speed of memory.
//
// A block takes the tiles of a span in turn (plan.h). While a tile's rows are on their way to
// shared memory, it labels each with its segment. Each thread then walks down one column of its
// part of the tile, and puts its Value in a segment's slot whenever the label changes. What the
// threads hold at the ends of their parts is joined by a scan. The segment that a tile leaves open
// is carried into the next. A second kernel finishes the one segment of each span that may have
// begun in another.
//
// For example, with the labels [0 0 1 | 1 1 1 | 1 2 2] in three parts, part 0 puts two entries in
// slot 0, and part 2 puts one in slot 1. The parts are left with tails for slots 1, 1 and 2. The
// scan joins the first two, and part 1 adds them to slot 1.
//
// Wide rows are limited by memory bandwidth, and rows of a few bytes by instructions.
#pragma once

#include "kernels/segment/stage.cuh"

#ifndef RB
#define RB 5
#endif

namespace cudacourse::kernels::segment {

// What a thread holds at the end of its part, and the index of the slot that it belongs in.
template <class Op>
struct Tail {
  typename Op::Value value;
  int slot;  // -1 if the thread had no entries
};

// The scan's operator: it starts again at each new slot.
template <class Op>
struct JoinTails {
  const Op& op;

  static __device__ Tail<Op> identity() { return {Op::identity(), -1}; }
  __device__ Tail<Op> operator()(Tail<Op> a, Tail<Op> b) const {
    const auto joined = op(a.value, b.value);
    return b.slot < 0 ? a : Tail<Op>{a.slot == b.slot ? joined : b.value, b.slot};
  }
};

// Adds the tails to their slots. Every thread calls this, and a barrier must follow. The tails pass
// through shared memory, so that the scan has the parts of each column side by side.
template <class Op>
__device__ void join_tails(const Op& op, const Plan& plan, const Share& share, Tail<Op> own) {
  auto* slots = dynamic_shared<typename Op::Value>();
  auto* tails =
      reinterpret_cast<Tail<Op>*>(dynamic_shared<char>() + plan.grid.shared_bytes) - kThreads;
  tails[share.part < plan.parts ? share.column * plan.parts + share.part : threadIdx.x] = own;
  __syncthreads();
  const JoinTails<Op> join{op};
  const Tail<Op> tail = tails[threadIdx.x];
  const bool is_last = threadIdx.x + 1 == kThreads || tails[threadIdx.x + 1].slot != tail.slot;
  const Tail<Op> through = join(block_scan(tail, join, kThreads).before, tail);
  if (tail.slot >= 0 && is_last) slots[tail.slot] = op(through.value, slots[tail.slot]);
}

// Goes down this thread's column of its part of the tile, whose rows are staged as T.
template <class T, bool kWeighted, class Op>
__device__ Tail<Op> walk(const Op& op, const Problem& problem, const Plan& plan, const Share& share,
                         const Tile& tile) {
  using A = typename Op::Element;
  constexpr int kBatch = 4;
  const int each =
      (tile.entries + plan.parts - 1) / plan.parts | 1;  // odd, to spread over the banks
  int e = share.part * each;
  const int end = min(e + each, tile.entries);
  if (!share.has_work || e >= end) return JoinTails<Op>::identity();

  const Label* labels = tile.labels();
  const char* column = tile.array<char>(tile.memory.staged) + share.column * sizeof(T);
  auto* slots = dynamic_shared<typename Op::Value>() + share.column;
  auto value = Op::identity();
  int slot = labels[e].slot;
  const auto term_at = [&](int entry, Label label) {
    const A term = cast<A>(*reinterpret_cast<const T*>(column + label.row_start));
    if constexpr (!kWeighted) return term;
    return weighted(term, tile.array<A>(tile.memory.weights)[entry], problem.is_gradient);
  };
  const auto take = [&](int entry, Label label, A term) {
    if (label.slot != slot) {
      slots[slot * plan.chunks.width] = std::exchange(value, Op::identity());
      slot = label.slot;
    }
    value = op(value, value_of(op, term, tile.first.entry + entry));
  };
  // A batch's loads come first, since the compiler cannot move one past a store to a slot.
  for (; e + kBatch <= end; e += kBatch) {
    Label batch[kBatch];
    A terms[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) batch[k] = labels[e + k];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) terms[k] = term_at(e + k, batch[k]);
#pragma unroll
    for (int k = 0; k < kBatch; ++k) take(e + k, batch[k], terms[k]);
  }
#pragma unroll 1
  for (; e < end; ++e) take(e, labels[e], term_at(e, labels[e]));
  return {value, slot * plan.chunks.width + share.column};
}

template <class Op, class Term>
constexpr bool kCanCopy = std::is_same_v<Term, Stored<typename Op::Element>>;

// Leaves each slot of the tile with the Value of its entries there.
template <class Op, class Term>
__device__ void reduce_tile(const Op& op, const Problem& problem, const Plan& plan,
                            const Share& share, const Stage& stage, const Tile& tile) {
  using A = typename Op::Element;
  const bool copies = kCanCopy<Op, Term> && plan.staging != Staging::kComputed;
  if (copies && plan.staging == Staging::kRun) stage.start_run(tile);
  stage.list_entries<A>(tile);
  __syncthreads();
  if (copies && plan.staging == Staging::kRows) stage.start_rows(tile);
  for (int i = threadIdx.x; i < (tile.ends + 1) * plan.chunks.width; i += kThreads) {
    dynamic_shared<typename Op::Value>()[i] = Op::identity();
  }
  label_entries(problem.segments, tile);
  await_copies();
  __syncthreads();
  if (!copies) {
    stage.compute_terms<Term, A>(tile);
    __syncthreads();
  }

  const auto walk_as = [&]<class T>() {
    if constexpr (kTakesWeights<Op> && kCanCopy<Op, Term>) {
      if (plan.weight_bytes > 0) return walk<T, true>(op, problem, plan, share, tile);
    }
    return walk<T, false>(op, problem, plan, share, tile);
  };
  const auto walk_as_staged = [&] {
    if constexpr (kCanCopy<Op, Term> && std::is_same_v<A, float>) {
      const DType dtype = problem.in[0].dtype;
      if (copies && dtype == DType::kFloat16) return walk_as.template operator()<__half>();
      if (copies && dtype == DType::kBFloat16) return walk_as.template operator()<__nv_bfloat16>();
    }
    return walk_as.template operator()<A>();
  };
  join_tails(op, plan, share, walk_as_staged());
  __syncthreads();
}

// What the spans leave for the second kernel. The Values are indexed by span and column.
template <class Value>
struct Leftovers {
  Value* heads;          // of the span's entries in the first segment that ends there
  Value* tails;          // of its entries in the segment that it leaves open
  int64_t* first_ended;  // for each span, that first segment, or -1
};

template <class Op, class Term>
__global__ void __launch_bounds__(kThreads, resident_blocks(sizeof(typename Op::Value) > 8 ? 4 : RB,
                                                            kThreads))
    reduce_spans(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                 const Op op, Leftovers<typename Op::Value> left) {
  const Share share(problem, plan);
  const Stage stage(problem, plan, share);
  const auto* slots = dynamic_shared<typename Op::Value>() + share.column;
  const int64_t own = share.span * problem.columns.count + share.chunk.first + share.column;
  auto carry = Op::identity();  // in part 0
  int64_t first_ended = -1;
  await_earlier_kernels();
  for_each_tile(problem, plan, share.span, [&](const Tile& tile) {
    reduce_tile<Op, Term>(op, problem, plan, share, stage, tile);
    const bool has_head = first_ended < 0 && tile.ends > 0;
    if (has_head) first_ended = tile.first.segment;
    if (!share.has_work) return;
    for (int slot = share.part; slot < tile.ends; slot += plan.parts) {
      auto value = slots[slot * plan.chunks.width];
      if (slot == 0) {
        value = op(std::exchange(carry, Op::identity()), value);
        if (has_head && share.span > 0) {
          left.heads[own] = value;
          continue;
        }
      }
      problem.finish<Types>(op, value, tile.first.segment + slot, tile.lengths()[slot],
                            share.offsets);
    }
    if (share.part == 0) carry = op(carry, slots[tile.ends * plan.chunks.width]);
  });
  if (plan.spans == 1) return;
  if (share.has_work && share.part == 0) left.tails[own] = carry;
  if (threadIdx.x == 0 && share.chunk.first == 0) left.first_ended[share.span] = first_ended;
}

// The parts of a block share out the tails of the earlier spans that the segment runs through.
template <class Op>
__global__ void __launch_bounds__(kThreads)
    finish_heads(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                 const Op op, Leftovers<typename Op::Value> left) {
  constexpr int kBatch = 64 / sizeof(typename Op::Value);
  const Share share(problem, plan);
  await_earlier_kernels();
  const int64_t s = left.first_ended[share.span];
  if (share.span == 0 || s < 0) return;
  const Segments& segments = problem.segments;
  const int64_t width = problem.columns.count, column = share.chunk.first + share.column;
  auto* slots = dynamic_shared<typename Op::Value>();
  Tail<Op> tail = JoinTails<Op>::identity();
  if (share.has_work) {
    if (share.part == 0) slots[share.column] = left.heads[share.span * width + column];
    tail.slot = share.column;
    const int64_t first = plan.path.first_stretch(segments, s, plan.span_cost());
    for (int64_t span = first + share.part; span < share.span; span += kBatch * plan.parts) {
      reduce::RegisterBatch<typename Op::Value, kBatch, 1> batch;
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        const int64_t other = span + k * plan.parts;
        batch.values[0][k] =
            other < share.span ? left.tails[other * width + column] : Op::identity();
      }
      tail.value = op(tail.value, reduce::reduce_elements(batch, op));
    }
  }
  join_tails(op, plan, share, tail);
  __syncthreads();
  if (share.has_work && share.part == 0) {
    const int64_t length = segments.start(s + 1) - segments.start(s);
    problem.finish<Types>(op, slots[share.column], s, length, share.offsets);
  }
}

template <class Op, class Term>
Plan plan_for(const Problem& problem) {
  using A = typename Op::Element;
  // The walk converts half types, and no others.
  const DType dtype = problem.in[0].dtype;
  const bool has_walk = is_float(dtype)
                            ? kIsFloat<A> && (dtype == DType::kFloat64) == (sizeof(A) == 8)
                            : !kIsFloat<A> && dtype == DType::kInt64;
  return plan_reduction(problem, {sizeof(A), sizeof(typename Op::Value), sizeof(Tail<Op>)},
                        kCanCopy<Op, Term> && has_walk);
}

template <class Op, class Term>
size_t GpuSegmentReduction<Op, Term>::scratch_bytes(const Problem& problem) {
  const int64_t spans = plan_for<Op, Term>(problem).spans;
  const size_t values = 2 * problem.columns.count * sizeof(typename Op::Value);
  return spans > 1 ? spans * (values + sizeof(int64_t)) : 0;
}

template <class Op, class Term>
cudaError_t GpuSegmentReduction<Op, Term>::run(const Problem& problem, const Op& op, void* scratch,
                                               cudaStream_t stream) {
  using Value = typename Op::Value;
  Plan plan = plan_for<Op, Term>(problem);
  auto* values = static_cast<Value*>(scratch);
  const int64_t count = plan.spans > 1 ? plan.spans * problem.columns.count : 0;
  const Leftovers<Value> left{values, values + count,
                              reinterpret_cast<int64_t*>(values + 2 * count)};
  CUDACOURSE_TRY(launch(reduce_spans<Op, Term>, plan.grid, stream, problem, plan, op, left));
  if (plan.spans == 1) return cudaSuccess;
  plan.grid.shared_bytes = kThreads * (sizeof(Value) + sizeof(Tail<Op>));
  return launch(finish_heads<Op>, plan.grid, stream, problem, plan, op, left);
}

}  // namespace cudacourse::kernels::segment
