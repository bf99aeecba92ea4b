// What a histogram adds up. A tally has:
//   Counter, Total        a block's accumulator and the global one; all zero bits is empty
//   load(binning, batch)  a value for each element
//   item(value, cell)     what that value contributes to that cell of the output
//   combine(a, b)         two counters as one
//   add, merge            atomic updates, of a Counter and of a Total
#pragma once

#include <cuda/std/limits>

#include "kernels/histogram/walkers.cuh"

namespace cudacourse::kernels::histogram {

using Word = unsigned long long;  // the 64-bit integer that CUDA's atomics take

__device__ inline void add_shared(unsigned* counter, unsigned item) {
  if (item != 0) atomicAdd(counter, item);
}

// Shared memory has an atomic add for 32-bit integers only. Anything else is a compare-and-swap
// loop. So this adds the halves apart, and whoever overflows the low one carries into the high one.
__device__ inline void add_shared(Word* counter, Word item) {
  auto* halves = reinterpret_cast<unsigned*>(counter);
  const auto low = static_cast<unsigned>(item);
  const bool carry = low != 0 && atomicAdd(halves, low) + low < low;
  add_shared(halves + 1, static_cast<unsigned>(item >> 32) + carry);
}

// Of the `lanes` that have one key, the first receives the sum of their items and the others 0. In
// each round, every other lane of a group hands its sum to the one before it.
__device__ __noinline__ inline double sum_by_key(unsigned lanes, uint32_t key, double item) {
  const unsigned group = __match_any_sync(lanes, key);
  const int rank = __popc(group & ((1U << lane_id()) - 1));
  unsigned later = group & (~1U << lane_id());
  for (int bit = 1; __any_sync(lanes, later != 0); bit *= 2) {
    const double next = __shfl_sync(lanes, item, later != 0 ? __ffs(later) - 1 : lane_id());
    if (later != 0) item += next;
    later &= ~__ballot_sync(lanes, rank & bit);
  }
  return rank == 0 ? item : 0;
}

// Adding a double is a compare-and-swap loop, which lanes that want the same counter would win one
// at a time. So each lane compares its address with one other's. If any pair matches, lanes with
// the same counter first add up their items.
__device__ inline void add_shared(double* counter, double item) {
  constexpr int kApart = 8;  // lanes this far apart share a copy if there are at most 8
  if (item == 0) return;
  const unsigned lanes = __activemask();
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(counter));
  const bool same = __shfl_xor_sync(lanes, address, kApart) == address;
  if (__any_sync(lanes, same && (lanes >> (lane_id() ^ kApart) & 1))) {
    item = sum_by_key(lanes, address, item);
    if (item == 0) return;
  }
  atomicAdd(counter, item);
}

template <class C, class T>
struct Adding {
  using Counter = C;
  using Total = T;
  __device__ Counter item(Counter value, int64_t /*cell*/) const { return value; }
  static __device__ Counter combine(Counter a, Counter b) { return a + b; }
  static __device__ void add(Counter* counter, Counter item) { add_shared(counter, item); }
  static __device__ void merge(Total* total, Total item) {
    if (item != 0) atomicAdd(total, item);
  }
};

template <class Value>
struct OfWeights {
  __device__ Batch::Of<Value> load(const Binning& binning, const Batch& batch) const {
    return batch.load<Value>(binning.weights, Binning::kBeside);
  }
};

struct Count : Adding<unsigned, Word> {
  __device__ Batch::Of<Counter> load(const Binning&, const Batch&) const {
    Batch::Of<Counter> ones;
    ones.fill(1);
    return ones;
  }
};

struct IntegerSum : Adding<Word, Word>, OfWeights<int64_t> {};

// Counters are doubles because a float stops growing at 2^24 times the weight.
struct FloatSum : Adding<double, double>, OfWeights<double> {
  __device__ double value(double sum, int64_t /*cell*/) const { return sum; }
};

// A repeatable float sum takes two passes, neither of which depends on the order of its atomics.
// The first finds each bin's largest exponent. The second adds the weights as integers, scaled to
// that exponent.

// The exponent as a double stores it.
struct LargestExponent : OfWeights<double> {
  using Counter = unsigned;
  using Total = unsigned;
  static constexpr unsigned kNotFinite = 0x7ff;

  __device__ Counter item(double weight, int64_t /*cell*/) const {
    return __double2hiint(weight) >> 20 & kNotFinite;
  }
  static __device__ Counter combine(Counter a, Counter b) { return max(a, b); }
  static __device__ void add(Counter* counter, Counter item) { atomicMax(counter, item); }
  static __device__ void merge(Total* total, Counter item) {
    if (item != 0) atomicMax(total, item);
  }
};

// A fixed-point number in two 64-bit words, its limbs. A weight puts `digits` bits in each, which
// leaves room above for the carries of a whole slice. In a bin that holds an infinity or NaN, the
// limbs count the weights that are +inf and -inf instead, and a NaN counts as both.
struct FixedPointSum : OfWeights<double> {
  struct Limbs {
    Word high;
    Word low;
  };
  using Counter = Limbs;
  using Total = Limbs;

  const unsigned* exponents;
  int digits;

  __device__ Limbs item(double weight, int64_t cell) const {
    if (exponents[cell] == LargestExponent::kNotFinite) {
      return {!isfinite(weight) && !(weight < 0), !isfinite(weight) && !(weight > 0)};
    }
    const double scaled = times_two_to(weight, scale(cell));
    const double whole = rint(scaled);
    return {static_cast<Word>(llrint(whole)),
            static_cast<Word>(llrint((scaled - whole) * two_to(digits)))};
  }

  __device__ double value(Limbs sum, int64_t cell) const {
    constexpr double kInfinity = cuda::std::numeric_limits<double>::infinity();
    if (exponents[cell] == LargestExponent::kNotFinite) {
      return (sum.high ? kInfinity : 0) - (sum.low ? kInfinity : 0);
    }
    const auto high = static_cast<double>(static_cast<int64_t>(sum.high));
    const auto low = static_cast<double>(static_cast<int64_t>(sum.low));
    return times_two_to(high + low * two_to(-digits), -scale(cell));
  }

  static __device__ Limbs combine(Limbs a, Limbs b) { return {a.high + b.high, a.low + b.low}; }
  static __device__ void add(Limbs* counter, Limbs item) {
    IntegerSum::add(&counter->high, item.high);
    IntegerSum::add(&counter->low, item.low);
  }
  static __device__ void merge(Limbs* total, Limbs item) {
    IntegerSum::merge(&total->high, item.high);
    IntegerSum::merge(&total->low, item.low);
  }

 private:
  static constexpr int kBias = 1023;

  // The power of two that puts the bin's largest weight just under 2^digits.
  __device__ int scale(int64_t cell) const {
    return digits - (static_cast<int>(exponents[cell]) - kBias + 1);
  }
  static __device__ double two_to(int power) { return __hiloint2double((power + kBias) << 20, 0); }
  // In two steps, because 2^power may not be a double.
  static __device__ double times_two_to(double x, int power) {
    return x * two_to(power / 2) * two_to(power - power / 2);
  }
};

}  // namespace cudacourse::kernels::histogram
