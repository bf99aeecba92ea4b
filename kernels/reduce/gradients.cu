// The kernels of the reductions that serve gradients.
#include "kernels/reduce/engine.cuh"
#include "kernels/reduce/gradients.h"

namespace cudacourse::kernels::reduce {

template struct GpuReduction<TiedMinMax<float>>;
template struct GpuReduction<TiedMinMax<double>>;
template struct GpuReduction<ChainSum<float>>;
template struct GpuReduction<ChainSum<double>>;

}  // namespace cudacourse::kernels::reduce
