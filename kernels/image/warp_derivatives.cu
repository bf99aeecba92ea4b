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

// With `places`, it lists its terms in `out`. Without, it adds them to it.
template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads)
    spread_to_taps(const __grid_constant__ Warp w, OutputTiles tiles, Images gradient,
                   int64_t* places, Acc<T>* out) {
  using A = Acc<T>;
  const OwnPixels<> own(tiles);
  const Affine affine = load_affine(w.matrices, own.image);
  own.for_each(w, [&](PerAxis<int64_t> pixel) {
    const Taps<A> taps(w, affine(pixel.y, pixel.x));
    for (int64_t c = 0; c < w.x.channels; ++c) {
      const A g = cast<A>(*gradient.at<T>(own.image, c, pixel));
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int64_t place = taps.place(k);
        if (places != nullptr) {
          const int64_t slot = 4 * w.out_offset(own.image, c, pixel) + k;
          places[slot] = place;
          out[slot] = g * taps.weight(k);
        } else if (place >= 0) {
          atomicAdd(out + w.x.offset(own.image, c) + place, g * taps.weight(k));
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
    return launch(spread_to_taps<T>, tiles.grid(w.x.count), stream, w, tiles, gradient, places,
                  static_cast<Acc<T>*>(terms));
  });
}

cudaError_t warp_adjoint(const Warp& w, const Images& gradient, void* sums, cudaStream_t stream) {
  return list_warp_adjoint(w, gradient, nullptr, sums, stream);
}

}  // namespace cudacourse::kernels::image
