// The scan engine: one read and one write of memory, which is its limit.
//
// A block brings a tile into shared memory, and each thread totals a run of neighbouring positions.
// The block scans those totals, and learns from earlier tiles what came before it (chain.cuh). Each
// thread then goes over its run again, to write the results. For rows, the runs and tiles follow
// from the length and dtype, so a row gives the same bits in any batch.
//
// For a long row of float32, a tile is 8,192 positions. Thread 3 loads and stores positions 3, 259,
// 515 and so on, which coalesces, but its run is positions 96 to 127. It gets the total of
// positions 0 to 95 from the block's scan, and that of all earlier tiles from the chain.
#include "kernels/common/assert.cuh"
#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/scan/chain.cuh"
#include "kernels/scan/stage.cuh"
#include "kernels/scan/stepwise.cuh"

namespace cudacourse::kernels::scan {
namespace {

// A launch's own scratch, which starts as zeros.
template <class Op>
struct Workspace {
  Post<Op>* posts;   // [node][line]
  unsigned* ticket;  // the next tile
  uint32_t* starts;  // bit p says that a segment starts at position p; null without offsets
  bool* failed;      // for each line of a recurrence; null where a line is one thread's
  size_t bytes = 0;

  // With null `scratch`, this only works out `bytes`.
  Workspace(const Scan& scan, const ScanPlan& plan, void* scratch) {
    const auto carve = [&]<class T>(T*& part, int64_t count) {
      const size_t start = std::exchange(bytes, bytes + count * sizeof(T));
      part = scratch && count > 0 ? reinterpret_cast<T*>(static_cast<char*>(scratch) + start)
                                  : nullptr;
    };
    carve(posts, plan.posts * plan.padded_lines());
    carve(ticket, plan.tiles > 1 ? 1 : 0);
    carve(starts, scan.offsets.count > 0 ? ceil_div(scan.length, 32) : 0);
    carve(failed, kIsRecurrence<Op> && scan.length > kItems<Op> ? scan.lines.count : 0);
  }
};

__global__ void mark_segments(const __grid_constant__ Scan scan, uint32_t* starts) {
  const int64_t i = global_thread();
  if (i >= scan.offsets.count) return;
  const bool in_order = i == 0 || scan.offsets[i - 1] <= scan.offsets[i];
  assert(in_order && "cudacourse: offsets must ascend");
  const int64_t position = scan.boundary(i);
  if (within(position, scan.length)) atomicOr(starts + position / 32, 1U << position % 32);
}

// One thread's neighbouring slots: part of a line, or several short lines.
template <class Op>
class Run {
 public:
  using A = typename Op::Element;
  using Value = typename Op::Value;
  using Stages = Stage<A, kItems<Op>>[Op::kInputs];

  // Bit i of `restarts` says that the scan starts again at slot i.
  __device__ Run(Stages& stages, uint32_t restarts) : restarts_(restarts) {
    for (int n = 0; n < Op::kInputs; ++n) inputs_[n] = stages[n].at(threadIdx.x * kItems<Op>);
  }

  // Takes the first step of a recurrence from `initial`, and makes that slot ignore the past.
  __device__ void seed(int i, A initial) {
    inputs_[0][i] = Op::next(initial, at(i));
    inputs_[1][i] = 0;
  }

  template <bool kRestarts>
  __device__ Carry<Op> reduce() const {
    Value total = Op::identity();
#pragma unroll 8
    for (int i = 0; i < kItems<Op>; ++i) {
      // This run lies within one line, so only a segment can start in it.
      total = Op::extend(kRestarts && restarts(i) ? Op::identity() : total, at(i));
      if (ends_group(i)) total = Op{}(Op::identity(), total);
    }
    return {total, restarts_ != 0};
  }

  // Replaces the input by its running totals. `before` joins each one last, so that a large prefix
  // is rounded once and not at every step.
  template <bool kRestarts>
  __device__ void accumulate(Value before, bool exclusive) {
    Value own = Op::identity();
#pragma unroll 8
    for (int i = 0; i < kItems<Op>; ++i) {
      if (kRestarts && restarts(i)) own = before = Op::identity();
      const Value through = Op::extend(own, at(i));
      inputs_[0][i] = Op::result(before, exclusive ? own : through);
      own = through;
      if (ends_group(i)) before = Op{}(before, std::exchange(own, Op::identity()));
    }
  }

  // Replaces the first input by the steps of a recurrence from `y`. Each step waits for the one
  // before, so a round's inputs are loaded from shared memory ahead of it.
  __device__ void step(A y) {
    constexpr int kRound = 8;
#pragma unroll
    for (int first = 0; first < kItems<Op>; first += kRound) {
      std::array<A, Op::kInputs> steps[kRound];
#pragma unroll
      for (int k = 0; k < kRound; ++k) steps[k] = at(first + k);
#pragma unroll
      for (int k = 0; k < kRound; ++k)
        inputs_[0][first + k] = y = Op::next(restarts(first + k) ? 0 : y, steps[k]);
    }
  }

  __device__ A result(int i) const { return inputs_[0][i]; }

 private:
  static __device__ bool ends_group(unsigned i) {
    return Op::kGroup < kItems<Op> && (i + 1) % Op::kGroup == 0;
  }
  __device__ bool restarts(int i) const { return restarts_ >> i & 1; }
  __device__ std::array<A, Op::kInputs> at(int i) const {
    std::array<A, Op::kInputs> inputs;
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = inputs_[n][i];
    return inputs;
  }

  A* inputs_[Op::kInputs];
  uint32_t restarts_;
};

template <int kCount>
__device__ uint32_t find_restarts(const Scan& scan, const ScanPlan& plan, const uint32_t* starts,
                                  int64_t position) {
  const uint32_t lines = plan.line_starts & ~1U;
  if (starts == nullptr || position >= scan.length) return lines;
  const uint32_t segments = starts[position / 32] >> position % 32 & ~0U >> (32 - kCount);
  return lines | segments * plan.line_starts;  // the product repeats them for each line
}

// Blocks that load must keep memory busy while the others wait. There are registers for a sixth
// block only if the functor has one input of 4 bytes.
template <class Op>
constexpr int kResidentBlocks =
    resident_blocks(kItems<Op> == ScanTuning::kMostItems ? 6 : 5, ScanTuning::kThreads);

template <class Op>
__global__ void __launch_bounds__(ScanTuning::kThreads, kResidentBlocks<Op>)
    scan_tiles(const __grid_constant__ Scan scan, const __grid_constant__ ScanPlan plan,
               Workspace<Op> workspace) {
  __shared__ typename Run<Op>::Stages stages;
  __shared__ Carry<Op> carries[ScanTuning::kMostColumns];

  const bool chained = plan.tiles > 1;
  const int64_t ticket = chained ? take_ticket(workspace.ticket) : blockIdx.x;
  const Spot<int64_t> corner = plan.corner(ticket);
#pragma unroll
  for (int n = 0; n < Op::kInputs; ++n) {
    stages[n].load(scan.in[n], Slots(scan, plan, corner, n, kItems<Op>, threadIdx.x));
  }
  __pipeline_commit();
  // A tile waits for the slowest load of those before it, and loads from L2 vary much less.
  if (plan.prefetch_distance > 0) {
    const Spot<int64_t> later = plan.corner(ticket + plan.prefetch_distance);
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      prefetch(scan.in[n], Slots(scan, plan, later, n, kItems<Op>, threadIdx.x), kItems<Op>);
    }
  }

  const int positions = 1 << plan.position_bits;
  const int slot = threadIdx.x * kItems<Op>;
  const int line = slot >> plan.position_bits;
  const int64_t position = corner.position + (slot & (positions - 1));
  const uint32_t restarts = find_restarts<kItems<Op>>(scan, plan, workspace.starts, position);
  Run<Op> run(stages, restarts);
  // A functor that works in groups is much cheaper where no run of the warp starts again.
  const bool is_plain = Op::kGroup < kItems<Op> && !__any_sync(kAllLanes, restarts != 0);
  __pipeline_wait_prior(0);
  __syncthreads();

  if constexpr (kIsRecurrence<Op>) {
    const bool seeds = scan.initial.data != nullptr && position == 0;
    int64_t own = corner.line + line;
    for (int i = 0; seeds && i < kItems<Op> && own < scan.lines.count; i += positions, ++own) {
      const int64_t offset = scan.lines.offsets(own)[Scan::kInitial];
      run.seed(i, Types::load<typename Op::Element>(scan.initial.data, scan.initial.dtype, offset));
    }
  }

  Carry<Op> before = Segmented<Op>::identity();
  if (const int group = positions / kItems<Op>; group > 1) {
    const Carry<Op> own =
        is_plain || kIsRecurrence<Op> ? run.template reduce<false>() : run.template reduce<true>();
    const Prefix<Carry<Op>> prefix = block_scan(own, Segmented<Op>{}, group);
    before = prefix.before;
    if (chained) {
      if (const int rank = threadIdx.x & (group - 1); rank < kWarpSize) {
        const int64_t tile = corner.position >> plan.position_bits;
        const auto carry =
            look_back(plan, workspace.posts + corner.line + line, tile, prefix.total);
        if (rank == 0) carries[line] = carry;
      }
      __syncthreads();
      before = Segmented<Op>{}(carries[line], before);
    }
  }
  if constexpr (kIsRecurrence<Op>) {
    run.step(before.value.b);
    // A failure shows in the run's start, or in its last step.
    const int64_t count = least(scan.length - position, kItems<Op>);
    if (workspace.failed != nullptr && count > 0 && corner.line + line < scan.lines.count &&
        !(is_finite(before.value.b) && is_finite(run.result(count - 1)))) {
      workspace.failed[corner.line + line] = true;
    }
  } else if (is_plain) {
    run.template accumulate<false>(before.value, scan.exclusive);
  } else {
    run.template accumulate<true>(before.value, scan.exclusive);
  }
  __syncthreads();
  const Slots slots(scan, plan, corner, Scan::kOut, kItems<Op>, threadIdx.x);
  stages[0].store(scan.out, scan.out_dtype, slots, /*streaming=*/plan.prefetch_distance > 0);
}

template <class Op>
cudaError_t launch_scan(const Scan& scan, void* scratch, cudaStream_t stream) {
  const ScanPlan plan = plan_scan(scan, kItems<Op>, current_card());
  const Workspace<Op> workspace(scan, plan, scratch);
  if (workspace.bytes > 0) CUDACOURSE_TRY(cudaMemsetAsync(scratch, 0, workspace.bytes, stream));
  if (scan.offsets.count > 0) {
    CUDACOURSE_TRY(
        launch(mark_segments, thread_for_each(scan.offsets.count), stream, scan, workspace.starts));
  }
  const Grid grid{plan.blocks_across.divisor() * plan.tiles, ScanTuning::kThreads};
  CUDACOURSE_TRY(launch(scan_tiles<Op>, grid, stream, scan, plan, workspace));
  if constexpr (kIsRecurrence<Op>) {
    if (workspace.failed != nullptr) return redo_stepwise<Op>(scan, workspace.failed, stream);
  }
  return cudaSuccess;
}

}  // namespace

size_t scratch_bytes(const Scan& scan, AnyFunctor op) {
  return std::visit(
      [&]<class Op>(Op) {
        return Workspace<Op>(scan, plan_scan(scan, kItems<Op>, current_card()), nullptr).bytes;
      },
      op);
}

cudaError_t run(const Scan& scan, AnyFunctor op, void* scratch, cudaStream_t stream) {
  return std::visit([&]<class Op>(Op) { return launch_scan<Op>(scan, scratch, stream); }, op);
}

}  // namespace cudacourse::kernels::scan
