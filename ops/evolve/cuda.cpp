// evolve on CUDA.
#include "ops/common/cuda.h"

#include <cuda.h>

#include "ops/evolve/cuda_compile.h"
#include "ops/evolve/passes.h"
#include "ops/evolve/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::evolve;

// Linking to the driver would stop the library from loading where there is none.
template <class Function, Name kName, class... Args>
void call_driver(Args... args) {
  static Function* const function = [] {
    void* address = nullptr;
    C10_CUDA_CHECK(
        cudaGetDriverEntryPointByVersion(kName.text, &address, 12000, cudaEnableDefault));
    TORCH_CHECK(address != nullptr, "cudacourse::evolve: the driver lacks ", kName.text);
    return reinterpret_cast<Function*>(address);
  }();
  const auto error = static_cast<cudaError_t>(function(args...));  // the two number them alike
  TORCH_CHECK(error == cudaSuccess, "cudacourse::evolve: ", kName.text, ": ",
              cudaGetErrorString(error));
}

#define CUDACOURSE_DRIVER(name, ...) call_driver<decltype(name), #name>(__VA_ARGS__)

class Gpu : public OnGpu {
 public:
  explicit Gpu(c10::Device device) : OnGpu(device), index_(c10::cuda::current_device()) {
    C10_CUDA_CHECK(cudaSetDevice(index_));  // the driver's calls need its context on this thread
    int major = 0;
    int minor = 0;
    C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index_));
    C10_CUDA_CHECK(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index_));
    capability_ = 10 * major + minor;
  }
  explicit Gpu(const Tensor& state) : Gpu(state.device()) {}

  void run(Evolution& evolution) const { Passes(*this, evolution).run(); }

  int index() const { return index_; }

  static Design design(const Program& program, const Sizes& sizes) {
    return designs(program, sizes, kernels::current_card()).front();
  }

  // On any thread. A kernel stays loaded, since a CUDA graph may hold it.
  LoadedKernel load(const Kernel& kernel) const {
    static Memo<std::pair<int, std::string>, LoadedKernel> loaded(SIZE_MAX);
    const std::string source = generate(kernel);
    return *loaded.find(std::pair(index_, source), [&] {
      const std::string code = compile_kernel(source, capability_);
      C10_CUDA_CHECK(cudaSetDevice(index_));
      CUmodule module = nullptr;
      CUfunction function = nullptr;
      int blocks = 0;
      CUDACOURSE_DRIVER(cuModuleLoadData, &module, code.data());
      CUDACOURSE_DRIVER(cuModuleGetFunction, &function, module, "evolve");
      CUDACOURSE_DRIVER(cuFuncSetAttribute, function,
                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes());
      CUDACOURSE_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function,
                        kernel.patch.warps * kernels::kWarpSize, kernel.shared_bytes());
      return LoadedKernel{function, int64_t{blocks} * kernels::current_card().multiprocessors};
    });
  }

  SortedPoints sort(const PointKeys& points) const {
    SortedPoints sorted;
    sorted.keys = empty({points.count}, at::kLong);
    if (points.count > kFewPoints) {
      launch(kernels::evolve::write_keys, points, sorted.keys.mutable_data_ptr<int64_t>());
      return SortedPoints(sorted.keys);
    }
    sorted.order = empty({points.count}, at::kLong);
    launch(sort_few, points, sorted.keys.mutable_data_ptr<int64_t>(),
           sorted.order.mutable_data_ptr<int64_t>());
    return sorted;
  }

  Tensor starts(const Tensor& keys, int64_t depth, int64_t columns) const {
    Tensor starts = empty({columns + 1}, at::kLong);
    launch(find_starts, keys.const_data_ptr<int64_t>(), keys.numel(), depth, columns,
           starts.mutable_data_ptr<int64_t>());
    return starts;
  }

  void start(void* function, const kernels::Grid& grid, void* arguments) const {
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{static_cast<unsigned>(grid.blocks),
                                1,
                                1,
                                grid.threads.x,
                                grid.threads.y,
                                1,
                                static_cast<unsigned>(grid.shared_bytes),
                                stream(),
                                &overlap,
                                capability_ >= 90};
    CUDACOURSE_DRIVER(cuLaunchKernelEx, &config, static_cast<CUfunction>(function), &arguments,
                      nullptr);
  }

 private:
  int index_;
  int capability_ = 0;
};

}  // namespace

std::string describe_gpu_plan(const std::shared_ptr<const Program>& program, const Sizes& sizes,
                              c10::Device device) {
  // A trace can name a GPU that the machine lacks. Then the least of cards decides.
  if (device.index() >= c10::cuda::device_count() || c10::cuda::device_count() == 0) {
    constexpr kernels::Card kTuring{40, 63 * 1024};
    return describe(designs(*program, sizes, kTuring).front());
  }
  const Gpu gpu(device);
  return describe(*Passes<Gpu>::find_design(gpu, {program, sizes, gpu.index()}));
}

CUDACOURSE_BIND(CUDA, Evolve<Gpu>)

}  // namespace cudacourse::ops
