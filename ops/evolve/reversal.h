// Runs an evolution with checkpoints, and then back for its gradients.
// kernels/evolve/gradient has the programs that this runs, and the schedule.
#pragma once

#include <functional>
#include <ranges>

#include "kernels/evolve/gradient/adjoint.h"
#include "kernels/evolve/gradient/schedule.h"
#include "ops/evolve/problem.h"

namespace cudacourse::ops {

// A program's arrays in the order in which an operator takes them, or returns them.
std::vector<int> inputs_of(const kernels::evolve::Program& program);
std::vector<int> results_of(const kernels::evolve::Program& program);

// `wanted` has a bit for each input, and `given` for each result. Raises if it is past a limit.
std::shared_ptr<const kernels::evolve::Adjoint> find_adjoint(std::string_view text, int64_t wanted,
                                                             int64_t given = -1);

class Reversal {
 public:
  using Run = std::function<void(Evolution&)>;  // on the device

  Reversal(std::string_view text, Evolution whole, int64_t steps, std::optional<int64_t> memory,
           int64_t wanted, Run run);

  // The results, and after them what `backward` needs.
  std::vector<Tensor> forward() const;

  // The gradient of each wanted input, from those of the `given` results.
  std::vector<Tensor> backward(at::TensorList inputs, at::TensorList kept, at::TensorList gradients,
                               int64_t given) const;

 private:
  using Tensors = std::vector<Tensor>;  // by array, and undefined for those that are not meant
  class Backward;

  kernels::evolve::Footprint footprint() const;
  bool is_state(size_t array) const { return arrays_[array].role == kernels::evolve::Role::kState; }
  // Those arrays of the adjoint, and of its replay.
  auto frame_arrays() const {
    return std::views::iota(arrays_.size(), adjoint_->replay.arrays.size());
  }
  // Whether it is a per-step tensor that lacks an axis, along which its gradient must be summed.
  bool is_summed_by_rows(size_t array) const {
    const kernels::evolve::Array& own = arrays_[array];
    return own.role == kernels::evolve::Role::kPerStep && own.points < 0 &&
           own.axes != whole_.program->axes;
  }
  // If it `broadcasts`, with a size of 1 for each axis that it lacks.
  at::DimVector shape_of(const kernels::evolve::Array& array,
                         std::optional<int64_t> rows = std::nullopt, bool broadcasts = true) const;
  Tensor empty(const kernels::evolve::Array& array,
               std::optional<int64_t> rows = std::nullopt) const;

  // A run of those steps, with the call's constants and its rows of the per-step tensors.
  Evolution part(std::shared_ptr<const kernels::evolve::Program> program, int64_t first,
                 int64_t end) const;
  // Moves the state on, and fills any `frames`.
  void advance(Tensors& state, int64_t first, int64_t end, bool has_outputs,
               const Tensors& frames = {}) const;
  Tensors new_frames(int64_t count) const;

  std::string_view text_;
  Evolution whole_;
  const std::vector<kernels::evolve::Array>& arrays_;
  int64_t steps_;
  int64_t wanted_;
  Run run_;
  std::shared_ptr<const kernels::evolve::Adjoint> adjoint_;  // with every result seeded
  kernels::evolve::Schedule schedule_;
};

}  // namespace cudacourse::ops
