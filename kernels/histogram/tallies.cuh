// What a histogram adds up. A tally has:
//   Cell, Total          a block's accumulator and the global one; all zero bits is empty
//   load(binning, batch) a value for each element
//   item(value, i)       what that value contributes to global cell i
//   combine(a, b)        two cells as one
//   add, merge           atomic updates, in shared and in global memory
#pragma once

#include <cuda/std/limits>

#include "kernels/histogram/walkers.cuh"

namespace cudacourse::kernels::histogram {

using Word = unsigned long long;  // the 64-bit integer that CUDA's atomics take

__device__ inline void add_shared(unsigned* cell, unsigned item) {
  if (item != 0) atomicAdd(cell, item);
}

// Shared memory adds only 32-bit integers without a retry loop. Whoever overflows the low half
// carries into the high one.
__device__ inline void add_shared(Word* cell, Word item) {
  auto* halves = reinterpret_cast<unsigned*>(cell);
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

// Adding a double is a retry loop, which lanes that want the same cell would win one at a time. If
// a look at a few pairs finds such rivals, they first add up their items.
__device__ inline void add_shared(double* cell, double item) {
  constexpr int kApart = 8;  // lanes, which then share a copy if there are few
  if (item == 0) return;
  const unsigned lanes = __activemask();
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(cell));
  const bool same = __shfl_xor_sync(lanes, address, kApart) == address;
  if (__any_sync(lanes, same && (lanes >> (lane_id() ^ kApart) & 1))) {
    item = sum_by_key(lanes, address, item);
    if (item == 0) return;
  }
  atomicAdd(cell, item);
}

template <class C, class T>
struct Adding {
  using Cell = C;
  using Total = T;
  __device__ Cell item(Cell value, int64_t /*cell*/) const { return value; }
  static __device__ Cell combine(Cell a, Cell b) { return a + b; }
  static __device__ void add(Cell* cell, Cell item) { add_shared(cell, item); }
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
  __device__ Batch::Of<Cell> load(const Binning&, const Batch&) const {
    Batch::Of<Cell> ones;
    ones.fill(1);
    return ones;
  }
};

struct IntegerSum : Adding<Word, Word>, OfWeights<int64_t> {};

// Cells are doubles because a float stops growing at 2^24 times the weight.
struct FloatSum : Adding<double, double>, OfWeights<double> {
  __device__ double value(double sum, int64_t /*cell*/) const { return sum; }
};

// A repeatable float sum takes two passes, each of which commutes exactly. The first finds each
// bin's largest exponent. The second adds the weights as integers, scaled to that exponent.

// The exponent as a double stores it.
struct LargestExponent : OfWeights<double> {
  using Cell = unsigned;
  using Total = unsigned;
  static constexpr unsigned kNotFinite = 0x7ff;

  __device__ Cell item(double weight, int64_t /*cell*/) const {
    return __double2hiint(weight) >> 20 & kNotFinite;
  }
  static __device__ Cell combine(Cell a, Cell b) { return max(a, b); }
  static __device__ void add(Cell* cell, Cell item) { atomicMax(cell, item); }
  static __device__ void merge(Total* total, Cell item) {
    if (item != 0) atomicMax(total, item);
  }
};

// Two limbs of `digits` bits each, with room above them for the carries of a whole slice. In a bin
// that holds an infinity or NaN, the limbs count weights that pull to +inf and to -inf instead.
struct FixedPointSum : OfWeights<double> {
  struct Limbs {
    Word high;
    Word low;
  };
  using Cell = Limbs;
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
  static __device__ void add(Limbs* cell, Limbs item) {
    IntegerSum::add(&cell->high, item.high);
    IntegerSum::add(&cell->low, item.low);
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
