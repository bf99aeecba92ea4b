// The programs that a gradient takes. They are programs like any other, so their steps fuse too.
//
// The adjoint undoes a step: it reads frames of that step's values, as per-step tensors, and its
// own state is the gradients. A shift becomes the opposite shift, so it gathers and needs no
// atomics. For the wave `new = 2u - before + c2 * laplacian(u)`, with U, B and C for the gradients:
//
//   U = 2U + laplacian(c2 * U) + B      B = -U      C = C + U * laplacian(u)
//
// Here the frames hold laplacian(u). Where such values would take more memory than the states that
// they follow from, the frames hold those states, and the adjoint computes the rest again.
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
  // It starts with the forward program's arrays, and then the frames. Outputs have become per-step
  // tensors of their gradients, with every axis.
  Program program;
  // The forward program, with the frames as further outputs. It rounds half states at every step,
  // so its bits are the same wherever a run is cut.
  Program replay;
  std::vector<int> gradients;  // by forward array: the state or output that has its own, or -1
  ArraySet follows = 0;        // the states and outputs that depend on what is wanted
};

// For the gradients of the `wanted` inputs, given those of the states and of the `seeded` outputs.
// The program must have kept its surrogates. The frames do not depend on `seeded`. Throws TooLarge.
Adjoint differentiate(const Program& forward, ArraySet wanted, ArraySet seeded);

// The program, but of its outputs it computes only those.
Program with_outputs(Program program, ArraySet outputs);

}  // namespace cudacourse::kernels::evolve
