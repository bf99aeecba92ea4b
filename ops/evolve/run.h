// evolve, on any Device.
#pragma once

#include "ops/common/library.h"
#include "ops/evolve/reversal.h"

namespace cudacourse::ops {

template <class Device>
struct Evolve {
  using Tensors = std::vector<Tensor>;

  static void implement(torch::Library& m) {
    m.impl("evolve", TORCH_FN(evolve));
    m.impl("_evolve_keeping", TORCH_FN(keeping));
    m.impl("_evolve_backward", TORCH_FN(backward));
  }

  static Tensors evolve(std::string_view program, at::TensorList state, at::TensorList constants,
                        at::TensorList per_step, c10::SymInt steps, at::IntArrayRef every,
                        std::optional<int64_t> /*memory*/) {
    Evolution evolution = check_evolution(program, {state, constants, per_step}, steps, every);
    if (evolution.steps > 0) Device(state[0]).run(evolution);
    Tensors results;
    for (const int a : results_of(*evolution.program))
      results.push_back(std::move(evolution.tensors[a]));
    return each_its_own(std::move(results), state);
  }

  static Tensors keeping(std::string_view program, at::TensorList inputs, c10::SymInt steps,
                         at::IntArrayRef every, std::optional<int64_t> memory, int64_t wanted) {
    return each_its_own(reversal(program, inputs, steps, every, memory, wanted, true).forward(),
                        inputs);
  }

  static Tensors backward(std::string_view program, at::TensorList inputs, c10::SymInt steps,
                          at::IntArrayRef every, std::optional<int64_t> memory, int64_t wanted,
                          at::TensorList kept, at::TensorList gradients, int64_t given) {
    return each_its_own(reversal(program, inputs, steps, every, memory, wanted, false)
                            .backward(inputs, kept, gradients, given),
                        {});
  }

 private:
  static Reversal reversal(std::string_view text, at::TensorList inputs, const c10::SymInt& steps,
                           at::IntArrayRef every, std::optional<int64_t> memory, int64_t wanted,
                           bool has_outputs) {
    Evolution whole =
        check_evolution(text, split_inputs(*find_program(text), inputs), steps, every, has_outputs);
    return {text,   std::move(whole), steps.guard_int(__FILE__, __LINE__),
            memory, wanted,           [inputs](Evolution& part) { Device(inputs[0]).run(part); }};
  }

  // Copies what shares its memory with an input, or with an earlier result.
  static Tensors each_its_own(Tensors results, at::TensorList inputs) {
    for (auto result = results.begin(); result != results.end(); ++result) {
      const auto is_it = [&](const Tensor& other) { return other.is_alias_of(*result); };
      if (only_checks(*result)) {
        *result = empty_result(result->sym_sizes(), result->options());
      } else if (std::ranges::any_of(inputs, is_it) ||
                 std::any_of(results.begin(), result, is_it)) {
        *result = result->clone(at::MemoryFormat::Contiguous);
      }
    }
    return results;
  }
};

// What evolve would do, in words. It raises if the device cannot run the program.
std::string describe_cpu_plan(const kernels::evolve::Program& program,
                              const kernels::evolve::Sizes& sizes);
std::string describe_gpu_plan(const std::shared_ptr<const kernels::evolve::Program>& program,
                              const kernels::evolve::Sizes& sizes, c10::Device device);

}  // namespace cudacourse::ops
