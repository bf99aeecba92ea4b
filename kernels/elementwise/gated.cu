// An activation times a value, and its two gradients, with the kernels of map.cuh.
#include "kernels/elementwise/activations.h"
#include "kernels/elementwise/map.cuh"

namespace cudacourse::kernels::elementwise {

template struct GpuMap<Gated>;
template struct GpuMap<GatedBackward>;

}  // namespace cudacourse::kernels::elementwise
