// Which kernels take a selection, and how blocks share its lines.
#pragma once

#include "kernels/common/card.h"
#include "kernels/common/stream.h"
#include "kernels/selection/sampling.h"

namespace cudacourse::kernels::selection {

constexpr int kMostThreads = 1024;
constexpr int kShortLine = 32;        // the longest that one thread takes
constexpr int kWarpLine = 1024;       // likewise a warp
constexpr int kNeighbours = 8;        // strided lines that a cluster copies together
constexpr int kMostBlocks = 1 << 30;  // of a launch
constexpr int kCounterBytes = 64;     // of a block's histogram, for each thread
constexpr int kTallyBytes = 32;       // what a team shares beside its histograms
constexpr int kPiece = 8;             // the codes that a thread makes of each merge
constexpr int kSortTile = 1024;  // the codes that a block orders, of a head that is too long for it

enum class Method : uint8_t {
  kShort,     // a thread takes a line
  kWarp,      // a warp finds a short head
  kSort,      // a block gathers the head of a line, or all of it, and sorts that
  kParts,     // several blocks do that to a part each, and one more to what they found
  kLongHead,  // a team of blocks gathers the head in global memory, where it is sorted
  kRanks,     // a team follows single ranks
};

// A launch whose blocks read lines.
struct Stage {
#ifdef __CUDACC__
  // These two of this block. The spare blocks of the last cluster repeat the last task.
  __device__ int64_t task() const {
    return least(first_task + (blocks == 1 ? blockIdx.x : blockIdx.x / blocks), tasks - 1);
  }
  __device__ unsigned part() const { return blocks == 1 ? 0 : blockIdx.x % blocks; }
#endif

  Grid grid;
  int64_t tasks = 0;       // the lines, times the batches of a line's results
  int blocks = 1;          // that share a task
  int slots = 1;           // the ranks that they follow at once: a power of two
  int room = 0;            // for codes in a block's list
  int given = 0;           // the codes that each line's parts have found
  int64_t first_task = 0;  // of this launch, if one cannot take them all

  // In bytes of shared memory, which starts with the histogram. A sort reuses that place.
  int sums_at = 0;
  int lows_at = 0;
  int list_at = 0;
  int line_at = 0;  // 0 unless a strided line is copied there, so that it is read only once
};

struct Plan {
  Method method{};
  Stage stage;
  Stage joining;  // of kParts

  // The scratch has the teams' memory, whose first third must be zero, and then codes.
  int64_t team_bytes = 0;
  int64_t scratch_bytes = 0;
};

// How many ranks each result lies between.
CUDACOURSE_HOST_DEVICE int ranks_of_result(Kind kind) {
  return kind == Kind::kQuantile ? 2 : 1;
}

Plan make_plan(const Selection& selection, const Card& card);
Stage make_plan(const Sampling& sampling, const Card& card);

cudaError_t select(const Selection& selection, const Plan& plan, void* scratch,
                   cudaStream_t stream);
cudaError_t sample(const Sampling& sampling, cudaStream_t stream);

}  // namespace cudacourse::kernels::selection
