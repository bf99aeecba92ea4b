// Picks a histogram's strategy from its bin count, slice length and slice count.
#include <algorithm>
#include <bit>

#include "kernels/common/warp.cuh"
#include "kernels/histogram/plan.cuh"

namespace cudacourse::kernels::histogram {
namespace {

using Tuning = ScatterTuning;

// A window has one more counter than bins, for what falls outside it.
int64_t widest_window(int cell_bytes) {
  return current_card().shared_bytes_per_block / cell_bytes - 1;
}

// Whether neighbours in memory belong to different slices, as a picture's channels do.
bool are_interleaved(const Binning& binning) {
  const int64_t between_slices = binning.slices.strides[0][Binning::kX];
  return 0 < between_slices && between_slices < binning.elements.strides[0][Binning::kX];
}

Batching cut_into_batches(const Layout<2>& elements) {
  const int64_t length = elements.row_length();
  const int gap = round_up_bits(ceil_div(length, Tuning::kBatch), kWarpSize);
  const int tile = gap * Tuning::kBatch;
  const int64_t per_row = length / tile * gap + least(length % tile, gap);
  return {std::countr_zero<unsigned>(gap), Divider(per_row), elements.count / length * per_row};
}

// How many blocks divide a slice, where `jobs` need at least one each. A large block's registers
// fill a multiprocessor.
int64_t count_shares(int64_t length, int64_t shortest, int64_t jobs) {
  constexpr int kWaves = 4;
  const int64_t resident = current_card().multiprocessors;
  const int64_t in_one_wave = least(resident / jobs, length / shortest);
  // Many jobs fill one wave badly. Several waves even that out, if the shares stay long.
  const int64_t in_several =
      8 * jobs > resident ? least(ceil_div(kWaves * resident, jobs), length / (32 * shortest)) : 0;
  return std::max({in_one_wave, in_several, ceil_div(length, Tuning::kLongestShare)});
}

// Teams match their work. Small ones fill their block with more slices, or grow if there are none.
void form_teams(Plan& plan, int64_t slices, int64_t rounds, bool interleaved) {
  plan.team = round_up_bits(std::max(rounds, ceil_div(plan.window_bins, Tuning::kBinsPerThread)),
                            Tuning::kMostThreads / plan.members);
  if (plan.members * plan.team < Tuning::kFewestThreads) {
    plan.members = round_up_bits(slices, Tuning::kFewestThreads / plan.team);
    plan.team = Tuning::kFewestThreads / plan.members;
  }
  plan.member_shift = interleaved ? 0 : std::countr_zero<unsigned>(plan.team);
  plan.rank_shift = interleaved ? std::countr_zero<unsigned>(plan.members) : 0;
}

// Lanes side by side get counters side by side, whether those are copies or other members'.
void lay_out_copies(Plan& plan, int64_t affordable, int cell_bytes, bool interleaved) {
  const int lanes = interleaved ? std::max(kWarpSize / plan.members, 1) : kWarpSize;
  plan.copies = round_down_bits(affordable, least(lanes, plan.team));
  plan.member_pitch = cell_bytes * (interleaved ? 1 : (plan.window_bins + 1) * plan.copies);
  plan.copy_pitch = cell_bytes * (interleaved ? plan.members : 1);
  plan.bin_pitch = plan.copy_pitch * plan.copies;
}

}  // namespace

bool fits_windows(int64_t bins, int cell_bytes, int windows) {
  return bins <= windows * widest_window(cell_bytes);
}

Plan make_plan(const Binning& binning, const Demands& demands) {
  const int64_t shared_bytes = current_card().shared_bytes_per_block;
  const int64_t slices = binning.slices.count;
  const int64_t length = binning.elements.count;
  const bool counts = demands.cell_bytes > 0;
  const bool windowed =
      counts && fits_windows(binning.bins, demands.cell_bytes, demands.most_windows);
  const bool interleaved = are_interleaved(binning);

  Plan plan;
  plan.batching = cut_into_batches(binning.elements);
  // The lanes of a warp take interleaved slices side by side, so that they read whole sectors.
  if (interleaved) plan.members = round_up_bits(binning.slices.row_length(), kWarpSize);

  int64_t member_bytes = 0;
  if (windowed) {
    plan.windows = Divider(ceil_div(binning.bins, widest_window(demands.cell_bytes)));
    plan.window_bins = ceil_div(binning.bins, plan.windows.divisor());
    member_bytes = (plan.window_bins + 1) * demands.cell_bytes;
    plan.members = round_down_bits(shared_bytes / member_bytes, plan.members);
    // A share must be worth a small block's time, and the clearing and merging of its window.
    const int shortest =
        std::max(Tuning::kFewestThreads * demands.round / plan.members, plan.window_bins);
    const int64_t jobs = ceil_div(slices, plan.members) * plan.windows.divisor();
    plan.shares = Divider(count_shares(length, shortest, jobs));
  } else {
    plan.shares = Divider(ceil_div(length * plan.members, Tuning::kHashedShare));
  }
  const int64_t share = ceil_div(length, plan.shares.divisor());
  form_teams(plan, slices, share / demands.round, interleaved);
  const unsigned threads = plan.members * plan.team;

  // Tables and copies must cost less to set up than the share does to count. They also leave room
  // for other blocks, and for the L1 cache, which shares the memory and holds the loads in flight.
  const int64_t slot_bytes = counts ? demands.cell_bytes + sizeof(int64_t) : 0;
  const int64_t counter_bytes =
      windowed ? plan.members * member_bytes : Tuning::kSlots * slot_bytes;
  const int64_t budget = shared_bytes * 5 / 8 * threads / Tuning::kMostThreads;
  if (demands.table_bytes <= least(budget - counter_bytes, 8 * plan.members * share)) {
    plan.staged_bytes = demands.table_bytes;
  }
  if (windowed) {
    const int64_t affordable =
        least((budget - plan.staged_bytes) / counter_bytes, share / (4 * plan.window_bins));
    lay_out_copies(plan, affordable, demands.cell_bytes, interleaved);
  }

  plan.grid = {ceil_div(slices, plan.members) * plan.shares.divisor() * plan.windows.divisor(),
               threads, static_cast<size_t>(plan.staged_bytes + plan.copies * counter_bytes)};
  return plan;
}

}  // namespace cudacourse::kernels::histogram
