// Histograms of integer labels, with the kernel of scatter.cuh.
#include "kernels/histogram/gather.cuh"
#include "kernels/histogram/sums.cuh"

namespace cudacourse::kernels::histogram {
namespace {

// The finder and the walker for the problem that merge_channels (plan.h) makes. With 3 channels,
// element i belongs to channel i % 3, and its label l counts in bin 3 l + i % 3.
struct Channels {
  using Rule = Divider;
  __device__ explicit Channels(const Slice<Rule>& slice) : count(slice.rule) {}
  const Divider& count;
};

struct WalkChannels {
  template <class Counters>
  static __device__ void walk(const Binning& binning, const Plan& /*plan*/, const Assignment& own,
                              const Channels& channels, const Count& /*count*/,
                              const Counters& counters) {
    const int count = channels.count.divisor();
    int channel = 0;
    const auto visit = [&](uint8_t label) {
      counters.count(label * count + channel);
      channel = channel + 1 == count ? 0 : channel + 1;
    };
    visit_packs<uint8_t>(binning, own, visit,
                         [&](int64_t index) { channel = channels.count.divmod(index); });
  }
};

}  // namespace

cudaError_t histogram(const Binning& binning, const Labels& rule, Output out, cudaStream_t stream) {
  const Card& card = current_card();
  if (const auto merged = merge_channels(card, binning)) {
    return scatter<WalkChannels, Channels>(*merged, binning.slices.sizes[0], Count{}, out.cells,
                                           stream);
  }
  if (!counts_in_packs(card, binning)) return sum_batches<LabelFinder>(binning, rule, out, stream);
  return Types::integers(binning.x.dtype, [&]<class T>() {
    return scatter<WalkPacks<T>, LabelFinder>(binning, rule, Count{}, out.cells, stream);
  });
}

cudaError_t histogram(const Binning& binning, const Pairs& rule, Output out, cudaStream_t stream) {
  return scatter<WalkBatches, PairFinder>(binning, rule, Count{}, out.cells, stream);
}

cudaError_t bin_lookup(const Binning& binning, Input table, void* out, cudaStream_t stream) {
  return Types::floats(table.dtype, [&]<class T>() {
    return gather<LabelFinder>(binning, {}, TakeEntry<T>{static_cast<const T*>(table.data)},
                               static_cast<T*>(out), stream);
  });
}

}  // namespace cudacourse::kernels::histogram
