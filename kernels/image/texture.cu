// Affine resampling through texture objects.
//
// The planes lie below one another in a pitched 2D texture. A pixel whose four taps are inside its
// plane takes one filtered fetch. The few at an edge are blended in software, which gives every
// boundary mode and keeps planes apart. Fetch latency is the limit: a thread has few in flight.
#include <list>
#include <mutex>

#include "kernels/image/texture.h"
#include "kernels/image/warp_tile.cuh"

namespace cudacourse::kernels::image {
namespace {

constexpr int kBaseBytes = 512;  // what a texture's address is a multiple of
constexpr int kPitchBytes = 32;  // and its pitch
constexpr int kBaseRows = kBaseBytes / kPitchBytes;
constexpr int kMostRows = 65000;
constexpr int kMostPitchBytes = 1 << 20;

// The planes that one texture holds. A texture's height is limited, so a batch may need several.
struct Band {
  int64_t first_plane;
  int planes;
  int first_row;  // of the first plane within the texture
};

template <class T>
__global__ void __launch_bounds__(OutputTiles::kThreads)
    fetch_filtered(const __grid_constant__ Warp w, OutputTiles tiles, cudaTextureObject_t texture,
                   Band band, int64_t first_image, T* out) {
  const OwnPixels<> own(tiles);
  const int64_t image = first_image + own.image;
  const Affine affine = load_affine(w.matrices, image);
  const int64_t base = image * w.x.channels - band.first_plane;  // channel 0, within the band
  const int64_t begin = max(-base, int64_t{0}), end = least(w.x.channels, band.planes - base);
  own.for_each(w, [&](PerAxis<int64_t> pixel) {
    const PerAxis<double> point = affine(pixel.y, pixel.x);
    T* to = out + w.out_offset(image, begin, pixel);
    if (point.y > 0 && point.y < w.x.size.y - 1 && point.x > 0 && point.x < w.x.size.x - 1) {
      // The filter keeps 8 bits of a fraction. Rounded to those, a coordinate is exact in any row.
      const float y = rint(256 * point.y) / 256 + 0.5, x = rint(256 * point.x) / 256 + 0.5;
#pragma unroll 4
      for (int64_t c = begin; c < end; ++c, to += w.size.y * w.size.x) {
        const int top = band.first_row + static_cast<int>((base + c) * w.x.size.y);
        *to = cast<T>(tex2D<float>(texture, x, y + top));
      }
      return;
    }
    const Taps<float> taps(w, point);
    for (int64_t c = begin; c < end; ++c, to += w.size.y * w.size.x) {
      *to = taps.value(w.x.at<T>(image, c));
    }
  });
}

// For images that a texture cannot read in place: stacks their planes, with aligned rows.
template <class T>
__global__ void copy_to_pitch(Images x, int64_t pitch, int64_t count, T* out) {
  if (global_thread() >= count) return;
  const int64_t row = global_thread() / pitch, plane = row / x.size.y;
  const PerAxis<int64_t> pixel{row % x.size.y, least(global_thread() % pitch, x.size.x - 1)};
  out[global_thread()] = *x.at<T>(plane / x.channels, plane % x.channels, pixel);
}

// Keeps each texture object until an event says that its kernel is done.
class LiveTextures {
 public:
  cudaError_t add(cudaTextureObject_t texture, cudaStream_t stream) {
    Entry entry{texture};
    CUDACOURSE_TRY(cudaGetDevice(&entry.device));
    CUDACOURSE_TRY(cudaEventCreateWithFlags(&entry.done, cudaEventDisableTiming));
    CUDACOURSE_TRY(cudaEventRecord(entry.done, stream));
    const std::lock_guard lock(mutex_);
    // Only the oldest few events are queried, so that a long queue of work does not slow each call.
    int busy = 0;
    for (auto at = entries_.begin(); at != entries_.end() && busy < kMostAsked;) {
      if (at->device != entry.device || !is_done(at->done)) {
        busy += at++->device == entry.device;
        continue;
      }
      cudaDestroyTextureObject(at->texture);
      cudaEventDestroy(at->done);
      at = entries_.erase(at);
    }
    entries_.push_back(entry);
    return cudaSuccess;
  }

  int64_t size() {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

 private:
  static constexpr int kMostAsked = 8;

  static bool is_done(cudaEvent_t event) {
    if (cudaEventQuery(event) == cudaSuccess) return true;
    cudaGetLastError();  // "not ready" must not reach the next check of a launch
    return false;
  }

  struct Entry {
    cudaTextureObject_t texture;
    cudaEvent_t done;
    int device;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

LiveTextures& live = *new LiveTextures;  // never destroyed: CUDA may shut down first

cudaError_t make_texture(const void* data, DType dtype, PerAxis<int64_t> size, int64_t pitch,
                         cudaTextureObject_t* texture) {
  const int bytes = size_of(dtype);
  cudaResourceDesc memory{.resType = cudaResourceTypePitch2D};
  memory.res.pitch2D = {const_cast<void*>(data),
                        cudaCreateChannelDesc(8 * bytes, 0, 0, 0, cudaChannelFormatKindFloat),
                        static_cast<size_t>(size.x), static_cast<size_t>(size.y),
                        static_cast<size_t>(pitch * bytes)};
  const cudaTextureDesc reading{.addressMode = {cudaAddressModeClamp, cudaAddressModeClamp},
                                .filterMode = cudaFilterModeLinear};
  return cudaCreateTextureObject(texture, &memory, &reading, nullptr);
}

int64_t padded_pitch(const Images& x) {
  return round_up(x.size.x, kPitchBytes / size_of(x.dtype));
}

template <class T>
cudaError_t warp_bands(const Warp& w, const T* data, int64_t pitch, T* out, cudaStream_t stream) {
  const OutputTiles tiles(w);
  const int64_t height = w.x.size.y, planes = w.x.count * w.x.channels;
  const int64_t most = (kMostRows - kBaseRows) / height;
  for (int64_t plane = 0; plane < planes; plane += most) {
    const Band band{plane, static_cast<int>(least(most, planes - plane)),
                    static_cast<int>(plane * height % kBaseRows)};
    cudaTextureObject_t texture = 0;
    CUDACOURSE_TRY(make_texture(data + (plane * height - band.first_row) * pitch, w.x.dtype,
                                {band.first_row + band.planes * height, w.x.size.x}, pitch,
                                &texture));
    const int64_t first = plane / w.x.channels, end = ceil_div(plane + band.planes, w.x.channels);
    const cudaError_t launched = launch(fetch_filtered<T>, tiles.grid(end - first), stream, w,
                                        tiles, texture, band, first, out);
    CUDACOURSE_TRY(live.add(texture, stream));
    CUDACOURSE_TRY(launched);
  }
  return cudaSuccess;
}

}  // namespace

size_t texture_scratch_bytes(const Images& x) {
  const int64_t bytes = size_of(x.dtype), plane = x.size.y * x.stride.y;
  const bool stacked = x.stride.x == 1 && x.stride.y >= x.size.x &&
                       (x.channels == 1 || x.channel_stride == plane) &&
                       (x.count == 1 || x.image_stride == x.channels * plane);
  const bool aligned = reinterpret_cast<uintptr_t>(x.data) % kBaseBytes == 0 &&
                       x.stride.y * bytes % kPitchBytes == 0 &&
                       x.stride.y * bytes <= kMostPitchBytes;
  return stacked && aligned
             ? 0
             : x.count * x.channels * x.size.y * padded_pitch(x) * bytes + kBaseBytes;
}

cudaError_t warp_by_texture(const Warp& w, void* out, void* scratch, cudaStream_t stream) {
  const auto run = [&]<class T>(T* to) {
    if (texture_scratch_bytes(w.x) == 0)
      return warp_bands(w, w.x.at<T>(0, 0), w.x.stride.y, to, stream);
    T* copy = reinterpret_cast<T*>(round_up(reinterpret_cast<intptr_t>(scratch), kBaseBytes));
    const int64_t pitch = padded_pitch(w.x), count = w.x.count * w.x.channels * w.x.size.y * pitch;
    CUDACOURSE_TRY(
        launch(copy_to_pitch<T>, thread_for_each(count), stream, w.x, pitch, count, copy));
    return warp_bands<T>(w, copy, pitch, to, stream);
  };
  return w.x.dtype == DType::kFloat16 ? run(static_cast<__half*>(out))
                                      : run(static_cast<float*>(out));
}

int64_t live_textures() {
  return live.size();
}

}  // namespace cudacourse::kernels::image
