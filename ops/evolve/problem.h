// A call of evolve whose tensors have been checked against its program.
#pragma once

#include <memory>

#include "kernels/evolve/keys.h"
#include "kernels/evolve/program.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

struct Evolution {
  // Calls with the same text share it, for as long as the text is remembered.
  std::shared_ptr<const kernels::evolve::Program> program;
  kernels::evolve::Sizes sizes{};  // none of which is 0
  int64_t steps = 0;               // 0 if there is nothing to compute

  // One for each of the program's arrays, at an address that is a multiple of 16 bytes. They are
  // contiguous, except that the first stride of a per-step tensor may also be 0.
  //
  // A Device fills the outputs. It replaces each state, and does not write to the one that it was
  // given. What it leaves there may be any of the tensors that it was given, or the same one twice.
  std::vector<Tensor> tensors{};
  std::vector<int64_t> every{};  // likewise; 1 for all but the outputs

  // These are for a part of a longer run, which may also leave undefined what it does not use.
  int64_t steps_before = 0;
  bool is_reversed = false;  // whether entries and frames go from the last to the first

  // Where a step reads or writes along the first dimension, or else where the next frame is due.
  int64_t row(size_t array, int64_t step) const {
    return is_reversed ? steps - 1 - step : (steps_before % every[array] + step) / every[array];
  }
  int64_t steps_to_frame(size_t array, int64_t step) const {
    return every[array] - 1 - (steps_before + step) % every[array];
  }
};

// Raises if the text is wrong, or past a limit.
std::shared_ptr<const kernels::evolve::Program> find_program(std::string_view text,
                                                             bool with_surrogates = false);

[[noreturn]] void raise_too_large(const kernels::evolve::TooLarge& error);

at::ScalarType to_torch(kernels::DType dtype);

// The tensor, or a copy, that is contiguous and aligned.
Tensor laid_out(const Tensor& tensor);

// The state, the constants and the per-step tensors.
using Inputs = std::array<at::TensorList, 3>;

void check_counts(const kernels::evolve::Program& program, const Inputs& inputs);

// From one list of them all.
Inputs split_inputs(const kernels::evolve::Program& program, at::TensorList all);

// Checks a call, and allocates its outputs, or else puts meta tensors there. Where only_checks, the
// tensors are left as they came, and `sizes` and `steps` are not set.
Evolution check_evolution(std::string_view text, const Inputs& inputs, const c10::SymInt& steps,
                          at::IntArrayRef every, bool allocates = true);

// Even where only_checks. A compiler then specialises on them.
kernels::evolve::Sizes concrete_sizes(const Evolution& evolution);

// The keys of an array of points. `strides` has z, y, x and the batch.
kernels::evolve::PointKeys point_keys(const Evolution& evolution, int array,
                                      const std::array<int64_t, 4>& strides);

// On the CPU, where a point outside the domain raises.
Tensor write_keys(const kernels::evolve::PointKeys& points);

// Points in the order of their keys. Those with equal keys keep their order.
struct SortedPoints {
  SortedPoints() = default;
  explicit SortedPoints(const Tensor& unsorted);

  Tensor keys;
  Tensor order;  // where each was in the list
};

}  // namespace cudacourse::ops
