// How the resampling kernels divide the output. A block takes a tile of one image, with all its
// channels or a few of them.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/layout.h"
#include "kernels/common/types.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/image/taps.h"

namespace cudacourse::kernels::image {

struct OutputTiles {
  static constexpr int kThreads = 256;
  static constexpr int kSide = 32;
  static constexpr int kRowsAtOnce = kThreads / kSide;
  static constexpr int kPixels = kSide / kRowsAtOnce;  // for each thread, below one another

  Divider across;
  Divider down;

  explicit OutputTiles(const Warp& w)
      : across(ceil_div(w.size.x, kSide)), down(ceil_div(w.size.y, kSide)) {}

  int64_t per_image() const { return across.divisor() * down.divisor(); }
  Grid grid(int64_t images) const { return {images * per_image(), kThreads}; }
};

// This thread's pixels. A warp of threads takes a patch that is kPatch wide and 32 / kPatch high. A
// narrow patch keeps its taps in few lines of L1 at any angle.
template <int kPatch = 8>
struct OwnPixels {
  int64_t image = blockIdx.x;
  PerAxis<int64_t> corner;  // of the tile
  PerAxis<int64_t> first;

  __device__ explicit OwnPixels(const OutputTiles& tiles) {
    constexpr int kPatches = OutputTiles::kSide / kPatch;  // side by side
    const int patch = threadIdx.x / kWarpSize;
    corner.x = tiles.across.divmod(image) * OutputTiles::kSide;
    corner.y = tiles.down.divmod(image) * OutputTiles::kSide;
    first.x = corner.x + patch % kPatches * kPatch + lane_id() % kPatch;
    first.y = corner.y + patch / kPatches * kPatches + lane_id() / kPatch;
  }

  // Calls visit(pixel) on those that exist.
  template <class Visit>
  __device__ void for_each(const Warp& w, Visit visit) const {
    if (first.x >= w.size.x) return;
    const auto row = [&](int k) { return first.y + k * OutputTiles::kRowsAtOnce; };
#pragma unroll 1
    for (int k = 0; k < OutputTiles::kPixels && row(k) < w.size.y; ++k) visit({row(k), first.x});
  }
};

// Each lane loads one entry, and shuffles hand them round. All 32 lanes must call this.
__device__ inline Affine load_affine(const Matrices& m, int64_t image) {
  const int entry = lane_id() % Affine::kEntries;
  const auto own = Types::load<double>(m.values.data, m.values.dtype, m.offset(image, entry));
  Affine affine;
#pragma unroll
  for (int k = 0; k < Affine::kEntries; ++k) affine.entries[k] = shuffle_from(own, k);
  return affine;
}

}  // namespace cudacourse::kernels::image
