// The ATen operators that cudacourse::Accelerate overrides.
#pragma once

#include <ATen/core/stack.h>

#include <span>

namespace cudacourse::ops {

// Which sizes an override takes, of the calls whose meaning it shares with torch.
enum class Sizes : uint8_t { kWhereFaster, kAll };

struct Override {
  const char* name = nullptr;
  const char* overload = nullptr;
  // Replaces the arguments on the stack by the results, or returns false and leaves them.
  bool (*attempt)(Sizes, torch::jit::Stack&) = nullptr;
  // Torch composes it of other operators above autograd, so a call never reaches a device's kernel.
  bool is_composite = false;
};

std::span<const Override> overrides();

}  // namespace cudacourse::ops
