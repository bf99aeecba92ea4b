// The names of the boundary modes.
#pragma once

#include <string_view>

#include "kernels/common/boundary.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

using Boundaries = c10::SmallVector<kernels::Boundary, 3>;  // outermost first

// `mode` is one name, or one for each of the axes of `argument`, joined by commas.
Boundaries parse_mode(const Check& check, const char* argument, std::string_view mode, size_t axes);

std::string_view mode_name(kernels::Boundary boundary);

}  // namespace cudacourse::ops
