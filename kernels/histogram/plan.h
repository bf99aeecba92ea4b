// How a histogram's work is divided among blocks and threads.
//
// A block works on one slice, or on several if they are short or interleaved. Those are its
// members, and each has a team of the block's threads. A long slice is divided among several
// blocks, each of which reads one share of its elements. A block has counters for one window, a
// range of the bins. That is all of them if they fit in shared memory. If not, each share is read
// once for each window.
//
// So the grid is (groups of members) x (shares) x (windows). Where that would take too many
// windows, blocks keep a hash table of the bins that they meet instead.
#pragma once

#include <optional>

#include "kernels/common/card.h"
#include "kernels/histogram/histogram.h"

namespace cudacourse::kernels::histogram {

struct Tuning {
  static constexpr int kMostThreads = 1024;
  static constexpr int kFewestThreads = 256;
  static constexpr int kPacks = 4;            // that a thread loads in a round
  static constexpr int kBatch = 8;            // or the elements, if it reads batches
  static constexpr int kBinsPerThread = 8;    // to clear and merge, where a team can grow
  static constexpr int kMostPackWindows = 8;  // each reads all the elements, mostly from L2
  static constexpr int kMostBatchWindows = 4;
  static constexpr int kLongestShare = 1 << 30;  // keeps 32-bit counters from overflowing
  static constexpr int kSlots = 2048;            // of a block's hash table
  static constexpr int kHashedShare = 1 << 14;  // elements, after which a table is full of old bins
};

// Cuts the rows of a slice into batches of up to kBatch elements that lie 2^gap_bits apart, so that
// neighbouring threads read neighbouring elements. With a gap of 32, batch 0 is elements 0, 32,
// ..., 224, batch 1 is elements 1, 33, ..., 225, and batch 32 starts at element 256.
struct Batching {
  int gap_bits = 0;
  Divider per_row;
  int64_t count = 0;  // in a slice

  // The row-major index of a batch's first element in its slice, and how many elements it has.
  CUDACOURSE_HOST_DEVICE std::pair<int64_t, int> locate(int64_t batch, int64_t row_length) const {
    const int gap = 1 << gap_bits;
    const int64_t in_row = per_row.divmod(batch);
    const int64_t column = (in_row & -gap) * Tuning::kBatch + (in_row & (gap - 1));
    const int64_t size = least((row_length - column + gap - 1) >> gap_bits, Tuning::kBatch);
    return {batch * row_length + column, size};
  }
};

struct Plan {
  Grid grid{};
  Divider windows;
  Divider shares;
  int window_bins = 0;  // 0 for a hash table, or for no counters at all
  Batching batching;

  // All powers of two. A thread's member and its rank in that team are bit fields of its index.
  int members = 1;
  int team = 1;
  int member_shift = 0;
  int rank_shift = 0;

  // A counter lies member * member_pitch + copy * copy_pitch + bin * bin_pitch bytes from the
  // first. Each bin has several copies, a power of two, to spread the atomics over the banks. A
  // window ends with a spare bin, for elements that fall outside it.
  int copies = 1;
  int member_pitch = 0;
  int copy_pitch = 0;
  int bin_pitch = 0;

  int staged_bytes = 0;  // of edge tables, ahead of the counters in shared memory

  CUDACOURSE_HOST_DEVICE int counters() const { return members * (window_bins + 1) * copies; }

  // Whether blocks add to the output with atomics, so that it must start as zeros. Otherwise one
  // block writes each cell.
  bool needs_zeros() const { return window_bins == 0 || shares.divisor() > 1; }
};

// What a kernel asks of its plan.
struct Demands {
  int counter_bytes = 0;    // 0 for a kernel without counters
  bool in_packs = false;    // or else it reads batches. Only those can go to a hash table.
  int64_t table_bytes = 0;  // of edge tables, which it would like in shared memory
};

Plan make_plan(const Card& card, const Binning& binning, const Demands& demands);

// Whether slices can be read 16 bytes at a time. Very short ones would be all unaligned ends.
inline bool has_packs(const Binning& binning) {
  return binning.elements.is_contiguous(Binning::kX) &&
         binning.elements.count * size_of(binning.x.dtype) >= int64_t{4} * kPackBytes;
}

// Whether the histogram can use the fastest kernel, which reads packs and has no weights.
bool counts_in_packs(const Card& card, const Binning& binning,
                     int windows = Tuning::kMostPackWindows);

// Bytes are slow to read one by one. So dense interleaved slices of them, such as a picture's
// channels, count as one contiguous slice with a bin for each label of each channel. Returns that
// problem, if there is one and its bins fit a window.
std::optional<Binning> merge_channels(const Card& card, const Binning& separate);

// The scratch that a repeatable sum takes for each cell: two 64-bit limbs and an exponent.
constexpr size_t kRepeatableBytes = 20;

// For repeatable sums: the most bits an integer may have, if a slice of them must add up in 62.
inline int fixed_point_digits(const Binning& binning) {
  return 62 - static_cast<int>(std::bit_width<uint64_t>(binning.elements.count));
}

// One thread's part in a plan. It reads packs or batches `thread`, `thread + threads` and so on.
struct Assignment {
  Binning::Start start{};  // of its slice
  int64_t thread;          // its number among those that read this slice for this window
  int64_t threads;         // how many they are
  unsigned first_bin;      // of the window
  int member;
  int rank;   // in the member's team
  bool idle;  // its member lies past the last slice

  CUDACOURSE_HOST_DEVICE Assignment(const Binning& binning, const Plan& plan, int64_t block,
                                    unsigned thread_in_block)
      : threads(plan.shares.divisor() * plan.team),
        member(static_cast<int>(thread_in_block >> plan.member_shift) & (plan.members - 1)),
        rank(static_cast<int>(thread_in_block >> plan.rank_shift) & (plan.team - 1)) {
    // The windows of a share are neighbours in the grid, so they run together and share L2.
    first_bin = plan.windows.divmod(block) * plan.window_bins;
    thread = plan.shares.divmod(block) * plan.team + rank;
    const int64_t slice = block * plan.members + member;
    idle = slice >= binning.slices.count;
    start = binning.slices.offsets(idle ? 0 : slice);
  }
};

}  // namespace cudacourse::kernels::histogram
