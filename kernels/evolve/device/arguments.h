// What the host passes to a generated kernel: a Pass, an Operand for each array of the program, and
// then its Numbers. Arrays of three are for z, y and x.
#pragma once

namespace cudacourse::kernels::evolve {

struct Pass {
  long grid[3];
  long domain[3];
  int tiles[3];
  int owned[3];   // the positions of a tile whose results it stores
  int margin[3];  // those that it holds before them
  int steps;
};

struct Operand {
  const void* in = nullptr;  // if it is per step, at the pass's first step
  void* out = nullptr;       // if it is an output, at the next frame
  long frame_stride = 0;     // in elements, between steps or frames
  int first_frame = 0;       // the step of the pass after which that frame is due
  int every = 0;

  // For points, and for values at points. A column is all z at one batch index, y and x.
  const long* keys = nullptr;    // column * domain[z] + z, ascending
  const long* order = nullptr;   // where each of those is in the list
  const long* starts = nullptr;  // where each column starts among them
  long points = 0;
};

union Number64 {
  long integer;
  double real;
  float single;
};

}  // namespace cudacourse::kernels::evolve
