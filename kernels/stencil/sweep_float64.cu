// The sweep kernels that compute in float64. Each type has a file, so that they compile side by
// side.
#include "kernels/stencil/sweep.cuh"

namespace cudacourse::kernels::stencil {

template cudaError_t launch_sweep<double, double>(const Stencil&, Pattern, const Launch&,
                                                  cudaStream_t);

}  // namespace cudacourse::kernels::stencil
