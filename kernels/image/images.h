// What the imaging kernels read: a batch of images, [N, C, H, W], with any strides. One channel of
// one image is called a plane.
#pragma once

#include <array>

#include "kernels/common/boundary.h"
#include "kernels/common/dtype.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::image {

// Something for each axis of an image.
template <class T>
struct PerAxis {
  T y;
  T x;
};

struct Images {
  const void* data = nullptr;
  DType dtype{};
  int64_t count = 0;
  int64_t channels = 0;
  PerAxis<int64_t> size{};
  int64_t image_stride = 0;
  int64_t channel_stride = 0;
  PerAxis<int64_t> stride{};

  CUDACOURSE_HOST_DEVICE int64_t offset(int64_t image, int64_t channel,
                                        PerAxis<int64_t> pixel = {}) const {
    return image * image_stride + channel * channel_stride + pixel.y * stride.y +
           pixel.x * stride.x;
  }

  template <class T>
  CUDACOURSE_HOST_DEVICE const T* at(int64_t image, int64_t channel,
                                     PerAxis<int64_t> pixel = {}) const {
    return static_cast<const T*>(data) + offset(image, channel, pixel);
  }
};

}  // namespace cudacourse::kernels::image
