// Whether a write to one CPU tensor can change another. Storages cannot tell: two tensors of one
// array have a storage each, and two memory maps of one file have even their own addresses.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace cudacourse::ops {

enum class Overlap : uint8_t { kNone, kSameElements, kOther };

Overlap overlap(const at::Tensor& written, const at::Tensor& other);

// Whether two of its elements may be the same memory, as in an expanded tensor.
bool overlaps_itself(const at::Tensor& tensor);

}  // namespace cudacourse::ops
