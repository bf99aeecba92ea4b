// Radix selection: finds the codes of some ranks without sorting, by a histogram of one digit after
// another, from the first. With decimal digits, for rank 3 of 52 17 58 90 51 33:
//
//   first digits    1:1  3:1  5:3  9:1      two codes come before the 5s, so it is rank 1 of those
//   digits after 5  1:1  2:1  8:1           which is 52
//
// A real digit has up to 14 bits, so one bucket has about a hundredth of a line. The second pass
// copies that bucket to the Source's list, and later passes read only the list. That makes two
// reads of memory, which are the limit for long lines. A third is needed only if the first bucket
// is too large for the list, as it is when most values are alike.
//
// Several ranks share the passes. Each has a slot, with a part of the counters and the least code
// of its bucket. A code finds its slot by a binary search of those.
#pragma once

#include "kernels/selection/buckets.cuh"
#include "kernels/selection/sort.cuh"
#include "kernels/selection/team.cuh"

namespace cudacourse::kernels::selection {

// All threads must make each call. A descent that kKeepsHead has one rank, and leaves all the codes
// before it in the source too.
template <class Source, class Adder, bool kKeepsHead>
class Descent {
  using Code = Source::Code;
  using Key = Count<Code>;
  using Weight = Adder::Weight;

 public:
  // Takes the first pass, which all ranks share. They may depend on what it finds.
  __device__ Descent(Source& source, const Stage& stage, Team& team, Adder adder = {})
      : source_(source),
        stage_(stage),
        team_(team),
        adder_(adder),
        buckets_(stage),
        lows_(shared_at<Code>(stage.lows_at)),
        slots_(kKeepsHead ? 1 : stage.slots),
        open_(after_digit(coding().key_bits + kHalfBits<Code>, buckets_.bits())),
        example_(key_of(source.at(0))) {
    __syncthreads();
    if (threadIdx.x == 0) census() = {};
    buckets_.clear();
    __syncthreads();

    const Key last_number = coding().template last_number<typename Source::Stored>();
    Key differences = 0;
    Count<Code> nans = 0;
    source.for_each([&](Code code) {
      // Only a byte is too short to have a whole digit in its key.
      const Key key = key_of(code);
      const Key digit = sizeof(typename Source::Stored) > 1 ? key >> (open_ - kHalfBits<Code>)
                                                            : static_cast<Key>(code >> open_);
      adder_.add(buckets_.counters() + digit, code);
      differences |= key ^ example_;
      if constexpr (!kKeepsHead) nans += key > last_number;
    });
    adder_.flush();
    atomicMax(&census().open_bits, width_of(differences) + kHalfBits<Code>);
    if (nans > 0) atomicAdd(&census().nans, nans);
    __syncthreads();
    team_.add_up(buckets_.counters(), &census());
    total_ = buckets_.scan();
  }

  __device__ Weight total() const { return total_; }
  __device__ int64_t nans() const { return census().nans; }

  // Each of the first threads brings the rank of a slot. This goes on until suffices(bucket, the
  // last code that it could have) holds for each, or that is a single code. It returns the rank
  // within it.
  template <class Suffices>
  __device__ Weight follow(Weight rank, const Suffices& suffices) {
    const bool has_rank = threadIdx.x < slots_;
    const int place = place_in_order(rank);
    Bucket<Weight> bucket{};
    if (has_rank) bucket = buckets_.find(rank);
    low_ = static_cast<Code>(bucket.digit) << open_;
    // No pass is spent on digits that all codes share.
    bool is_crowded = census().open_bits <= open_;
    if (is_crowded) {
      open_ = census().open_bits;
      low_ = Code{example_} << kHalfBits<Code> & ~span();
    }
    for (bool is_first = true;; is_first = false) {
      if (has_rank) lows_[place] = low_;
      const bool is_single = open_ == coding().template spare_bits<Code>();
      if (__syncthreads_and(!has_rank || suffices(bucket, low_ + span())) || is_single)
        return bucket.rank;
      // Masses cannot tell whether the list has room, so there it takes one failure to know.
      if constexpr (std::is_same_v<Adder, Counter<Weight>>) {
        const Weight kept = bucket.weight + (kKeepsHead ? rank - bucket.rank : 0);
        is_crowded = __syncthreads_or(has_rank && kept > Weight(stage_.room) * stage_.blocks);
      } else {
        is_crowded = is_crowded || (!is_first && !source_.is_listed());
      }
      count_next_digit(is_crowded);
      if (has_rank) bucket = buckets_.find(bucket.rank, slot_of(low_), slots_);
      low_ += static_cast<Code>(bucket.digit) << open_;
      if constexpr (!kKeepsHead) __syncthreads();
    }
  }

  // Afterwards, the greatest code that the first slot's bucket could have.
  __device__ Code bound() const { return lows_[0] + span(); }

  // Follows the ranks to their codes. Once the buckets hold two for each thread, they are sorted.
  __device__ Code find(Weight rank) {
    const int most = 2 * blockDim.x;
    rank = follow(rank, [&](const Bucket<Weight>& bucket, auto /*last*/) {
      return bucket.weight <= most / slots_;
    });
    Code* codes = shared_at<Code>(0);
    const int own = source_.gather(codes, most, in_buckets([](Code, int, Code) {}));
    const int count = team_.pool(codes, own);
    const Code* sorted = block_sort(codes, codes + most, count);
    if (threadIdx.x >= slots_) return 0;
    return sorted[count_while(sorted, count, [&](Code code) { return code < low_; }) + rank];
  }

 private:
  static __device__ Census& census() {
    __shared__ Census census;
    return census;
  }

  __device__ const Coding& coding() const { return source_.coding(); }
  __device__ Code span() const { return (Code{1} << open_) - 1; }
  __device__ int after_digit(int open, int bits) const {
    return max(open - bits, coding().template spare_bits<Code>());
  }

  // Buckets are in the order of their ranks, so this place keeps `lows_` sorted.
  __device__ int place_in_order(Weight rank) const {
    if (slots_ == 1) return 0;
    if (threadIdx.x < slots_) lows_[threadIdx.x] = rank;
    __syncthreads();
    int place = 0;
#pragma unroll 4
    for (int other = 0; threadIdx.x < slots_ && other < slots_; ++other)
      place += static_cast<Weight>(lows_[other]) < rank + (other < threadIdx.x);
    __syncthreads();
    return place;
  }

  // The last that starts at or before the code. Ranks in one bucket share that slot.
  __device__ int slot_of(Code code) const {
    int slot = 0;
#pragma unroll 1
    for (int step = slots_ / 2; step > 0; step /= 2) slot += lows_[slot + step] <= code ? step : 0;
    return slot;
  }

  // Keeps the codes of the buckets, and calls also(code, slot, offset in the bucket). If there are
  // only a few buckets, the quick test is whether a code's last settled bits are those of one.
  template <class Also>
  __device__ auto in_buckets(Also also) const {
    constexpr int kFew = 4;
    const auto settled = [open = open_](Code code) { return static_cast<uint32_t>(code >> open); };
    const uint32_t first = settled(lows_[0]);
    uint4 few = {first, first, first, first};
    int buckets = slots_ > 4 * kFew ? slots_ : 1;
#pragma unroll 1
    for (int slot = 1; slot < slots_ && buckets <= kFew; ++slot) {
      if (settled(lows_[slot]) == few.x) continue;
      few = {settled(lows_[slot]), few.x, few.y, few.z};
      ++buckets;
    }
    const auto passes = [=](Code code) {
      const uint32_t own = settled(code);
      return own == few.x || own == few.y || own == few.z || own == few.w || buckets > kFew;
    };
    return sieve(passes, [this, also, width = span()](Code code) {
      const int slot = slot_of(code);
      const Code offset = code - lows_[slot];
      if (offset <= width) also(code, slot, offset);
      return offset <= width;
    });
  }

  // If the buckets are too full for the list, and are all one, a plain pass is quicker than a
  // sieve.
  __device__ void count_next_digit(bool is_crowded) {
    const int bits = buckets_.bits(slots_);
    const int open = after_digit(open_, bits);
    const auto count = [&](Code code, int slot, Code offset) {
      adder_.add(buckets_.counters() + (slot << bits) + static_cast<int>(offset >> open), code);
    };
    buckets_.clear();
    if (const Code low = lows_[0]; is_crowded && low == lows_[slots_ - 1]) {
      __syncthreads();
      source_.for_each([&, width = span()](Code code) {
        if (code - low <= width) count(code, slots_ - 1, code - low);
      });
      __syncthreads();
    } else if constexpr (kKeepsHead) {
      source_.sift(sieve(up_to(bound()).passes, [&](Code code) {
        if (code >= low) count(code, 0, code - low);
        return true;
      }));
    } else {
      source_.sift(in_buckets(count));
    }
    if constexpr (!std::is_same_v<Adder, Counting>) {
      adder_.flush();
      __syncthreads();
    }
    open_ = open;
    team_.add_up(buckets_.counters());
    buckets_.scan();
  }

  Source& source_;
  const Stage& stage_;
  Team& team_;
  Adder adder_;
  Buckets<Weight> buckets_;
  Code* lows_;
  int slots_;
  int open_;  // the last bits of a code, which no digit has settled yet
  Key example_;
  Code low_ = 0;  // of the thread's rank
  Weight total_;
};

// A code that the first `count` do not exceed, and at most `surplus` others.
template <class Weight, class Source>
__device__ auto bound_of_head(Source& source, const Stage& stage, Team& team, Weight count,
                              Weight surplus) {
  Descent<Source, Counter<Weight>, true> descent(source, stage, team);
  descent.follow(count - 1, [&](const Bucket<Weight>& bucket, auto /*last*/) {
    return bucket.weight - 1 - bucket.rank <= surplus;
  });
  return descent.bound();
}

}  // namespace cudacourse::kernels::selection
