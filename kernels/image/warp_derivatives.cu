// The derivatives of affine resampling. Each thread takes output pixels, as in the forward kernel.
// The gradient of the images is a scatter, which the rate of atomics limits.
#include "kernels/common/block.cuh"
#include "kernels/image/warp_tile.cuh"

namespace cudacourse::kernels::image {
namespace {

template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads)
    write_tangents(const __grid_constant__ Warp w, OutputTiles tiles, Matrices direction, T* out) {
  const OwnPixels<> own(tiles);
  const Affine affine = load_affine(w.matrices, own.image);
  const Affine motion = load_affine(direction, own.image);
  own.for_each(
      w, [&](PerAxis<int64_t> pixel) { write_tangent(w, affine, motion, own.image, pixel, out); });
}

template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads)
    sum_matrix_gradient(const __grid_constant__ Warp w, OutputTiles tiles, Images gradient,
                        Affine* parts) {
  const OwnPixels<> own(tiles);
  const Affine affine = load_affine(w.matrices, own.image);
  Affine sums{};
  own.for_each(w, [&](PerAxis<int64_t> pixel) {
    add_matrix_gradient<T>(w, affine, gradient, own.image, pixel, sums);
  });
  const auto add = [](Affine a, const Affine& b) {
#pragma unroll
    for (int k = 0; k < Affine::kEntries; ++k) a.entries[k] += b.entries[k];
    return a;
  };
  sums = block_reduce(sums, add, OutputTiles::kThreads);
  if (threadIdx.x == 0) parts[blockIdx.x] = sums;
}

constexpr int kSpreadChannels = 4;  // for each block

// With `places`, it lists its terms in `out`. Without, it adds them to it.
template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads)
    spread_to_taps(const __grid_constant__ Warp w, OutputTiles tiles, ChannelGroups groups,
                   Images gradient, int64_t* places, Acc<T>* out) {
  using A = Acc<T>;
  OwnPixels<> own(tiles, groups.tile());
  const Channels channels = groups.own(gradient, own.image);
  const int64_t image = channels.image, first = channels.first;
  const Affine affine = load_affine(w.matrices, image);
  // Atomics on one address take turns. If the image is magnified, neighbours would share their
  // taps.
  const auto& m = affine.entries;
  if (fabs(m[0] * m[4] - m[1] * m[3]) < 0.5) own.keep_lanes_apart();
  own.for_each(w, [&](PerAxis<int64_t> pixel) {
    // The loads come first, since the compiler cannot move one past an atomic.
    T stored[kSpreadChannels];
#pragma unroll
    for (int n = 0; n < kSpreadChannels; ++n)
      stored[n] = *gradient.at<T>(image, first + min(n, channels.count - 1), pixel);
    const Taps<A> taps(w, affine(pixel.y, pixel.x));
#pragma unroll
    for (int n = 0; n < kSpreadChannels && n < channels.count; ++n) {
      const A g = cast<A>(stored[n]);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int64_t place = taps.place(k);
        if (places != nullptr) {
          const int64_t slot = 4 * w.out_offset(image, first + n, pixel) + k;
          places[slot] = place;
          out[slot] = g * taps.weight(k);
        } else if (place >= 0) {
          atomicAdd(out + w.x.offset(image, first + n) + place, g * taps.weight(k));
        }
      }
    }
  });
}

}  // namespace

cudaError_t warp_tangent(const Warp& w, const Matrices& direction, void* out, cudaStream_t stream) {
  const OutputTiles tiles(w);
  return Types::floats(w.x.dtype, [&]<class T>() {
    return launch(write_tangents<T>, tiles.grid(w.x.count), stream, w, tiles, direction,
                  static_cast<T*>(out));
  });
}

int64_t warp_tiles(const Warp& w) {
  return OutputTiles(w).per_image();
}

cudaError_t warp_matrix_gradient(const Warp& w, const Images& gradient, double* parts,
                                 cudaStream_t stream) {
  const OutputTiles tiles(w);
  return Types::floats(w.x.dtype, [&]<class T>() {
    return launch(sum_matrix_gradient<T>, tiles.grid(w.x.count), stream, w, tiles, gradient,
                  reinterpret_cast<Affine*>(parts));
  });
}

cudaError_t list_warp_adjoint(const Warp& w, const Images& gradient, int64_t* places, void* terms,
                              cudaStream_t stream) {
  const OutputTiles tiles(w);
  return Types::floats(gradient.dtype, [&]<class T>() {
    const ChannelGroups groups(gradient, kSpreadChannels);
    return launch(spread_to_taps<T>, tiles.grid(w.x.count * groups.count()), stream, w, tiles,
                  groups, gradient, places, static_cast<Acc<T>*>(terms));
  });
}

cudaError_t warp_adjoint(const Warp& w, const Images& gradient, void* sums, cudaStream_t stream) {
  return list_warp_adjoint(w, gradient, nullptr, sums, stream);
}

}  // namespace cudacourse::kernels::image
