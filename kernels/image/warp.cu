// Affine resampling, with no sampling grid in memory.
//
// The taps of a 32 x 32 tile of the output lie in a box of the input. A block copies that box to
// shared memory, for up to three channels, and applies the boundary as it does so. A pixel is then
// four reads of shared memory, where a slanted row of taps costs less than in L1. The rate of those
// accesses is the limit. A tile whose box is too large, as when an image shrinks, reads its taps
// from global memory. One that lies wholly beyond a constant end reads nothing.
//
// For example, if output (x, y) comes from (x + 10.25, y + 20.5), the first tile's box is 33 x 33
// and starts at (10, 20). Thread 37 fills the cells in columns 5, 21 and 37 of rows 2, 18 and 34.
// Then it computes column 5 of output rows 1, 9, 17 and 25. The first of those blends the box's
// columns 5 and 6 of rows 1 and 2.
#include <cuda_pipeline.h>

#include "kernels/common/opaque.cuh"
#include "kernels/image/warp_tile.cuh"

namespace cudacourse::kernels::image {
namespace {

struct BoxTuning {
  static constexpr int kLanes = 16;              // while it copies, the block is kLanes x kLanes
  static constexpr int kCells = 3;               // along each axis, for each thread
  static constexpr int kSide = kLanes * kCells;  // holds a tile at any angle
  static constexpr int kChannels = 3;            // for each block
  static constexpr int kResidentBlocks = 5;
};

// An odd pitch spreads a slanted row of taps over the banks.
constexpr int kPitch = BoxTuning::kSide + 7;
constexpr int kBoxCells = BoxTuning::kSide * kPitch;

using OwnRows = OwnPixels<OutputTiles::kSide>;

// One axis of the box: the positions from a tile's first tap to its last.
struct BoxAxis {
  // Offsets within a plane must be below this, so that a sum with a missing one stays negative.
  static constexpr int kLimit = 1 << 30;

  double first;
  bool fits;
  bool is_beyond;                 // whether all its positions hold the fill value
  int offsets[BoxTuning::kSide];  // -kLimit for the fill value
};

struct Box {
  Affine affine;
  PerAxis<BoxAxis> axes;
};

// The first warps work out the box, one position to a thread. All threads must call this.
__device__ const Box& find_box(const Warp& w, int64_t image, PerAxis<int64_t> corner) {
  __shared__ Box box;
  if (threadIdx.x < 2 * BoxTuning::kSide) {
    const Affine affine = load_affine(w.matrices, image);
    const bool down = threadIdx.x < BoxTuning::kSide;
    const auto own = [down](const auto& both) { return down ? both.y : both.x; };
    // Rounding is monotonic, so the least and greatest coordinates are those of the tile's corners.
    const auto extreme = [&](bool greatest) {
      const auto end = [&](int k) {
        return ((down ? affine.entries[3 + k] : affine.entries[k]) > 0) == greatest
                   ? OutputTiles::kSide - 1.0
                   : 0.0;
      };
      return Split<float>(own(affine(corner.y + end(1), corner.x + end(0))), w.nearest).whole;
    };
    const double first = extreme(false), last = extreme(true) + 1, count = last - first + 1;
    const int cell = threadIdx.x % BoxTuning::kSide;
    const int64_t element =
        cell < count ? taps_at(first + cell, own(w.x.size), own(w.boundary))[0] : kOutside;
    BoxAxis& axis = down ? box.axes.y : box.axes.x;
    axis.offsets[cell] = element < 0 ? -BoxAxis::kLimit : element * own(w.x.stride);
    if (cell == 0) {
      axis.first = first;
      axis.fits = count <= BoxTuning::kSide && fabs(first) < 0x1p52;  // false for NaN
      axis.is_beyond =
          own(w.boundary) == Boundary::kConstant && (last < 0 || first >= own(w.x.size));
    }
    if (threadIdx.x == 0) box.affine = affine;
  }
  __syncthreads();
  return box;
}

// Leaves the box of each channel in shared memory. All threads must call this.
template <class T, class A = Acc<T>>
__device__ const A* copy_box(const Warp& w, const Box& box, Channels channels) {
  constexpr int kLanes = BoxTuning::kLanes, kCells = BoxTuning::kCells;
  const int row = threadIdx.x / kLanes, column = threadIdx.x % kLanes;
  int offsets[kCells * kCells];
#pragma unroll
  for (int n = 0; n < kCells * kCells; ++n) {
    offsets[n] = box.axes.y.offsets[row + n / kCells * kLanes] +
                 box.axes.x.offsets[column + n % kCells * kLanes];
  }
  const A fill = w.fill.as<A>();
  const T* plane = w.x.at<T>(channels.image, channels.first);
  A* cells = dynamic_shared<A>() + row * kPitch + column;
#pragma unroll 1
  for (int c = 0; c < channels.count; ++c) {
#pragma unroll
    for (int n = 0; n < kCells * kCells; ++n) {
      A* cell = cells + (n / kCells * kPitch + n % kCells) * kLanes;
      const T* pixel = plane + opaque(static_cast<uint32_t>(offsets[n]));
      if constexpr (std::is_same_v<T, A>) {
        if (offsets[n] >= 0) __pipeline_memcpy_async(cell, pixel, sizeof(A));
        if (offsets[n] < 0) *cell = fill;
      } else {
        *cell = offsets[n] < 0 ? fill : cast<A>(__ldg(pixel));
      }
    }
    plane = opaque(plane + w.x.channel_stride);
    cells += kBoxCells;
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  return dynamic_shared<A>();
}

template <class T>
__device__ void resample_from_box(const Warp& w, const OwnRows& own, const Box& box,
                                  Channels channels, T* out) {
  using A = Acc<T>;
  const A* cells = copy_box<T>(w, box, channels);
  const int rows = own.first.x < w.size.x ? least(w.size.y - own.first.y, OutputTiles::kSide) : 0;
  const double y = own.first.y, x = own.first.x;
  const int64_t plane = w.size.y * w.size.x;
  out += w.out_offset(channels.image, channels.first, own.first);
#pragma unroll
  for (int down = 0; down < OutputTiles::kSide; down += OutputTiles::kRowsAtOnce) {
    if (down >= rows) break;
    const PerAxis<double> point = box.affine(y + down, x);
    const Split<A> row(point.y, w.nearest), column(point.x, w.nearest);
    const A* taps = cells + static_cast<int>((row.whole - box.axes.y.first) * kPitch +
                                             (column.whole - box.axes.x.first));
#pragma unroll
    for (int c = 0; c < BoxTuning::kChannels; ++c, taps += kBoxCells) {
      if (c == channels.count) break;
      const Corners<A> corners{taps[0], taps[1], taps[kPitch], taps[kPitch + 1]};
      out[c * plane] = cast<T>(blend(corners, {row.fraction, column.fraction}));
    }
    out += OutputTiles::kRowsAtOnce * w.size.x;
  }
}

// Finding a pixel's taps costs more than reading a channel. So on a grid with blocks to spare, one
// takes over the channels of the next few, and those return.
template <class T>
__device__ void resample_directly(const Warp& w, const OwnPixels<16>& own, const Affine& affine,
                                  Channels channels, T* out) {
  constexpr int kChannels = BoxTuning::kChannels, kMerged = 4 * kChannels, kManyBlocks = 4096;
  if (gridDim.x >= kManyBlocks) {
    if (channels.first % kMerged != 0) return;
    channels.count = least(w.x.channels - channels.first, kMerged);
  }
  const int64_t plane = w.size.y * w.size.x;
  own.for_each(w, [&](PerAxis<int64_t> pixel) {
    const Taps<Acc<T>> taps(w, affine(pixel.y, pixel.x));
    const T* from = w.x.at<T>(channels.image, channels.first);
    T* to = out + w.out_offset(channels.image, channels.first, pixel);
#pragma unroll 1
    for (int left = channels.count; left > 0; left -= kChannels) {
      T values[kChannels];
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        values[c] = taps.value(from + min(c, left - 1) * w.x.channel_stride);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        if (c < left) to[c * plane] = values[c];
      }
      from += kChannels * w.x.channel_stride;
      to += kChannels * plane;
    }
  });
}

template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads,
                                  resident_blocks(sizeof(T) == 8 ? 3 : BoxTuning::kResidentBlocks,
                                                  OutputTiles::kThreads))
    resample(const __grid_constant__ Warp w, OutputTiles tiles, ChannelGroups groups,
             bool has_small_planes, T* out) {
  const OwnRows own(tiles, groups.tile());
  const Channels channels = groups.own(w.x, own.image);
  const Box& box = find_box(w, channels.image, own.corner);
  const int64_t plane = w.size.y * w.size.x;
  if (box.axes.y.is_beyond || box.axes.x.is_beyond) {
    return own.for_each(w, [&](PerAxis<int64_t> pixel) {
      T* to = out + w.out_offset(channels.image, channels.first, pixel);
#pragma unroll 1
      for (int c = 0; c < channels.count; ++c) to[c * plane] = cast<T>(w.fill.as<Acc<T>>());
    });
  }
  if (has_small_planes && box.axes.y.fits && box.axes.x.fits)
    return resample_from_box<T>(w, own, box, channels, out);

  resample_directly<T>(w, OwnPixels<16>(tiles, groups.tile()), box.affine, channels, out);
}

}  // namespace

cudaError_t warp(const Warp& w, void* out, cudaStream_t stream) {
  if (has_packs_of_channels(w.x)) return warp_packs(w, out, stream);
  const OutputTiles tiles(w);
  const ChannelGroups groups(w.x, BoxTuning::kChannels);
  const bool has_small_planes = w.x.offset(0, 0, w.x.size) < BoxAxis::kLimit;
  return Types::floats(w.x.dtype, [&]<class T>() {
    Grid grid = tiles.grid(w.x.count * groups.count());
    grid.shared_bytes = least(w.x.channels, BoxTuning::kChannels) * kBoxCells * sizeof(Acc<T>);
    return launch(resample<T>, grid, stream, w, tiles, groups, has_small_planes,
                  static_cast<T*>(out));
  });
}

}  // namespace cudacourse::kernels::image
