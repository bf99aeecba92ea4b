// Hides how a value was worked out. The compiler then keeps it in a register: it can neither work
// it out again at each use, nor reason from it.
#pragma once

#include <cstdint>

namespace cudacourse::kernels {

template <class T>
__device__ T* opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

__device__ inline uint32_t opaque(uint32_t bits) {
  asm volatile("" : "+r"(bits));
  return bits;
}

}  // namespace cudacourse::kernels
