// Draws a token from each row, with a block for each. Every step is a selection:
//
//   top_k    the code of rank k - 1
//   top_p    likewise, but a code weighs its mass, and the rank is that share of the total
//   the draw likewise, but in the order of the indices
//
// The first read finds the best token, which every mass depends on. With a small top_k it is the
// only whole one, since the threads' minima then say which few codes to list and sort. A top_p
// alone takes three.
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

// The last code that top_k and top_p keep, if the list has at most one for each thread.
template <class Source, class Mass>
__device__ auto end_of_few(const Source& source, int k, const Mass& mass, double top_p) {
  using Code = Source::Code;
  __shared__ Code last;
  Code* codes = shared_at<Code>(0);
  source.for_each([&](Code code) { codes[threadIdx.x] = code; });
  __syncthreads();
  const Code code = block_sort(codes, codes + blockDim.x, source.listed())[min(threadIdx.x, k - 1)];
  const uint64_t own = threadIdx.x < k ? mass(code) : 0;
  const auto [before, total] = block_scan(own, Sum<uint64_t>{}, blockDim.x);
  if (last_of_nucleus(top_p, total) - before < own) last = code;
  __syncthreads();
  return last;
}

template <class Float, class Stored, class Code>
__device__ int64_t sample_row(const Sampling& sampling, const Stage& stage) {
  __shared__ double settings[kSettings];
  if (const int which = threadIdx.x; which < kSettings) {
    settings[which] = sampling.setting<Types>(which, sampling.rows.offsets(stage.task()));
    assert(is_allowed(which, settings[which]) && "cudacourse::sample: a setting is out of range");
  }
  Source<Stored, Code> source(sampling, stage,
                              [&](int64_t task) { return sampling.rows.offsets(task)[kSettings]; });
  const Code own = least_of_thread(source);
  const auto best = block_all_reduce(key_of(own), CodeExtreme<Count<Code>, true>{}, blockDim.x);
  __syncthreads();
  const Masses<Float, Stored> masses(sampling.coding, best, settings[kTemperature]);
  if (!masses.exist()) return -1;

  Team alone;
  Code bound = ~Code{0};
  uint64_t least_mass = 0;
  const auto mass = [&](Code code) {
    const uint64_t whole = masses(key_of(code));
    return code <= bound && whole >= least_mass ? whole : 0;
  };
  const int64_t k = sampling.kept(settings[kTemperature], settings[kTopK]);
  if (suits_minima(k)) {
    const Code loose = bound_from_minima(own, k);
    source.sift(up_to(loose), own <= loose);
  }
  if (source.is_listed() && source.listed() <= blockDim.x) {
    bound = end_of_few(source, k, mass, settings[kTopP]);
  } else {
    if (k < sampling.length()) bound = bound_of_head<uint32_t>(source, stage, alone, k, 0);
    if (settings[kTopP] < 1) {
      Descent<decltype(source), Weighing<decltype(mass)>, true> descent(source, stage, alone,
                                                                        {mass});
      descent.follow(last_of_nucleus(settings[kTopP], descent.total()),
                     [](const auto& /*bucket*/) { return false; });
      bound = descent.bound();
    }
  }
  least_mass = masses.least(settings[kMinP]);
  return draw(source, stage, sampling.length(), mass, settings[kUniform]);
}

template <class Float, class Stored, class Code>
__global__ void __launch_bounds__(kMostThreads)
    sample_rows(const __grid_constant__ Sampling sampling, const __grid_constant__ Stage stage) {
  await_earlier_kernels();
  const int64_t token = sample_row<Float, Stored, Code>(sampling, stage);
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
