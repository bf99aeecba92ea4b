// The programs that a gradient takes. They are programs like any other, so their steps fuse too.
//
// The adjoint undoes a step: it reads the state from before that step, as a per-step tensor, and
// its own state is the gradients. A shift becomes the opposite shift, so it gathers and needs no
// atomics. For the wave `new = 2u - before + c2 * laplacian(u)`, with U, B and C for the gradients:
//
//   U = 2U + laplacian(c2 * U) + B      B = -U      C = C + U * laplacian(u)
//
// A tensor that lacks an axis, such as a coefficient or a clock, has a gradient for each position
// all the same. Those are summed once, at the end, which is right because an adjoint is linear.
#pragma once

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// A bit for each array of a parsed program.
using ArraySet = uint64_t;
constexpr bool contains(ArraySet set, size_t array) {
  return (set >> array & 1) != 0;
}

struct Adjoint {
  // It starts with the forward program's arrays. States and outputs have become per-step tensors,
  // of the states before each step and of the outputs' gradients. The latter have every axis.
  Program program;
  std::vector<int> gradients;  // by forward array: the state or output that has its own, or -1
  ArraySet follows = 0;        // the states and outputs that depend on what is wanted
  ArraySet recalled = 0;       // the states that it reads
};

// For the gradients of the `wanted` inputs, given those of the states and of the `seeded` outputs.
// The program must have kept its surrogates. Throws TooLarge.
Adjoint differentiate(const Program& forward, ArraySet wanted, ArraySet seeded);

// The forward program, with a further output for each `recalled` state, from before the step. It
// rounds half states at every step, so its bits are the same wherever a run is cut.
Program replay(const Program& forward, bool has_outputs, ArraySet recalled);

}  // namespace cudacourse::kernels::evolve
