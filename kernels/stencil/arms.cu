// Adds the folds (stencil.h) of one step of a star to a pass that left them out.
//
// A star's arms are its taps along each axis. For an output beyond the end of an axis, only one arm
// still reaches into the grid. So a fold needs just the first few cells of its own line, and a
// thread takes both ends of one line. With 3 taps and "reflect", the output at -1 is weights[2] *
// in[0], and is added to out[1]. The limit is memory, which moves a whole sector for each end of a
// row.
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/point.h"
#include "kernels/stencil/step/windows.cuh"

namespace cudacourse::kernels::stencil {
namespace {

// A line of a tensor, from one of its ends.
template <class T>
struct Inwards {
  T* end;
  int64_t step;

  __device__ T& operator[](int64_t i) const { return end[i * step]; }
  __device__ Inwards from_other_end(int64_t length) const { return {&(*this)[length - 1], -step}; }
};

// `arm` starts at the centre of the window.
template <class A>
__device__ void fold_end(const Axis& axis, Inwards<const A> arm, Inwards<const A> in,
                         Inwards<A> out) {
  const int radius = axis.radius();
  A cells[kLargestRadius];
#pragma unroll
  for (int i = 0; i < kLargestRadius; ++i) cells[i] = i < radius && i < axis.in ? in[i] : 0;
  for (int beyond = 1; beyond <= radius; ++beyond) {
    A sum = 0;
#pragma unroll
    for (int i = 0; i < kLargestRadius; ++i) {
      if (beyond + i <= radius) sum = multiply_add(MaybeZero<A>{arm[beyond + i]}, cells[i], sum);
    }
    out[mirrored(beyond, axis.in, axis.boundary)] += sum;
  }
}

// `across` numbers the lines that start side by side: the points of the axes after `a`.
template <class A>
__global__ void fold_arms(const __grid_constant__ Stencil s, Sites outputs, int a, Divider across,
                          int64_t lines, const __grid_constant__ HostWeights<A> weights) {
  int64_t first = global_thread();
  if (first >= lines) return;
  const Axis& axis = s.axes[a];
  const int64_t beside = across.divmod(first);
  first = first * axis.out * across.divisor() + beside;

  const Field& input = s.fields[Stencil::kInput];
  const Site site = outputs.at(s, first);
  const Inwards<const A> in{
      static_cast<const A*>(input.data) + site.grid[Stencil::kInput] + input.offset(site.point),
      input.strides[a]};
  const int64_t at = outputs.offset(s, first);
  const Inwards<A> out{static_cast<A*>(s.out) + at,
                       outputs.offset(s, first + across.divisor()) - at};
  const A* centre = weights.arm(a) + axis.radius();
  fold_end<A>(axis, {centre, 1}, in, out);
  fold_end<A>(axis, {centre, -1}, in.from_other_end(axis.in), out.from_other_end(axis.out));
}

}  // namespace

cudaError_t launch_arms(const Stencil& s, Pattern pattern, int a, cudaStream_t stream) {
  int64_t across = 1;
  for (int later = a + 1; later <= kX; ++later) across *= s.axes[later].out;
  const int64_t lines = count_lines(s, a);
  return with_float_type(s, [&]<class A>() {
    return launch(fold_arms<A>, thread_for_each(lines), stream, s, Sites(s, &Axis::out), a,
                  Divider(across), lines, HostWeights<A>(s, pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
