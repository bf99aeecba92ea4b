// evolve, on any Device.
#pragma once

#include "ops/common/library.h"
#include "ops/evolve/problem.h"

namespace cudacourse::ops {

template <class Device>
struct Evolve {
  static void implement(torch::Library& m) { m.impl("evolve", TORCH_FN(evolve)); }

  static std::vector<Tensor> evolve(std::string_view program, at::TensorList state,
                                    at::TensorList constants, at::TensorList per_step,
                                    c10::SymInt steps, at::IntArrayRef every) {
    using kernels::evolve::Role;
    Evolution evolution = check_evolution(program, state, constants, per_step, steps, every);
    if (evolution.steps > 0) Device(state[0]).run(evolution);

    std::vector<Tensor> results;
    for (const Role role : {Role::kState, Role::kOutput}) {
      for (size_t a = 0; a < evolution.tensors.size(); ++a) {
        if (evolution.program->arrays[a].role != role) continue;
        Tensor result = std::move(evolution.tensors[a]);
        if (role == Role::kState && only_checks(result)) {
          result = empty_result(result.sym_sizes(), result.options());
        } else if (role == Role::kState && (is_among(result, state) || is_among(result, results))) {
          result = result.clone(at::MemoryFormat::Contiguous);
        }
        results.push_back(std::move(result));
      }
    }
    return results;
  }

  static bool is_among(const Tensor& tensor, at::TensorList others) {
    return std::ranges::any_of(others, [&](const Tensor& other) { return other.is_same(tensor); });
  }
};

// What evolve would do, in words. It raises if the device cannot run the program.
std::string describe_cpu_plan(const kernels::evolve::Program& program,
                              const kernels::evolve::Sizes& sizes);
std::string describe_gpu_plan(const std::shared_ptr<const kernels::evolve::Program>& program,
                              const kernels::evolve::Sizes& sizes, c10::Device device);

}  // namespace cudacourse::ops
