// Lines of up to 32 elements, one to a thread. It sorts their keys in registers with a network: a
// fixed list of pairs, each of which is put in order by a minimum and a maximum. So there is no
// branch.
//
// The index of a rank then comes from counting. Of 7 5 7 2, rank 3 is a 7 and two keys are less, so
// it is the second 7. Up to 16 elements, the limit is memory.
#include "kernels/selection/results.cuh"

namespace cudacourse::kernels::selection {
namespace {

// Batcher's odd-even merge sort, which takes 63 pairs for 16 keys.
template <class Key, size_t kCount>
__device__ std::array<Key, kCount> sorted(std::array<Key, kCount> keys) {
  constexpr int kLevels = std::countr_zero(kCount);
#pragma unroll
  for (int level = 0; level < kLevels; ++level) {
#pragma unroll
    for (int round = 0; round < kLevels; ++round) {
      const int gap = (1 << level) >> round;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int j = i + gap;
        if (gap == 0 || ((i & gap) != 0) != (round > 0) || (i ^ j) >> level > 1) continue;
        const Key lesser = min(keys[i], keys[j]);
        keys[j] = max(keys[i], keys[j]);
        keys[i] = lesser;
      }
    }
  }
  return keys;
}

// `offsets` has the bytes to each element of a line, and then the last of them again.
template <class Stored, int kMost>
__global__ void rank_short_lines(const __grid_constant__ Selection selection,
                                 const std::array<int64_t, kShortLine> offsets) {
  using Key = Coding::Key<Stored>;
  if (global_thread() >= selection.lines.count) return;
  const auto line = selection.lines.offsets(global_thread());
  const char* data = static_cast<const char*>(selection.x.data) + line[0] * sizeof(Stored);
  const auto length = static_cast<int>(selection.length());

  // The places past the end have the last key, and lose every tie.
  std::array<Key, kMost> keys;
  Key greatest = 0;
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    const Key key = selection.coding.key(__ldg(reinterpret_cast<const Stored*>(data + offsets[i])));
    greatest = max(greatest, key);
    keys[i] = i < length || (i < kMost / 2 && kMost > 8) ? key : ~Key{0};
  }
  const Key last_number = selection.coding.last_number<Stored>();
  const std::array in_order = sorted(keys);
  int nans = 0;
  if (greatest > last_number) {
    nans = length;
#pragma unroll
    for (int i = 0; i < kMost; ++i) nans -= keys[i] <= last_number;
  }

#pragma unroll 1
  for (int64_t result = 0; result < selection.results; ++result) {
    write_result<Stored>(selection, line, result, nans, [&](int rank) {
      Key key = in_order[0];
#pragma unroll
      for (int i = 1; i < kMost; ++i) key = i == rank ? in_order[i] : key;
      unsigned equal = 0;
#pragma unroll
      for (int i = 0; i < kMost; ++i) equal |= keys[i] == key ? 1U << i : 0;
      if (__popc(equal) > 1) {
#pragma unroll
        for (int i = 0; i < kMost; ++i) rank -= keys[i] < key;
        for (; rank > 0; --rank) equal &= equal - 1;
      }
      return __ffs(equal) - 1;
    });
  }
}

}  // namespace

cudaError_t select_in_threads(const Selection& selection, cudaStream_t stream) {
  std::array<int64_t, kShortLine> offsets{};
  for (int i = 0; i < kShortLine; ++i)
    offsets[i] = selection.offset(least(i, selection.length() - 1)) * size_of(selection.x.dtype);
  return with_unsigned(size_of(selection.x.dtype), [&]<class Stored>() {
    const auto kernel = selection.length() <= 8    ? rank_short_lines<Stored, 8>
                        : selection.length() <= 16 ? rank_short_lines<Stored, 16>
                                                   : rank_short_lines<Stored, kShortLine>;
    return launch(kernel, thread_for_each(selection.lines.count), stream, selection, offsets);
  });
}

}  // namespace cudacourse::kernels::selection
