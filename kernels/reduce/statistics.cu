// The kernels of var_mean and logsumexp.
#include "kernels/reduce/engine.cuh"

namespace cudacourse::kernels::reduce {

template struct GpuReduction<Moments<float>>;
template struct GpuReduction<Moments<double>>;
template struct GpuReduction<LogSumExp<float>>;
template struct GpuReduction<LogSumExp<double>>;

}  // namespace cudacourse::kernels::reduce
