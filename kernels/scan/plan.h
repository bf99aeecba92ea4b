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
  // With this many tiles side by side, a tile's turn in a relay comes no later than its data does.
  static constexpr int kTilesToRelay = 64;
  static constexpr int kFewestToRelay = 1024;  // columns, below which the tree is quicker
  static constexpr int kFewestInRelay = 32;
  static constexpr int kStepperHeight =
      256;  // of a tile in a tree, whose large Values want few levels
  static constexpr int kFewestColumns = 8;  // a sector of float32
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
  bool has_short_columns = false;  // which short.cuh takes, without tiles

  int line_bits = 0;
  int position_bits = 0;
  Divider blocks_across;  // tiles side by side
  int64_t tiles = 1;      // along a line
  std::array<Route, Scan::kOut + 1> routes;

  // Where a thread's slots hold several lines, bit i says that slot i starts one. Bit 0 is set.
  uint32_t line_starts = 1;

  // Lines of several tiles pass their totals on in a relay, or else through a tree with this radix.
  // See chain.cuh.
  bool relays = false;
  int radix_bits = 0;
  int64_t posts = 0;  // of the tree, for each line

  // How many tiles ahead a block prefetches, or 0.
  int prefetch_distance = 0;

  // If a Stretch loads the input, 2^32 over the length of a line, rounded up. Otherwise 0.
  uint32_t stretch_reciprocal = 0;

  CUDACOURSE_HOST_DEVICE int64_t padded_lines() const {
    return blocks_across.divisor() << line_bits;
  }

  // The parts of an output that is added up along the lines.
  int64_t sums_of_a_line() const { return relays ? 1 : tiles; }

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

// How many slots of each input a thread has.
template <class Op>
constexpr int kItems =
    ScanTuning::kBytesPerThread / sizeof(typename Op::Element) / least(Op::kInputs, 2);

// What the planner needs to know of a functor.
struct Traits {
  int inputs;
  int items;
  int value_bytes;
  bool steps;  // only a stepper relays, since a relay's rounding errors add up from tile to tile
  bool is_gradient;
};

template <class Op>
constexpr Traits kTraitsOf{Op::kInputs, kItems<Op>, sizeof(typename Op::Value), kIsStepper<Op>,
                           Op::kInputs > Scan::kResult};

ScanPlan plan_scan(const Scan& scan, Traits op, const Card& card);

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
    const int64_t left = gap.line > 0 ? scan.lines.count - line : scan.length_of(n) - position;
    const int64_t steps = ((left - 1) >> bits_of(gap.line + gap.position)) + 1;
    const bool inside = line < scan.lines.count && position < scan.length_of(n);
    count = inside ? static_cast<int>(least(steps, items)) : 0;
    slot = plan.slot(own);
    offset = scan.lines.offsets(line)[n] + position * scan.strides[n];
    step = gap.line * scan.lines.strides[0][n] + gap.position * scan.strides[n];
  }
};

// A tile of whole rows that follow each other in memory, but do not start on sectors. A Route would
// split a sector between each two warps, which costs a tenth, so threads load it as one stretch.
class Stretch {
 public:
  int count;       // of elements
  int64_t offset;  // of the first in memory

  CUDACOURSE_HOST_DEVICE Stretch(const Scan& scan, const ScanPlan& plan, int64_t first_line)
      : reciprocal_(plan.stretch_reciprocal), direction_(static_cast<int>(scan.strides[Scan::kX])) {
    const auto length = static_cast<int>(scan.length);
    count = length * static_cast<int>(least(scan.lines.count - first_line, 1 << plan.line_bits));
    first_ = direction_ > 0 ? 0 : length - 1;
    per_line_ = (1 << plan.position_bits) - direction_ * length;
    offset = first_line * length - first_;
  }

  CUDACOURSE_HOST_DEVICE unsigned slot(unsigned element) const {
    const auto line = static_cast<unsigned>(uint64_t{element} * reciprocal_ >> 32);
    return first_ + direction_ * element + per_line_ * line;
  }

 private:
  uint32_t reciprocal_;
  int direction_;
  int first_;  // the slot of element 0
  int per_line_;
};

}  // namespace cudacourse::kernels::scan
