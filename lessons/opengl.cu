// Drawing the plate of heat.cu with OpenGL. Its pixels can go to the host and back, or stay on the
// GPU: once CUDA has registered a buffer or a texture of OpenGL's, a kernel can write to that.
#include "plate.cuh"

#ifndef LESSON_HAS_EGL
int main(int argc, char** argv) {
  choose_side(argc, argv);
  skip("It needs EGL and OpenGL: on Debian, libegl-dev, libopengl-dev and libgl-dev.");
}
#else
#include "screen.cuh"

// After screen.cuh, since it needs OpenGL's types.
#include <cuda_gl_interop.h>

const dim3 kThreads(kWarp, kWarps);

// From black through red and yellow to white. The bytes are red, green, blue and alpha.
__host__ __device__ uint32_t colour(float temperature) {
  const auto channel = [&](int n) { return std::clamp<int>(8 * temperature - 255 * n, 0, 255); };
  return channel(0) | channel(1) << 8 | channel(2) << 16 | 0xff000000;
}

__global__ void draw_to_memory(Rows plate, uint32_t* pixels) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  pixels[y * plate.side + x] = colour(warmed(plate, x, y));
}

// A texture has a layout of its own, so a kernel writes to it through a surface.
__global__ void draw_to_surface(Rows plate, cudaSurfaceObject_t pixels) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  surf2Dwrite(colour(warmed(plate, x, y)), pixels, x * sizeof(uint32_t), y);
}

struct Frames {
  dim3 grid() const { return dim3(plate.side / kThreads.x, plate.side / kThreads.y); }
  size_t bytes() const { return ladder.out.bytes(); }

  // A frame lasts until OpenGL has drawn it. What is checked is read back from the window.
  void climb(const char* name, const std::function<void()>& fill_texture) const {
    const auto frame = [&] {
      fill_texture();
      screen.show();
    };
    const auto collect = [&] {
      check(cudaMemcpy(ladder.out.data(), screen.read().data(), bytes(), cudaMemcpyHostToDevice));
    };
    screen.clear();  // so that the last rung's picture cannot pass for this one's
    ladder.climb(name, frame, {.collect = collect});
  }

  Rows plate;
  Screen screen;
  Ladder<uint32_t> ladder;
};

// The pixels cross the bus twice.
void through_the_host(const Frames& frames) {
  const DeviceArray<uint32_t> pixels(frames.plate.side * frames.plate.side);
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, frames.bytes()));
  frames.climb("through the host", [&] {
    draw_to_memory<<<frames.grid(), kThreads>>>(frames.plate, pixels.data());
    check(cudaMemcpy(pinned, pixels.data(), frames.bytes(), cudaMemcpyDeviceToHost));
    frames.screen.upload(pinned);
  });
  check(cudaFreeHost(pinned));
}

// Registering is slow, and is done once. Mapping lends the memory to CUDA after OpenGL's earlier
// work, and unmapping gives it back after the kernel. The address may change with each mapping.
void into_a_buffer(const Frames& frames) {
  GLuint buffer = 0;
  glGenBuffers(1, &buffer);
  glBindBuffer(GL_PIXEL_UNPACK_BUFFER, buffer);
  glBufferData(GL_PIXEL_UNPACK_BUFFER, frames.bytes(), nullptr, GL_DYNAMIC_COPY);
  cudaGraphicsResource_t resource = nullptr;
  check(cudaGraphicsGLRegisterBuffer(&resource, buffer, cudaGraphicsRegisterFlagsWriteDiscard));
  frames.climb("registered buffer", [&] {
    void* pixels = nullptr;
    size_t bytes = 0;
    check(cudaGraphicsMapResources(1, &resource));
    check(cudaGraphicsResourceGetMappedPointer(&pixels, &bytes, resource));
    draw_to_memory<<<frames.grid(), kThreads>>>(frames.plate, static_cast<uint32_t*>(pixels));
    check(cudaGraphicsUnmapResources(1, &resource));
    frames.screen.upload(nullptr);
  });
  check(cudaGraphicsUnregisterResource(resource));
  glDeleteBuffers(1, &buffer);
}

// This also saves the copy from the buffer to the texture.
void into_the_texture(const Frames& frames) {
  cudaGraphicsResource_t resource = nullptr;
  check(cudaGraphicsGLRegisterImage(&resource, frames.screen.texture(), GL_TEXTURE_2D,
                                    cudaGraphicsRegisterFlagsSurfaceLoadStore));
  frames.climb("registered texture", [&] {
    cudaResourceDesc mapped{};
    mapped.resType = cudaResourceTypeArray;
    cudaSurfaceObject_t pixels = 0;
    check(cudaGraphicsMapResources(1, &resource));
    check(cudaGraphicsSubResourceGetMappedArray(&mapped.res.array.array, resource, 0, 0));
    check(cudaCreateSurfaceObject(&pixels, &mapped));
    draw_to_surface<<<frames.grid(), kThreads>>>(frames.plate, pixels);
    check(cudaStreamSynchronize(nullptr));  // the surface must outlive the kernel
    check(cudaDestroySurfaceObject(pixels));
    check(cudaGraphicsUnmapResources(1, &resource));
  });
  check(cudaGraphicsUnregisterResource(resource));
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  const auto values = whole_numbers<float>(side * side, 0, 99);
  const std::vector<float> next = step_on_host(values, side);
  std::vector<uint32_t> shown(next.size());  // with the bottom row first
  for (int i = 0; i < side * side; ++i)
    shown[i] = colour(next[(side - 1 - i / side) * side + i % side]);

  const DeviceArray<float> cells(values);
  const Frames frames{{cells.data(), side}, Screen(side), {"a frame", shown}};
  through_the_host(frames);
  into_a_buffer(frames);
  into_the_texture(frames);
}
#endif
