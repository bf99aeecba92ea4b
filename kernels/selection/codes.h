// Turns the elements of a line into unsigned integers that are in the order of a stable sort.
//
// An element's key follows its value: -0 has the key of 0, and every NaN the last key of all. Its
// code has that key in the upper half, and its index at the start of the lower. So no two codes are
// equal, and nothing else here has to think of ties, signs or dtypes. For int16 in a line of 16:
//
//   -1 at index 5: 7FFF 5000      0 at index 2: 8000 2000      0 at index 3: 8000 3000
#pragma once

#include <bit>

#include "kernels/common/dtype.h"
#include "kernels/common/unit.h"

namespace cudacourse::kernels::selection {

using WideCode = __uint128_t;

// What holds a key, an index or a number of elements.
template <class Code>
using Count = std::conditional_t<sizeof(Code) <= 8, uint32_t, uint64_t>;

template <class Code>
constexpr int kHalfBits = 4 * sizeof(Code);

template <class Code>
CUDACOURSE_HOST_DEVICE Count<Code> key_of(Code code) {
  return static_cast<Count<Code>>(code >> kHalfBits<Code>);
}

template <class Code>
CUDACOURSE_HOST_DEVICE int width_of(Code code) {
  if constexpr (sizeof(Code) > 8) {
    if (code >> 64 != 0) return 64 + width_of(static_cast<uint64_t>(code >> 64));
  }
#ifdef __CUDA_ARCH__
  return 64 - __clzll(static_cast<int64_t>(code));
#else
  return std::bit_width(static_cast<uint64_t>(code));
#endif
}

// `Stored` is the unsigned integer of an element's size. One formula serves all dtypes of a size.
struct Coding {
  template <class Stored>
  using Key = std::conditional_t<sizeof(Stored) == 8, uint64_t, uint32_t>;

  Coding() = default;
  Coding(DType dtype, int64_t length, bool descends)
      : key_bits(8 * static_cast<int>(size_of(dtype))),
        index_bits(width_of<uint64_t>((length - 1) | 1)),
        index_unit(uint64_t{1} << (64 - index_bits)) {
    const uint64_t all = ~uint64_t{0} >> (64 - key_bits);
    const bool is_unsigned =
        dtype == DType::kBool || dtype == DType::kUInt8 || dtype == DType::kUInt16;
    flip = (is_unsigned ? 0 : all / 2 + 1) ^ (descends ? all : 0);
    magnitude = greatest = beyond = is_float(dtype) ? all / 2 : all;
    if (dtype == DType::kBool) greatest = 0, beyond = 1;
    if (dtype == DType::kFloat16) greatest = 0x7C00;
    if (dtype == DType::kBFloat16) greatest = 0x7F80;
    if (dtype == DType::kFloat32) greatest = 0x7F800000, inverted = 0x7FFFFFFF;
    if (dtype == DType::kFloat64) greatest = 0x7FF0000000000000;
  }

  template <class Stored>
  CUDACOURSE_HOST_DEVICE Key<Stored> key(Stored element) const {
    using K = Key<Stored>;
    const K size = element & static_cast<K>(magnitude);
    [[maybe_unused]] const bool is_beyond = size > static_cast<K>(greatest);
    if constexpr (sizeof(Stored) == 4) {
      // A negative float has its magnitude inverted. On a GPU, adding 0 gives the one zero and NaN.
#ifdef __CUDA_ARCH__
      const K plain = inverted != 0 ? __float_as_uint(__uint_as_float(element) + 0.0F) : element;
#else
      const K plain = is_beyond ? static_cast<K>(beyond) : size == 0 ? 0 : element;
#endif
      return plain ^ (static_cast<K>(static_cast<int32_t>(plain) >> 31) & inverted) ^
             static_cast<K>(flip);
    } else {
      const K number = is_beyond ? static_cast<K>(beyond) : size == element ? size : -size;
      return static_cast<Stored>(number) ^ static_cast<K>(flip);
    }
  }

  // The last bits of a code, which are 0.
  template <class Code>
  CUDACOURSE_HOST_DEVICE int spare_bits() const {
    return kHalfBits<Code> - index_bits;
  }

  // At `index + further`. The elements of a pack then share a product.
  template <class Code>
  CUDACOURSE_HOST_DEVICE Code code(Count<Code> key, Count<Code> index, int further = 0) const {
    const auto unit = static_cast<Count<Code>>(index_unit >> (64 - kHalfBits<Code>));
    const Code low = index * unit + further * unit;
    return Code{key} << kHalfBits<Code> | (low & ((Code{1} << kHalfBits<Code>)-1));
  }

  template <class Code>
  CUDACOURSE_HOST_DEVICE Count<Code> index_of(Code code) const {
    return static_cast<Count<Code>>(code & ((Code{1} << kHalfBits<Code>)-1)) >> spare_bits<Code>();
  }

  // For floats: the bits of one that has this key.
  template <class Stored>
  CUDACOURSE_HOST_DEVICE Stored float_of(Key<Stored> key) const {
    using K = Key<Stored>;
    constexpr K kSign = K{1} << (8 * sizeof(Stored) - 1);
    const K number = key ^ static_cast<K>(flip);
    return static_cast<Stored>(number >= kSign ? kSign - number - (sizeof(Stored) == 4) : number);
  }

  // In ascending order, a greater key is that of NaN.
  template <class Stored>
  CUDACOURSE_HOST_DEVICE Key<Stored> last_number() const {
    const bool has_nan = greatest < magnitude && greatest > 0;
    return static_cast<Key<Stored>>(has_nan ? (beyond ^ flip) - 1 : ~uint64_t{0});
  }

  // Of the narrowest code that holds them, and whose Count holds the length.
  int code_bytes() const {
    if (key_bits == 16 && index_bits <= 16) return 4;
    return key_bits < 64 && index_bits < 32 ? 8 : 16;
  }

  // Calls `f.operator()<Stored, Code>()` with those types.
  template <class F>
  auto with_types(const F& f) const {
    const auto with_code = [&]<class Stored>() {
      if constexpr (sizeof(Stored) == 2) {
        if (code_bytes() == 4) return f.template operator()<Stored, uint32_t>();
      }
      if constexpr (sizeof(Stored) < 8) {
        if (code_bytes() == 8) return f.template operator()<Stored, uint64_t>();
      }
      return f.template operator()<Stored, WideCode>();
    };
    return with_unsigned(key_bits / 8, with_code);
  }

  int key_bits = 0;
  int index_bits = 0;
  uint64_t index_unit = 0;  // an index of 1, at the start of 64 bits
  uint64_t magnitude = 0;   // all bits but a float's sign
  uint64_t greatest = 0;    // a magnitude past this is NaN, or true,
  uint64_t beyond = 0;      // and is replaced by this
  uint64_t flip = 0;
  uint32_t inverted = 0;  // the bits that a sign inverts
};

}  // namespace cudacourse::kernels::selection
