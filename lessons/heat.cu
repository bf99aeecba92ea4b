// One step of heat on a plate with insulated edges. A texture unit clamps coordinates for free, and
// its arrays keep neighbours in both directions close in memory.
#include "library_stencil.cuh"
#include "plate.cuh"

// A texture has the centres of its cells at halves, and a surface counts its x in bytes.
__global__ void through_texture(cudaTextureObject_t plate, cudaSurfaceObject_t out) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const auto at = [plate](int i, int j) { return tex2D<float>(plate, i + 0.5F, j + 0.5F); };
  surf2Dwrite(warmed(at, x, y), out, x * sizeof(float), y);
}

cudaResourceDesc make_array(int side) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeArray;
  check(cudaMallocArray(&resource.res.array.array, &format, side, side, cudaArraySurfaceLoadStore));
  return resource;
}

void climb_texture(const Ladder<float>& ladder, Rows plate, dim3 grid, dim3 block) {
  const size_t pitch = plate.side * sizeof(float);
  const cudaResourceDesc before = make_array(plate.side), after = make_array(plate.side);
  check(cudaMemcpy2DToArray(before.res.array.array, 0, 0, plate.cells, pitch, pitch, plate.side,
                            cudaMemcpyDeviceToDevice));
  cudaTextureDesc sampling{};
  sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeClamp;
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  check(cudaCreateTextureObject(&texture, &before, &sampling, nullptr));
  check(cudaCreateSurfaceObject(&surface, &after));

  const auto collect = [&] {
    check(cudaMemcpy2DFromArray(ladder.out.data(), pitch, after.res.array.array, 0, 0, pitch,
                                plate.side, cudaMemcpyDeviceToDevice));
  };
  ladder.climb("texture and surface", [&] { through_texture<<<grid, block>>>(texture, surface); },
               {.collect = collect});
  check(cudaDestroyTextureObject(texture));
  check(cudaDestroySurfaceObject(surface));
  for (const auto& resource : {before, after}) check(cudaFreeArray(resource.res.array.array));
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  const auto values = whole_numbers<float>(side * side, 0, 99);
  const DeviceArray<float> cells(values);
  const Rows plate{cells.data(), side};
  const dim3 block(kWarp, kWarps), grid(side / block.x, side / block.y);

  const Ladder<float> ladder("heat step", step_on_host(values, side));
  ladder.climb("global memory",
               [&] { through_pointers<<<grid, block>>>(plate, ladder.out.data()); });
  climb_texture(ladder, plate, grid, block);
  const library::stencil::Axis axis = centred_axis(side, 3, library::Boundary::kReplicate);
  climb_library_stencil(ladder, cells.data(), kHeatWeights, axis, axis);
}
