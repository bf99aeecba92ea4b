// A launch copies its arguments at once, so a kernel can carry host memory to the device.
#include "kernels/common/upload.h"

#include <cstring>

#include "kernels/common/launch.cuh"
#include "kernels/common/portable.h"

namespace cudacourse::kernels {
namespace {

constexpr int kThreads = 256;

// As much as fits in the 4 KiB of a kernel's arguments.
struct Parcel {
  static constexpr int kWords = 1000;
  uint32_t words[kWords];
};

__global__ void unpack(const __grid_constant__ Parcel parcel, int words, uint32_t* out) {
  for (int i = threadIdx.x; i < words; i += blockDim.x) out[i] = parcel.words[i];
}

}  // namespace

cudaError_t upload(const void* host, size_t bytes, void* device, cudaStream_t stream) {
  if (bytes % sizeof(uint32_t) != 0) return cudaErrorInvalidValue;
  const int64_t total = bytes / sizeof(uint32_t);
  for (int64_t first = 0; first < total; first += Parcel::kWords) {
    const int words = least(Parcel::kWords, total - first);
    Parcel parcel{};
    std::memcpy(parcel.words, static_cast<const uint32_t*>(host) + first, words * sizeof(uint32_t));
    CUDACOURSE_TRY(launch(unpack, {1, kThreads}, stream, parcel, words,
                          static_cast<uint32_t*>(device) + first));
  }
  return cudaSuccess;
}

}  // namespace cudacourse::kernels
