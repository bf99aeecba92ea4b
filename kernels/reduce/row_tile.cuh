// Reads a tile of a row in 16-byte packs. Pack 0 starts at the tile's first element, whatever its
// address, so which elements share a batch does not depend on alignment. A misaligned pack is cut
// from the two aligned 16-byte words that it straddles.
#pragma once

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"

namespace cudacourse::kernels::reduce {

// The aligned words that cover a tile. The last may reach past the tile, and so past the end of the
// tensor: then it is read byte by byte.
template <class T>
class RowTile {
 public:
  // Neighbouring packs share a word, so a run of them needs only one word more.
  template <int kPacks>
  using Words = std::array<uint4, kPacks + 1>;

  // `extent` is the tensor's, in elements.
  __device__ RowTile(const void* tensor, int64_t extent, int64_t offset, unsigned length) {
    const T* data = static_cast<const T*>(tensor) + offset;
    shift_ = misalignment(data);
    words_ = opaque(reinterpret_cast<const uint4*>(reinterpret_cast<const char*>(data) - shift_));
    const unsigned words = (shift_ + length * unsigned{sizeof(T)} + kPackBytes - 1) / kPackBytes;
    bytes_ = least(words * kPackBytes, shift_ + (extent - offset) * int64_t{sizeof(T)});
  }

  // Issues the loads for the packs from `first` on.
  template <int kPacks>
  __device__ Words<kPacks> start(unsigned first) const {
    const uint4* from = words_ + first;
    const int left = bytes_ / kPackBytes - first;
    Words<kPacks> words{};
#pragma unroll
    for (int k = 0; k <= kPacks; ++k) {
      if (k < left && (k < kPacks || shift_ != 0)) words[k] = __ldg(from + k);
    }
    return words;
  }

  // Waits for them, and leaves pack k in word k.
  template <int kPacks>
  __device__ void finish(Words<kPacks>& words, unsigned first) const {
    if (bytes_ % kPackBytes != 0) {
      const uint4 last = read_last_word();
#pragma unroll
      for (int k = 0; k <= kPacks; ++k) {
        if (first + k == bytes_ / kPackBytes) words[k] = last;
      }
    }
    if (shift_ == 0) return;
#pragma unroll
    for (int k = 0; k < kPacks; ++k) words[k] = shift_words<T>(words[k], words[k + 1], shift_);
  }

 private:
  __device__ uint4 read_last_word() const {
    __uint128_t bits = 0;
#pragma unroll 1
    for (unsigned i = bytes_; i % kPackBytes != 0; --i) {
      bits = bits << 8 | reinterpret_cast<const uint8_t*>(words_)[i - 1];
    }
    return same_bits<uint4>(bits);
  }

  const uint4* words_;
  unsigned shift_;  // bytes from the first word to the first element
  unsigned bytes_;  // that may be read, from the first word on
};

// Within a batch, 8-bit and 16-bit integers are reduced in 32 bits, which is cheaper than in 64.
template <class T>
using RowElement = std::conditional_t<!kIsFloat<T> && sizeof(T) <= 2, int, Acc<T>>;

template <class T>
__device__ RowElement<T> unpack(uint4 pack, int i) {
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    // A bfloat16 is the top half of a float. CUDA's conversion takes two instructions for odd i.
    const uint32_t pair = same_bits<Pack<uint32_t>>(pack)[i / 2];
    return __uint_as_float(i % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
  } else {
    return cast<RowElement<T>>(same_bits<Pack<T>>(pack)[i]);
  }
}

}  // namespace cudacourse::kernels::reduce
