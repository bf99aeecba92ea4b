// Loads one input of an elementwise operator, whatever its alignment and dtype.
#pragma once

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
  int64_t last_fetch;  // the last offset at which a shifted pack stays inside the tensor
  int element_bytes;
  bool has_result_dtype;
};

// One input's part of an output pack. With kMixed, its dtype may be a narrower one than T.
template <class T, bool kAligned, bool kMixed>
class PackInput {
 public:
  using A = Acc<T>;

  __device__ void start(const Operand& input, InputPlan plan, bool runs, int64_t offset) {
    is_own_ = !kMixed || plan.has_result_dtype;
    const T* address = static_cast<const T*>(input.data) + offset;
    if (!runs) {
      repeated_ = input.data != nullptr && is_own_ ? cast<A>(*address) : read_other(input, offset);
    } else if (!kMixed || (kAligned && plan.element_bytes == sizeof(T))) {
      running_.start(reinterpret_cast<const Unit*>(address));
    } else {
      start_narrow(static_cast<const uint8_t*>(input.data) + offset * plan.element_bytes,
                   plan.element_bytes);
    }
  }

  __device__ std::array<A, kPackSize<T>> get(const Operand& input, bool runs) const {
    std::array<A, kPackSize<T>> values{};
    const auto bytes = running_.get();
    const auto widen = [&]<class Stored>() {
      if constexpr (sizeof(Stored) <= sizeof(T) && kIsFloat<Stored> <= kIsFloat<T>) {
        const auto pack = same_bits<Pack<Stored>>(bytes);
#pragma unroll
        for (int i = 0; i < kPackSize<T>; ++i) values[i] = cast<A>(pack[i]);
      }
    };
    if (!runs || is_own_) {
      widen.template operator()<T>();
    } else if constexpr (kMixed) {
      Types::all(input.dtype, widen);
    }
#pragma unroll
    for (A& value : values) value = runs ? value : repeated_;
    return values;
  }

 private:
  using Unit = std::conditional_t<kMixed, uint8_t, T>;

  static __device__ A read_other(const Operand& input, int64_t offset) {
    return kMixed ? read<A>(input, offset) : input.constant.as<A>();
  }

  // Aligned, it loads just what it needs. Otherwise it loads a whole pack, and uses the start.
  template <int kBytes = sizeof(T) / 2>
  __device__ void start_narrow(const uint8_t* address, int element_bytes) {
    if constexpr (kMixed && !kAligned) {
      running_.start(address);
    } else if constexpr (kMixed && kBytes > 0) {
      if (kBytes > 1 && element_bytes < kBytes)
        return start_narrow<kBytes / 2>(address, element_bytes);
      running_.template start_part<kPackSize<T> * kBytes>(address);
    }
  }

  Fetch<Unit, kAligned> running_;
  A repeated_{};
  bool is_own_ = true;
};

}  // namespace cudacourse::kernels::elementwise
