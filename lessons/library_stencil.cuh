// The library's stencil on a dense float32 grid, for the lessons that end in it.
#pragma once

#include "kernels/stencil/launchers.h"
#include "lesson.cuh"

inline library::stencil::Axis centred_axis(int size, int window, library::Boundary boundary) {
  return {size, size, window, window / 2, boundary};
}

// A rung that takes `steps` from `x`, at most `depth` in each `pass(from, to, steps)`. The passes
// alternate between two arrays, so that the last writes the ladder's.
inline void climb_in_passes(const Ladder<float>& ladder, const std::string& name, const float* x,
                            int steps, int depth,
                            const std::function<void(const float*, float*, int)>& pass,
                            double tolerance) {
  const DeviceArray<float> spare(steps > depth ? ladder.out.bytes() / sizeof(float) : 0);
  const auto run = [&] {
    const float* from = x;
    for (int left = steps; left > 0; left -= depth) {
      float* to = library::ceil_div(left, depth) % 2 == 1 ? ladder.out.data() : spare.data();
      pass(std::exchange(from, to), to, std::min(left, depth));
    }
  };
  ladder.climb(name, run, {.tolerance = tolerance});
}

inline void climb_library_stencil(const Ladder<float>& ladder, const float* x,
                                  const std::vector<float>& weights, library::stencil::Axis down,
                                  library::stencil::Axis across, int steps = 1,
                                  double tolerance = 0) {
  library::stencil::Stencil s;
  library::stencil::Field& input = s.fields[library::stencil::Stencil::kInput];
  s.axes = {library::stencil::Axis{}, down, across};
  s.out_dtype = s.compute = library::DType::kFloat32;
  input = {x, s.compute, {0, down.in > 1 ? across.in : 0, 1}};
  s.out_pitch = across.out;
  s.steps = steps;
  s.weights = {weights.data(), std::ssize(weights), /*on_host=*/true};
  const library::stencil::Schedule schedule =
      library::stencil::schedule(s, library::current_card());
  const DeviceArray<float> uploaded(weights);
  if (schedule.needs_upload) s.weights = {uploaded.data(), s.weights.count, /*on_host=*/false};
  const auto pass = [&](const float* from, float* to, int now) {
    input.data = from;
    s.out = to;
    s.steps = now;
    check(library::stencil::correlate(s, schedule, nullptr));
  };
  climb_in_passes(ladder, "cudacourse", x, steps, schedule.depth, pass, tolerance);
}
