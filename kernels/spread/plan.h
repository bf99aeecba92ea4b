// Which kernel takes a spread, and how its threads divide the lines.
//
// Where a kernel reduces, these choices fix the order of the additions. For rows they follow from
// the length and the dtypes alone, so a row has the same bits in any batch.
#pragma once

#include <optional>

#include "kernels/common/card.h"
#include "kernels/spread/spread.h"

namespace cudacourse::kernels::spread {

constexpr int kMostRowThreads = 256;
constexpr int kMostColumnThreads = 512;
constexpr int kMostParts = 8;  // of a row that is reduced: the largest cluster on every card

// What the planner needs to know of a formula.
struct Traits {
  int inputs;
  int element_bytes;  // of the type that it computes in
  bool can_reduce;
};

template <class Op>
constexpr Traits kTraitsOf{Op::kInputs, sizeof(typename Op::Element), kCanReduce<Op>};

// The elements of each input that a thread of spread_columns holds, if not just kShallow.
constexpr int kShallow = 4;
constexpr int depth_of(Traits op) {
  return 64 / op.element_bytes;
}

// Whether spread_rows is compiled for elements of these sizes, which are of one dtype if equal. A
// softmax may also widen a half type, and its gradient narrow to one.
constexpr bool has_row_kernel(Traits op, int in_bytes, int out_bytes) {
  if (std::max(in_bytes, 4) != op.element_bytes) return false;
  if (in_bytes == out_bytes) return true;
  return op.can_reduce &&
         std::pair(in_bytes, out_bytes) == (op.inputs == 1 ? std::pair(2, 4) : std::pair(4, 2));
}

// A piece of a line. One of no elements is for the spare threads at the end of a grid.
struct Part {
  int64_t line;
  int64_t first;
  int length;
};

struct Plan {
  bool takes_rows = false;
  Grid grid;
  int part_length = 0;

  // For spread_rows, in which each group of 2^group_bits neighbouring threads takes one part.
  Divider parts{};  // of a line
  int group_bits = 0;
  int words = 0;  // of shared memory, at 16 bytes each, for each input's part
  int slack = 0;  // how many of those SharedRow may skip: 0 or 1

  // For spread_columns, in which threads along x take neighbouring lines.
  Divider blocks_across{};
  int depth = 0;

  CUDACOURSE_HOST_DEVICE Part row_part(const Spread& spread, int64_t thread_in_grid) const {
    int64_t line = thread_in_grid >> group_bits;
    const int64_t index = parts.divmod(line);
    return part(spread, line, index);
  }

  CUDACOURSE_HOST_DEVICE Part column_part(const Spread& spread, int64_t block, unsigned x) const {
    const int64_t line = blocks_across.divmod(block) * grid.threads.x + x;
    return part(spread, line, block);
  }

 private:
  CUDACOURSE_HOST_DEVICE Part part(const Spread& spread, int64_t line, int64_t index) const {
    const int64_t first = index * part_length;
    if (line >= spread.lines.count) return {0, 0, 0};
    return {line, first, static_cast<int>(least(part_length, spread.length - first))};
  }
};

// Nothing if the spread reduces, and its lines are too long for that.
std::optional<Plan> make_plan(const Spread& spread, Traits op, const Card& card);

}  // namespace cudacourse::kernels::spread
