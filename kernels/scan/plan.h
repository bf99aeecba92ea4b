// How a scan is cut into tiles, and how a block's threads move one.
//
// A tile is a rectangle of lines by positions, with sides that are powers of two: part of one long
// row, many short ones, or a stretch of neighbouring columns. A slot is the place of one element,
// and slots are numbered line by line.
#pragma once

#include "kernels/common/card.h"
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
  std::array<int, ScanTuning::kMostItems> places{};  // in shared memory, from a thread's first
};

CUDACOURSE_HOST_DEVICE constexpr int bits_of(int power_of_two) {
#ifdef __CUDA_ARCH__
  if (!std::is_constant_evaluated()) return __ffs(power_of_two) - 1;
#endif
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
  Divider blocks_across;  // tiles side by side
  int64_t tiles = 1;      // along a line
  std::array<Route, 3> routes;

  // Where a thread's slots hold several lines, bit i says that slot i starts one. Bit 0 is set.
  uint32_t line_starts = 1;

  // Lines of several tiles pass their totals on through a tree with this radix. See chain.cuh.
  int radix_bits = 0;
  int64_t posts = 0;  // for each line

  // How many tiles ahead a block prefetches, or 0.
  int prefetch_distance = 0;

  CUDACOURSE_HOST_DEVICE int64_t padded_lines() const {
    return blocks_across.divisor() << line_bits;
  }

  // How many posts come before a node's, within its level of the tree. A last child needs none.
  // With 32 siblings it keeps its place anyway, so that each group of them starts on a cache line.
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

  // The first line and position of a tile. Tiles side by side come first, which gives each line's
  // previous tile a head start.
  CUDACOURSE_HOST_DEVICE Spot<int64_t> corner(int64_t tile) const {
    const int64_t across = blocks_across.divmod(tile);
    return {across << line_bits, tile << position_bits};
  }
};

// `items` is the number of slots of each thread.
ScanPlan plan_scan(const Scan& scan, int items, const Card& card);

// How many slots of each input a thread has.
template <class Op>
constexpr int kItems = ScanTuning::kBytesPerThread / sizeof(typename Op::Element) / Op::kInputs;

// The slots of tensor `n` that one thread moves.
struct Slots {
  const Route& route;
  int count;       // that lie inside the tensor
  int slot;        // the first
  int64_t offset;  // of the first, in the tensor
  int64_t step;

  CUDACOURSE_HOST_DEVICE Slots(const Scan& scan, const ScanPlan& plan, Spot<int64_t> corner, int n,
                               int items, int thread)
      : route(plan.routes[n]) {
    const int low = thread & ((1 << route.gap_bits) - 1);
    const Spot<int> own = plan.spot(route, low + (thread - low) * items);
    const Spot<int> gap = plan.spot(route, 1 << route.gap_bits);
    const int64_t line = corner.line + own.line, position = corner.position + own.position;
    const int64_t left = gap.line > 0 ? scan.lines.count - line : scan.length - position;
    const int64_t steps = ((left - 1) >> bits_of(gap.line + gap.position)) + 1;
    const bool inside = line < scan.lines.count && position < scan.length;
    count = inside ? static_cast<int>(least(steps, items)) : 0;
    slot = plan.slot(own);
    offset = scan.lines.offsets(line)[n] + position * scan.strides[n];
    step = gap.line * scan.lines.strides[0][n] + gap.position * scan.strides[n];
  }
};

}  // namespace cudacourse::kernels::scan
