// Affine resampling of images whose channels lie side by side, in whole 16-byte packs.
//
// A tap is then a stretch of memory, so it needs no box in shared memory. Two lanes share a pixel.
// They find its taps once, and take its packs in turn, so together they load whole sectors. A warp
// has 16 pixels of a row, so it stores whole sectors of each channel. The rate of L1 is the limit.
//
// For example, with 16 channels of float32, thread 51 has pixel 3 of its block's second row, and
// channels 4 to 7 and then 12 to 15.
#include "kernels/common/pack.cuh"
#include "kernels/image/warp_tile.cuh"

namespace cudacourse::kernels::image {
namespace {

constexpr int kSharers = 2;
constexpr int kWidth = kWarpSize / kSharers;  // of a block's pixels
constexpr int kHeight = 8;

template <class T>
__global__ void __launch_bounds__(kHeight* kWarpSize)
    resample_packs(const __grid_constant__ Warp w, Divider across, Divider down, T* out) {
  using A = Acc<T>;
  int64_t image = blockIdx.x;
  const int64_t x = across.divmod(image) * kWidth + lane_id() % kWidth;
  const int64_t y = down.divmod(image) * kHeight + threadIdx.x / kWarpSize;
  const Affine affine = load_affine(w.matrices, image);
  if (y >= w.size.y || x >= w.size.x) return;

  const Taps<A> taps(w, affine(y, x));
  const A fill = w.fill.as<A>();
  const int64_t first = lane_id() / kWidth * kPackSize<T>, plane = w.size.y * w.size.x;
  out += w.out_offset(image, first, {y, x});
#pragma unroll 1
  for (int64_t c = first; c < w.x.channels; c += kSharers * kPackSize<T>) {
    Fetch<T, true> fetches[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (taps.offset(k) >= 0) fetches[k].start(w.x.at<T>(image, c) + taps.offset(k));
    }
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i, out += plane) {
      Corners<A> corners;
#pragma unroll
      for (int k = 0; k < 4; ++k)
        corners[k] = taps.offset(k) < 0 ? fill : cast<A>(fetches[k].get()[i]);
      *out = cast<T>(blend(corners, taps.fraction()));
    }
    out += (kSharers - 1) * kPackSize<T> * plane;
  }
}

}  // namespace

bool has_packs_of_channels(const Images& x) {
  const int64_t pack = kPackBytes / size_of(x.dtype);
  return x.channel_stride == 1 && x.channels >= kSharers * pack && misalignment(x.data) == 0 &&
         (x.channels | x.image_stride | x.stride.y | x.stride.x) % pack == 0;
}

cudaError_t warp_packs(const Warp& w, void* out, cudaStream_t stream) {
  const int64_t across = ceil_div(w.size.x, kWidth), down = ceil_div(w.size.y, kHeight);
  return Types::floats(w.x.dtype, [&]<class T>() {
    return launch(resample_packs<T>, {w.x.count * down * across, kHeight * kWarpSize}, stream, w,
                  Divider(across), Divider(down), static_cast<T*>(out));
  });
}

}  // namespace cudacourse::kernels::image
