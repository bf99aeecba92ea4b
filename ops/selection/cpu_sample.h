// Sampling on the CPU.
#pragma once

#include "kernels/selection/sampling.h"

namespace cudacourse::ops {

void sample_on_cpu(const kernels::selection::Sampling& sampling);

}  // namespace cudacourse::ops
