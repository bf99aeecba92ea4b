// Loads one input of an elementwise operator, whatever its alignment and dtype.
#pragma once

#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/elementwise/elementwise.h"

namespace cudacourse::kernels::elementwise {

template <class A>
__device__ A read(const Operand& input, int64_t offset) {
  return input.data ? Types::load<A>(input.data, input.dtype, offset) : input.constant.as<A>();
}

// What the host works out about each input.
struct InputPlan {
  int64_t last_fetch;  // the last offset at which a misaligned Fetch stays inside the tensor
  int64_t ahead;       // how far beyond a pack to prefetch, or 0
  int element_bytes;
  bool has_result_dtype;
};

// One input's elements for one pack of the output. `start` issues the load and `get` waits for it.
// With kMixed, the input's dtype may differ from T, but is no wider if it `advances`.
template <class T, bool kAligned, bool kMixed>
class PackInput {
 public:
  using A = Acc<T>;

  __device__ void start(const Operand& input, InputPlan plan, bool advances, int64_t offset) {
    has_result_dtype_ = !kMixed || plan.has_result_dtype;
    const T* address = static_cast<const T*>(input.data) + offset;
    if (!advances) {
      broadcast_ = input.data != nullptr && has_result_dtype_ ? cast<A>(*address)
                                                              : read_other(input, offset);
    } else if (!kMixed || (kAligned && plan.element_bytes == sizeof(T))) {
      fetch_.start(reinterpret_cast<const Unit*>(address));
    } else {
      start_narrow(static_cast<const uint8_t*>(input.data) + offset * plan.element_bytes,
                   plan.element_bytes);
    }
  }

  __device__ std::array<A, kPackSize<T>> get(const Operand& input, bool advances) const {
    std::array<A, kPackSize<T>> values{};
    // Or the compiler would unpack them in `start`, and so wait for one input before it loads the
    // next.
    auto bytes = same_bits<Pack<uint32_t>>(fetch_.get());
#pragma unroll
    for (uint32_t& word : bytes.values) word = opaque(word);
    const auto widen = [&]<class Stored>() {
      if constexpr (sizeof(Stored) <= sizeof(T) && kIsFloat<Stored> <= kIsFloat<T>) {
        const auto pack = same_bits<Pack<Stored>>(bytes);
#pragma unroll
        for (int i = 0; i < kPackSize<T>; ++i) values[i] = cast<A>(pack[i]);
      }
    };
    if (!advances || has_result_dtype_) {
      widen.template operator()<T>();
    } else if constexpr (kMixed) {
      Types::all(input.dtype, widen);
    }
#pragma unroll
    for (A& value : values) value = advances ? value : broadcast_;
    return values;
  }

 private:
  using Unit = std::conditional_t<kMixed, uint8_t, T>;

  static __device__ A read_other(const Operand& input, int64_t offset) {
    return kMixed ? read<A>(input, offset) : input.constant.as<A>();
  }

  // For a dtype narrower than T. If aligned, it loads just the bytes it needs, after finding their
  // number by recursion. Otherwise it loads a whole pack, and uses the start.
  template <int kBytes = sizeof(T) / 2>
  __device__ void start_narrow(const uint8_t* address, int element_bytes) {
    if constexpr (kMixed && !kAligned) {
      fetch_.start(address);
    } else if constexpr (kMixed && kBytes > 0) {
      if (kBytes > 1 && element_bytes < kBytes)
        return start_narrow<kBytes / 2>(address, element_bytes);
      fetch_.template start_part<kPackSize<T> * kBytes>(address);
    }
  }

  Fetch<Unit, kAligned> fetch_;
  A broadcast_{};
  bool has_result_dtype_ = true;
};

}  // namespace cudacourse::kernels::elementwise
