// Rewrites a program for the GPU, and joins several of its steps into one.
#pragma once

#include <optional>

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// A step as kernels compute it.
struct Step {
  // Products are fused with sums here, once, so every kernel of a program rounds alike. A state is
  // set to 0 beyond its ends. The `array` of a kNumber or a kInside is its place in `numbers`, or
  // -1 for a number that is written into the code.
  Program program;
  Sizes sizes;
  bool y_is_z = false;           // in both of those, so that a 2D grid can march
  std::vector<int64_t> numbers;  // the bits of the kernel's Number64s
  std::vector<bool> mostly;      // likewise by place: whether a kInside is true on most of its axis
};

Step prepare(const Program& program, const Sizes& sizes, bool y_is_z);

struct Joining {
  int steps = 1;
  // Whether what follows from the constants alone is computed once and kept, or in each step.
  bool keeps_derived = true;
  // For a tile without points, in which every kInside is as it mostly is.
  bool is_inner = false;
};

// A program whose results are the last state, and the outputs of every step. It has no shift of a
// shift, and none along an axis that the operand does not vary along.
Program join(const Step& step, const Joining& joining);

// If a joined program sets a state to an old state as it is, that one. Otherwise -1.
int unchanged_source(const Program& joined, int state);

}  // namespace cudacourse::kernels::evolve
