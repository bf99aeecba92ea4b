// What each kernel offers the scheduler. Its `schedule_` function finds the best tiles and
// estimates the time, or returns nothing if the kernel cannot take the stencil. Its `plan_`
// function lays out one launch. Times are clocks of one multiprocessor, from rates that were
// measured on an H100.
#pragma once

#include <climits>
#include <optional>

#include "kernels/stencil/plan/schedule.h"

namespace cudacourse::kernels::stencil {

constexpr double kLaunchClocks = 9000;
constexpr double kClocksPerByte = 0.076;  // of global memory, while all multiprocessors use it

// To read and write that many points.
inline double memory_clocks(const Stencil& s, int64_t points) {
  return kClocksPerByte *
         static_cast<double>(points * (2 + s.field_count()) * size_of(s.out_dtype));
}

// Whether the input's rows are dense, and offsets within a plane fit in an int, even once padded.
inline bool has_plain_planes(const Stencil& s) {
  const Field& input = s.fields[Stencil::kInput];
  const auto& [deep, down, across] = s.axes;
  return input.strides[kX] == 1 && input.offset({0, down.in, across.in}) <= INT_MAX &&
         (down.longest() + 64) * (across.longest() + 64) <= INT_MAX;
}

struct SweepTuning {
  static constexpr int kMostThreads = 512;
  static constexpr int kFewestThreads = 128;
  static constexpr int kPacksPerThread = 6;
  static constexpr int kGradientWarps = 4;  // in weight_gradient.cu, which uses the same tiles
};

// `ends` names an axis of which only the two ends are computed: as far in as its boundary reaches.
constexpr int kNoAxis = -1;
std::optional<Schedule> schedule_sweep(const Stencil& s, Pattern pattern, const Card& card,
                                       int64_t depth, int ends = kNoAxis);
Launch plan_sweep(const Stencil& s, Pattern pattern, const Core& core, int ends = kNoAxis);
std::optional<Launch> plan_weight_gradient(Stencil s, const Card& card, int64_t chunks);

// How many copies of its tile a sweep keeps in shared memory.
int tile_copies(const Stencil& s, const Tiling& tiling);

struct ResidentTuning {
  static constexpr int kTallRows = 16;  // of a warp: the least halo for each register
  static constexpr int kShortRows = 8;  // the most warps for a small grid
  static constexpr int kMostWarps = 16;
  // A warp shows its neighbours two rows. With room for two steps' worth, one barrier a step will
  // do.
  static constexpr int kEdgePacksPerWarp = 4 * kWarpSize;
};

std::optional<Schedule> schedule_resident(const Stencil& s, Pattern pattern, const Card& card);
Launch plan_resident(const Stencil& s, const Schedule& schedule);

// A block that walks along z through a column of the grid. A warp takes `rows` rows of each plane,
// one pack of each to a lane.
struct ColumnBlock {
  static constexpr int kWarps = 8;

  int rows;
  int blocks;  // that the registers of a multiprocessor hold
  int ring;    // the planes that are loading or in use
  int halo;
  int height;  // of a plane, with its halo
  int width;
  int cells;         // in shared memory
  int spare_planes;  // after those, if the step edits its input
};

constexpr ColumnBlock march_block(int pack, int radius, bool has_fields) {
  constexpr int kRows = 2, kRing = 3, kHigh = ColumnBlock::kWarps * kRows;
  const int height = kHigh + 2 * radius;
  const int width = kWarpSize * pack + 2 * static_cast<int>(round_up(radius, pack));
  const int cells = kRing * height * width + kHigh * kWarpSize * pack + 28;  // 27 weights, in packs
  return {kRows, radius == 1 && !has_fields ? 3 : 2, kRing, radius, height, width, cells, 1};
}

// Three or four levels take all the registers of a multiprocessor. Two leave room for fields, and
// for the second block that hides their loads.
constexpr ColumnBlock cascade_block(int pack, int levels) {
  constexpr int kRing = 4;
  const int rows = levels == 2 ? 2 : 4;
  const int height = ColumnBlock::kWarps * rows + 2, width = kWarpSize * pack;
  const int planes = kRing + 2 * (levels - 1) + 1;
  return {rows, levels == 2 ? 2 : 1, kRing, levels, height, width, planes * height * width, 2};
}

// Neither can fold. The cascade also treats a mirrored z axis as constant, so its ends need repair.
std::optional<Schedule> schedule_march(const Stencil& s, Pattern pattern, const Card& card);
std::optional<Schedule> schedule_cascade(const Stencil& s, Pattern pattern, const Card& card,
                                         int64_t depth);
Launch plan_columns(const Stencil& s, const Schedule& schedule);

struct SeparableTuning {
  static constexpr int kRows = 4;  // that one turn of the loop takes
  static constexpr int kRing = 3;  // turns whose rows are loading or in use
  static constexpr int kLargestRadius = 15;
};

// The separable kernel cannot fold, and takes only square windows with an odd side.
std::optional<Schedule> schedule_separable(const Stencil& s, const Card& card);
Launch plan_separable(const Stencil& s, const Schedule& schedule);

// The lines along axis `a`. arms.cu has a thread for each.
inline int64_t count_lines(const Stencil& s, int a) {
  return s.batch.count * s.axes[kZ].out * s.axes[kY].out * s.axes[kX].out / s.axes[a].out;
}

}  // namespace cudacourse::kernels::stencil
