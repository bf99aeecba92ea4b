// Spreads: the problem description and the launcher.
//
// A spread is the way back from a reduction. It works out each element of a line from that element
// and a few numbers for the whole line. The gradient of a reduction is given those numbers. A
// softmax finds them itself, by reducing the line while it holds it on the chip.
#pragma once

#include "kernels/common/layout.h"
#include "kernels/common/stream.h"
#include "kernels/spread/formulas.h"

namespace cudacourse::kernels::spread {

struct Spread {
  // The places in the layout: the two inputs, the output, and then the numbers of each line.
  static constexpr int kOut = 2;
  static constexpr int kGiven = 3;
  static constexpr int kMostGiven = 8;
  using Lines = Layout<kGiven + kMostGiven>;
  using Offsets = Lines::Offsets;

  std::array<Input, 2> in{};
  Output out;
  std::array<Input, kMostGiven> given{};  // one that is null reads as 0
  bool reduces = false;                   // whether the kernel finds them instead

  Lines lines;
  int64_t length = 1;
  std::array<int64_t, kGiven> strides{};  // between the elements of a line
};

// The launcher, for each formula of formulas.h.
template <class Op>
struct GpuSpread {
  // Whether the chip can hold a line, which `reduces` needs.
  static bool holds_lines(const Spread& spread);
  static cudaError_t run(const Spread& spread, const Op& op, cudaStream_t stream);
};

}  // namespace cudacourse::kernels::spread
