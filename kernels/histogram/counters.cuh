// A block's private histograms in shared memory. Both kinds have:
//   place(bin)        where a bin is kept, or a negative number if it is not this block's
//   cell(place)       the global cell that a place stands for
//   add(place, item)  an atomic update
//   merge()           adds everything to the global totals; all threads call it, after a barrier
// Their constructors clear them, and a barrier must follow.
#pragma once

#include "kernels/histogram/keys.h"
#include "kernels/histogram/plan.cuh"
#include "kernels/histogram/tallies.cuh"

namespace cudacourse::kernels::histogram {

// A counter for each bin of a window. Where they fit there are 32 copies, laid out [bin][lane]: a
// lane then has a memory bank to itself, so a warp's 32 atomics never collide, whatever the data.
template <class Tally>
class WindowCounters {
 public:
  using Cell = typename Tally::Cell;
  using Total = typename Tally::Total;
  using Place = int;

  __device__ WindowCounters(const Binning& binning, const Plan& plan, const Seat& seat,
                            void* shared, Total* totals)
      : binning_(binning),
        plan_(plan),
        seat_(seat),
        totals_(totals),
        team_(static_cast<char*>(shared) + seat.member * plan.member_pitch),
        own_(opaque(static_cast<uint32_t>(__cvta_generic_to_shared(team_)) +
                    (seat.rank & (plan.copies - 1)) * plan.copy_pitch)),
        bins_(least(plan.window_bins, binning.bins - seat.first_bin)) {
    const int count = plan.members * (plan.window_bins + 1) * plan.copies;
    for (int i = threadIdx.x; i < count; i += blockDim.x) static_cast<Cell*>(shared)[i] = Cell{};
  }

  template <class Bin>
  __device__ Place place(Bin bin) const {
    return in_window(bin) < bins_ ? static_cast<Place>(in_window(bin)) : kNoBin;
  }
  __device__ int64_t cell(Place place) const {
    return binning_.cell(seat_.start, seat_.first_bin + place);
  }
  __device__ void add(Place place, Cell item) const { Tally::add(counter(place), item); }

  // Takes any bin: those outside the window land in one extra that nobody reads, with no branch.
  template <class Bin>
  __device__ void count(Bin bin) const {
    Tally::add(counter(std::min<std::make_unsigned_t<Bin>>(in_window(bin), +bins_)), 1);
  }

  __device__ void merge() const {
    if (seat_.idle) return;
    for (unsigned bin = seat_.rank; bin < bins_; bin += plan_.team) {
      // Each thread starts at another copy, so that the banks still differ.
      Cell sum{};
      for (int c = 0; c < plan_.copies; ++c) {
        const int copy = (bin + c) & (plan_.copies - 1);
        const char* counter = team_ + bin * plan_.bin_pitch + copy * plan_.copy_pitch;
        sum = Tally::combine(sum, *reinterpret_cast<const Cell*>(counter));
      }
      if (plan_.shares.divisor() == 1) {
        totals_[cell(bin)] = sum;
      } else {
        Tally::merge(totals_ + cell(bin), sum);
      }
    }
  }

 private:
  template <class Bin>
  __device__ auto in_window(Bin bin) const {
    return static_cast<std::make_unsigned_t<Bin>>(bin) - seat_.first_bin;
  }
  __device__ Cell* counter(unsigned place) const {
    return static_cast<Cell*>(__cvta_shared_to_generic(own_ + place * plan_.bin_pitch));
  }

  const Binning& binning_;
  const Plan& plan_;
  const Seat& seat_;
  Total* totals_;
  char* team_;
  uint32_t own_;  // the shared address of this thread's copy of the first bin
  unsigned bins_;
};

// For more bins than windows can cover. Global atomics on one address take turns, so hot bins must
// not reach them. The first cell to ask for a slot of a hash table keeps it, and a hot one asks
// early. Cells that find their slot taken go to global memory.
template <class Tally>
class HashedCounters {
 public:
  using Cell = typename Tally::Cell;
  using Total = typename Tally::Total;
  using Place = int64_t;

  __device__ HashedCounters(const Binning& binning, const Plan& /*plan*/, const Seat& seat,
                            void* shared, Total* totals)
      : binning_(binning),
        seat_(seat),
        totals_(totals),
        owners_(static_cast<Word*>(shared)),
        cells_(reinterpret_cast<Cell*>(owners_ + kSlots)) {
    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
      owners_[slot] = kFree;
      cells_[slot] = Cell{};
    }
  }

  __device__ Place place(int64_t bin) const {
    return within(bin, binning_.bins) ? binning_.cell(seat_.start, bin) : kNoBin;
  }
  __device__ int64_t cell(Place place) const { return place; }

  __device__ void add(Place place, Cell item) const {
    // Fibonacci hashing spreads cells that are evenly spaced.
    const unsigned slot = __umulhi(static_cast<unsigned>(place) * 0x9e3779b9U, kSlots);
    const Word owner = atomicCAS(owners_ + slot, kFree, static_cast<Word>(place));
    if (owner == kFree || owner == place) {
      Tally::add(cells_ + slot, item);
    } else {
      Tally::merge(totals_ + place, item);
    }
  }

  __device__ void merge() const {
    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
      if (owners_[slot] != kFree) Tally::merge(totals_ + owners_[slot], cells_[slot]);
    }
  }

 private:
  static constexpr unsigned kSlots = ScatterTuning::kSlots;
  static constexpr Word kFree = ~Word{0};

  const Binning& binning_;
  const Seat& seat_;
  Total* totals_;
  Word* owners_;
  Cell* cells_;
};

}  // namespace cudacourse::kernels::histogram
