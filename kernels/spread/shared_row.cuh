// Part of a row in shared memory. It is copied there in aligned 16-byte words, so it keeps its
// misalignment, and a pack can then be read from any element on.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/reduce/row_tile.cuh"

namespace cudacourse::kernels::spread {

template <class T>
class SharedRow {
 public:
  // Starts the copy, which the `group` threads that call this share. They must wait for it.
  // With a `slack` of 1 it may skip a word of `room`, so that both addresses lie alike in their
  // 32-byte sectors. Otherwise the copy is a tenth slower.
  __device__ void start(uint4* room, int slack, const T* data, int length, int thread, int group) {
    lead_ = misalignment(data) / sizeof(T);
    const T* from = data - lead_;
    room +=
        (reinterpret_cast<uintptr_t>(from) - __cvta_generic_to_shared(room)) / kPackBytes & slack;
    words_ = room;
    const int end = length > 0 ? lead_ + length : 0, whole = end / kPackSize<T>;
#pragma unroll 4
    for (int word = thread; word < whole; word += group)
      __pipeline_memcpy_async(room + word, from + word * kPackSize<T>, kPackBytes);
    // The last word may reach past the end of the tensor.
#pragma unroll 1
    for (int i = whole * kPackSize<T> + thread; i < end; i += group)
      reinterpret_cast<T*>(room)[i] = from[i];
  }

  __device__ Acc<T> at(int i) const {
    return cast<Acc<T>>(reinterpret_cast<const T*>(words_)[lead_ + i]);
  }

  // Elements from `first + index * kPackSize` on.
  __device__ std::array<Acc<T>, kPackSize<T>> pack(unsigned first, unsigned index) const {
    const unsigned bytes = (lead_ + first) * sizeof(T), shift = bytes % kPackBytes;
    const uint4* word = words_ + bytes / kPackBytes + index;
    uint4 bits = word[0];
    if (shift != 0) bits = shift_words<T>(bits, word[1], shift);
    std::array<Acc<T>, kPackSize<T>> values;
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) values[i] = reduce::unpack<T>(bits, i);
    return values;
  }

 private:
  const uint4* words_;
  unsigned lead_;  // elements of the first word that come before the part
};

}  // namespace cudacourse::kernels::spread
