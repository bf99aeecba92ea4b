// The sweep kernels that compute in float32 and skip zero weights. Each type has a file, so that
// they compile side by side.
#include "kernels/stencil/sweep.cuh"

namespace cudacourse::kernels::stencil {

template cudaError_t launch_sweep<float, MaybeZero<float>>(const Stencil&, Pattern, const Launch&,
                                                           cudaStream_t);

}  // namespace cudacourse::kernels::stencil
