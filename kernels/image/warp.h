// Affine resampling, or image warping, and its derivatives. "Warp" in a name here never means 32
// threads. Outputs are contiguous, and none is empty.
#pragma once

#include "kernels/common/functors.h"
#include "kernels/common/number.h"
#include "kernels/image/images.h"

namespace cudacourse::kernels::image {

// From an output pixel (x, y, 1) to a point of the input. Doubles keep the fraction of a pixel
// exact enough in an image of any size.
struct Affine {
  static constexpr int kEntries = 6;
  std::array<double, kEntries> entries;

  CUDACOURSE_HOST_DEVICE PerAxis<double> operator()(double y, double x) const {
    return {plus_product(plus_product(entries[5], entries[4], y), entries[3], x),
            plus_product(plus_product(entries[2], entries[1], y), entries[0], x)};
  }
};

// One [2, 3] matrix for each image.
struct Matrices {
  Input values;
  std::array<int64_t, 3> strides{};

  CUDACOURSE_HOST_DEVICE int64_t offset(int64_t image, int entry) const {
    return image * strides[0] + entry / 3 * strides[1] + entry % 3 * strides[2];
  }
};

struct Warp {
  Images x;
  Matrices matrices;
  PerAxis<int64_t> size{};  // of the output
  PerAxis<Boundary> boundary{};
  AnyNumber fill;
  bool nearest = false;

  CUDACOURSE_HOST_DEVICE int64_t out_offset(int64_t image, int64_t channel,
                                            PerAxis<int64_t> pixel) const {
    return ((image * x.channels + channel) * size.y + pixel.y) * size.x + pixel.x;
  }
};

cudaError_t warp(const Warp& w, void* out, cudaStream_t stream);

// How the result changes as the matrices move along `direction`.
cudaError_t warp_tangent(const Warp& w, const Matrices& direction, void* out, cudaStream_t stream);

// The adjoint of that, in parts for the caller to add up: [images, warp_tiles(w), 2, 3].
int64_t warp_tiles(const Warp& w);
cudaError_t warp_matrix_gradient(const Warp& w, const Images& gradient, double* parts,
                                 cudaStream_t stream);

// Adds the gradient of the images to `sums`, which w.x describes, in the type that `gradient`
// computes in. The order of the additions varies.
cudaError_t warp_adjoint(const Warp& w, const Images& gradient, void* sums, cudaStream_t stream);

// Lists the same additions, for the caller to make in a fixed order: four for each element of
// `gradient`, each with its offset in the plane, or -1.
cudaError_t list_warp_adjoint(const Warp& w, const Images& gradient, int64_t* places, void* terms,
                              cudaStream_t stream);

}  // namespace cudacourse::kernels::image
