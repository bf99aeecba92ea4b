// Histograms of labels, on the engine of scatter.cuh.
#include <optional>

#include "kernels/histogram/gather.cuh"
#include "kernels/histogram/sums.cuh"

namespace cudacourse::kernels::histogram {
namespace {

// Bytes are slow to read one by one. So dense interleaved slices of them, such as a picture's
// channels, count as one contiguous slice with a bin for each label of each channel.
struct Channels {
  using Rule = Divider;
  __device__ explicit Channels(const Slice<Rule>& slice) : count(slice.rule) {}
  const Divider& count;
};

struct WalkChannels {
  static constexpr int kRound = WalkPacks<uint8_t>::kRound;

  template <class Counters>
  static __device__ void walk(const Binning& binning, const Plan& /*plan*/, const Seat& seat,
                              const Channels& channels, const Count& /*count*/,
                              const Counters& counters) {
    const int count = channels.count.divisor();
    int channel = 0;
    const auto visit = [&](uint8_t label) {
      counters.count(label * count + channel);
      channel = channel + 1 == count ? 0 : channel + 1;
    };
    visit_packs<uint8_t>(binning, seat, visit,
                         [&](int64_t index) { channel = channels.count.divmod(index); });
  }
};

// The one slice, if the channels make one whose bins fit a block.
std::optional<Binning> merge_channels(Binning binning) {
  Layout<5>& slices = binning.slices;
  Layout<2>& elements = binning.elements;
  const int64_t channels = slices.row_length();
  const bool dense = slices.strides[0][Binning::kX] == 1 && elements.rank == 1 &&
                     elements.strides[0][Binning::kX] == channels &&
                     slices.strides[0][Binning::kCells] == 1 && binning.bin_stride == channels;
  if (channels == 1 || !dense) return std::nullopt;
  slices.count /= channels;
  slices.sizes[0] = Divider(1);
  elements.count *= channels;
  elements.sizes[0] = Divider(elements.count);
  elements.strides[0][Binning::kX] = binning.bin_stride = 1;
  binning.bins *= channels;
  if (!counts_in_packs(binning) || !fits_windows(binning.bins, sizeof(Count::Cell), 1))
    return std::nullopt;
  return binning;
}

}  // namespace

cudaError_t histogram(const Binning& binning, const Labels& rule, Output out, cudaStream_t stream) {
  if (const auto merged =
          binning.x.dtype == DType::kUInt8 ? merge_channels(binning) : std::nullopt) {
    return scatter<WalkChannels, Channels>(*merged, binning.slices.sizes[0], Count{}, out.cells,
                                           stream);
  }
  if (!counts_in_packs(binning)) return sum_batches<LabelFinder>(binning, rule, out, stream);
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
