// Stencil kernels for windows too large for shared memory.
//
// A thread computes one point straight from global memory, with the functions of step/point.h, and
// the caches supply the reuse between neighbours. Index arithmetic for each tap is the limit.
#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/point.h"

namespace cudacourse::kernels::stencil {
namespace {

constexpr int kThreads = 256;

template <class A>
__global__ void __launch_bounds__(kThreads)
    correlate_points(const __grid_constant__ Stencil s, Sites outputs) {
  using At = Pointwise<Types, A>;
  if (global_thread() >= outputs.count()) return;
  const Site site = outputs.at(s, global_thread());
  Types::store(s.out, s.out_dtype, outputs.offset(s, global_thread()),
               At::finish(s, site, At::correlate(s, site)));
}

// A block sums one tap over one chunk. The taps of a chunk run side by side and share it in L2.
template <class A>
__global__ void __launch_bounds__(kThreads)
    weight_gradient_points(const __grid_constant__ Stencil s, Sites outputs, Sites window,
                           int64_t chunk_length) {
  const Point tap = window.at(s, blockIdx.x % s.taps()).point;
  const int64_t first = blockIdx.x / s.taps() * chunk_length;
  const int64_t end = least(first + chunk_length, outputs.count());
  A sum = 0;
  for (int64_t i = first + threadIdx.x; i < end; i += kThreads) {
    sum += Pointwise<Types, A>::weight_gradient(s, outputs.at(s, i), tap);
  }
  sum = block_reduce(sum, Sum<A>{}, kThreads);
  if (threadIdx.x == 0) static_cast<A*>(s.out)[blockIdx.x] = sum;
}

// One block. Usually every weight is finite, and it returns at once.
template <class A>
__global__ void clear_weights(const __grid_constant__ Stencil s, Sites inputs, A* weights) {
  bool finite = true;
  for (int64_t i = threadIdx.x; i < s.weights.count; i += blockDim.x)
    finite &= is_finite(weights[i]);
  if (__syncthreads_and(finite)) return;
  for (int64_t i = threadIdx.x; i - threadIdx.x < inputs.count(); i += blockDim.x) {
    if (__syncthreads_or(i < inputs.count() && Pointwise<Types, A>::spreads(s, inputs.at(s, i))))
      return;
  }
  for (int64_t i = threadIdx.x; i < s.weights.count; i += blockDim.x) weights[i] = 0;
}

}  // namespace

cudaError_t launch_points(const Stencil& s, cudaStream_t stream) {
  const Sites outputs(s, &Axis::out);
  return with_float_type(s, [&]<class A>() {
    return launch(correlate_points<A>, {ceil_div(outputs.count(), kThreads), kThreads}, stream, s,
                  outputs);
  });
}

cudaError_t launch_weight_gradient_points(const Stencil& s, int64_t chunks, cudaStream_t stream) {
  const Sites outputs(s, &Axis::out);
  return launch(
      s.compute == DType::kFloat32 ? weight_gradient_points<float> : weight_gradient_points<double>,
      {chunks * s.taps(), kThreads}, stream, s, outputs, Sites(s, &Axis::window),
      ceil_div(outputs.count(), chunks));
}

cudaError_t clear_unused_weights(const Stencil& s, cudaStream_t stream) {
  return with_float_type(s, [&]<class A>() {
    return launch(clear_weights<A>, {1, 1024}, stream, s, Sites(s, &Axis::in),
                  static_cast<A*>(const_cast<void*>(s.weights.data)));
  });
}

}  // namespace cudacourse::kernels::stencil
