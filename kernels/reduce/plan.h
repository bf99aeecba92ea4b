// Which kernel takes a pass of a reduction, how long its tiles are, and which thread reads what.
//
// These choices fix the order of the additions, and so the rounding of the result. That is why no
// function here takes a Card: a plan is the same on every GPU.
#pragma once

#include "kernels/common/card.h"
#include "kernels/reduce/reduce.h"

namespace cudacourse::kernels::reduce {

constexpr int kMostRowThreads = 512;  // in a block of reduce_rows
constexpr int kRowPacks = 4;          // that each of them loads in a round, over all inputs
constexpr int kShortRowPacks = 2;     // likewise, for a thread that has a short row to itself
constexpr int kColumnThreads = 256;   // the most in a block of the other two kernels
constexpr int kColumnDepth = 16;      // the most elements of a line that each loads in a round
constexpr int kQuad = 4;              // the lines of a thread that takes several
constexpr int kBrief = 4;             // a line is brief if it has at most this many elements

// What the planner needs to know of a functor.
struct Traits {
  int inputs;
  int value_bytes;
  DType element;  // the type that it computes in
};

template <class Op, class E = typename Op::Element>
constexpr Traits kTraitsOf{Op::kInputs, sizeof(typename Op::Value),
                           kIsFloat<E> ? (sizeof(E) == 4 ? DType::kFloat32 : DType::kFloat64)
                                       : (sizeof(E) == 1 ? DType::kBool : DType::kInt64)};

// Float64 has no quads, so its columns count as brief for longer.
constexpr int longest_brief_column(Traits op) {
  return op.element == DType::kFloat64 && op.inputs == 1 ? 2 * kBrief : kBrief;
}

// The tile that a thread works on, and the first of its lines. Spare threads at the end of a grid
// get a line that does not exist.
struct Assignment {
  int64_t line = 0;
  int64_t tile = 0;
  // A quad that would pass the end of a row of the layout starts that many lines earlier, so that
  // it can still load them at once. It stores no results for the lines that it has gained.
  int overlap = 0;

  CUDACOURSE_HOST_DEVICE int length(const ReducePass& pass) const {
    return line < pass.lines.count ? pass.length_of(tile) : 0;
  }
};

// For reduce_rows, in which each group of 2^group_bits neighbouring threads takes one tile.
struct RowPlan {
  Divider tiles;  // of a line
  int group_bits = 0;
  std::array<int64_t, 2> extents{};  // one more than the largest offset in each input

  CUDACOURSE_HOST_DEVICE Assignment assign(int64_t thread_in_grid) const {
    int64_t line = thread_in_grid >> group_bits;
    const int64_t tile = tiles.divmod(line);
    return {line, tile};
  }
};

// For reduce_columns.
struct ColumnPlan {
  Divider blocks_across;  // how many cover the lines, for one tile
  Divider row_quads;      // how many cover a row of the lines' layout
  bool aligned = false;   // whether one load can bring an element of all kQuad lines

  // Thread `x` of a block that is `block_x` threads wide takes `width` lines.
  CUDACOURSE_HOST_DEVICE Assignment assign(const ReducePass& pass, int64_t block, unsigned block_x,
                                           unsigned x, int width) const {
    int64_t number = blocks_across.divmod(block) * block_x + x;
    if (width == 1) return {number, block};
    const int64_t wanted = row_quads.divmod(number) * kQuad;
    const int64_t first = least(wanted, pass.lines.row_length() - kQuad);
    return {number * pass.lines.row_length() + first, block, static_cast<int>(wanted - first)};
  }
};

// For reduce_brief_lines: line `j` of a thread's kQuad.
CUDACOURSE_HOST_DEVICE int64_t brief_line(int64_t block, unsigned thread, int j) {
  return (block * kQuad + j) * kColumnThreads + thread;
}

// kShortRows is reduce_rows with a row for each thread, and kQuads is reduce_columns with kQuad
// lines for each.
enum class Kernel : uint8_t { kRows, kShortRows, kColumns, kQuads, kBriefLines };

struct Plan {
  Kernel kernel{};
  Grid grid;
  RowPlan rows{};
  ColumnPlan columns{};
};

// The caller sets pass.tile_length from the first, and then asks for the second.
int64_t choose_tile_length(const ReducePass& pass, Traits op);
Plan make_plan(const ReducePass& pass, Traits op);

}  // namespace cudacourse::kernels::reduce
