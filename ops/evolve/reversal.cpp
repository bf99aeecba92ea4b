#include "ops/evolve/reversal.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include "ops/evolve/memo.h"

namespace cudacourse::ops {

using namespace kernels::evolve;

namespace {

constexpr Check kCheck("evolve");

std::vector<int> with_roles(const Program& program, std::initializer_list<Role> roles) {
  std::vector<int> found;
  for (const Role role : roles) {
    for (int a = 0; a < std::ssize(program.arrays); ++a) {
      const Role own = program.arrays[a].role;
      if ((own == Role::kPoints ? Role::kConstant : own) == role) found.push_back(a);
    }
  }
  return found;
}

ArraySet chosen(const std::vector<int>& arrays, int64_t bits) {
  ArraySet set = 0;
  for (size_t i = 0; i < arrays.size(); ++i) set |= ArraySet{contains(bits, i)} << arrays[i];
  return set;
}

}  // namespace

std::vector<int> inputs_of(const Program& program) {
  return with_roles(program, {Role::kState, Role::kConstant, Role::kPerStep});
}

std::vector<int> results_of(const Program& program) {
  return with_roles(program, {Role::kState, Role::kOutput});
}

std::shared_ptr<const Adjoint> find_adjoint(std::string_view text, int64_t wanted, int64_t given) {
  static Memo<std::tuple<std::shared_ptr<const Program>, ArraySet, ArraySet>, Adjoint> known(256);
  const auto program = find_program(text, /*with_surrogates=*/true);
  const ArraySet inputs = chosen(inputs_of(*program), wanted);
  const ArraySet states = chosen(with_roles(*program, {Role::kState}), -1);
  const ArraySet seeded = chosen(results_of(*program), given) & ~states;
  try {
    return known.find(std::tuple(program, inputs, seeded),
                      [&] { return differentiate(*program, inputs, seeded); });
  } catch (const TooLarge& error) {
    raise_too_large(error);
  }
}

Reversal::Reversal(std::string_view text, Evolution whole, int64_t steps,
                   std::optional<int64_t> memory, int64_t wanted, Run run)
    : text_(text),
      whole_(std::move(whole)),
      arrays_(whole_.program->arrays),
      steps_(steps),
      wanted_(wanted),
      run_(std::move(run)),
      adjoint_(find_adjoint(text, wanted)) {
  whole_.sizes = concrete_sizes(whole_);
  if (steps == 0) return;
  schedule_ = choose_schedule(steps, footprint(), memory);
  kCheck.that(schedule_.bytes <= memory.value_or(INT64_MAX), "memory must be at least ",
              schedule_.bytes, " bytes for this gradient, but is ", memory.value_or(0));
}

at::DimVector Reversal::shape_of(const Array& array, std::optional<int64_t> rows,
                                 bool broadcasts) const {
  at::DimVector shape;
  if (rows) shape.push_back(*rows);
  const AxisSet axes = array.points < 0 && broadcasts ? whole_.program->axes : array.axes;
  if (has(axes, kBatch)) shape.push_back(has(array.axes, kBatch) ? whole_.sizes.batch : 1);
  if (array.channels > 0) shape.push_back(array.channels);
  for (const int axis : {kZ, kY, kX}) {
    if (has(axes, axis)) shape.push_back(whole_.sizes.of(array, axis));
  }
  if (array.points >= 0)
    shape.push_back(whole_.tensors[array.points].sym_size(1).guard_int(__FILE__, __LINE__));
  return shape;
}

Footprint Reversal::footprint() const {
  const auto bytes = [&](size_t a) {
    const Array& array = adjoint_->program.arrays[a];
    return c10::multiply_integers(shape_of(array)) * size_of(array.dtype);
  };
  // A run holds each of its states up to three times: the first, the last and the next.
  Footprint total;
  for (int a = 0; a < std::ssize(arrays_); ++a) {
    total.checkpoint += is_state(a) ? bytes(a) : 0;
    if (arrays_[a].role == Role::kOutput && contains(adjoint_->follows, a)) total.row += bytes(a);
    const int gradient = adjoint_->gradients[a];
    if (gradient >= 0 && arrays_[a].role != Role::kPerStep) total.working += 3 * bytes(gradient);
    if (gradient >= 0 && is_summed_by_rows(a)) total.row += bytes(gradient);
  }
  for (const size_t a : frame_arrays()) total.frame += bytes(a);
  total.working += 2 * total.checkpoint;
  return total;
}

Evolution Reversal::part(std::shared_ptr<const Program> program, int64_t first, int64_t end) const {
  const size_t count = program->arrays.size();
  Evolution part{std::move(program), whole_.sizes, end - first, Tensors(count),
                 std::vector<int64_t>(count, 1)};
  for (size_t a = 0; a < arrays_.size(); ++a) {
    const Role role = arrays_[a].role;
    if (role == Role::kConstant || role == Role::kPoints) part.tensors[a] = whole_.tensors[a];
    if (role == Role::kPerStep) part.tensors[a] = whole_.tensors[a].slice(0, first, end);
  }
  return part;
}

void Reversal::advance(Tensors& state, int64_t first, int64_t end, bool has_outputs,
                       const Tensors& frames) const {
  if (whole_.steps == 0 || first == end) return;
  static Memo<std::pair<std::shared_ptr<const Adjoint>, ArraySet>, Program> known(256);
  const ArraySet own = (ArraySet{2} << (arrays_.size() - 1)) - 1;
  const ArraySet outputs = (has_outputs ? own : 0) | (frames.empty() ? 0 : ~own);
  Evolution run = part(known.find(std::pair(adjoint_, outputs),
                                  [&] { return with_outputs(adjoint_->replay, outputs); }),
                       first, end);
  run.steps_before = first;
  for (size_t a = arrays_.size(); a < frames.size(); ++a) run.tensors[a] = frames[a];
  for (size_t a = 0; a < arrays_.size(); ++a) {
    if (is_state(a)) run.tensors[a] = std::move(state[a]);
    if (arrays_[a].role != Role::kOutput || !has_outputs) continue;
    run.every[a] = whole_.every[a];
    run.tensors[a] = whole_.tensors[a].slice(0, first / run.every[a]);
  }
  run_(run);
  for (size_t a = 0; a < arrays_.size(); ++a) {
    if (is_state(a)) state[a] = std::move(run.tensors[a]);
  }
}

Tensor Reversal::empty(const Array& array, std::optional<int64_t> rows) const {
  return at::empty(shape_of(array, rows, false),
                   whole_.tensors[0].options().dtype(to_torch(array.dtype)));
}

Reversal::Tensors Reversal::new_frames(int64_t count) const {
  Tensors frames(adjoint_->replay.arrays.size());
  for (const size_t a : frame_arrays()) frames[a] = empty(adjoint_->replay.arrays[a], count);
  return frames;
}

std::vector<Tensor> Reversal::forward() const {
  Tensors state = whole_.tensors;
  std::vector<Tensor> kept;
  const int64_t end = schedule_.framed_from;
  const int64_t stride = frame_arrays().empty() ? end : schedule_.stride(schedule_.levels);
  for (int64_t first = 0; first < end; first += stride) {
    for (size_t a = 0; a < arrays_.size() && first > 0; ++a) {
      if (is_state(a)) kept.push_back(state[a]);
    }
    advance(state, first, std::min(first + stride, end), true);
  }
  if (end < steps_) {
    const Tensors frames = new_frames(steps_ - end);
    advance(state, end, steps_, true, frames);
    std::ranges::copy_if(frames, std::back_inserter(kept), &Tensor::defined);
  }
  std::vector<Tensor> results;
  for (const int a : results_of(*whole_.program)) results.push_back(state[a]);
  results.insert(results.end(), kept.begin(), kept.end());
  return results;
}

}  // namespace cudacourse::ops
