// The kernels of the reductions' gradients.
#include "kernels/spread/engine.cuh"

namespace cudacourse::kernels::spread {

template struct GpuSpread<LogSumExpGradient<float>>;
template struct GpuSpread<LogSumExpGradient<double>>;
template struct GpuSpread<ExtremesGradient<float>>;
template struct GpuSpread<ExtremesGradient<double>>;
template struct GpuSpread<MomentsGradient<float>>;
template struct GpuSpread<MomentsGradient<double>>;
template struct GpuSpread<TokenGradient<float>>;
template struct GpuSpread<TokenGradient<double>>;

}  // namespace cudacourse::kernels::spread
