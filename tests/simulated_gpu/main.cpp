// torch.ops.simulated_gpu.evolve: the GPU's planner, passes and generated kernels, on CPU tensors.
// Each kernel is compiled by the host's compiler.
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <dlfcn.h>

#include <fstream>
#include <random>

#include "ops/common/cpu.h"
#include "ops/evolve/passes.h"
#include "ops/evolve/run.h"
#include "tests/simulated_gpu/block.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::evolve;

constexpr kernels::Card kCard{2, 99 * 1024};
constexpr const char* kEntry = R"(
extern "C" void run(simulated::Calls& block, const void* arguments) {
  calls = &block;
  evolve(*static_cast<const Arguments*>(arguments));
})";

int seed = 0;
int configurations = 0;  // so far. Each is a new card, for which nothing is remembered.
std::string compiler;    // a command, up to its files
std::string folder;      // for the sources, which stay there

struct SimulatedGpu : OnCpu {
  using OnCpu::OnCpu;

  void run(Evolution& evolution) const { Passes(*this, evolution).run(); }

  static int index() { return configurations; }

  // Any of those that do not take long to simulate.
  static Design design(const Program& program, const Sizes& sizes) {
    std::vector<Design> all = designs(program, sizes, kCard);
    std::mt19937 random(seed);
    std::erase_if(all, [most = 6 * all[0].cycles](const Design& d) {
      return d.cycles > most || d.patch.warps > 16;
    });
    const bool marches = seed % 2 == 0;
    const auto others =
        std::ranges::stable_partition(all, [&](const Design& d) { return d.marches() == marches; });
    return all[random() % (others.size() == all.size() ? all.size() : all.size() - others.size())];
  }

  static LoadedKernel load(const Kernel& kernel) {
    const std::string source = generate(kernel);
    const std::string stem = c10::str(folder, "/", std::hash<std::string>{}(source));
    if (!std::ifstream(stem + ".so")) {
      std::ofstream(stem + ".cu") << source;
      std::ofstream(stem + ".cpp") << source << kEntry;
      const std::string command = c10::str(compiler, " '", stem, ".cpp' -o '", stem, ".so'");
      TORCH_CHECK(std::system(command.c_str()) == 0, command);  // NOLINT(*-command-processor)
    }
    void* library = dlopen((stem + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
    TORCH_CHECK(library != nullptr, dlerror());
    return {dlsym(library, "run"), 1 + seed % 7 * 3};
  }

  static SortedPoints sort(const PointKeys& points) { return SortedPoints(write_keys(points)); }

  static Tensor starts(const Tensor& keys, int64_t depth, int64_t columns) {
    return at::searchsorted(keys, at::arange(0, columns * depth + 1, depth, keys.options()));
  }

  static void start(void* function, const kernels::Grid& grid, void* arguments) {
    simulated::Block block(static_cast<int>(grid.threads.y), grid.shared_bytes);
    for (unsigned b = 0; b < grid.blocks; ++b)
      block.run(reinterpret_cast<simulated::Block::Kernel>(function), arguments, b);
  }

  // What no tile stores then shows.
  static Tensor empty(at::IntArrayRef shape, at::ScalarType dtype) {
    return OnCpu::empty(shape, dtype).fill_(77);
  }
};

TORCH_LIBRARY(simulated_gpu, m) {
  m.def("evolve", Evolve<SimulatedGpu>::evolve);
  m.def("_evolve_keeping", Evolve<SimulatedGpu>::keeping);
  m.def("_evolve_backward", Evolve<SimulatedGpu>::backward);
  m.def("configure", [](int64_t given_seed, std::string given_compiler, std::string given_folder) {
    ++configurations;
    seed = static_cast<int>(given_seed);
    compiler = std::move(given_compiler);
    folder = std::move(given_folder);
  });
}

}  // namespace
}  // namespace cudacourse::ops
