// The derivative of evolve.
#include "ops/common/autograd.h"

#include "ops/common/library.h"
#include "ops/evolve/reversal.h"

namespace cudacourse::ops {
namespace {

using kernels::evolve::contains;

// What is saved: these, then the inputs, and then what the forward run kept.
enum Saved : uint8_t {
  kProgram,
  kSteps,
  kEvery,
  kMemory,
  kWanted,
  kResults,
  kInputCount,
  kTensors
};

Gradients backward(const Gradients& gradients, Needs /*needs*/, c10::ArrayRef<c10::IValue> saved) {
  std::string_view program = saved[kProgram].toStringView();
  c10::SymInt steps = saved[kSteps].toSymInt();
  const std::vector<int64_t> periods = saved[kEvery].toIntVector();
  at::IntArrayRef every = periods;
  auto memory = saved[kMemory].toOptional<int64_t>();
  int64_t wanted = saved[kWanted].toInt();

  std::vector<Tensor> tensors;
  for (const c10::IValue& value : saved.slice(kTensors)) {
    if (value.isTensor()) tensors.push_back(value.toTensor());
  }
  std::vector<Tensor> defined;
  Needs given_results;
  for (size_t i = 0, next = 0; i < given_results.size(); ++i) {
    if (!contains(saved[kResults].toInt(), i) || !gradients[next++].defined()) continue;
    defined.push_back(gradients[next - 1]);
    given_results[i] = true;
  }
  at::TensorList inputs = at::TensorList(tensors).slice(0, saved[kInputCount].toInt());
  at::TensorList kept = at::TensorList(tensors).slice(inputs.size());
  at::TensorList list = defined;
  auto given = static_cast<int64_t>(given_results.to_ulong());
  return call<"_evolve_backward", Gradients>(program, inputs, steps, every, memory, wanted, kept,
                                             list, given);
}

// Nothing if the gradient is past a limit. That matters only to one who calls backward.
std::shared_ptr<const kernels::evolve::Adjoint> try_adjoint(std::string_view program,
                                                            int64_t wanted) {
  try {
    return find_adjoint(program, wanted);
  } catch (const c10::NotImplementedError&) {
    return nullptr;
  }
}

std::vector<Tensor> evolve(std::string_view program, at::TensorList state, at::TensorList constants,
                           at::TensorList per_step, c10::SymInt steps, at::IntArrayRef every,
                           std::optional<int64_t> memory) {
  std::vector<Tensor> inputs;
  std::vector<Tensor> learned;
  Needs needs;
  for (const at::TensorList& list : {state, constants, per_step}) {
    for (const Tensor& input : list) {
      TORCH_CHECK_NOT_IMPLEMENTED(!has_tangent(input),
                                  "cudacourse::evolve: a program has no forward-mode derivative");
      if (needs_gradient(input) && inputs.size() < needs.size()) {
        needs[inputs.size()] = true;
        learned.push_back(input);
      }
      inputs.push_back(input);
    }
  }
  const auto without_checkpoints = [&] {
    return call<"evolve", std::vector<Tensor>>(program, state, constants, per_step, steps, every,
                                               memory);
  };
  if (learned.empty()) return below_autograd(without_checkpoints);

  auto wanted = static_cast<int64_t>(needs.to_ulong());
  const auto parsed = find_program(program);
  check_counts(*parsed, {state, constants, per_step});
  const auto adjoint = try_adjoint(program, wanted);
  std::vector<c10::IValue> saved{std::string(program), steps, every, memory, wanted, 0,
                                 std::ssize(inputs)};
  saved.insert(saved.end(), inputs.begin(), inputs.end());
  std::vector<Tensor> results = below_autograd([&] {
    if (!adjoint) return without_checkpoints();
    at::TensorList list = inputs;
    return call<"_evolve_keeping", std::vector<Tensor>>(program, list, steps, every, memory,
                                                        wanted);
  });
  const std::vector<int> arrays = results_of(*parsed);
  saved.insert(saved.end(), results.begin() + std::ssize(arrays), results.end());
  results.resize(arrays.size());

  std::vector<Tensor> outs;
  Needs differentiable;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const bool is_learned = i < state.size() && needs[i];  // which no step may have changed
    differentiable[i] = adjoint ? is_learned || contains(adjoint->follows, arrays[i])
                                : results[i].is_floating_point();
    if (differentiable[i]) outs.push_back(results[i]);
  }
  saved[kResults] = static_cast<int64_t>(differentiable.to_ulong());
  if (!outs.empty()) detail::record("EvolveBackward", backward, outs, learned, [] {}, saved);
  return results;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("evolve", TORCH_FN(evolve));
  m.impl("_evolve_keeping", without_derivative());
  m.impl("_evolve_backward", without_derivative());
}

}  // namespace cudacourse::ops
