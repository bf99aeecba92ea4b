// The scan engine: one read and one write of memory, which is its limit.
//
// A block brings a tile into shared memory, and each thread folds a run of neighbouring positions.
// The block scans those totals, and learns from earlier tiles what came before it (chain.cuh). Each
// thread then goes over its run again, to write the results. For rows, the runs and tiles follow
// from the length and dtype, so a row gives the same bits in any batch.
#include "kernels/common/block.cuh"
#include "kernels/scan/chain.cuh"
#include "kernels/scan/stage.cuh"

namespace cudacourse::kernels {
namespace {

// A launch's own scratch, which starts as zeros.
template <class Op>
struct Ledger {
  Post<Op>* posts;   // [node][line]
  unsigned* ticket;  // the next tile
  uint32_t* starts;  // bit p says that a segment starts at position p; null without offsets

  static size_t bytes(const Scan& scan, const ScanPlan& plan) {
    if (plan.tiles == 1 && scan.offset_count == 0) return 0;
    const int64_t words = 1 + (scan.offset_count > 0 ? ceil_div(scan.length, 32) : 0);
    return plan.posts * plan.padded_lines() * sizeof(Post<Op>) + words * sizeof(uint32_t);
  }

  Ledger(const Scan& scan, const ScanPlan& plan, void* scratch)
      : posts(static_cast<Post<Op>*>(scratch)),
        ticket(reinterpret_cast<unsigned*>(posts + plan.posts * plan.padded_lines())),
        starts(scan.offset_count > 0 ? ticket + 1 : nullptr) {}
};

__global__ void mark_segments(const __grid_constant__ Scan scan, uint32_t* starts) {
  if (global_thread() >= scan.offset_count) return;
  const int64_t position = scan.boundary(global_thread());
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

  // Folds what comes before a line into the slot that starts it.
  __device__ void seed(int i, A initial) { inputs_[0][i] = Op::result(Op::of({initial}), at(i)); }

  __device__ typename Segmented<Op>::Value fold() const {
    Value total = Op::identity();
#pragma unroll 8
    for (int i = 0; i < kItems<Op>; ++i) total = Op{}(restarts(i) ? Op::identity() : total, at(i));
    return {total, restarts_ != 0};
  }

  // Replaces the first input by the results. Each takes `before` last, so that a large prefix is
  // rounded once and not at every step.
  __device__ void finish(Value before, bool exclusive) {
    Value own = Op::identity();
#pragma unroll 8
    for (int i = 0; i < kItems<Op>; ++i) {
      if (restarts(i)) own = before = Op::identity();
      const Value through = Op{}(own, at(i));
      inputs_[0][i] = Op::result(before, exclusive ? own : through);
      own = through;
    }
  }

 private:
  __device__ bool restarts(int i) const { return restarts_ >> i & 1; }
  __device__ Value at(int i) const {
    std::array<A, Op::kInputs> inputs;
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = inputs_[n][i];
    return Op::of(inputs);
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

// Blocks that load must keep memory busy while the others wait.
constexpr int kResidentBlocks = resident_blocks(5, ScanTuning::kThreads);

template <class Op>
__global__ void __launch_bounds__(ScanTuning::kThreads, kResidentBlocks)
    scan_tiles(const __grid_constant__ Scan scan, const __grid_constant__ ScanPlan plan,
               Ledger<Op> ledger) {
  using Carry = typename Segmented<Op>::Value;
  __shared__ typename Run<Op>::Stages stages;
  __shared__ Carry carries[ScanTuning::kMostColumns];

  const bool chained = plan.tiles > 1;
  const int64_t ticket = chained ? take_ticket(ledger.ticket) : blockIdx.x;
  const Spot<int64_t> corner = plan.corner(ticket);
#pragma unroll
  for (int n = 0; n < Op::kInputs; ++n) {
    stages[n].load(scan.in[n], Trip(scan, plan, corner, n, kItems<Op>));
  }
  __pipeline_commit();
  // A tile waits for the slowest load of those before it, and loads from L2 vary much less.
  if (plan.lead > 0) {
    const Spot<int64_t> later = plan.corner(ticket + plan.lead);
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      prefetch(scan.in[n], Trip(scan, plan, later, n, kItems<Op>), kItems<Op>);
    }
  }

  const int positions = 1 << plan.position_bits;
  const int slot = threadIdx.x * kItems<Op>;
  const int line = slot >> plan.position_bits;
  const int64_t position = corner.position + (slot & (positions - 1));
  Run<Op> run(stages, find_restarts<kItems<Op>>(scan, plan, ledger.starts, position));
  __pipeline_wait_prior(0);
  __syncthreads();

  if (scan.initial.data != nullptr && position == 0) {
    int64_t own = corner.line + line;
    for (int i = 0; i < kItems<Op> && own < scan.lines.count; i += positions, ++own) {
      const int64_t offset = scan.lines.offsets(own)[Scan::kInitial];
      run.seed(i, Types::load<typename Op::Element>(scan.initial.data, scan.initial.dtype, offset));
    }
  }

  Carry before = Segmented<Op>::identity();
  if (const int group = positions / kItems<Op>; group > 1) {
    const Prefix<Carry> prefix = block_scan(run.fold(), Segmented<Op>{}, group);
    before = prefix.before;
    if (chained) {
      if (const int rank = threadIdx.x & (group - 1); rank < kWarpSize) {
        const int64_t tile = corner.position >> plan.position_bits;
        const Carry carry = look_back(plan, ledger.posts + corner.line + line, tile, prefix.total);
        if (rank == 0) carries[line] = carry;
      }
      __syncthreads();
      before = Segmented<Op>{}(carries[line], before);
    }
  }
  run.finish(before.folded, scan.exclusive);
  __syncthreads();
  const Trip trip(scan, plan, corner, Scan::kOut, kItems<Op>);
  stages[0].store(scan.out, scan.out_dtype, trip, /*streaming=*/plan.lead > 0);
}

}  // namespace

template <class Op>
size_t GpuScan<Op>::scratch_bytes(const Scan& scan) {
  return Ledger<Op>::bytes(scan, plan_scan(scan, kItems<Op>));
}

template <class Op>
cudaError_t GpuScan<Op>::run(const Scan& scan, void* scratch, cudaStream_t stream) {
  const ScanPlan plan = plan_scan(scan, kItems<Op>);
  const Ledger<Op> ledger(scan, plan, scratch);
  if (const size_t bytes = Ledger<Op>::bytes(scan, plan); bytes > 0) {
    CUDACOURSE_TRY(cudaMemsetAsync(scratch, 0, bytes, stream));
  }
  if (scan.offset_count > 0) {
    CUDACOURSE_TRY(
        launch(mark_segments, thread_for_each(scan.offset_count), stream, scan, ledger.starts));
  }
  const Grid grid{plan.blocks_across.divisor() * plan.tiles, ScanTuning::kThreads};
  return launch(scan_tiles<Op>, grid, stream, scan, plan, ledger);
}

template struct GpuScan<RunningSum<int64_t>>;
template struct GpuScan<RunningSum<float>>;
template struct GpuScan<RunningSum<double>>;
template struct GpuScan<Recurrence<float>>;
template struct GpuScan<Recurrence<double>>;

}  // namespace cudacourse::kernels
