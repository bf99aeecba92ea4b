// The kernels of sum, mean and dot.
#include "kernels/reduce/engine.cuh"

namespace cudacourse::kernels::reduce {

template struct GpuReduction<Summation<bool>>;
template struct GpuReduction<Summation<int64_t>>;
template struct GpuReduction<Summation<float>>;
template struct GpuReduction<Summation<double>>;
template struct GpuReduction<Mean<float>>;
template struct GpuReduction<Mean<double>>;
template struct GpuReduction<DotProduct<float>>;
template struct GpuReduction<DotProduct<double>>;

}  // namespace cudacourse::kernels::reduce
