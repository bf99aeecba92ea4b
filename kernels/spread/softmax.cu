// The kernels of softmax and log_softmax, and of their gradients.
#include "kernels/spread/engine.cuh"

namespace cudacourse::kernels::spread {

template struct GpuSpread<Softmax<float>>;
template struct GpuSpread<Softmax<double>>;
template struct GpuSpread<SoftmaxGradient<float>>;
template struct GpuSpread<SoftmaxGradient<double>>;

}  // namespace cudacourse::kernels::spread
