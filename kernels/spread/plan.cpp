// Plans a spread. Changing a constant here can change the last bits of a softmax.
#include "kernels/spread/plan.h"

namespace cudacourse::kernels::spread {
namespace {

// Bytes are those of all inputs together.
struct RowTuning {
  static constexpr int kFewestThreads = 128;
  static constexpr int kPacksPerThread = 8;  // of each input
  static constexpr int kSmallGroup = 8;
  static constexpr int kFewestForSlack = 16;  // packs
  static constexpr int kGivenPartBytes = 16 << 10;
  static constexpr int kUsualPartBytes = 32 << 10;
  static constexpr int kMostPartBytes = 110 << 10;  // two such blocks share a multiprocessor
};

struct ColumnTuning {
  static constexpr int kThreads = 256;
  // Threads along x, if there are lines for them.
  static constexpr int kUsualWidth = 64;
  static constexpr int kNarrowest = 16;
};

bool takes_rows(const Spread& spread, Traits op) {
  const DType in = spread.in[0].dtype, out = spread.out.dtype;
  const auto in_bytes = static_cast<int>(size_of(in)), out_bytes = static_cast<int>(size_of(out));
  return spread.strides[0] == 1 && spread.strides[op.inputs - 1] == 1 &&
         spread.strides[Spread::kOut] == 1 && spread.length * in_bytes >= kPackBytes &&
         is_float(in) && in == spread.in[op.inputs - 1].dtype &&
         (in == out || in_bytes != out_bytes) && has_row_kernel(op, in_bytes, out_bytes);
}

std::optional<Plan> plan_rows(const Spread& spread, Traits op, const Card& card) {
  using Tuning = RowTuning;
  const int64_t pack = kPackBytes / size_of(spread.in[0].dtype);
  const int64_t packs = ceil_div(spread.length, pack);
  const int64_t bytes = packs * kPackBytes * op.inputs;
  const int64_t parts = spread.reduces ? round_up_bits(ceil_div(bytes, Tuning::kUsualPartBytes),
                                                       card.has_clusters ? kMostParts : 1)
                                       : ceil_div(bytes, Tuning::kGivenPartBytes);
  const int64_t part_packs = ceil_div(packs, parts);
  // One more word for a part that is misaligned. An odd count spreads short rows over the banks.
  const int slack = part_packs < Tuning::kFewestForSlack ? 0 : 1;
  const int64_t words = (part_packs + 1 + slack) | 1;
  const int64_t part_bytes = words * kPackBytes * op.inputs;
  if (part_bytes > std::min(Tuning::kMostPartBytes, card.shared_bytes_per_block))
    return std::nullopt;

  // A small group leaves gaps between the accesses of a warp, so short rows get twice the threads.
  const int group =
      std::max({round_up_bits(ceil_div(part_packs, Tuning::kPacksPerThread), kMostRowThreads),
                round_down_bits(2 * part_packs / Tuning::kPacksPerThread, Tuning::kSmallGroup),
                round_down_bits(part_packs, 2)});
  const int threads = std::max(group, Tuning::kFewestThreads);
  Plan plan{true, {ceil_div(spread.lines.count * parts * group, threads), threads}};
  plan.grid.shared_bytes = threads / group * part_bytes;
  plan.grid.cluster = spread.reduces ? static_cast<int>(parts) : 1;
  plan.part_length = static_cast<int>(part_packs * pack);
  plan.parts = Divider(parts);
  plan.group_bits = std::countr_zero<unsigned>(group);
  plan.slack = slack;
  plan.words = static_cast<int>(words);
  return plan;
}

std::optional<Plan> plan_columns(const Spread& spread, Traits op) {
  using Tuning = ColumnTuning;
  const int depth = spread.length <= kShallow ? kShallow : depth_of(op);
  const int64_t rounds = ceil_div(spread.length, depth);
  // The number of lines plays no part in a height that reduces.
  const int tallest =
      spread.reduces
          ? kMostColumnThreads / Tuning::kNarrowest
          : round_down_bits(Tuning::kThreads / least(spread.lines.count, Tuning::kUsualWidth),
                            Tuning::kThreads);
  if (spread.reduces && rounds > tallest) return std::nullopt;
  const int height = round_up_bits(rounds, tallest);
  const int64_t width =
      least(spread.lines.count,
            std::max(Tuning::kThreads / height, spread.reduces ? Tuning::kNarrowest : 1));
  Plan plan;
  plan.depth = depth;
  plan.part_length = height * depth;
  plan.blocks_across = Divider(ceil_div(spread.lines.count, width));
  plan.grid = {plan.blocks_across.divisor() * ceil_div(spread.length, plan.part_length),
               Block(width, height)};
  // Room for each thread's total.
  if (spread.reduces) plan.grid.shared_bytes = width * height * 2 * op.element_bytes;
  return plan;
}

}  // namespace

std::optional<Plan> make_plan(const Spread& spread, Traits op, const Card& card) {
  return takes_rows(spread, op) ? plan_rows(spread, op, card) : plan_columns(spread, op);
}

}  // namespace cudacourse::kernels::spread
