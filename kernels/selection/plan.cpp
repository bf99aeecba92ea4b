#include "kernels/selection/plan.h"

#include <optional>

namespace cudacourse::kernels::selection {
namespace {

constexpr int64_t kLeastShare = 4096;        // of a line, for a block that does not have all of it
constexpr int64_t kMostRoom = 8192;          // for the codes that a block sorts
constexpr int64_t kShortestInCluster = 768;  // a shorter line is read faster than a cluster starts
constexpr int kReserved = 3072;  // bytes, that each block needs beside those that it asks for

class Planner {
 public:
  Planner(const Lines& lines, int64_t count, int code_bytes, const Card& card)
      : card_(card),
        lines_(count),
        length_(lines.length()),
        element_bytes_(size_of(lines.x.dtype)),
        code_bytes_(code_bytes),
        is_dense_(lines.along.is_contiguous(0)),
        is_beside_others_(count >= kNeighbours && length_ >= kShortestInCluster &&
                          lines.along.strides[0][0] >= kNeighbours / 2),
        most_threads_(
            round_down_bits(card.shared_bytes_per_block / (kCounterBytes + 48), kMostThreads)) {}

  Plan of(const Selection& selection) const {
    if (length_ <= kShortLine) return {Method::kShort};
    const bool suits_warp = length_ <= kWarpLine && selection.offset(1) * element_bytes_ >> 32 == 0;
    if (selection.kind == Kind::kHead && selection.results <= kWarpSize && suits_warp)
      return {Method::kWarp};
    if (selection.kind == Kind::kHead) return of_head(selection.results);
    // Sorting a line costs about as much as following a rank for each 32 of its elements.
    const int64_t ranks = selection.results * ranks_of_result(selection.kind);
    if (length_ <= 128 + 32 * ranks && length_ <= most_room())
      return {Method::kSort, sorting(threads_for(length_, 8), length_, 1)};

    const int slots = round_up_bits(ranks, most_threads_);
    return teams(Method::kRanks, lines_ * ceil_div(ranks, slots), slots, 0);
  }

  Stage of_sampling() const { return following(threads_for(length_, 32), lines_, 1, 1, length_); }

 private:
  // Each gets about `each` elements of a line, or fewer if the card would be idle.
  int threads_for(int64_t length, int64_t each, int64_t at_least = 1) const {
    const int64_t idle = int64_t{card_.multiprocessors} * kMostThreads / lines_;
    const int64_t wanted = std::max(length / each, least(idle, length / 4));
    return round_up_bits(std::max({wanted, at_least, int64_t{kWarpSize}}), most_threads_);
  }

  // A sort takes two buffers.
  int64_t most_room() const {
    const int64_t spare = card_.shared_bytes_per_block - kReserved - 8 * most_threads_;
    const int64_t counters = int64_t{kCounterBytes} * most_threads_;
    return least(kMostRoom, least(spare / 2, spare - counters) / code_bytes_);
  }

  // For a k so small that each thread's least code bounds the head. A line is cut into parts if
  // the card would be idle, and a second launch then takes the head of their heads.
  std::optional<Plan> of_short_head(int64_t k) const {
    // That bound lets through a pack for each thread, if the line is sorted.
    const int64_t pack = kPackBytes / element_bytes_;
    const int64_t room = least(length_, (k + kWarpSize) * pack + 2 * k);
    if (2 * k > most_threads_ || room > most_room()) return std::nullopt;

    const int64_t most = length_ >> 20 != 0 ? most_threads_ : std::max<int64_t>(256, 2 * k);
    const int threads = threads_for(least(length_, 32 * most), 32, least(2 * k, length_ / 4));
    const int part_threads = static_cast<int>(least(threads, round_up_bits(most, most_threads_)));
    const int64_t resident = int64_t{card_.multiprocessors} * (kMostThreads / part_threads);
    const int64_t least_part = std::max({kLeastShare, 32 * k, (part_threads + 1) * pack});
    const int64_t parts = least(resident / lines_, length_ / least_part);
    if (parts <= 1) return Plan{Method::kSort, sorting(threads, room, 1)};
    if (parts * k > most_room()) return std::nullopt;

    Plan plan{Method::kParts, sorting(part_threads, room, static_cast<int>(parts)),
              joining(parts, k)};
    plan.scratch_bytes = lines_ * parts * k * code_bytes_;
    return plan;
  }

  // One block sorts a head that fits its shared memory. Longer ones go through global memory.
  Plan of_head(int64_t k) const {
    if (const std::optional<Plan> plan = of_short_head(k)) return *plan;
    const int64_t room = least(length_, k + k / 4 + 32);
    if (room <= most_room() && team_blocks(lines_) == 1) {
      const int64_t wider = least(most_room(), least(length_, room + length_ / 32));
      return {Method::kSort, sorting(threads_for(length_, 128, k / kPiece), wider, 1)};
    }
    Plan plan = teams(Method::kLongHead, lines_, 1, k);
    plan.scratch_bytes += (k > kSortTile ? 2 : 1) * lines_ * k * code_bytes_;
    return plan;
  }

  // A team's three histograms must stay small beside its line.
  int team_blocks(int64_t tasks) const {
    const int64_t least_bytes = int64_t{16} * kCounterBytes * most_threads_ * (tasks / lines_);
    if (length_ * element_bytes_ < least_bytes) return 1;
    return static_cast<int>(
        std::max<int64_t>(least(card_.multiprocessors / tasks, length_ / (4 * kLeastShare)), 1));
  }

  Plan teams(Method method, int64_t tasks, int slots, int64_t kept) const {
    const int blocks = team_blocks(tasks);
    const int threads = blocks > 1 ? most_threads_ : threads_for(length_, 32, slots);
    Plan plan{method, following(threads, tasks, blocks, slots, length_ / 4 + kept)};
    if (blocks == 1) return plan;
    plan.stage.grid.is_cooperative = true;
    plan.team_bytes = plan.scratch_bytes = 3 * tasks * (kTallyBytes + kCounterBytes * threads);
    return plan;
  }

  // Shared memory starts with a histogram, or with `first_bytes` if those are more.
  Stage lay_out(int threads, int64_t tasks, int blocks, int slots, int64_t first_bytes) const {
    Stage stage{dependent_launch(least(tasks * blocks, kMostBlocks), threads), tasks, blocks,
                slots};
    stage.sums_at = static_cast<int>(
        round_up(std::max<int64_t>(first_bytes, int64_t{kCounterBytes} * threads), kPackBytes));
    stage.lows_at = stage.sums_at + 8 * threads;
    stage.list_at = stage.lows_at + static_cast<int>(round_up(slots * code_bytes_, kPackBytes));
    return stage;
  }

  int64_t line_bytes() const { return round_up(length_ * element_bytes_, kPackBytes); }

  // With a list of that many codes, and then the line if it is strided and fits.
  Stage finish(Stage stage, int64_t room) const {
    stage.room = static_cast<int>(room);
    const int64_t end = stage.list_at + round_up(room * code_bytes_, kPackBytes);
    const bool holds = !is_dense_ && stage.blocks == 1 &&
                       end + line_bytes() + kReserved <= card_.shared_bytes_per_block;
    if (holds && card_.has_clusters && is_beside_others_) {
      stage.grid.cluster = kNeighbours;
      stage.grid.blocks = round_up(stage.grid.blocks, kNeighbours);
    }
    stage.line_at = holds ? static_cast<int>(end) : 0;
    stage.grid.shared_bytes = end + (holds ? line_bytes() : 0);
    return stage;
  }

  Stage sorting(int threads, int64_t room, int blocks) const {
    room = round_up(room, kPiece);
    return finish(lay_out(threads, lines_, blocks, 1, room * code_bytes_), room);
  }

  // Sorts the k codes that each part of a line has left.
  Stage joining(int64_t parts, int64_t k) const {
    const int64_t room = round_up(parts * k, kPiece);
    Stage stage = lay_out(threads_for(room, 4, 2 * k), lines_, 1, 1, room * code_bytes_);
    stage.room = static_cast<int>(room);
    stage.given = static_cast<int>(parts * k);
    stage.grid.shared_bytes = stage.list_at + room * code_bytes_;
    return stage;
  }

  // The list gets what is left of the block's share of a multiprocessor.
  Stage following(int threads, int64_t tasks, int blocks, int slots, int64_t most_codes) const {
    const Stage stage = lay_out(threads, tasks, blocks, slots, 0);
    const int64_t share = int64_t{card_.shared_bytes_per_block} * threads / most_threads_;
    int64_t spare = share - kReserved - stage.list_at;
    if (!is_dense_ && blocks == 1 && line_bytes() < spare) spare -= line_bytes();
    return finish(stage, std::max<int64_t>(least(spare / code_bytes_, most_codes), threads));
  }

  const Card& card_;
  int64_t lines_;
  int64_t length_;
  int64_t element_bytes_;
  int64_t code_bytes_;
  bool is_dense_;
  bool is_beside_others_;
  int most_threads_;
};

}  // namespace

Plan make_plan(const Selection& selection, const Card& card) {
  return Planner(selection, selection.lines.count, selection.coding.code_bytes(), card)
      .of(selection);
}

Stage make_plan(const Sampling& sampling, const Card& card) {
  const int code_bytes = sampling.x.dtype == DType::kFloat64 ? 16 : 8;
  return Planner(sampling, sampling.rows.count, code_bytes, card).of_sampling();
}

}  // namespace cudacourse::kernels::selection
