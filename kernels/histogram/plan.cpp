// Picks a histogram's strategy from its number of bins, the length and number of its slices, and
// the card's shared memory and multiprocessors. plan.h has the terms.
#include "kernels/histogram/plan.h"

namespace cudacourse::kernels::histogram {
namespace {

// A window has one more counter than bins, for what falls outside it.
int64_t widest_window(const Card& card, int counter_bytes) {
  return card.shared_bytes_per_block / counter_bytes - 1;
}

// Whether neighbours in memory belong to different slices, as a picture's channels do.
bool are_interleaved(const Binning& binning) {
  const int64_t between_slices = binning.slices.strides[0][Binning::kX];
  return 0 < between_slices && between_slices < binning.elements.strides[0][Binning::kX];
}

Batching cut_into_batches(const Layout<2>& elements) {
  const int64_t length = elements.row_length();
  const int gap = round_up_bits(ceil_div(length, Tuning::kBatch), kWarpSize);
  const int span = gap * Tuning::kBatch;  // of `gap` batches
  const int64_t per_row = length / span * gap + least(length % span, gap);
  return {std::countr_zero<unsigned>(gap), Divider(per_row), elements.count / length * per_row};
}

// How many blocks divide a slice, with no share under `shortest`. `jobs` is the number of blocks if
// each slice had one share. A block of 1,024 threads fills a multiprocessor, so a wave, the blocks
// that run at once, has one for each.
int64_t count_shares(const Card& card, int64_t length, int64_t shortest, int64_t jobs) {
  constexpr int kWaves = 4;
  const int64_t resident = card.multiprocessors;
  const int64_t in_one_wave = least(resident / jobs, length / shortest);
  // Many jobs leave much of one wave empty. Several waves even that out, if the shares stay long.
  const int64_t in_several =
      8 * jobs > resident ? least(ceil_div(kWaves * resident, jobs), length / (32 * shortest)) : 0;
  return std::max({in_one_wave, in_several, ceil_div(length, Tuning::kLongestShare)});
}

// A team has enough threads to read its share in one round, and to clear and merge its window, as
// far as the block allows. If that leaves the block small, it takes more slices, and if there are
// none, its teams grow.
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

// Neighbouring lanes get neighbouring counters, and so different banks. Where slices interleave,
// those lanes belong to different members, and the layout is [bin][copy][member]. Otherwise it is
// [member][bin][copy].
void lay_out_copies(Plan& plan, int64_t affordable, int counter_bytes, bool interleaved) {
  const int lanes = interleaved ? std::max(kWarpSize / plan.members, 1) : kWarpSize;
  plan.copies = round_down_bits(affordable, least(lanes, plan.team));
  plan.member_pitch = counter_bytes * (interleaved ? 1 : (plan.window_bins + 1) * plan.copies);
  plan.copy_pitch = counter_bytes * (interleaved ? plan.members : 1);
  plan.bin_pitch = plan.copy_pitch * plan.copies;
}

}  // namespace

size_t histogram_scratch_bytes(const Binning& binning, bool repeatable) {
  if (!binning.has_float_weights()) return 0;
  return binning.cells() * (repeatable ? kRepeatableBytes : sizeof(double));
}

bool counts_in_packs(const Card& card, const Binning& binning, int windows) {
  return binning.weights.data == nullptr && has_packs(binning) &&
         binning.bins <= windows * widest_window(card, sizeof(unsigned));
}

std::optional<Binning> merge_channels(const Card& card, const Binning& separate) {
  const int64_t channels = separate.slices.row_length();
  const Binning::Start& steps = separate.slices.strides[0];
  const bool dense = steps[Binning::kX] == 1 && separate.elements.rank == 1 &&
                     separate.elements.strides[0][Binning::kX] == channels &&
                     steps[Binning::kCells] == 1 && separate.bin_stride == channels;
  if (separate.x.dtype != DType::kUInt8 || channels == 1 || !dense) return std::nullopt;
  Binning merged = separate;
  merged.slices.count /= channels;
  merged.slices.sizes[0] = Divider(1);
  merged.elements.count *= channels;
  merged.elements.sizes[0] = Divider(merged.elements.count);
  merged.elements.strides[0][Binning::kX] = merged.bin_stride = 1;
  merged.bins *= channels;
  return counts_in_packs(card, merged, 1) ? std::optional(merged) : std::nullopt;
}

Plan make_plan(const Card& card, const Binning& binning, const Demands& demands) {
  const int64_t shared_bytes = card.shared_bytes_per_block;
  const int64_t slices = binning.slices.count;
  const int64_t length = binning.elements.count;
  const bool counts = demands.counter_bytes > 0;
  const int64_t windows =
      counts ? ceil_div(binning.bins, widest_window(card, demands.counter_bytes)) : 0;
  const bool windowed = counts && windows <= (demands.in_packs ? Tuning::kMostPackWindows
                                                               : Tuning::kMostBatchWindows);
  // The elements that a thread loads at a time.
  const int64_t round =
      demands.in_packs ? Tuning::kPacks * (kPackBytes / size_of(binning.x.dtype)) : Tuning::kBatch;
  const bool interleaved = are_interleaved(binning);

  Plan plan;
  plan.batching = cut_into_batches(binning.elements);
  // The lanes of a warp take interleaved slices side by side, so that they read whole sectors.
  if (interleaved) plan.members = round_up_bits(binning.slices.row_length(), kWarpSize);

  int64_t member_bytes = 0;
  if (windowed) {
    plan.windows = Divider(windows);
    plan.window_bins = static_cast<int>(ceil_div(binning.bins, windows));
    member_bytes = int64_t{plan.window_bins + 1} * demands.counter_bytes;
    plan.members = round_down_bits(shared_bytes / member_bytes, plan.members);
    // A share must be worth a small block's time, and the clearing and merging of its window.
    const int64_t shortest =
        std::max<int64_t>(Tuning::kFewestThreads * round / plan.members, plan.window_bins);
    const int64_t jobs = ceil_div(slices, plan.members) * windows;
    plan.shares = Divider(count_shares(card, length, shortest, jobs));
  } else {
    plan.shares = Divider(ceil_div(length * plan.members, Tuning::kHashedShare));
  }
  const int64_t share = ceil_div(length, plan.shares.divisor());
  form_teams(plan, slices, share / round, interleaved);
  const unsigned threads = plan.members * plan.team;

  // Edge tables and copies must cost less to set up than the share does to count. They must also
  // leave room for other blocks, and for the L1 cache, which is the same memory and holds the loads
  // in flight.
  const int64_t slot_bytes = counts ? demands.counter_bytes + int64_t{sizeof(int64_t)} : 0;
  const int64_t one_copy_bytes =
      windowed ? plan.members * member_bytes : Tuning::kSlots * slot_bytes;
  const int64_t budget = shared_bytes * 5 / 8 * threads / Tuning::kMostThreads;
  if (demands.table_bytes <= least(budget - one_copy_bytes, 8 * share * plan.members)) {
    plan.staged_bytes = static_cast<int>(demands.table_bytes);
  }
  if (windowed) {
    const int64_t affordable = least((budget - plan.staged_bytes) / one_copy_bytes,
                                     share / (int64_t{4} * plan.window_bins));
    lay_out_copies(plan, affordable, demands.counter_bytes, interleaved);
  }

  plan.grid = {ceil_div(slices, plan.members) * plan.shares.divisor() * plan.windows.divisor(),
               threads, static_cast<size_t>(plan.staged_bytes + plan.copies * one_copy_bytes)};
  return plan;
}

}  // namespace cudacourse::kernels::histogram
