// Plans of reductions: each tile of each line has one owner, the launch fits the card, and the
// order of the arithmetic depends only on what the docs allow. The planner takes no card.
#include <utility>
#include <vector>

#include "kernels/reduce/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::reduce;
using planners::Trial;

constexpr int64_t kMostElements = int64_t{1} << 37;
constexpr int kIn = ReducePass::kIn;

// A functor, and a dtype that it reads.
std::pair<Traits, DType> random_functor(Trial& trial) {
  const DType single = trial.pick({DType::kFloat16, DType::kBFloat16, DType::kFloat32});
  const DType integer = trial.pick({DType::kBool, DType::kInt16, DType::kInt32, DType::kInt64});
  const DType any = trial.pick({single, integer, DType::kFloat64});
  return trial.pick<std::pair<Traits, DType>>({{kTraitsOf<Summation<float>>, single},
                                               {kTraitsOf<Summation<bool>>, any},
                                               {kTraitsOf<Summation<int64_t>>, any},
                                               {kTraitsOf<Mean<double>>, any},
                                               {kTraitsOf<LogSumExp<float>>, any},
                                               {kTraitsOf<DotProduct<float>>, single},
                                               {kTraitsOf<MinMax<int64_t>>, integer},
                                               {kTraitsOf<ArgMax<float>>, single},
                                               {kTraitsOf<Moments<float>>, single},
                                               {kTraitsOf<Moments<double>>, DType::kFloat64}});
}

// The planner looks at addresses, and never reads from them.
void move_inputs(Trial& trial, ReducePass& pass) {
  alignas(kPackBytes) static const std::array<char, 64> memory{};
  for (Input& in : pass.in) {
    in.data = &memory[trial.one_in(2) ? 0 : trial.uniform(0, 7) * size_of(in.dtype)];
  }
}

// Reduces the middle dimension of [outer, length, inner], whose rows may be padded or strided.
ReducePass random_pass(Trial& trial, Traits op, DType dtype, int64_t length, bool of_rows) {
  const int64_t most_lines =
      trial.pick({least(4096, kMostElements / length), kMostElements / length});
  const int64_t inner = of_rows ? 1 : trial.size(most_lines);
  const int64_t outer = of_rows || trial.one_in(2) ? trial.size(most_lines / inner) : 1;
  const int64_t step = of_rows || !trial.one_in(6) ? 1 : 3;
  const int64_t pitch = of_rows ? 1 : inner * step + trial.pick({0, 0, 1, 4});
  const auto strides = [&](int64_t in, int64_t out) {
    return ReducePass::Offsets{in, op.inputs > 1 ? in : 0, out, 0};
  };
  const auto between_outer = strides(length * pitch + trial.pick({0, 0, 1, 4}), inner);

  ReducePass pass{.in = {{{nullptr, dtype}, {nullptr, dtype}}},
                  .lines = {},
                  .length = length,
                  .strides = strides(pitch, 0)};
  move_inputs(trial, pass);
  if (inner == 1) {
    pass.lines = {1, outer, {Divider(outer)}, {between_outer}};
  } else {
    pass.lines = {outer > 1 ? 2 : 1,
                  outer * inner,
                  {Divider(inner), Divider(outer)},
                  {strides(step, 1), between_outer}};
  }
  return pass;
}

// The pass that merges the tiles' Values, which lie as ops/reduce/passes.cpp puts them.
ReducePass merging_pass(const ReducePass& earlier) {
  const bool of_rows = earlier.strides[kIn] == 1;
  const int64_t lines = earlier.lines.count, tiles = earlier.tiles();
  return {.in = earlier.in,
          .merges = true,
          .lines = {1, lines, {Divider(lines)}, {{{of_rows ? tiles : 1, 0, 1, 0}}}},
          .length = tiles,
          .strides = {of_rows ? 1 : lines, 0, 0, 0}};
}

// The ends of a range matter most.
int64_t pick_below(Trial& trial, int64_t count) {
  return trial.pick<int64_t>({0, count - 1, trial.uniform(0, count - 1)});
}

// The checks of the three kernels each pick a line and a tile, and look for the threads that take
// them. The grid has no more blocks than it needs, so no other threads can take the same.

void check_rows(Trial& trial, const ReducePass& pass, Traits op, const Plan& plan) {
  const int64_t group = 1 << plan.rows.group_bits, threads = plan.grid.threads.x;
  trial.check(threads <= kMostRowThreads && threads % kWarpSize == 0 && threads % group == 0,
              "a block is whole warps and whole groups");
  const int64_t needed = pass.lines.count * pass.tiles() * group;
  trial.check(plan.grid.blocks == ceil_div(needed, threads), "the grid just covers the tiles");
  trial.check(plan.rows.assign(needed).length(pass) == 0, "spare threads read nothing");

  const int64_t line = pick_below(trial, pass.lines.count), tile = pick_below(trial, pass.tiles());
  for (const int64_t thread : {int64_t{0}, group - 1}) {
    const Assignment own = plan.rows.assign((line * pass.tiles() + tile) * group + thread);
    trial.check(own.line == line && own.tile == tile, "each tile has a whole group");
  }
  for (int n = 0; n < op.inputs; ++n) {
    trial.check(pass.strides[n] == 1, "packs are read from adjacent elements");
    const int64_t last = pass.tiles() - 1;
    trial.check(
        pass.locate(pass.lines.count - 1, last)[n] + pass.length_of(last) == plan.rows.extents[n],
        "reads stop at the end of the input");
  }
  trial.check(plan.kernel == Kernel::kRows || group * pass.tiles() == 1,
              "a short row is one thread's");
  Trial::reached(group > kWarpSize ? "rows, several warps each" : "rows, within a warp");
}

void check_quad(Trial& trial, const ReducePass& pass, Traits op, const Plan& plan, int64_t first) {
  trial.check((op.element == DType::kFloat32 || size_of(pass.in[0].dtype) == 1) && !pass.merges,
              "there is a kernel for these quads");
  const int64_t bytes = size_of(pass.in[0].dtype);
  for (int n = 0; n < op.inputs; ++n) {
    const int64_t offset = pass.lines.offsets(first)[n];
    trial.check(pass.lines.offsets(first + kQuad - 1)[n] == offset + kQuad - 1,
                "a quad's lines lie side by side");
    const int64_t element = offset + pick_below(trial, pass.length) * pass.strides[n];
    const uintptr_t address = reinterpret_cast<uintptr_t>(pass.in[n].data) + element * bytes;
    trial.check(!plan.columns.aligned || address % (kQuad * bytes) == 0, "wide loads are aligned");
  }
  Trial::reached(plan.columns.aligned ? "aligned quads" : "misaligned quads");
}

void check_columns(Trial& trial, const ReducePass& pass, Traits op, const Plan& plan) {
  const int width = plan.kernel == Kernel::kQuads ? kQuad : 1;
  const Block block = plan.grid.threads;
  const int64_t lines_in_block = int64_t{block.x} * width,
                across = plan.columns.blocks_across.divisor();
  const int64_t row = pass.lines.row_length(), row_threads = ceil_div(row, width);
  trial.check(block.x * block.y <= kColumnThreads && std::has_single_bit(block.y),
              "a block is within its launch bounds, and its height can be halved down to 1");
  trial.check(
      std::cmp_less_equal(lines_in_block * block.y * op.value_bytes, plan.grid.shared_bytes),
      "each total has its shared memory");
  trial.check(across == ceil_div(pass.lines.count / row * row_threads, block.x) &&
                  plan.grid.blocks == across * pass.tiles(),
              "the grid just covers the tiles");

  const int64_t line = pick_below(trial, trial.pick({pass.lines.count, pass.lines.row_length()}));
  const int64_t tile = pick_below(trial, pass.tiles());
  int stores = 0;
  for (unsigned x = 0; x < block.x; ++x) {
    const Assignment own = plan.columns.assign(
        pass, tile * across + (line / row * row_threads + line % row / width) / block.x, block.x, x,
        width);
    if (own.length(pass) == 0) continue;
    const int overlap = own.overlap;
    const int64_t first = own.line;
    trial.check(own.tile == tile && first >= 0 && first + width <= pass.lines.count,
                "a thread reads lines that exist");
    for (int j = overlap; j < width; ++j) stores += first + j == line ? 1 : 0;
    if (width > 1 && within(line - first, width)) check_quad(trial, pass, op, plan, first);
    if (overlap > 0) Trial::reached("overlapping quads");
  }
  trial.check(stores == 1, "one thread stores each tile's value");
  if (width == 1) Trial::reached(pass.merges ? "merge" : "columns");
}

void check_brief_lines(Trial& trial, const ReducePass& pass, Traits op, const Plan& plan) {
  constexpr int kLines = kQuad * kColumnThreads;  // of a block
  trial.check(pass.length <= longest_brief_column(op) && pass.tiles() == 1 && !pass.merges,
              "a brief line is one batch of the input");
  trial.check(plan.grid.blocks == ceil_div(pass.lines.count, kLines),
              "the grid just covers the lines");
  const int64_t line = pick_below(trial, pass.lines.count);
  int stores = 0;
  for (unsigned thread = 0; thread < plan.grid.threads.x; ++thread) {
    for (int j = 0; j < kQuad; ++j) stores += brief_line(line / kLines, thread, j) == line ? 1 : 0;
  }
  trial.check(stores == 1, "one thread stores each line's value");
  const auto quick = pass.lines.locate(line, pass.lines.is_small_matrix());
  const auto wanted = pass.lines.locate(line);
  trial.check(quick.offsets == wanted.offsets && quick.column == wanted.column,
              "the 32-bit path finds the same line");
  Trial::reached("brief lines");
}

// What decides the order of a pass's arithmetic: the kernel, the tile, and the threads that share
// it.
struct Order {
  Kernel kernel;
  int64_t tile_length;
  unsigned threads;
  bool operator==(const Order&) const = default;
};

// Checks `pass` and the merges after it.
std::vector<Order> check_passes(Trial& trial, ReducePass pass, Traits op) {
  for (std::vector<Order> orders;; pass = merging_pass(pass)) {
    pass.tile_length = choose_tile_length(pass, op);
    trial.check(1 <= pass.tile_length && pass.tile_length <= INT32_MAX / kPackBytes,
                "offsets within a tile fit 32 bits");
    const int64_t last = pass.tiles() - 1;
    trial.check(
        pass.length_of(last) > 0 && last * pass.length_of(0) + pass.length_of(last) == pass.length,
        "the tiles cover the line");
    trial.check(orders.size() < 8, "the passes come to an end");

    const Plan plan = make_plan(pass, op);
    trial.check_fits(plan.grid);
    trial.check(!pass.merges || plan.kernel == Kernel::kColumns, "there is a kernel for the merge");
    unsigned threads = plan.grid.threads.y;
    if (plan.kernel == Kernel::kRows || plan.kernel == Kernel::kShortRows) {
      check_rows(trial, pass, op, plan);
      threads = 1U << plan.rows.group_bits;
    } else if (plan.kernel == Kernel::kBriefLines) {
      check_brief_lines(trial, pass, op, plan);
    } else {
      check_columns(trial, pass, op, plan);
    }
    orders.push_back({plan.kernel, pass.tile_length, threads});
    if (last == 0) return orders;
  }
}

void test(Trial& trial) {
  const auto [op, dtype] = random_functor(trial);
  const int64_t length = trial.size(trial.pick<int64_t>({256, 1 << 20, kMostElements}));
  const bool of_rows = trial.one_in(2);
  ReducePass pass = random_pass(trial, op, dtype, length, of_rows);
  const std::vector<Order> orders = check_passes(trial, pass, op);
  if (orders.size() > 2) Trial::reached("three passes or more");
  if (length > UINT32_MAX) Trial::reached("line beyond 2^32");
  if (pass.lines.count > UINT32_MAX) Trial::reached("lines beyond 2^32");

  move_inputs(trial, pass);
  trial.check(check_passes(trial, pass, op) == orders, "the order is the same at any address");
  if (!of_rows) return;
  trial.check(check_passes(trial, random_pass(trial, op, dtype, length, true), op) == orders,
              "a row's order is the same among any other rows");
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
