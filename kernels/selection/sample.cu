// Draws a token from each row, with a block for each. Every step is a selection:
//
//   top_k    the code of rank k - 1
//   top_p    likewise, but a code weighs its mass, and the rank is that share of the total
//   the draw likewise, but in the order of the indices
//
// The first read finds the best token, which every mass depends on. It also suggests a bound that
// few codes pass, and the rest works on a list of those. For a small top_k the threads' minima give
// that bound, and memory is read about once. For top_p a histogram of the first digit does, and a
// second read adds up the masses that are left out. If the list would be too long, each step reads
// the row.
#include "kernels/common/types.cuh"
#include "kernels/selection/descent.cuh"
#include "kernels/selection/minima.cuh"
// After the standard headers.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::selection {
namespace {

// The index at which the masses, in the order of their indices, first exceed that share of all.
// After the first histogram, only the few elements of one bucket are read again.
template <class Source, class Mass>
__device__ int64_t draw(const Source& source, const Stage& stage, int64_t length, const Mass& mass,
                        double uniform) {
  const Buckets<uint64_t> buckets(stage);
  Weighing<Mass> adder{mass};
  int64_t first = 0;
  __shared__ Bucket<uint64_t> bucket;
  for (int open = source.coding().index_bits; open > 0;) {
    const bool is_whole = open == source.coding().index_bits;
    const int64_t end = least(first + (int64_t{1} << open), length);
    open = max(open - buckets.bits(), 0);
    const auto add = [&](auto code) {
      const auto offset = static_cast<uint32_t>(source.coding().index_of(code) - first);
      adder.add(buckets.counters() + (offset >> open), code);
    };
    buckets.clear();
    __syncthreads();
    if (is_whole) {
      source.for_each(add);
    } else {
      for (int64_t i = first + threadIdx.x; i < end; i += blockDim.x) add(source.at(i));
    }
    adder.flush();
    __syncthreads();
    const uint64_t total = buckets.scan();
    if (threadIdx.x == 0) bucket = buckets.find(is_whole ? drawn(uniform, total) : bucket.rank);
    __syncthreads();
    first += int64_t{bucket.digit} << open;
  }
  return first;
}

// All three steps, if the list has at most one code for each thread. Sorting it settles the first
// two.
template <class Source, class Masses>
__device__ int64_t sample_few(const Source& source, int k, const Masses& masses,
                              const double* settings) {
  using Code = Source::Code;
  struct Kept {
    uint64_t mass;
    uint64_t index;
  };
  __shared__ int64_t token;
  Code* codes = shared_at<Code>(0);
  Kept* kept = reinterpret_cast<Kept*>(codes + 2 * blockDim.x);
  source.for_each([&](Code code) { codes[threadIdx.x] = code; });
  __syncthreads();
  const Code code = block_sort(codes, codes + blockDim.x, source.listed())[min(threadIdx.x, k - 1)];
  Kept own{threadIdx.x < k ? masses(key_of(code)) : 0, source.coding().index_of(code)};
  const auto better = block_scan(own.mass, Sum<uint64_t>{}, blockDim.x);
  if (better.before > last_of_nucleus(settings[kTopP], better.total) ||
      own.mass < masses.least(settings[kMinP]))
    own.mass = 0;
  kept[threadIdx.x] = own;
  __syncthreads();
  uint64_t before = 0;
  uint64_t total = 0;
  for (int i = 0; own.mass > 0 && i < k; ++i) {
    before += kept[i].index < own.index ? kept[i].mass : 0;
    total += kept[i].mass;
  }
  if (own.mass > 0 && drawn(settings[kUniform], total) - before < own.mass) token = own.index;
  __syncthreads();
  return token;
}

// From counts of the first digit: a code that probably lies past the nucleus, or 0 if the list has
// no room for all up to it. A bucket is given the mass of its middle, and the margin allows for
// that.
template <class Code, class Masses>
__device__ Code guess_nucleus(const Stage& stage, int shift, Count<Code> best, const Masses& masses,
                              double top_p) {
  constexpr double kMargin = 0.3;  // of the mass that is dropped
  __shared__ Code guess;
  const Buckets<uint64_t> buckets(stage);
  const bool all_fit = buckets.scan() <= stage.room;
  const int too_many = threadIdx.x > 0 || all_fit ? buckets.size() : buckets.find(stage.room).digit;
  __syncthreads();
  for (Count<Code> digit = threadIdx.x; digit < buckets.size(); digit += blockDim.x) {
    uint64_t& counter = buckets.counters()[digit];
    if (counter > 0) counter *= masses(max((2 * digit + 1) << (shift - 1), best));
  }
  __syncthreads();
  const uint64_t total = buckets.scan();
  if (threadIdx.x == 0) {
    const uint64_t rank = last_of_nucleus(top_p + kMargin * (1 - top_p), total);
    const int digit = total > 0 ? buckets.find(rank).digit : too_many;
    guess = digit < too_many ? (Code(digit + 1) << shift << kHalfBits<Code>)-1 : 0;
  }
  __syncthreads();
  return guess;
}

// Lists the codes up to a bound, and returns the mass of the others.
template <class Source, class Masses>
__device__ uint64_t list_up_to(Source& source, typename Source::Code bound, const Masses& masses) {
  uint64_t rest = 0;
  const auto passes = [&](auto code) {
    rest += code > bound ? masses(key_of(code)) : 0;
    return code <= bound;
  };
  source.sift(sieve(passes, up_to(bound).keeps));
  return block_all_reduce(rest, Sum<uint64_t>{}, blockDim.x);
}

template <class Float, class Stored, class Code>
__device__ __forceinline__ int64_t sample_row(const Sampling& sampling, const Stage& stage,
                                              const double* settings) {
  Source<Stored, Code> source(sampling, stage,
                              [&](int64_t task) { return sampling.rows.offsets(task)[kSettings]; });
  const int64_t k = sampling.kept(settings[kTemperature], settings[kTopK]);
  const bool guesses = settings[kTopP] < 1 && k == sampling.length() && !suits_minima(k);
  const int shift = 8 * sizeof(Stored) - Buckets<uint64_t>::bits();  // to a key's first digit
  Code own = ~Code{0};
  if (guesses) {
    Buckets<uint64_t>::clear();
    __syncthreads();
    source.for_each([&](Code code) {
      atomicAdd(shared_at<uint32_t>(0) + 2 * (key_of(code) >> shift), 1);
      own = key_of(code) < key_of(own) ? code : own;
    });
  } else {
    own = least_of_thread(source);
  }
  const auto best = block_all_reduce(key_of(own), CodeExtreme<Count<Code>, true>{}, blockDim.x);
  const Masses<Float, Stored> masses(sampling.coding, best, settings[kTemperature]);
  if (__syncthreads_or(!masses.exist())) return -1;

  uint64_t unlisted = 0;
  if (suits_minima(k)) {
    const Code loose = bound_from_minima(own, k);
    source.sift(up_to(loose), own <= loose);
    if (source.is_listed() && source.listed() <= blockDim.x)
      return sample_few(source, k, masses, settings);
  } else if (guesses) {
    const Code loose = guess_nucleus<Code>(stage, shift, best, masses, settings[kTopP]);
    if (loose > 0) unlisted = list_up_to(source, loose, masses);
  }

  Team alone;
  Code bound = ~Code{0};
  uint64_t least_mass = 0;
  const auto mass = [&](Code code) {
    const uint64_t whole = masses(key_of(code));
    return code <= bound && whole >= least_mass ? whole : 0;
  };
  if (k < sampling.length()) bound = bound_of_head<uint32_t>(source, stage, alone, k, 0);
  // If the guess fell short, this starts again from the whole row.
  for (; settings[kTopP] < 1; unlisted = 0, source.forget_list()) {
    Descent<decltype(source), Weighing<decltype(mass)>, true> descent(source, stage, alone, {mass});
    const uint64_t rank = last_of_nucleus(settings[kTopP], descent.total() + unlisted);
    if (rank >= descent.total()) continue;
    // A bucket that is too light for two tokens has only one.
    descent.follow(rank, [&](const Bucket<uint64_t>& bucket, Code last) {
      const uint64_t lightest = masses(key_of(last));
      return lightest <= bucket.weight && bucket.weight - lightest < lightest - lightest / 8;
    });
    bound = CodeExtreme<Code, true>{}(bound, descent.bound());
    break;
  }
  least_mass = masses.least(settings[kMinP]);
  return draw(source, stage, sampling.length(), mass, settings[kUniform]);
}

template <class Float, class Stored, class Code>
__global__ void __launch_bounds__(kMostThreads)
    sample_rows(const __grid_constant__ Sampling sampling, const __grid_constant__ Stage stage) {
  __shared__ double settings[kSettings];
  await_earlier_kernels();
  const auto row = sampling.rows.offsets(stage.task());
  bool are_allowed = true;
#pragma unroll
  for (int which = 0; which < kSettings; ++which) {
    const double value = sampling.setting<Types>(which, row);
    are_allowed = are_allowed && is_allowed(which, value);
    if (threadIdx.x == 0) settings[which] = value;
  }
  if (__syncthreads_or(!are_allowed)) {
    assert(threadIdx.x != 0 && "cudacourse::sample: a setting is out of range");
    return;
  }
  const int64_t token = sample_row<Float, Stored, Code>(sampling, stage, settings);
  if (threadIdx.x == 0) sampling.tokens[stage.task()] = token;
}

}  // namespace

cudaError_t sample(const Sampling& sampling, cudaStream_t stream) {
  const Stage stage = make_plan(sampling, current_card());
  return with_logits<Types>(sampling.x.dtype, [&]<class Float, class Stored, class Code>() {
    return launch_stage(sample_rows<Float, Stored, Code>, sampling, stage, stream);
  });
}

}  // namespace cudacourse::kernels::selection
