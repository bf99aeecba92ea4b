// Packs: 16 bytes of elements that a thread moves in one access, at any element address.
//
// The hardware moves 16 bytes at once only from an address that is a multiple of 16. A pack that
// lies anywhere else straddles two such words: we load both and shift. The second word is the
// neighbouring lane's first, so it comes from L1 and costs no bandwidth.
#pragma once

#include <bit>
#include <cstdint>
#include <tuple>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"
#include "kernels/common/warp.cuh"

namespace cudacourse::kernels {

template <class T>
constexpr int kPackSize = kPackBytes / sizeof(T);

template <class T>
struct alignas(kPackBytes) Pack {
  T values[kPackSize<T>];
  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

CUDACOURSE_HOST_DEVICE unsigned misalignment(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kPackBytes;
}

// How many elements lie between `address` and the next aligned pack.
template <class T>
CUDACOURSE_HOST_DEVICE int elements_to_alignment(const T* address) {
  return (kPackBytes - misalignment(address)) % kPackBytes / sizeof(T);
}

// The built-in type of that many bytes.
template <size_t kBytes>
using Bits = std::tuple_element_t<std::countr_zero(kBytes),
                                  std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;

// A bit cast, for values in registers only: from memory it would read byte by byte.
template <class To, class From>
__device__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

// These three take aligned addresses. Plain C++ would let the compiler split the stores.
template <class T>
__device__ void store_pack(T* address, const Pack<T>& pack) {
  __stwb(reinterpret_cast<uint4*>(address), same_bits<uint4>(pack));
}

template <class T>
__device__ void store_shared_pack(T* address, const Pack<T>& pack) {
  const uint4 word = same_bits<uint4>(pack);
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_shared(address)),
               "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w)
               : "memory");
}

template <class T>
__device__ Pack<T> load_shared_pack(const T* address) {
  const uint4 word = *reinterpret_cast<const uint4*>(address);
  return same_bits<Pack<T>>(word);
}

// Stores the values as T, in as few accesses as it can. The address must be a multiple of their
// size, or of 16.
template <class T, class A, size_t kCount>
__device__ void store_as(T* address, const std::array<A, kCount>& values) {
  constexpr int kAtOnce = least(kCount, kPackSize<T>);
  using Word = Bits<kAtOnce * sizeof(T)>;
#pragma unroll
  for (int first = 0; first < kCount; first += kAtOnce) {
    std::array<T, kAtOnce> stored;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) stored[i] = cast<T>(values[first + i]);
    __stwb(reinterpret_cast<Word*>(address + first), same_bits<Word>(stored));
  }
}

// The pack at `in`, of which only `count` elements exist. It must be at least one.
template <class T>
__device__ Pack<T> load_part(const T* in, int count) {
  Pack<T> pack;
#pragma unroll
  for (int i = 0; i < kPackSize<T>; ++i) pack[i] = in[min(i, count - 1)];
  return pack;
}

// The 16 bytes that start `bytes` into `low` and run on into `high`. Registers cannot be indexed at
// run time, so this moves by 8 bytes, then by 4, then by what is left.
template <class T>
__device__ uint4 shift_words(uint4 low, uint4 high, unsigned bytes) {
  uint32_t w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) w[i] = (bytes & 8) ? w[i + 2] : w[i];
  if constexpr (sizeof(T) < 8) {
#pragma unroll
    for (int i = 0; i < 5; ++i) w[i] = (bytes & 4) ? w[i + 1] : w[i];
  }
  if constexpr (sizeof(T) < 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) w[i] = __funnelshift_r(w[i], w[i + 1], 8 * bytes);
  }
  return {w[0], w[1], w[2], w[3]};
}

// A pack on its way from global memory. `start` issues the loads and `get` waits for them, so a
// thread that starts several before it gets the first has them all in flight.
//
// Unless the pack is aligned, up to kPackSize - 1 elements after it are read too, and the caller
// must see that they exist. The bytes read before it always do: allocations are aligned.
template <class T, bool kAligned>
class Fetch {
 public:
  __device__ void start(const T* address) {
    if constexpr (!kAligned) shift_ = misalignment(address);
    const auto* word =
        reinterpret_cast<const uint4*>(reinterpret_cast<const char*>(address) - shift_);
    low_ = __ldg(word);
    if (shift_ != 0) high_ = __ldg(word + 1);
  }

  // Only the first kBytes of a pack, from an address that is a multiple of that.
  template <size_t kBytes>
  __device__ void start_part(const T* address) {
    const auto part = __ldg(reinterpret_cast<const Bits<kBytes>*>(address));
    memcpy(&low_, &part, kBytes);
  }

  __device__ Pack<T> get() const {
    return same_bits<Pack<T>>(kAligned ? low_ : shift_words<T>(low_, high_, shift_));
  }

 private:
  uint4 low_{};
  uint4 high_{};
  unsigned shift_ = 0;
};

}  // namespace cudacourse::kernels
