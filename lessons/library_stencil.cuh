// One step of the library's stencil on a dense float32 grid, for the two lessons that end in it.
#pragma once

#include "kernels/stencil/launchers.h"
#include "lesson.cuh"

inline library::stencil::Axis centred_axis(int size, int window, library::Boundary boundary) {
  return {size, size, window, window / 2, boundary};
}

inline void climb_library_stencil(const Ladder<float>& ladder, const float* x,
                                  const std::vector<float>& weights, library::stencil::Axis down,
                                  library::stencil::Axis across) {
  library::stencil::Stencil s;
  s.axes = {library::stencil::Axis{}, down, across};
  s.out_dtype = s.compute = library::DType::kFloat32;
  s.fields[library::stencil::Stencil::kInput] = {x, s.compute, {0, down.in > 1 ? across.in : 0, 1}};
  s.out = ladder.out.data();
  s.out_pitch = across.out;
  s.weights = {weights.data(), std::ssize(weights), /*on_host=*/true};
  const library::stencil::Schedule schedule =
      library::stencil::schedule(s, library::current_card());
  const DeviceArray<float> uploaded(weights);
  if (schedule.needs_upload) s.weights = {uploaded.data(), s.weights.count, /*on_host=*/false};
  ladder.climb("cudacourse", [&] { check(library::stencil::correlate(s, schedule, nullptr)); });
}
