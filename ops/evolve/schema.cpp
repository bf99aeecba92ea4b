// evolve: its schemas, and the function that calls it.
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/evolve/run.h"

namespace cudacourse {
namespace ops {
namespace {

std::string describe_plan(std::string_view text, c10::Device device, at::IntArrayRef grid,
                          int64_t batch) {
  constexpr Check check("_evolve_plan");
  const auto program = find_program(text);
  const int rank = std::popcount(program->axes % (1U << kernels::evolve::kBatch));
  check.that(std::ssize(grid) == rank && std::ranges::min(grid) > 0 && batch > 0, "the batch and ",
             rank, " sizes must be positive, but are ", batch, " and ", grid);
  kernels::evolve::Sizes sizes{batch};
  std::ranges::copy_backward(grid, sizes.grid.end());
#ifdef CUDACOURSE_WITH_CUDA
  try {
    if (device.is_cuda()) return describe_gpu_plan(program, sizes, device);
  } catch (const kernels::evolve::TooLarge& error) {
    raise_too_large(error);
  }
#endif
  TORCH_CHECK_NOT_IMPLEMENTED(device.is_cpu() || device.is_meta(),
                              "cudacourse::evolve: this build has no kernels for ", device);
  return describe_cpu_plan(*program, sizes);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "evolve(str program, Tensor[] state, Tensor[] constants, Tensor[] per_step, *, "
         "SymInt steps, int[] every=[]) -> Tensor[]");
  m.def("_evolve_plan(str program, Device device, int[] grid, int batch) -> str", describe_plan);
}

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("evolve", without_derivative());
}

}  // namespace ops

std::vector<at::Tensor> evolve(std::string_view program, at::TensorList state,
                               at::TensorList constants, at::TensorList per_step, int64_t steps,
                               at::IntArrayRef every) {
  c10::SymInt count = steps;
  return ops::call<"evolve", std::vector<at::Tensor>>(program, state, constants, per_step, count,
                                                      every);
}

}  // namespace cudacourse
