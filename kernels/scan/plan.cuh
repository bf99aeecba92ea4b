// How a scan is cut into tiles, and how a block's threads move one.
//
// A tile is a rectangle of lines by positions, with sides that are powers of two: part of one long
// row, many short ones, or a stretch of neighbouring columns. Its slots are numbered line by line.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/scan/scan.h"

namespace cudacourse::kernels::scan {

// All of these are part of the order of the arithmetic.
struct ScanTuning {
  static constexpr int kThreads = 256;
  static constexpr int kBytesPerThread = 128;
  static constexpr int kMostItems = kBytesPerThread / sizeof(float);
  // How many long columns lie side by side in a tile. Wider tiles split fewer sectors at their
  // sides, but their tree of totals is deeper.
  static constexpr int kMostColumns = 128;
  static constexpr int tile_columns(int64_t columns) {
    return columns >= 1 << 16 ? kMostColumns : columns > 64 ? 64 : 32;
  }
};

// The order in which one tensor's slots are moved: neighbouring threads take neighbouring slots in
// memory, and each thread's own are 2^gap_bits apart in that order.
struct Route {
  bool across_lines = false;
  int gap_bits = 0;
  std::array<int, ScanTuning::kMostItems> places{};  // of a thread's slots, from its first
};

constexpr int bits_of(int power_of_two) {
  return std::countr_zero<unsigned>(power_of_two);
}

// Where a slot lies in shared memory. The padding spreads rows and columns alike over the banks. It
// is linear in the bits of `slot`, so two sets of bits can be padded apart and added.
CUDACOURSE_HOST_DEVICE constexpr unsigned padded(unsigned slot, int item_bits) {
  return slot + (slot >> item_bits) + (slot >> item_bits) / kWarpSize;
}

// A line and a position in it.
template <class I>
struct Spot {
  I line;
  I position;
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
  int64_t posts = 0;  // for each line

  // How many tiles ahead a block prefetches, or 0.
  int lead = 0;

  CUDACOURSE_HOST_DEVICE int64_t padded_lines() const {
    return blocks_across.divisor() << line_bits;
  }

  // Within a level of the tree. A last child needs no post, but keeps its place in a family as wide
  // as a warp, which then starts on a cache line.
  CUDACOURSE_HOST_DEVICE unsigned posts_before(unsigned node) const {
    return 1 << radix_bits == kWarpSize ? node : node - (node >> radix_bits);
  }

  // Where in the tile the route's slot number `order` is.
  CUDACOURSE_HOST_DEVICE Spot<int> spot(const Route& route, int order) const {
    const int bits = route.across_lines ? line_bits : position_bits;
    const int inner = order & ((1 << bits) - 1), outer = order >> bits;
    return route.across_lines ? Spot<int>{inner, outer} : Spot<int>{outer, inner};
  }

  CUDACOURSE_HOST_DEVICE int slot(Spot<int> at) const {
    return (at.line << position_bits) + at.position;
  }

  // Tiles side by side come first, which gives each line's previous tile a head start.
  CUDACOURSE_HOST_DEVICE Spot<int64_t> corner(int64_t tile) const {
    const int64_t across = blocks_across.divmod(tile);
    return {across << line_bits, tile << position_bits};
  }
};

// `items` is the number of slots of each thread.
ScanPlan plan_scan(const Scan& scan, int items);

}  // namespace cudacourse::kernels::scan
