// The kernels of var_mean and logsumexp, with and without what their gradients need.
#include "kernels/reduce/engine.cuh"

namespace cudacourse::kernels::reduce {

template struct GpuReduction<Moments<float>>;
template struct GpuReduction<Moments<double>>;
template struct GpuReduction<LogSumExp<float>>;
template struct GpuReduction<LogSumExp<double>>;
template struct GpuReduction<FirstResults<Moments<float>, 2>>;
template struct GpuReduction<FirstResults<Moments<double>, 2>>;
template struct GpuReduction<FirstResults<LogSumExp<float>, 1>>;
template struct GpuReduction<FirstResults<LogSumExp<double>, 1>>;

}  // namespace cudacourse::kernels::reduce
