// The ends of a folded axis under a separable window, after a pass that left the folds out.
//
// A block takes a stretch of one end. Each thread loads one line that runs inwards from it, then
// correlates and folds that. The threads then correlate across the lines, and overwrite the outputs
// that the fold reaches. The work is so small that the latency of those loads is the limit.
#include "kernels/common/types.cuh"
#include "kernels/stencil/point.h"
#include "kernels/stencil/windows.cuh"

namespace cudacourse::kernels {
namespace {

struct EndsTuning {
  static constexpr int kMostThreads = 128;
  static constexpr int kLargestRadius = 15;
};

// How blocks share the two ends of axis `inwards`, which run along the other axis of the window.
struct Stretches {
  int inwards;
  int along;
  int lines;    // of a block, one for each thread
  int outputs;  // that those lines suffice for
  Divider count;

  Stretches(const Stencil& s, int a) : inwards(a), along(a == kX ? kY : kX) {
    const Axis& axis = s.axes[along];
    lines = least(round_up(axis.out + axis.window - 1, kWarpSize), EndsTuning::kMostThreads);
    outputs = lines - axis.window + 1;
    count = Divider(ceil_div(axis.out, outputs));
  }

  int64_t blocks(const Stencil& s) const {
    return s.batch.count * s.axes[kZ].out * 2 * count.divisor();
  }
};

// The window whose first tap lies on cell `first`, where only the cells in [begin, end) count.
template <class A>
__device__ A clipped_window(const A* weights, int taps, const A* cells, int pitch, int first,
                            int begin, int end) {
  A sum = 0;
  for (int i = max(first, begin); i < min(first + taps, end); ++i)
    sum = multiply_add(weights[i - first], cells[i * pitch], sum);
  return sum;
}

template <class A>
__global__ void __launch_bounds__(EndsTuning::kMostThreads)
    fold_ends(const __grid_constant__ Stencil s, Stretches stretches, Divider depth,
              const __grid_constant__ HostWeights<A> host_weights) {
  const Axis &inwards = s.axes[stretches.inwards], &along = s.axes[stretches.along];
  const int radius = inwards.radius(), reach = 2 * radius + 1, lines = stretches.lines;
  A* cells = dynamic_shared<A>();     // [reach][lines]
  A* folded = cells + reach * lines;  // [radius + 1][lines], from the end inwards
  A* weights = folded + (radius + 1) * lines;
  const auto weights_of = [&](int a) { return a == kX ? weights : weights + s.weights.count; };
  host_weights.stage(s, weights);

  int64_t plane = blockIdx.x;
  const int64_t first = stretches.count.peel(plane) * stretches.outputs;
  const bool is_far = plane % 2 != 0;
  plane /= 2;
  int64_t grid = plane;
  const int64_t z = depth.peel(grid);

  const Field& input = s.fields[Stencil::kInput];
  const int64_t line =
      along.resolve(least(first + threadIdx.x, along.out + along.window - 2) - along.origin);
  const int64_t step = input.strides[stretches.inwards];
  const int64_t start = s.batch.offsets(grid)[Stencil::kInput] + z * input.strides[kZ] +
                        line * input.strides[stretches.along] +
                        (is_far ? inwards.in - reach : 0) * step;
  with_stored_type<A>(input.dtype, [&]<class T>() {
    const T* data = static_cast<const T*>(input.data) + start;
#pragma unroll 8
    for (int i = 0; i < reach; ++i)
      cells[i * lines + threadIdx.x] = line == kOutside ? 0 : cast<A>(__ldg(data + i * step));
  });
  __syncthreads();

  for (int inside = radius; inside >= -radius; --inside) {
    const int centre = is_far ? reach - 1 - inside : inside;
    const A sum = clipped_window(weights_of(stretches.inwards), inwards.window, cells + threadIdx.x,
                                 lines, centre - inwards.origin, 0, reach);
    const int image = inside >= 0 ? inside : mirrored(-inside, inwards.in, inwards.boundary);
    A& total = folded[image * lines + threadIdx.x];
    total = inside >= 0 ? sum : total + sum;
  }
  __syncthreads();

  const int64_t position = first + threadIdx.x;
  if (threadIdx.x >= stretches.outputs || position >= along.out) return;
  A* sums = cells + threadIdx.x;
  for (int inside = 0; inside <= radius; ++inside) sums[inside * lines] = 0;
  for_each_image(along, position, [&](int64_t image) {
    for (int inside = 0; inside <= radius; ++inside) {
      sums[inside * lines] += clipped_window(weights_of(stretches.along), along.window,
                                             folded + inside * lines, 1, image - first, 0, lines);
    }
  });
  with_output<A>(s, [&]<class T>(T* out) {
    for (int inside = 0; inside <= radius; ++inside) {
      const int64_t i = is_far ? inwards.out - 1 - inside : inside;
      const int64_t y = stretches.along == kY ? position : i;
      const int64_t x = stretches.along == kY ? i : position;
      out[(plane * s.axes[kY].out + y) * s.out_pitch + x] = cast<T>(sums[inside * lines]);
    }
  });
}

}  // namespace

std::optional<double> ends_clocks(const Stencil& s, int a) {
  const int64_t radius = s.axes[a].radius();
  // On a shorter axis, both ends would reach one output.
  if (s.axes[a].in < 2 * radius + 2) return std::nullopt;
  if (std::max(s.axes[kY].radius(), s.axes[kX].radius()) > EndsTuning::kLargestRadius)
    return std::nullopt;
  const Stretches stretches(s, a);
  const double products = (radius + 1) * (1.5 * s.axes[a].window + s.axes[stretches.along].window);
  const double points = 2 * radius + (a == kX ? kRowEndBytes / cell_bytes(s) : 0);
  return kLaunchClocks + (products / 16 + memory_clocks(s, points)) * stretches.lines *
                             stretches.blocks(s) / device_limits().multiprocessors;
}

cudaError_t launch_ends(const Stencil& s, int a, cudaStream_t stream) {
  const Stretches stretches(s, a);
  return with_float_type(s, [&]<class A>() {
    const HostWeights<A> weights(s, {});
    const size_t cells = (3 * s.axes[a].radius() + 2) * stretches.lines + weights.staged();
    return launch(fold_ends<A>, {stretches.blocks(s), stretches.lines, cells * sizeof(A)}, stream,
                  s, stretches, Divider(s.axes[kZ].out), weights);
  });
}

}  // namespace cudacourse::kernels
