// evolve: its schemas, and the function that calls it.
#include <cudacourse/cudacourse.h>

#include "ops/evolve/run.h"

namespace cudacourse {
namespace ops {
namespace {

std::string describe(const std::shared_ptr<const kernels::evolve::Program>& program,
                     const kernels::evolve::Sizes& sizes, c10::Device device) {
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

std::string describe_plan(std::string_view text, c10::Device device, at::IntArrayRef grid,
                          int64_t batch, int64_t wanted) {
  constexpr Check check("_evolve_plan");
  const auto program = find_program(text);
  const int rank = std::popcount(program->axes % (1U << kernels::evolve::kBatch));
  check.that(std::ssize(grid) == rank && std::ranges::min(grid) > 0 && batch > 0, "the batch and ",
             rank, " sizes must be positive, but are ", batch, " and ", grid);
  kernels::evolve::Sizes sizes{batch};
  std::ranges::copy_backward(grid, sizes.grid.end());
  std::string plan = describe(program, sizes, device);
  if (wanted == 0) return plan;
  const auto adjoint = find_adjoint(text, wanted);
  return plan + "; its gradient " + describe({adjoint, &adjoint->program}, sizes, device);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "evolve(str program, Tensor[] state, Tensor[] constants, Tensor[] per_step, *, "
         "SymInt steps, int[] every=[], int? memory=None) -> Tensor[]");
  // These two are the halves of a Reversal.
  define(m,
         "_evolve_keeping(str program, Tensor[] inputs, SymInt steps, int[] every, int? memory, "
         "int wanted) -> Tensor[]");
  define(m,
         "_evolve_backward(str program, Tensor[] inputs, SymInt steps, int[] every, int? memory, "
         "int wanted, Tensor[] kept, Tensor[] gradients, int given) -> Tensor[]");
  m.def("_evolve_plan(str program, Device device, int[] grid, int batch, int wanted=0) -> str",
        describe_plan);
}

}  // namespace ops

std::vector<at::Tensor> evolve(std::string_view program, at::TensorList state,
                               at::TensorList constants, at::TensorList per_step, int64_t steps,
                               at::IntArrayRef every, std::optional<int64_t> memory) {
  c10::SymInt count = steps;
  return ops::call<"evolve", std::vector<at::Tensor>>(program, state, constants, per_step, count,
                                                      every, memory);
}

}  // namespace cudacourse
