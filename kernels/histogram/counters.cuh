// A block's private histograms in shared memory. Both kinds have:
//   place(bin)        the number by which they know a bin, or kNoBin if it is not this block's
//   cell(place)       the cell of the output that a place stands for
//   add(place, item)  an atomic update
//   merge()           adds everything to the output; all threads call it, after a barrier
// Their constructors clear them, and a barrier must follow.
#pragma once

#include "kernels/histogram/keys.h"
#include "kernels/histogram/plan.h"
#include "kernels/histogram/tallies.cuh"

namespace cudacourse::kernels::histogram {

// A counter for each bin of a window. Where they fit there are 32 copies, laid out [bin][lane]: a
// lane then has a memory bank to itself, so a warp's 32 atomics never collide, whatever the data.
template <class Tally>
class WindowCounters {
 public:
  using Counter = typename Tally::Counter;
  using Total = typename Tally::Total;
  using Place = int;

  __device__ WindowCounters(const Binning& binning, const Plan& plan, const Assignment& own,
                            void* shared, Total* totals)
      : binning_(binning),
        plan_(plan),
        own_(own),
        totals_(totals),
        team_(static_cast<char*>(shared) + own.member * plan.member_pitch),
        copy_(opaque(static_cast<uint32_t>(__cvta_generic_to_shared(team_)) +
                     (own.rank & (plan.copies - 1)) * plan.copy_pitch)),
        bins_(least(plan.window_bins, binning.bins - own.first_bin)) {
    const int count = plan.counters();
    for (int i = threadIdx.x; i < count; i += blockDim.x)
      static_cast<Counter*>(shared)[i] = Counter{};
  }

  template <class Bin>
  __device__ Place place(Bin bin) const {
    return in_window(bin) < bins_ ? static_cast<Place>(in_window(bin)) : kNoBin;
  }
  __device__ int64_t cell(Place place) const {
    return binning_.cell(own_.start, own_.first_bin + place);
  }
  __device__ void add(Place place, Counter item) const { Tally::add(counter(place), item); }

  // Adds 1 to any bin, with no branch. Those outside the window land in a spare that nobody reads.
  template <class Bin>
  __device__ void count(Bin bin) const {
    Tally::add(counter(std::min<std::make_unsigned_t<Bin>>(in_window(bin), +bins_)), 1);
  }

  __device__ void merge() const {
    if (own_.idle) return;
    for (unsigned bin = own_.rank; bin < bins_; bin += plan_.team) {
      // Each thread starts at a different copy, so that their banks still differ.
      Counter sum{};
      for (int c = 0; c < plan_.copies; ++c) {
        const int copy = (bin + c) & (plan_.copies - 1);
        const char* counter = team_ + bin * plan_.bin_pitch + copy * plan_.copy_pitch;
        sum = Tally::combine(sum, *reinterpret_cast<const Counter*>(counter));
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
    return static_cast<std::make_unsigned_t<Bin>>(bin) - own_.first_bin;
  }
  __device__ Counter* counter(unsigned place) const {
    return static_cast<Counter*>(__cvta_shared_to_generic(copy_ + place * plan_.bin_pitch));
  }

  const Binning& binning_;
  const Plan& plan_;
  const Assignment& own_;
  Total* totals_;
  char* team_;     // the counters of this thread's member
  uint32_t copy_;  // the shared address of this thread's copy of the first bin
  unsigned bins_;  // in this window; the last may have fewer than the others
};

// For more bins than windows can cover. Global atomics on one address take turns, so frequent bins
// must not reach them. The first cell to ask for a slot of a hash table keeps it, and a frequent
// one is likely to ask early. Cells that find their slot taken go straight to global memory.
template <class Tally>
class HashedCounters {
 public:
  using Counter = typename Tally::Counter;
  using Total = typename Tally::Total;
  using Place = int64_t;

  __device__ HashedCounters(const Binning& binning, const Plan& /*plan*/, const Assignment& own,
                            void* shared, Total* totals)
      : binning_(binning),
        own_(own),
        totals_(totals),
        owners_(static_cast<Word*>(shared)),
        counters_(reinterpret_cast<Counter*>(owners_ + kSlots)) {
    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
      owners_[slot] = kFree;
      counters_[slot] = Counter{};
    }
  }

  __device__ Place place(int64_t bin) const {
    return within(bin, binning_.bins) ? binning_.cell(own_.start, bin) : kNoBin;
  }
  __device__ int64_t cell(Place place) const { return place; }

  __device__ void add(Place place, Counter item) const {
    // Fibonacci hashing spreads cells that are evenly spaced.
    const unsigned slot = __umulhi(static_cast<unsigned>(place) * 0x9e3779b9U, kSlots);
    const Word owner = atomicCAS(owners_ + slot, kFree, static_cast<Word>(place));
    if (owner == kFree || owner == place) {
      Tally::add(counters_ + slot, item);
    } else {
      Tally::merge(totals_ + place, item);
    }
  }

  __device__ void merge() const {
    for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
      if (owners_[slot] != kFree) Tally::merge(totals_ + owners_[slot], counters_[slot]);
    }
  }

 private:
  static constexpr unsigned kSlots = Tuning::kSlots;
  static constexpr Word kFree = ~Word{0};

  const Binning& binning_;
  const Assignment& own_;
  Total* totals_;
  Word* owners_;
  Counter* counters_;
};

}  // namespace cudacourse::kernels::histogram
