// How a scan is cut into tiles, and how a block's threads move one.
//
// A tile is a rectangle of lines by positions, with sides that are powers of two: part of one long
// row, many short ones, or a stretch of neighbouring columns. Its slots are numbered line by line.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/scan/scan.h"

namespace cudacourse::kernels {

// All of these are part of the order of the arithmetic.
struct ScanTuning {
  static constexpr int kThreads = 256;
  static constexpr int kBytesPerThread = 128;
  static constexpr int kColumns = 32;  // side by side in a tile, if they are long
};

// The order in which one tensor's slots are moved: neighbouring threads take neighbouring slots in
// memory, and each thread's own are 2^gap_bits apart in that order.
struct Route {
  bool across_lines = false;
  int gap_bits = 0;
};

struct ScanPlan {
  int line_bits = 0;
  int position_bits = 0;
  Divider blocks_across;
  int64_t tiles = 1;  // along a line
  std::array<Route, 3> routes;

  // Where a thread's slots hold several lines, bit i says that slot i starts one. Bit 0 is set.
  uint32_t line_starts = 1;

  // Lines of several tiles pass their totals on through a tree with this radix. See chain.cuh.
  int radix_bits = 0;
  int64_t nodes = 0;  // for each line

  CUDACOURSE_SHARED int64_t padded_lines() const { return blocks_across.divisor() << line_bits; }
};

// `items` is the number of slots of each thread.
ScanPlan plan_scan(const Scan& scan, int items);

}  // namespace cudacourse::kernels
