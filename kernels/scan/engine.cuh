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
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/scan/run.cuh"
#include "kernels/scan/short.cuh"
#include "kernels/scan/stepwise.cuh"

namespace cudacourse::kernels::scan {

// A launch's own scratch, which starts as zeros.
template <class Op>
struct Workspace {
  Post<typename Op::Value>* tree;                              // [node][line]
  RelayPost<Op>* batons;                                       // [line], of a relay
  std::array<Post<typename Op::Element>*, Op::kOutputs> sums;  // likewise, for a summed output
  unsigned* ticket;                                            // the next tile
  uint32_t* starts;                                            // the bits of the Segments
  uint32_t* failed;  // a bit for each line; null if none can fail
  size_t bytes = 0;

  // With null `scratch`, this only works out `bytes`.
  Workspace(const Scan& scan, const ScanPlan& plan, void* scratch) {
    const auto carve = [&]<class T>(T*& part, int64_t count) {
      const size_t start = std::exchange(bytes, bytes + count * sizeof(T));
      part = scratch && count > 0 ? reinterpret_cast<T*>(static_cast<char*>(scratch) + start)
                                  : nullptr;
    };
    // A recurrence that is one thread's is taken step by step anyway.
    const bool may_fail = Op::kMayFail && (kIsProductGradient<Op> || scan.length > kItems<Op>);
    carve(tree, plan.posts * plan.padded_lines());
    carve(batons, plan.relays ? plan.padded_lines() : 0);
    for (int n = 0; n < Op::kOutputs; ++n)
      carve(sums[n], plan.relays && scan.is_summed[n] ? plan.padded_lines() : 0);
    carve(ticket, plan.tiles > 1 ? 1 : 0);
    carve(starts, scan.offsets.count > 0 ? ceil_div(scan.length, 32) : 0);
    carve(failed, may_fail ? ceil_div(scan.lines.count, 32) : 0);
  }
};

// What a run has found: the slots that became the extreme, and the position of the one before.
struct Found {
  int64_t before;
  uint32_t slots;
};

template <class Op>
struct SharedTile {
  typename Run<Op>::Stages stages;
  Carry<Op> carries[ScanTuning::kMostColumns];
  std::array<Found, Op::kFindsPositions ? ScanTuning::kThreads : 0> found;
};

// Positions take too much room to stage. Each comes from its run's last find at or before its slot.
template <int kCount>
__device__ void store_positions(const Scan& scan, const ScanPlan& plan, Spot<int64_t> corner,
                                const Slots& slots, const Found* found) {
  const int gap = plan.slot(plan.spot(slots.route, 1 << slots.route.gap_bits));
  int64_t* to = static_cast<int64_t*>(scan.out[1].data) + slots.offset;
#pragma unroll 4
  for (unsigned k = 0, slot = slots.slot; k < slots.count; ++k, slot += gap, to += slots.step) {
    const Found run = found[slot / kCount];
    const uint32_t earlier = run.slots << (31 - slot % kCount);
    const unsigned in_tile = (slot - __clz(earlier)) & ((1U << plan.position_bits) - 1);
    const int64_t position = earlier != 0 ? corner.position + in_tile : run.before;
    __stcs(to, scan.index_of(position));
  }
}

// The total of all that comes before a run. All threads of the block must call this.
template <class Op>
__device__ Carry<Op> total_before(const ScanPlan& plan, Spot<int64_t> corner, Carry<Op> own,
                                  const Workspace<Op>& workspace, Carry<Op>* carries) {
  const int group = (1 << plan.position_bits) / kItems<Op>;
  const Prefix<Carry<Op>> prefix = block_scan(own, Segmented<Op>{}, group);
  if (plan.tiles == 1) return prefix.before;

  const int line = threadIdx.x * kItems<Op> >> plan.position_bits, rank = threadIdx.x & (group - 1);
  const int64_t tile = corner.position >> plan.position_bits;
  if (kIsStepper<Op> && plan.relays) {
    if (rank == 0)
      carries[line] = relay<Op>(workspace.batons[corner.line + line], tile, prefix.total);
  } else if (rank < kWarpSize) {
    const auto carry = look_back<Op>(plan, workspace.tree + corner.line + line, tile, prefix.total);
    if (rank == 0) carries[line] = carry;
  }
  __syncthreads();
  return Segmented<Op>{}(carries[line], prefix.before);
}

// Blocks that load must keep memory busy while the others wait. Shared memory has room for four
// with three inputs. There are registers for a sixth only with one input and one output of 4 bytes.
template <class Op>
constexpr int kResidentBlocks = resident_blocks(
    Op::kInputs == 3 ? 4 : 5 + (kItems<Op> == ScanTuning::kMostItems && !Op::kFindsPositions),
    ScanTuning::kThreads);

template <class Op>
__global__ void __launch_bounds__(ScanTuning::kThreads, kResidentBlocks<Op>)
    scan_tiles(const __grid_constant__ Scan scan, const __grid_constant__ ScanPlan plan,
               Workspace<Op> workspace) {
  SharedTile<Op>& shared = *dynamic_shared<SharedTile<Op>>();
  const int64_t ticket = plan.tiles > 1 ? take_ticket(workspace.ticket) : blockIdx.x;
  const Spot<int64_t> corner = plan.corner(ticket);
  const auto slots = [&](Spot<int64_t> tile, int n) {
    return Slots(scan, plan, tile, n, kItems<Op>, threadIdx.x);
  };
  const auto is_read = [&](int n) { return n != Scan::kResult || scan.in[n].data != nullptr; };
#pragma unroll
  for (int n = 0; n < Op::kInputs; ++n) {
    if (kItems<Op> == ScanTuning::kMostItems && plan.stretch_reciprocal != 0) {
      shared.stages[n].load(scan.in[n], Stretch(scan, plan, corner.line));
    } else if (is_read(n)) {
      shared.stages[n].load(scan.in[n], slots(corner, n));
    }
  }
  __pipeline_commit();
  // A tile waits for the slowest load of those before it, and loads from L2 vary much less.
  if (plan.prefetch_distance > 0) {
    const Spot<int64_t> later = plan.corner(ticket + plan.prefetch_distance);
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) {
      if (is_read(n)) prefetch(scan.in[n], slots(later, n), kItems<Op>);
    }
  }

  const int positions = 1 << plan.position_bits, slot = threadIdx.x * kItems<Op>;
  Run<Op> run(
      scan, plan, {workspace.starts, scan.length}, shared.stages,
      {corner.line + (slot >> plan.position_bits), corner.position + (slot & (positions - 1))});
  // Most functors are much cheaper where no run of the warp starts again. A seeded recurrence has
  // its restarts in its factors.
  const bool is_plain = kIsRecurrence<Op> || ((kIsStepper<Op> || Op::kGroup < kItems<Op>) &&
                                              !__any_sync(kAllLanes, run.has_restarts()));
  __pipeline_wait_prior(0);
  __syncthreads();

  run.seed();
  Carry<Op> before = Segmented<Op>::identity();
  if (positions > kItems<Op>) {
    const Carry<Op> own = is_plain ? run.template reduce<false>() : run.template reduce<true>();
    before = total_before(plan, corner, own, workspace, shared.carries);
  }
  if constexpr (kIsStepper<Op>) {
    const uint32_t marked = run.step(before.value);
    if constexpr (Op::kFindsPositions) shared.found[threadIdx.x] = {before.value.position, marked};
    if (Op::kMayFail && workspace.failed != nullptr) {
      int64_t last = -1;
      run.for_each_in(marked, [&](int /*slot*/, int64_t line) {
        if (std::exchange(last, line) != line)
          atomicOr(workspace.failed + line / 32, 1U << line % 32);
      });
    }
  } else if (is_plain) {
    run.template accumulate<false>(before.value, scan.exclusive);
  } else {
    run.template accumulate<true>(before.value, scan.exclusive);
  }
  __syncthreads();

  const Slots out = slots(corner, Scan::kOut);
#pragma unroll
  for (int n = 0; n < Op::kOutputs; ++n) {
    if (Op::kOutputs > 1 && scan.out[n].data == nullptr) continue;
    if (n > 0 && scan.is_summed[n]) {
      run.write_sums(n, workspace.sums[n]);
    } else if (n != Scan::kOfInitial) {
      shared.stages[n].store(scan.out[n], out, /*streaming=*/plan.prefetch_distance > 0);
    }
  }
  if constexpr (Op::kFindsPositions)
    store_positions<kItems<Op>>(scan, plan, corner, out, shared.found.data());
}

template <class Op>
ScanPlan GpuScan<Op>::plan(const Scan& scan) {
  return plan_scan(scan, kTraitsOf<Op>, current_card());
}

template <class Op>
size_t GpuScan<Op>::scratch_bytes(const Scan& scan, const ScanPlan& plan) {
  return Workspace<Op>(scan, plan, nullptr).bytes;
}

template <class Op>
cudaError_t GpuScan<Op>::run(const Scan& scan, const ScanPlan& plan, void* scratch,
                             cudaStream_t stream) {
  const Workspace<Op> workspace(scan, plan, scratch);
  if (workspace.bytes > 0) CUDACOURSE_TRY(cudaMemsetAsync(scratch, 0, workspace.bytes, stream));
  if (scan.offsets.count > 0) CUDACOURSE_TRY(mark_segments(scan, workspace.starts, stream));
  const Segments segments{workspace.starts, scan.length};
  if constexpr (Op::kInputs == 1) {
    if (plan.has_short_columns) return launch_short<Op>(scan, segments, stream);
  }
  const Grid grid{plan.blocks_across.divisor() * plan.tiles, ScanTuning::kThreads,
                  sizeof(SharedTile<Op>)};
  CUDACOURSE_TRY(launch(scan_tiles<Op>, grid, stream, scan, plan, workspace));
  if constexpr (Op::kMayFail) {
    if (workspace.failed != nullptr)
      return redo_stepwise<Op>(scan, plan, segments, workspace.failed, stream);
  }
  return cudaSuccess;
}

}  // namespace cudacourse::kernels::scan
