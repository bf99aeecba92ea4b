// For kernels that never compute with a value, a size in bytes stands for the dtype.
#pragma once

#include <array>
#include <cstdint>

namespace cudacourse::kernels {

// Calls `f.operator()<T>()` with the unsigned integer of that size: 1, 2, 4 or 8 bytes.
template <class F>
auto with_unsigned(int64_t bytes, F&& f) {
  switch (bytes) {
    case 1:
      return f.template operator()<uint8_t>();
    case 2:
      return f.template operator()<uint16_t>();
    case 4:
      return f.template operator()<uint32_t>();
    default:
      return f.template operator()<uint64_t>();
  }
}

using SixteenBytes = std::array<uint64_t, 2>;

// The same, and for 16 bytes too.
template <class F>
auto with_element(int64_t bytes, F&& f) {
  if (bytes == sizeof(SixteenBytes)) return f.template operator()<SixteenBytes>();
  return with_unsigned(bytes, f);
}

}  // namespace cudacourse::kernels
