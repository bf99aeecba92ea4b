// The sweep kernels of integer box sums.
#include "kernels/stencil/sweep.cuh"

namespace cudacourse::kernels::stencil {

template cudaError_t launch_sweep<int32_t, int32_t>(const Stencil&, Pattern, const Launch&,
                                                    cudaStream_t);
template cudaError_t launch_sweep<int64_t, int64_t>(const Stencil&, Pattern, const Launch&,
                                                    cudaStream_t);

}  // namespace cudacourse::kernels::stencil
