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

// The channels that a block takes.
struct Channels {
  int64_t image;
  int64_t first;
  int count;
};

// Blocks that run together should share cache lines. So if channels are neighbours in memory, so
// are the blocks that take one tile of them. Otherwise the blocks of one group of planes are.
struct ChannelGroups {
  int size;
  Divider inner;
  Divider outer;

  ChannelGroups(const Images& x, int most) : size(most) {
    (x.channel_stride < x.stride.x ? inner : outer) = Divider(ceil_div(x.channels, size));
  }

  int64_t count() const { return inner.divisor() * outer.divisor(); }

  // This block's tile, among those of all groups in `outer`.
  __device__ int64_t tile() const {
    int64_t block = blockIdx.x;
    inner.divmod(block);
    return block;
  }

  // `image` is that of the tile.
  __device__ Channels own(const Images& x, int64_t image) const {
    const int64_t group = blockIdx.x - tile() * inner.divisor() + outer.divmod(image);
    return {image, group * size, static_cast<int>(least(x.channels - group * size, size))};
  }
};

// This thread's pixels. A warp of threads takes a patch that is kPatch wide and 32 / kPatch high. A
// narrow patch keeps its taps in few lines of L1 at any angle.
template <int kPatch = 8>
struct OwnPixels {
  int64_t image;
  PerAxis<int64_t> corner;  // of the tile
  PerAxis<int64_t> first;
  bool is_square = false;

  __device__ explicit OwnPixels(const OutputTiles& tiles, int64_t tile = blockIdx.x) : image(tile) {
    constexpr int kPatches = OutputTiles::kSide / kPatch;  // side by side
    const int patch = threadIdx.x / kWarpSize;
    corner.x = tiles.across.divmod(image) * OutputTiles::kSide;
    corner.y = tiles.down.divmod(image) * OutputTiles::kSide;
    first.x = corner.x + patch % kPatches * kPatch + lane_id() % kPatch;
    first.y = corner.y + patch / kPatches * kPatches + lane_id() / kPatch;
  }

  // Gives each thread a square of 2 by 2 instead.
  __device__ void keep_lanes_apart() {
    static_assert(kPatch == 8 && OutputTiles::kPixels == 4);
    const int patch = threadIdx.x / kWarpSize;
    first.x = corner.x + 2 * (patch % 2 * kPatch + lane_id() % kPatch);
    first.y = corner.y + 2 * (patch / 2 * (kWarpSize / kPatch) + lane_id() / kPatch);
    is_square = true;
  }

  // Calls visit(pixel) on those that exist.
  template <class Visit>
  __device__ void for_each(const Warp& w, Visit visit) const {
#pragma unroll 1
    for (int k = 0; k < OutputTiles::kPixels; ++k) {
      const PerAxis<int64_t> pixel{first.y + (is_square ? k / 2 : k * OutputTiles::kRowsAtOnce),
                                   first.x + (is_square ? k % 2 : 0)};
      if (pixel.y < w.size.y && pixel.x < w.size.x) visit(pixel);
    }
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

// The kernel of warp_packs.cu, and which images it takes.
bool has_packs_of_channels(const Images& x);
cudaError_t warp_packs(const Warp& w, void* out, cudaStream_t stream);

}  // namespace cudacourse::kernels::image
