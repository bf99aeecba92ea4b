// Plans of histograms: every element, bin and counter has one owner, and the launch fits the card.
#include <set>
#include <utility>
#include <vector>

#include "kernels/histogram/edge_table.h"
#include "kernels/histogram/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::histogram;
using planners::Trial;

constexpr int64_t kMostElements = int64_t{1} << 37;
constexpr int64_t kMostCells = int64_t{1} << 34;
constexpr int64_t kMostWalked = 2048;  // more than this is sampled instead

int64_t random_bins(Trial& trial) {
  if (!trial.one_in(8)) return trial.size(trial.pick<int64_t>({256, 1 << 19, kMostBins}));
  // Close to what a whole number of windows can hold.
  const int64_t counters = trial.card.shared_bytes_per_block / trial.pick({4, 8, 16});
  return trial.pick({1, 4, 8}) * (counters - trial.uniform(0, 1)) + trial.uniform(0, 1);
}

// x is [outer, rows, row length, channels], with a slice for each outer index and channel. A
// slice's kMin offset is its number.
Binning random_binning(Trial& trial, int64_t bins) {
  const int64_t length = trial.size(trial.pick<int64_t>({256, 1 << 20, kMostElements}));
  const int64_t rows = trial.one_in(4) ? trial.size(length) : 1;
  const int64_t row_length = length / rows;
  const int64_t most_slices = std::min(kMostElements / length, kMostCells / bins);
  const int64_t channels = trial.one_in(3) ? trial.size(least(most_slices, 100)) : 1;
  const int64_t outer = trial.one_in(2) ? trial.size(most_slices / channels) : 1;
  const int64_t step = trial.one_in(6) ? 2 * channels : channels;
  const int64_t pitch = (row_length + 1) * step;

  Binning binning;
  binning.x.dtype = trial.pick({DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64});
  binning.bins = bins;
  binning.bin_stride = channels;
  binning.elements = {rows > 1 ? 2 : 1,
                      rows * row_length,
                      {Divider(row_length), Divider(rows)},
                      {{{step, 0}, {pitch, 0}}}};
  const Binning::Start between_outer{rows * pitch, 0, bins * channels, channels, 0};
  if (channels == 1) {
    binning.slices = {1, outer, {Divider(outer)}, {between_outer}};
  } else {
    binning.slices = {outer > 1 ? 2 : 1,
                      outer * channels,
                      {Divider(channels), Divider(outer)},
                      {{{1, 0, 1, 1, 0}, between_outer}}};
  }
  return binning;
}

int64_t random_table_bytes(Trial& trial, int64_t bins) {
  if (bins > Edges::kMostBinsPerAxis || !trial.one_in(3)) return 0;
  Edges edges{.axes = 1};
  edges.lists[0].bins = static_cast<int>(bins);
  trial.pick({EdgeTable<float>::lay_out, EdgeTable<double>::lay_out, EdgeTable<int64_t>::lay_out})(
      edges);
  return edges.table_bytes;
}

// Each slice must be read once for each window, by threads numbered from 0 without gaps.
void check_threads(Trial& trial, const Binning& binning, const Plan& plan) {
  const int64_t windows = plan.windows.divisor(), shares = plan.shares.divisor();
  const int64_t slices = binning.slices.count, readers = shares * plan.team;
  const unsigned threads = plan.grid.threads.x;
  trial.check(threads % kWarpSize == 0, "blocks are whole warps");
  trial.check(plan.grid.blocks * threads == round_up(slices, plan.members) * windows * readers,
              "the grid has a thread for each reader of each window of each slice");

  std::vector<int> thread_of(threads, -1);  // by member and rank
  for (unsigned thread = 0; thread < threads; ++thread) {
    const Assignment own(binning, plan, plan.grid.blocks - 1, thread);
    int& found = thread_of.at(own.member * plan.team + own.rank);
    trial.check(own.rank < plan.team && found < 0, "no two threads have one member and rank");
    found = static_cast<int>(thread);
    trial.check(own.idle == (own.member > (slices - 1) % plan.members), "spare members are idle");
  }

  // With as many threads as jobs, a thread for every job means one for each.
  for (int sample = 0; sample < 8; ++sample) {
    const auto pick = [&](int64_t count) {
      return trial.pick<int64_t>({0, count - 1, trial.uniform(0, count - 1)});
    };
    const int64_t slice = pick(slices), window = pick(windows), reader = pick(readers);
    const int64_t block = (slice / plan.members * shares + reader / plan.team) * windows + window;
    const Assignment own(binning, plan, block,
                         thread_of[slice % plan.members * plan.team + reader % plan.team]);
    trial.check(block < plan.grid.blocks && !own.idle && own.start[Binning::kMin] == slice &&
                    own.first_bin == window * plan.window_bins && own.thread == reader &&
                    own.threads == readers,
                "each reader of each window of each slice exists");
  }
}

// A row's batches must hold each of its elements once. They repeat along a long row, so its two
// ends stand for all of it.
void check_batches(Trial& trial, const Layout<2>& elements, const Batching& batching) {
  const int64_t length = elements.row_length(), rows = elements.count / length;
  const int64_t per_row = batching.per_row.divisor();
  const int64_t gap = int64_t{1} << batching.gap_bits;
  trial.check(batching.count == rows * per_row, "each row has its batches");
  const int64_t row = trial.one_in(2) ? rows - 1 : trial.uniform(0, rows - 1);
  const int64_t last_run = (per_row - 1) / gap * gap;
  for (const int64_t begin : {int64_t{0}, std::max<int64_t>(last_run - gap, 0)}) {
    const int64_t end = least(begin + 2 * gap, per_row), first_column = begin * Tuning::kBatch;
    const int64_t end_column = end == per_row ? length : end * Tuning::kBatch;
    trial.check(within(end_column - first_column, kMostWalked), "the batches reach the row's end");
    std::vector<int> reads(end_column - first_column);
    for (int64_t batch = begin; batch < end; ++batch) {
      const auto [first, count] = batching.locate(row * per_row + batch, length);
      trial.check(1 <= count && count <= Tuning::kBatch, "a batch is neither empty nor too long");
      for (int k = 0; k < count; ++k) {
        const int64_t column = first + k * gap - row * length - first_column;
        trial.check(within(column, std::ssize(reads)), "a batch stays in its part of its row");
        ++reads[column];
      }
    }
    trial.check(std::ranges::count(reads, 1) == std::ssize(reads), "each element is read once");
  }
}

void check_windows(Trial& trial, const Binning& binning, const Plan& plan, int counter_bytes) {
  const int64_t windows = plan.windows.divisor();
  trial.check(
      (windows - 1) * plan.window_bins < binning.bins && binning.bins <= windows * plan.window_bins,
      "the windows cover the bins, and none is empty");
  trial.check(std::has_single_bit<unsigned>(plan.copies), "copies can be picked by a mask");
  trial.check(plan.needs_zeros() || plan.shares.divisor() == 1, "only a lone block overwrites");

  // Counters fill their memory without overlaps if each pitch is the extent of the smaller ones.
  std::array<std::pair<int64_t, int>, 3> axes{{{plan.member_pitch, plan.members},
                                               {plan.copy_pitch, plan.copies},
                                               {plan.bin_pitch, plan.window_bins + 1}}};
  std::ranges::sort(axes);
  int64_t extent = counter_bytes;
  for (const auto& [pitch, count] : axes) {
    trial.check(count == 1 || pitch == extent, "no two counters overlap");
    extent *= count;
  }
  trial.check(extent == int64_t{plan.counters()} * counter_bytes, "each counter is cleared");
  trial.check(std::cmp_less_equal(plan.staged_bytes + extent, plan.grid.shared_bytes),
              "the counters lie in the shared memory asked for");

  if (counter_bytes != 4 || plan.copies < kWarpSize) return;
  std::set<int64_t> banks;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const Assignment own(binning, plan, 0, lane);
    const int64_t offset = own.member * plan.member_pitch +
                           own.rank % plan.copies * plan.copy_pitch +
                           trial.uniform(0, plan.window_bins) * plan.bin_pitch;
    banks.insert(offset / 4 % kWarpSize);
  }
  trial.check(banks.size() == kWarpSize, "with 32 copies, each lane has its own bank");
  Trial::reached("a copy for each lane");
}

void check_plan(Trial& trial, const Binning& binning, const Demands& demands) {
  const Plan plan = make_plan(trial.card, binning, demands);
  trial.check_fits(plan.grid);
  check_threads(trial, binning, plan);
  check_batches(trial, binning.elements, plan.batching);
  trial.check(plan.staged_bytes == 0 || plan.staged_bytes == demands.table_bytes,
              "tables are staged whole or not at all");
  trial.check(plan.staged_bytes % kPackBytes == 0, "the counters after the tables are aligned");

  // The most elements that a block reads of one slice.
  const int64_t longest_batch = plan.batching.locate(0, binning.elements.row_length()).second;
  const int64_t item = demands.in_packs ? kPackBytes / size_of(binning.x.dtype) : longest_batch;
  const int64_t items = demands.in_packs ? binning.elements.count / item + 2 : plan.batching.count;
  const int64_t share = round_up(ceil_div(items, plan.shares.divisor()), plan.team) * item;
  trial.check(least(share, binning.elements.count) <= UINT32_MAX, "no 32-bit count overflows");

  if (plan.window_bins > 0) {
    check_windows(trial, binning, plan, demands.counter_bytes);
    Trial::reached(plan.windows.divisor() > 1 ? "several windows" : "one window");
  } else {
    // Each slot has its owner's 8 bytes, and a counter.
    const int slot_bytes = demands.counter_bytes > 0 ? 8 + demands.counter_bytes : 0;
    trial.check(!demands.in_packs, "a kernel that reads packs gets windows");
    trial.check(plan.needs_zeros() && plan.windows.divisor() == 1, "a hash table adds to zeros");
    trial.check(std::cmp_less_equal(plan.staged_bytes + Tuning::kSlots * slot_bytes,
                                    plan.grid.shared_bytes),
                "the hash table lies in the shared memory asked for");
    Trial::reached(slot_bytes > 0 ? "hash table" : "no counters");
  }
  Trial::reached(demands.in_packs ? "packs" : "batches");
  if (plan.members > 1) Trial::reached(plan.rank_shift > 0 ? "interleaved members" : "members");
  if (plan.shares.divisor() > 1) Trial::reached("several shares");
  if (plan.staged_bytes > 0) Trial::reached("staged tables");
  if (binning.elements.count > UINT32_MAX) Trial::reached("slice beyond 2^32");
  if (binning.slices.count > UINT32_MAX) Trial::reached("slices beyond 2^32");
}

// An element of the merged problem must lie where it did, and count in the cell that it did.
void check_merged_channels(Trial& trial, const Binning& separate, Binning merged) {
  const int64_t channels = separate.slices.row_length();
  trial.check(merged.cells() == separate.cells(), "merged channels fill the same cells");
  const int64_t slice = trial.uniform(0, separate.slices.count - 1);
  const int64_t element = trial.uniform(0, separate.elements.count - 1);
  const int64_t label = trial.uniform(0, separate.bins - 1), channel = slice % channels;
  const Binning::Start from = separate.slices.offsets(slice);
  const Binning::Start to = merged.slices.offsets(slice / channels);
  trial.check(from[Binning::kX] + separate.elements.offsets(element)[Binning::kX] ==
                      to[Binning::kX] + element * channels + channel &&
                  separate.cell(from, label) == merged.cell(to, label * channels + channel),
              "merging channels moves no element and no bin");
  for (auto& strides : merged.slices.strides) strides[Binning::kMin] /= channels;
  check_plan(trial, merged, {4, true});
  Trial::reached("merged channels");
}

void check_repeatable_sum(Trial& trial, Binning binning, int64_t table_bytes) {
  binning.weights = {&binning, DType::kFloat32};
  trial.check(!counts_in_packs(trial.card, binning), "weights are not counted in packs");
  trial.check(std::cmp_greater_equal(histogram_scratch_bytes(binning, true), 20 * binning.cells()),
              "the scratch holds two limbs and an exponent for each cell");
  const int digits = fixed_point_digits(binning);
  trial.check(digits > 0 && (WideInteger{binning.elements.count} << digits) <= INT64_MAX,
              "a slice of the largest weights does not overflow a limb");
  check_plan(trial, binning, {4, false, table_bytes});
  check_plan(trial, binning, {16, false, table_bytes});
  Trial::reached("repeatable sum");
}

// Asks for the plans that the launchers do.
void test(Trial& trial) {
  if (trial.one_in(8)) {
    const Binning binning = random_binning(trial, 1);
    check_plan(trial, binning, {16, has_packs(binning)});
    return Trial::reached("range pass");
  }
  const int64_t bins = random_bins(trial);
  const Binning binning = random_binning(trial, bins);
  const int64_t table_bytes = random_table_bytes(trial, bins);
  if (const auto merged = merge_channels(trial.card, binning)) {
    check_merged_channels(trial, binning, *merged);
  } else if (trial.one_in(2)) {
    check_plan(trial, binning, {4, counts_in_packs(trial.card, binning), table_bytes});
  } else if (trial.one_in(3)) {
    check_repeatable_sum(trial, binning, table_bytes);
  } else {
    check_plan(trial, binning, {trial.pick({0, 8}), false, table_bytes});
  }
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
