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

// The compiler still knows that this one points to global memory.
template <class T>
__device__ T* opaque_global(T* pointer) {
  pointer = opaque(pointer);
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

__device__ inline uint32_t opaque(uint32_t bits) {
  asm volatile("" : "+r"(bits));
  return bits;
}

// Likewise for `shared + index`, which then takes one register.
template <class T>
__device__ T* opaque_shared(T* shared, unsigned index) {
  const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  return static_cast<T*>(__cvta_shared_to_generic(opaque(start + index * uint32_t{sizeof(T)})));
}

}  // namespace cudacourse::kernels
