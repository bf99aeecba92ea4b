// Element types: their run-time names, the type each computes in, and the conversions between them.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

CUDACOURSE_HOST_DEVICE constexpr bool is_float(DType dtype) {
  return dtype >= DType::kFloat16;
}

constexpr int64_t size_of(DType dtype) {
  constexpr std::array<int64_t, 11> kSizes = {1, 1, 1, 2, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

// Elements whose type is known at run time.
struct Input {
  const void* data = nullptr;
  DType dtype{};
};

struct Output {
  void* data = nullptr;  // null if it is not wanted
  DType dtype{};
};

// A stored bool. Any non-zero byte is true, which the built-in type does not promise.
enum class Bool : uint8_t {};

template <class T>
constexpr bool kIsFloat = !std::is_integral_v<T> && !std::is_same_v<T, Bool>;

// The type that arithmetic on T is done in.
template <class T>
using Acc =
    std::conditional_t<kIsFloat<T>, std::conditional_t<sizeof(T) == 8, double, float>, int64_t>;

// Calls `f.operator()<A>()` with the Acc of a dtype.
template <class F>
auto with_float_accumulator(DType dtype, F&& f) {
  return dtype == DType::kFloat64 ? f.template operator()<double>()
                                  : f.template operator()<float>();
}

template <class F>
auto with_accumulator(DType dtype, F&& f) {
  return is_float(dtype) ? with_float_accumulator(dtype, f) : f.template operator()<int64_t>();
}

template <class To, class From>
CUDACOURSE_HOST_DEVICE To cast(From value) {
  if constexpr (std::is_same_v<From, To> && std::is_aggregate_v<From>) {
    return value;  // not a number, but a kernel's own type
  } else if constexpr (std::is_same_v<From, Bool>) {
    return cast<To>(value != Bool{} ? 1 : 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

// Turns a DType into a call of `f.operator()<T>()`. CUDA and LibTorch each bring their own 16-bit
// floats, so the GPU and the CPU each have their own table.
template <class Float16, class BFloat16>
struct TypeTable {
  CUDACOURSE_NO_EXEC_CHECK
  template <class F>
  static CUDACOURSE_HOST_DEVICE auto floats(DType dtype, F&& f) {
    switch (dtype) {
      case DType::kFloat16:
        return f.template operator()<Float16>();
      case DType::kBFloat16:
        return f.template operator()<BFloat16>();
      case DType::kFloat32:
        return f.template operator()<float>();
      default:
        return f.template operator()<double>();
    }
  }

  CUDACOURSE_NO_EXEC_CHECK
  template <class F>
  static CUDACOURSE_HOST_DEVICE auto integers(DType dtype, F&& f) {
    switch (dtype) {
      case DType::kBool:
        return f.template operator()<Bool>();
      case DType::kUInt8:
        return f.template operator()<uint8_t>();
      case DType::kInt8:
        return f.template operator()<int8_t>();
      case DType::kUInt16:
        return f.template operator()<uint16_t>();
      case DType::kInt16:
        return f.template operator()<int16_t>();
      case DType::kInt32:
        return f.template operator()<int32_t>();
      default:
        return f.template operator()<int64_t>();
    }
  }

  template <class F>
  static CUDACOURSE_HOST_DEVICE auto all(DType dtype, F&& f) {
    return is_float(dtype) ? floats(dtype, f) : integers(dtype, f);
  }

  // Element access for the paths that learn the stored type at run time.
  template <class To>
  static CUDACOURSE_HOST_DEVICE To load(const void* data, DType dtype, int64_t index) {
    return all(dtype, [&]<class T>() { return cast<To>(static_cast<const T*>(data)[index]); });
  }

  template <class From>
  static CUDACOURSE_HOST_DEVICE void store(void* data, DType dtype, int64_t index, From value) {
    all(dtype, [&]<class T>() { static_cast<T*>(data)[index] = cast<T>(value); });
  }
};

}  // namespace cudacourse::kernels
