// Affine resampling by the texture unit's own filter, for float16 and float32.
#pragma once

#include <cstddef>

#include "kernels/image/warp.h"

namespace cudacourse::kernels::image {

// An image's channels lie below one another in one texture, whose height is limited.
constexpr int64_t kMostTextureSide = 32768;

// Zero if the texture unit can read the images where they are.
size_t texture_scratch_bytes(const Images& x);

cudaError_t warp_by_texture(const Warp& w, void* out, void* scratch, cudaStream_t stream);

// Texture objects whose kernel may still be running. Each call destroys those that are done.
int64_t live_textures();

}  // namespace cudacourse::kernels::image
