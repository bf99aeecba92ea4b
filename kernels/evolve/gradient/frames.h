// Decides what an adjoint is told of each step that it undoes.
#pragma once

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// A tensor with a row for each step.
struct Frame {
  Array array;
  std::vector<int> nodes;  // of the forward program, by channel; -1 for a channel that is not used
};
using Frames = std::vector<Frame>;

// `adjoint` starts with all the nodes of `forward`, and computes what it needs of them itself.
Frames choose_frames(const Program& forward, const Program& adjoint);

// These two add the frames to the arrays of a program that has the forward nodes.
Program storing(Program program, const Frames& frames);
void read_from(const Frames& frames, Program& program);

}  // namespace cudacourse::kernels::evolve
