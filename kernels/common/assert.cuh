// Keeps `assert` in release builds. It is how a kernel refuses input that the host cannot see
// without waiting: the launch stops, the driver prints the condition, and torch raises at its next
// wait. Include this after any standard header.
#pragma once

#undef NDEBUG
#include <cassert>
