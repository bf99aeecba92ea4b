// A walker reads one thread's elements and sends them to its block's counters. It reads either
// packs, which are 16 contiguous bytes of a dtype known at compile time, or batches, which are
// eight elements of any dtype and strides.
#pragma once

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/histogram/keys.h"
#include "kernels/histogram/plan.h"

namespace cudacourse::kernels::histogram {

struct IgnoreIndex {
  __device__ void operator()(int64_t /*index*/) const {}
};

// Calls visit(x) for a thread's elements of a contiguous slice. Their order does not matter, so the
// few before the first aligned pack and after the last go first, one by one. Before each pack or
// single element, it calls seek(index of its first element).
template <class T, class Visit, class Seek = IgnoreIndex>
__device__ void visit_packs(const Binning& binning, const Assignment& own, Visit visit,
                            Seek seek = {}) {
  constexpr int kPacks = Tuning::kPacks;
  const T* x = static_cast<const T*>(binning.x.data) + own.start[Binning::kX];
  const int64_t length = binning.elements.count, threads = own.threads;
  const int head = least(elements_to_alignment(x), length);
  const int64_t packs = (length - head) / kPackSize<T>;
  const int64_t body = packs * kPackSize<T>;
#pragma unroll 1
  for (int64_t i = own.thread; i < length - body; i += threads) {
    const int64_t index = i < head ? i : i + body;
    seek(index);
    visit(x[index]);
  }

  for (int64_t p = own.thread; p < packs; p += kPacks * threads) {
    Fetch<T, true> fetches[kPacks];
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      if (p + k * threads < packs) fetches[k].start(x + head + (p + k * threads) * kPackSize<T>);
    }
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      if (p + k * threads >= packs) break;
      const Pack<T> pack = fetches[k].get();
      seek(head + (p + k * threads) * kPackSize<T>);
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) visit(pack[i]);
    }
  }
}

// Counts contiguous slices. The hardware merges lanes that add 1 to the same address, so data that
// crowd into a few bins cost no more.
template <class T>
struct WalkPacks {
  template <class Finder, class Tally, class Counters>
  static __device__ void walk(const Binning& binning, const Plan& /*plan*/, const Assignment& own,
                              const Finder& finder, const Tally& /*count*/,
                              const Counters& counters) {
    finder.with_function([&](auto bin_of) {
      visit_packs<T>(binning, own, [&](T x) { counters.count(bin_of(x)); });
    });
  }
};

// Up to eight elements of one row, of any dtype and strides. `load` branches on the dtype once for
// all of them, so their loads are in flight together. A short batch repeats its last element.
class Batch {
 public:
  template <class T>
  using Of = std::array<T, Tuning::kBatch>;

  __device__ Batch(const Binning& binning, const Batching& batching, const Binning::Start& start,
                   int64_t index) {
    const Layout<2>& elements = binning.elements;
    const auto [first, count] = batching.locate(index, elements.row_length());
    count_ = count;
    const auto offsets = elements.offsets(first);
    for (int n = 0; n < 2; ++n) {
      firsts_[n] = start[n] + offsets[n];
      steps_[n] = elements.strides[0][n] << batching.gap_bits;
    }
  }

  static __device__ constexpr int size() { return Tuning::kBatch; }
  __device__ bool has(int k) const { return k < count_; }
  __device__ int64_t offset(int n, int k) const { return firsts_[n] + k * steps_[n]; }

  // Loads tensor `n` of the layout, `more` elements further on. If To is an integer, so is `input`.
  template <class To>
  __device__ Of<To> load(const Input& input, int n, int64_t more = 0) const {
    Of<To> values;
    const auto load_as = [&]<class T>() {
      const T* address = static_cast<const T*>(input.data) + firsts_[n] + more;
      Of<T> stored;
#pragma unroll
      for (int k = 0; k < size(); ++k) {
        stored[k] = same_bits<T>(__ldg(reinterpret_cast<const Bits<sizeof(T)>*>(address)));
        // A compiler that saw the repeats would make each load wait for the one before.
        address = opaque(has(k + 1) ? address + steps_[n] : address);
      }
#pragma unroll
      for (int k = 0; k < size(); ++k) values[k] = cast<To>(stored[k]);
    };
    if constexpr (std::is_integral_v<To>) {
      Types::integers(input.dtype, load_as);
    } else {
      Types::all(input.dtype, load_as);
    }
    return values;
  }

 private:
  int64_t firsts_[2];
  int64_t steps_[2];
  int count_;
};

// Counts in any layout, by any rule.
struct CountBatches {
  template <class Finder, class Tally, class Counters>
  static __device__ void walk(const Binning& binning, const Plan& plan, const Assignment& own,
                              const Finder& finder, const Tally& /*count*/,
                              const Counters& counters) {
    for (int64_t b = own.thread; b < plan.batching.count; b += own.threads) {
      const Batch batch(binning, plan.batching, own.start, b);
      const auto bins = finder.find(batch);
#pragma unroll
      for (int k = 0; k < Batch::size(); ++k) {
        if (batch.has(k)) counters.count(bins[k]);
      }
    }
  }
};

// For any tally and either kind of counters. Most shared-memory atomics other than counting are
// compare-and-swap loops, which a frequent bin would make very slow. So a thread adds up one
// favourite bin in registers. It prefers one that comes twice running, and keeps it while each
// batch has an element there.
struct WalkBatches {
  template <class Finder, class Tally, class Counters>
  static __device__ void walk(const Binning& binning, const Plan& plan, const Assignment& own,
                              const Finder& finder, const Tally& tally, const Counters& counters) {
    using Place = typename Counters::Place;
    Place favourite = kNoBin;
    typename Tally::Counter kept{};
    for (int64_t b = own.thread; b < plan.batching.count; b += own.threads) {
      const Batch batch(binning, plan.batching, own.start, b);
      const auto bins = finder.find(batch);
      Batch::Of<Place> places;
      bool seen = false;
#pragma unroll
      for (int k = 0; k < Batch::size(); ++k) {
        places[k] = batch.has(k) ? counters.place(bins[k]) : kNoBin;
        seen |= places[k] == favourite;
      }
      const auto values = tally.load(binning, batch);
      if (favourite < 0 || !seen) {
        if (favourite >= 0) counters.add(favourite, kept);
        favourite = places[0];
#pragma unroll
        for (int k = 1; k < Batch::size(); ++k) {
          if (places[k] >= 0 && places[k] == places[k - 1]) favourite = places[k];
        }
        kept = {};
      }
#pragma unroll
      for (int k = 0; k < Batch::size(); ++k) {
        if (places[k] < 0) continue;
        const auto item = tally.item(values[k], counters.cell(places[k]));
        if (places[k] == favourite) {
          kept = Tally::combine(kept, item);
        } else {
          counters.add(places[k], item);
        }
      }
    }
    if (favourite >= 0) counters.add(favourite, kept);
  }
};

}  // namespace cudacourse::kernels::histogram
