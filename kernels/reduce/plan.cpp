// Plans a pass of a reduction. A thread's share is how much of one tile it reads. Changing a
// constant here changes the last bits of results.
#include "kernels/reduce/plan.h"

namespace cudacourse::kernels::reduce {
namespace {

// Lengths are in 16-byte packs.
struct RowTuning {
  static constexpr int kFewestThreads = 128;
  static constexpr int kLongestShort = 6;
  static constexpr int kLongestWhole = 24576;  // one block reads this as fast as two passes do
  static constexpr int kLongestTile = 8192;
  static constexpr int kTilesWanted = 2048;  // enough for one row to fill a large GPU

  int small_group;    // up to this size, a group gives each thread one round
  int share_in_warp;  // beyond it, this many packs, while the group fits a warp
  int share;          // and then this many
};

// A large Value takes many shuffles to combine across threads, so it gets fewer threads.
RowTuning row_tuning(Traits op) {
  return op.value_bytes >= 16 ? RowTuning{8, 32, 16} : RowTuning{kWarpSize, 8, 8};
}

// Shares are in elements.
struct ColumnTuning {
  static constexpr int kFewestForQuads = 32;  // lines side by side
  static constexpr int kNarrowest = 32;       // threads along x, if there are lines for them
  static constexpr int kNarrowestMerge = 4;
  static constexpr int kThreadsWanted = 1 << 19;
  static constexpr int kShortestShare = 32;  // where there are several tiles
  static constexpr int kUsualShare = 128;
  static constexpr int kLongestShare = 1024;
};

// Whether the elements of a line lie closer together than the lines do. If two inputs differ in
// that, threads go across: each then reads on along its own line, which L1 serves.
bool runs_along_lines(const ReducePass& pass) {
  constexpr int kEnoughLines = 16;
  for (const int n : {ReducePass::kIn, ReducePass::kOther}) {
    if (pass.strides[n] > 1 && pass.lines.strides[0][n] == 1 &&
        pass.lines.row_length() >= kEnoughLines)
      return false;
  }
  const auto wider = [](const ReducePass::Offsets& strides) {
    return std::max(strides[ReducePass::kIn], strides[ReducePass::kOther]);
  };
  const int64_t stride = wider(pass.strides);
  return stride == 1 || pass.lines.count == 1 || stride < wider(pass.lines.strides[0]);
}

// In so many elements of each input.
int64_t count_packs(const ReducePass& pass, int64_t length, Traits op) {
  return ceil_div(length * size_of(pass.in[0].dtype), kPackBytes) * op.inputs;
}

// The threads that it takes to cover the lines, with `width` each.
int64_t threads_across(const Layout<4>& lines, int width) {
  return lines.count / lines.row_length() * ceil_div(lines.row_length(), width);
}

// reduce_rows is compiled only for inputs of one type T, whose Acc<T> is the functor's own type.
Kernel choose_kernel(const ReducePass& pass, Traits op) {
  if (pass.merges) return Kernel::kColumns;
  if (pass.length <= (runs_along_lines(pass) ? kBrief : longest_brief_column(op)))
    return Kernel::kBriefLines;
  if (pass.in[0].dtype != pass.in[op.inputs - 1].dtype) return Kernel::kColumns;
  const DType real = pass.in[0].dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  if (op.element != (is_float(pass.in[0].dtype) ? real : DType::kInt64)) return Kernel::kColumns;

  const auto are_ones = [&](const ReducePass::Offsets& strides) {
    return strides[ReducePass::kIn] == 1 && strides[op.inputs - 1] == 1;
  };
  if (are_ones(pass.strides)) {
    const int64_t packs = count_packs(pass, pass.length, op);
    const bool is_short = packs <= RowTuning::kLongestShort && packs != kRowPacks;
    return is_short ? Kernel::kShortRows : Kernel::kRows;
  }
  // Short lines and bytes gain from quads even if those are few, since instructions limit them. But
  // with many narrow matrices, a warp's quads would lie in too many cache lines.
  const bool has_bytes = size_of(pass.in[0].dtype) == 1;
  const int fewest_bytes = pass.lines.rank == 1 ? kQuad : 2 * kQuad;
  const int fewest = pass.length <= kColumnDepth ? kQuad
                     : has_bytes                 ? fewest_bytes
                                                 : ColumnTuning::kFewestForQuads;
  const bool has_quads = (op.element == DType::kFloat32 || has_bytes) &&
                         are_ones(pass.lines.strides[0]) && pass.lines.row_length() >= fewest;
  return has_quads && !runs_along_lines(pass) ? Kernel::kQuads : Kernel::kColumns;
}

Plan plan_rows(const ReducePass& pass, Traits op, Kernel kernel) {
  const RowTuning tuning = row_tuning(op);
  const int64_t packs = count_packs(pass, pass.tile_length, op);
  const bool fits_warp = ceil_div(packs, tuning.share_in_warp) <= kWarpSize;
  const int most = packs <= RowTuning::kLongestTile ? kMostRowThreads / 2 : kMostRowThreads;
  const unsigned group =
      kernel == Kernel::kShortRows
          ? 1
          : std::max(round_up_bits(ceil_div(packs, kRowPacks), tuning.small_group),
                     round_up_bits(ceil_div(packs, fits_warp ? tuning.share_in_warp : tuning.share),
                                   most));
  const unsigned threads = std::max<unsigned>(group, RowTuning::kFewestThreads);
  RowPlan rows{Divider(pass.tiles()), std::countr_zero(group)};
  for (int n = 0; n < op.inputs; ++n) rows.extents[n] = pass.lines.extent(n) + pass.length - 1;
  return {kernel, {ceil_div(pass.lines.count * pass.tiles() * group, threads), threads}, rows};
}

struct ColumnShape {
  Block block;
  int64_t tile_length = 0;
};

// Each thread takes `width` lines.
ColumnShape column_shape(const ReducePass& pass, int width) {
  using Tuning = ColumnTuning;
  const int64_t length = pass.length;
  // A merge reads little, from L2, so latency matters most: its threads get half the elements.
  const int64_t rounds = ceil_div(length, pass.merges ? kColumnDepth / 2 : kColumnDepth);
  if (runs_along_lines(pass)) {
    // The number of lines plays no part, so a line gives the same bits among any others.
    const unsigned height = round_up_bits(rounds, kColumnThreads);
    return {{kColumnThreads / height, height},
            least(length, int64_t{height} * Tuning::kUsualShare)};
  }

  const int64_t across = threads_across(pass.lines, width);
  // A block that spans all the lines reads memory without gaps.
  int64_t narrowest = across <= int64_t{2} * Tuning::kNarrowest ? across : Tuning::kNarrowest;
  if (pass.merges) narrowest = least(across, Tuning::kNarrowestMerge);
  const int64_t threads_per_line =
      std::clamp(Tuning::kThreadsWanted / across, ceil_div(length, Tuning::kLongestShare), rounds);
  const int64_t height = round_down_bits(threads_per_line, kColumnThreads / narrowest);
  const Block block(least(across, kColumnThreads / height), height);
  if (length * width <= height * Tuning::kUsualShare) return {block, length};
  const int64_t share =
      std::max<int64_t>(ceil_div(length, threads_per_line), Tuning::kShortestShare);
  return {block, least(length, height * round_up(share, kColumnDepth))};
}

bool are_quads_aligned(const ReducePass& pass, int inputs) {
  bool aligned = pass.lines.row_length() % kQuad == 0;
  for (int n = 0; n < inputs; ++n) {
    aligned &=
        reinterpret_cast<uintptr_t>(pass.in[n].data) % (kQuad * size_of(pass.in[0].dtype)) == 0 &&
        pass.strides[n] % kQuad == 0 && pass.lines.strides_divide(n, kQuad, 1);
  }
  return aligned;
}

}  // namespace

int64_t choose_tile_length(const ReducePass& pass, Traits op) {
  const Kernel kernel = choose_kernel(pass, op);
  if (kernel == Kernel::kShortRows) return pass.length;
  if (kernel != Kernel::kRows)
    return column_shape(pass, kernel == Kernel::kQuads ? kQuad : 1).tile_length;
  const int64_t pack = kPackBytes / size_of(pass.in[0].dtype);
  const int64_t packs = ceil_div(pass.length, pack);
  if (packs <= RowTuning::kLongestWhole) return pass.length;
  const int shortest = kMostRowThreads / 2 * row_tuning(op).share;
  return pack * std::max(round_up_bits(packs / RowTuning::kTilesWanted, RowTuning::kLongestTile),
                         shortest);
}

Plan make_plan(const ReducePass& pass, Traits op) {
  const Kernel kernel = choose_kernel(pass, op);
  if (kernel == Kernel::kRows || kernel == Kernel::kShortRows) return plan_rows(pass, op, kernel);
  if (kernel == Kernel::kBriefLines) {
    return {kernel, {ceil_div(pass.lines.count, int64_t{kQuad} * kColumnThreads), kColumnThreads}};
  }
  const int width = kernel == Kernel::kQuads ? kQuad : 1;
  const Block block = column_shape(pass, width).block;
  const int64_t across = ceil_div(threads_across(pass.lines, width), block.x);
  const Grid grid{across * pass.tiles(), block, size_t{block.x} * block.y * width * op.value_bytes,
                  /*is_dependent=*/pass.merges};
  const ColumnPlan columns{Divider(across), Divider(ceil_div(pass.lines.row_length(), kQuad)),
                           width > 1 && are_quads_aligned(pass, op.inputs)};
  return {kernel, grid, {}, columns};
}

}  // namespace cudacourse::kernels::reduce
