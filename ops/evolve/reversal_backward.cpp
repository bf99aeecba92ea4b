// The way back of a Reversal.
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <cudacourse/cudacourse.h>

#include "ops/evolve/reversal.h"

namespace cudacourse::ops {

using namespace kernels::evolve;

namespace {

// The start of each dimension.
Tensor corner(Tensor tensor, at::IntArrayRef shape) {
  for (int64_t d = 0; d < tensor.dim(); ++d) tensor = tensor.narrow(d, 0, shape[d]);
  return tensor;
}

// The sum over the dimensions that have size 1 in `shape`.
Tensor sum_onto(const Tensor& tensor, at::IntArrayRef shape) {
  at::DimVector dims;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.size(d) != shape[d]) dims.push_back(d);
  }
  return dims.empty() ? tensor : cudacourse::sum(tensor, at::IntArrayRef(dims));
}

// The elements of a field at those points, for each channel.
Tensor gather(const Tensor& field, const Array& array, const Tensor& points) {
  c10::List<std::optional<Tensor>> indices;
  if (array.channels > 0) indices.push_back(std::nullopt);
  for (const Tensor& row : points.unbind()) indices.push_back(row);
  const bool has_both = array.channels > 0 && has(array.axes, kBatch);
  return (has_both ? field.transpose(0, 1) : field).index(indices);
}

}  // namespace

class Reversal::Backward {
 public:
  // `given` has the gradients of the results.
  Backward(const Reversal& forward, std::shared_ptr<const Adjoint> adjoint, Tensors given)
      : forward_(forward),
        arrays_(forward.arrays_),
        schedule_(forward.schedule_),
        adjoint_(std::move(adjoint)),
        given_(std::move(given)),
        sums_(arrays_.size()) {
    for (size_t a = 0; a < arrays_.size(); ++a) {
      if (adjoint_->gradients[a] < 0) continue;
      const Tensor& input = forward.whole_.tensors[a];
      sums_[a] = arrays_[a].role == Role::kPerStep ? at::empty(input.sizes(), input.options())
                                                   : zeros(gradient_of(a));
      if (!given_[a].defined()) continue;
      const at::DimVector shape = forward.shape_of(arrays_[a]);
      corner(sums_[a], shape).copy_(given_[a].reshape(shape));
    }
  }

  void run(at::TensorList kept) {
    const int64_t end = schedule_.framed_from;
    if (forward_.frame_arrays().empty()) return undo(0, end, {});
    size_t next = 0;
    std::vector<Tensors> checkpoints;
    for (int64_t step = 0; step < end; step += schedule_.stride(schedule_.levels)) {
      Tensors& state = checkpoints.emplace_back(forward_.whole_.tensors);
      for (size_t a = 0; a < state.size() && step > 0; ++a) {
        if (forward_.is_state(a)) state[a] = laid_out(kept.at(next++));
      }
    }
    if (end < forward_.steps_) {
      Tensors frames(adjoint_->replay.arrays.size());
      for (const size_t a : forward_.frame_arrays()) frames[a] = laid_out(kept.at(next++));
      undo(end, forward_.steps_, frames);
    }
    if (end > 0) frames_ = forward_.new_frames(schedule_.segment);
    undo_from(std::move(checkpoints), 0, end, schedule_.levels);
  }

  // In no particular shape.
  Tensor gradient(int a) {
    const Array& array = arrays_[a];
    Tensor sum = std::move(sums_[a]);
    if (array.role == Role::kPerStep) return sum;
    if (array.points >= 0)
      return gather(sum, gradient_of(a), forward_.whole_.tensors[array.points]);
    return sum_onto(sum, forward_.shape_of(array));
  }

 private:
  const Array& gradient_of(size_t a) const {
    return adjoint_->program.arrays[adjoint_->gradients[a]];
  }

  Tensor zeros(const Array& array, std::optional<int64_t> rows = std::nullopt) const {
    return forward_.empty(array, rows).zero_();
  }

  // The checkpoints are those of that level, from `first` on.
  void undo_from(std::vector<Tensors> checkpoints, int64_t first, int64_t end, int level) {
    while (!checkpoints.empty()) {
      Tensors state = std::move(checkpoints.back());
      checkpoints.pop_back();
      const int64_t start = first + std::ssize(checkpoints) * schedule_.stride(level);
      if (level == 1) {
        forward_.advance(state, start, end, false, frames_);
        state.clear();
        undo(start, end, frames_);
      } else {
        const int64_t stride = schedule_.stride(level - 1);
        std::vector<Tensors> closer;
        for (int64_t step = start; step + stride < end; step += stride) {
          closer.push_back(state);
          forward_.advance(state, step, step + stride, false);
        }
        closer.push_back(std::move(state));
        undo_from(std::move(closer), start, end, level - 1);
      }
      end = start;
    }
  }

  // The frames start at `first`.
  void undo(int64_t first, int64_t end, const Tensors& frames) {
    while (end > first) {
      const int64_t start = (end - 1) / schedule_.segment * schedule_.segment;
      Evolution run = forward_.part({adjoint_, &adjoint_->program}, start, end);
      run.is_reversed = true;
      for (const size_t a : forward_.frame_arrays())
        run.tensors[a] = frames[a].slice(0, start - first);
      for (size_t a = 0; a < arrays_.size(); ++a) {
        if (arrays_[a].role == Role::kOutput && given_[a].defined())
          run.tensors[a] = seeds(a, start, end);
        if (const int g = adjoint_->gradients[a]; g >= 0) run.tensors[g] = lend(a, start, end);
      }
      forward_.run_(run);
      for (size_t a = 0; a < arrays_.size(); ++a) {
        if (const int g = adjoint_->gradients[a]; g >= 0) take_back(a, start, run.tensors[g]);
      }
      end = start;
    }
  }

  // The gradient of an output at each of those steps, with 0 for one that left no frame.
  Tensor seeds(size_t a, int64_t first, int64_t end) const {
    const int64_t every = forward_.whole_.every[a];
    const Array& array = adjoint_->program.arrays[a];
    const Tensor given = given_[a].slice(0, first / every, end / every);
    if (every == 1 && array.axes == arrays_[a].axes) return laid_out(given);
    const Tensor all = zeros(array, end - first);
    const at::DimVector shape = forward_.shape_of(arrays_[a], given.size(0));
    if (given.size(0) > 0) {
      const Tensor due = all.slice(0, every - 1 - first % every, {}, std::min(every, end - first));
      corner(due, shape).copy_(given.reshape(shape));
    }
    return all;
  }

  // What the adjoint updates or fills for an input, in those steps.
  Tensor lend(size_t a, int64_t first, int64_t end) {
    if (arrays_[a].role != Role::kPerStep) return std::move(sums_[a]);
    if (forward_.is_summed_by_rows(a)) return zeros(gradient_of(a), end - first);
    return sums_[a].slice(0, first, end);
  }

  // Each row is summed alone, so that its bits do not depend on the length of a segment.
  void take_back(size_t a, int64_t first, const Tensor& found) {
    if (arrays_[a].role != Role::kPerStep) sums_[a] = found;
    for (int64_t row = 0; forward_.is_summed_by_rows(a) && row < found.size(0); ++row) {
      const Tensor into = sums_[a][first + row];
      into.copy_(sum_onto(found[row], forward_.shape_of(arrays_[a])).view(into.sizes()));
    }
  }

  const Reversal& forward_;
  const std::vector<Array>& arrays_;
  const Schedule& schedule_;
  std::shared_ptr<const Adjoint> adjoint_;
  Tensors given_;
  Tensors sums_;  // the gradients so far
  Tensors frames_;
};

std::vector<Tensor> Reversal::backward(at::TensorList inputs, at::TensorList kept,
                                       at::TensorList gradients, int64_t given) const {
  Tensors by_array(arrays_.size());
  for (size_t i = 0, next = 0; const int a : results_of(*whole_.program)) {
    if (!contains(given, i++)) continue;
    by_array[a] = gradients.at(next++);
    Check("evolve").same_shape("a gradient", by_array[a], "its result",
                               whole_.tensors[a].sym_sizes());
  }
  std::optional<Backward> backward;
  if (whole_.steps > 0)
    backward.emplace(*this, find_adjoint(text_, wanted_, given), by_array).run(kept);

  std::vector<Tensor> found;
  for (size_t i = 0; const int a : inputs_of(*whole_.program)) {
    const Tensor& input = inputs[i];
    if (!contains(wanted_, i++)) continue;
    Tensor gradient = by_array[a];
    if (backward) gradient = backward->gradient(a).reshape(whole_.tensors[a].sizes());
    if (backward && gradient.sizes() == input.sizes()) {
      found.push_back(gradient.to(input.scalar_type()).contiguous());
      continue;
    }
    // A per-step tensor may have more rows than there are steps.
    found.push_back(at::zeros_symint(input.sym_sizes(), input.options()));
    if (gradient.defined() && !only_checks(input))
      corner(found.back(), gradient.sizes()).copy_(gradient);
  }
  return found;
}

}  // namespace cudacourse::ops
