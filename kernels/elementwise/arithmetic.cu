// Copies, sums and products, with the kernels of map.cuh.
#include "kernels/elementwise/map.cuh"

namespace cudacourse::kernels::elementwise {

template struct GpuMap<Copy>;
template struct GpuMap<Add>;
template struct GpuMap<Mul>;
template struct GpuMap<Axpby>;
template struct GpuMap<AxpbyOfTensors>;
template struct GpuMap<ChainRule>;
template struct GpuMap<Muladd>;

}  // namespace cudacourse::kernels::elementwise
