// The kernels of amin, amax, aminmax, argmin and argmax.
#include "kernels/reduce/engine.cuh"

namespace cudacourse::kernels::reduce {

template struct GpuReduction<MinMax<int64_t>>;
template struct GpuReduction<MinMax<float>>;
template struct GpuReduction<MinMax<double>>;
template struct GpuReduction<ArgMax<int64_t>>;
template struct GpuReduction<ArgMax<float>>;
template struct GpuReduction<ArgMax<double>>;

}  // namespace cudacourse::kernels::reduce
