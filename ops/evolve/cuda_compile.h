// From generated source to machine code, through NVRTC and a cache on disk.
#pragma once

#include <string>

namespace cudacourse::ops {

// The cubin for a compute capability such as 90. It needs no GPU.
std::string compile_kernel(const std::string& source, int capability);

}  // namespace cudacourse::ops
