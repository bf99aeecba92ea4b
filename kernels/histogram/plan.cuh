// How a histogram's work is divided among blocks and threads.
//
// A block takes one share of the elements of a few slices, its members, and gives each a team of
// threads. It counts one window of the bins: all of them, unless shared memory is too small.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/histogram/histogram.h"

namespace cudacourse::kernels::histogram {

struct ScatterTuning {
  static constexpr int kMostThreads = 1024;
  static constexpr int kFewestThreads = 256;
  static constexpr int kPacks = 4;            // in flight for each thread
  static constexpr int kBatch = 8;            // likewise, in elements
  static constexpr int kBinsPerThread = 8;    // to clear and merge, where a team can grow
  static constexpr int kMostPackWindows = 8;  // each reads all the elements, mostly from L2
  static constexpr int kMostBatchWindows = 4;
  static constexpr int kLongestShare = 1 << 30;  // keeps 32-bit counters from overflowing
  static constexpr int kSlots = 2048;            // of a block's hash table
  static constexpr int kHashedShare = 1 << 14;   // elements, after which a block's table is stale
};

// Cuts the rows of a slice into batches of up to kBatch elements that lie 2^gap_bits apart, so that
// neighbouring threads read neighbouring elements.
struct Batching {
  int gap_bits = 0;
  Divider per_row;
  int64_t count = 0;  // in a slice
};

struct Plan {
  Grid grid{};
  Divider windows;
  Divider shares;
  int window_bins = 0;  // 0 where the block has no counter for each bin
  Batching batching;

  // All powers of two. A thread's member and its rank in that team are bit fields of its index.
  int members = 1;
  int team = 1;
  int member_shift = 0;
  int rank_shift = 0;

  // Where a block's counters lie, in bytes. Each bin has several copies, a power of two.
  int copies = 1;
  int member_pitch = 0;
  int copy_pitch = 0;
  int bin_pitch = 0;

  int staged_bytes = 0;  // of edge tables, ahead of the counters in shared memory
};

// What a kernel asks of its plan.
struct Demands {
  int cell_bytes = 0;  // of one counter, or 0 for none
  int round = 0;       // the elements that a thread loads at a time
  int most_windows = 0;
  int64_t table_bytes = 0;
};

// Whether that many windows cover the bins. Beyond that, blocks use a hash table.
bool fits_windows(int64_t bins, int cell_bytes, int windows);

Plan make_plan(const Binning& binning, const Demands& demands);

// One thread's part in a plan.
struct Seat {
  Binning::Start start;
  int64_t thread;   // among all that read the slice for this window
  int64_t threads;  // and their number
  unsigned first_bin;
  int member;
  int rank;
  bool idle;  // its member lies past the last slice

  __device__ Seat(const Binning& binning, const Plan& plan)
      : threads(plan.shares.divisor() * plan.team),
        member(threadIdx.x >> plan.member_shift & (plan.members - 1)),
        rank(threadIdx.x >> plan.rank_shift & (plan.team - 1)) {
    // The windows of a share are neighbours in the grid, so they run together and share L2.
    int64_t block = blockIdx.x;
    first_bin = plan.windows.divmod(block) * plan.window_bins;
    thread = plan.shares.divmod(block) * plan.team + rank;
    const int64_t slice = block * plan.members + member;
    idle = slice >= binning.slices.count;
    start = binning.slices.offsets(idle ? 0 : slice);
  }
};

}  // namespace cudacourse::kernels::histogram
