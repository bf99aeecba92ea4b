// What an operator needs to know of the program around it.
#pragma once

#include <c10/core/Device.h>

namespace cudacourse::ops {

// Whether a CUDA graph is capturing that device's current stream.
bool is_capturing(c10::Device device);

// Long loops call this, so that Ctrl-C stops them: it may throw Python's KeyboardInterrupt. It does
// nothing in a program that has not imported the Python package.
void allow_interrupt();

}  // namespace cudacourse::ops
