// The sweep kernels that compute in float64 and skip zero weights. Each type has a file, so that
// they compile side by side.
#include "kernels/stencil/sweep.cuh"

namespace cudacourse::kernels::stencil {

template cudaError_t launch_sweep<double, MaybeZero<double>>(const Stencil&, Pattern, const Launch&,
                                                             cudaStream_t);

}  // namespace cudacourse::kernels::stencil
