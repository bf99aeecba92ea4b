// What the CPU's stencils and sliding windows share.
#pragma once

#include "kernels/stencil/slide.h"
#include "ops/common/convert.h"

namespace cudacourse::ops {

// Fills `line` with the cells that a row of a window meets, with the boundaries applied. `first` is
// an output plus the tap that meets the first cell, and `start` is where its grid starts.
template <class A>
void load_line(const kernels::stencil::Stencil& s, int64_t start,
               const kernels::stencil::Point& first, int64_t length, A* line) {
  using namespace kernels::stencil;
  const A fill = fill_cell<A>(s);
  const int64_t z = s.axes[kZ].resolve(first[kZ] - s.axes[kZ].origin);
  const int64_t y = s.axes[kY].resolve(first[kY] - s.axes[kY].origin);
  if (z == kernels::kOutside || y == kernels::kOutside) {
    std::fill_n(line, length, fill);
    return;
  }
  const Axis& axis = s.axes[kX];
  const Field& input = s.fields[Stencil::kInput];
  const int64_t step = input.strides[kX], left = first[kX] - axis.origin;
  const int64_t begin = std::clamp<int64_t>(-left, 0, length);
  const int64_t end = std::clamp<int64_t>(axis.in - left, begin, length);
  with_stored_cells<Types, A>(input.dtype, [&]<class T>() {
    const T* row = static_cast<const T*>(input.data) + start + input.offset({z, y, 0});
    const auto beyond = [&](int64_t i) {
      const int64_t x = axis.resolve(left + i);
      return x == kernels::kOutside ? fill : cast<A>(row[x * step]);
    };
    for (int64_t i = 0; i < begin; ++i) line[i] = beyond(i);
    if (begin < end) convert_strided(row + (left + begin) * step, step, end - begin, line + begin);
    for (int64_t i = end; i < length; ++i) line[i] = beyond(i);
  });
}

void slide_on_cpu(const kernels::stencil::Stencil& s, kernels::stencil::Combine combine);

}  // namespace cudacourse::ops
