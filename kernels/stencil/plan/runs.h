// Plans the kernel in runs/, which takes one step of any window over the last two axes.
#pragma once

#include <optional>

#include "kernels/common/small_divider.h"
#include "kernels/stencil/plan/schedule.h"

namespace cudacourse::kernels::stencil {

struct RunTuning {
  static constexpr int kRunBytes = 64;   // of the neighbouring outputs that a thread computes
  static constexpr int kStripRows = 32;  // of the cells that a thread loads
  static constexpr int kMostThreads = 512;
  static constexpr int kLongestWholeRuns = 12;  // a longer sliding window skips its middle
};

// What the kernel computes in. It slides if the stencil has no weights.
struct RunCells {
  int bytes;

  int run() const { return RunTuning::kRunBytes / bytes; }
  // How many cells from the middle of a sliding window a tile leaves out. They are whole runs.
  int64_t skipped(int64_t window) const {
    return window > int64_t{RunTuning::kLongestWholeRuns} * run() ? (window / run() - 1) * run()
                                                                  : 0;
  }
};

// How the tiles cut an axis.
//
// A tile's cells are those that its windows cover. If the windows skip their middles, it has two
// ranges instead: `length` cells for their first runs, and then those for all after their middles.
struct RunAxis {
  int length = 1;  // the outputs of a tile
  int span = 1;    // its cells
  int window = 1;  // without the middle
  int gap = 0;     // the cells from the end of a window's first run to the rest of it
  int64_t skipped = 0;
  int margin = 0;  // the outputs beyond each end, which are folded in
  Divider tiles;

  // Where a cell lies, counted from the tile's first.
  CUDACOURSE_HOST_DEVICE int64_t distance(int cell) const {
    return cell < length ? cell : cell - gap + skipped;
  }
};

struct RunPlan {
  RunAxis y;
  RunAxis x;
  int planes = 1;  // in a tile
  // The number of tiles that divide one image's channels among them, or 1. They read the same cache
  // lines, so they get neighbouring blocks.
  Divider sharers;
  bool has_planes_inside =
      false;  // planes lie closer in memory than columns, as with channels last
  // A long line is cut into rows, each as long as a tile. They overlap by their halos.
  bool is_line = false;

  int stored_bytes = 1;  // of an element of the input

  int window_rows = 1;  // that the pass across takes. With several, there is no pass down.
  int rows = 1;         // of a plane, after the pass across
  int pitch = 1;
  int plane_cells = 1;
  int64_t out_pitch = 1;  // between the rows of a tile's outputs
  int64_t out_plane = 1;

  // The items of each stage, and what their numbers are divided by.
  int loads = 0;
  int runs_across = 0;
  int runs_down = 0;
  SmallDivider by_planes, by_span, by_length, by_rows, by_all_rows;

  // Where things start in shared memory, in bytes. The cells come first.
  int weights = 0;
  int row_offsets = 0;
  int column_offsets = 0;
  int plane_offsets = 0;
  int row_masks = 0;

  Grid grid;
};

// The stencil in the form that the kernel takes: a window along x alone makes rows of the batch.
Stencil with_rows(Stencil s);

// These two take a stencil in that form. The core is the planes, rows and columns of a tile.
std::optional<Schedule> schedule_runs(const Stencil& s, RunCells cells, const Card& card);
RunPlan plan_runs(const Stencil& s, RunCells cells, const Core& core);

// Whether a sliding window is best done in one pass over both axes.
bool slides_both(const Stencil& s, RunCells cells, const Card& card);

// The estimated time of a pass for each axis, for a window that is separable or slides.
double clocks_apart(const Stencil& s, RunCells cells, const Card& card);

}  // namespace cudacourse::kernels::stencil
