#include "kernels/evolve/gradient/adjoint.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/evolve/gradient/chain_rule.h"
#include "kernels/evolve/gradient/frames.h"
#include "kernels/evolve/gradient/sum.h"

namespace cudacourse::kernels::evolve {
namespace {

constexpr int kMostSums = 128;  // fields that add up the gradients of constants

class Differentiator {
 public:
  Differentiator(const Program& forward, ArraySet wanted, const Frames& frames)
      : forward_(forward), program_(adjoint_.program), sums_(forward.nodes.size()) {
    program_ = forward;
    find_active(wanted);
    for (int n = 0; n < std::ssize(forward.nodes); ++n) {
      Node& node = program_.nodes[n];
      for (int& operand : node.operands) operand = operand < 0 ? operand : values_[operand].node;
      values_.push_back({&program_, node.op == Op::kSurrogate ? node.operands[0] : n});
    }
    for (Result& result : program_.results) result.node = values_[result.node].node;
    adjoint_.replay = storing(program_, frames);
    read_from(frames, program_);
    program_.results.clear();
    find_margin();
    for (size_t a = 0; a < forward.arrays.size(); ++a) declare(a);
  }

  // Its program still starts with all the forward nodes.
  Adjoint finish(ArraySet seeded) {
    for (const Result& result : forward_.results) seed(result, seeded);
    for (auto n = static_cast<int>(sums_.size()) - 1; n >= 0; --n) {
      if (const auto gradient = sums_[n].total()) pass_on(n, *gradient);
    }
    for (int a = 0; a < std::ssize(forward_.arrays); ++a) {
      for (int c = 0; adjoint_.gradients[a] >= 0 && c < channels_of(forward_.arrays[a]); ++c)
        set_gradient(a, c);
    }
    return std::move(adjoint_);
  }

 private:
  // Which nodes and arrays depend on what is wanted, after any number of steps.
  void find_active(ArraySet wanted) {
    for (ArraySet before = 0; before != (active_arrays_ = wanted | adjoint_.follows);) {
      before = active_arrays_;
      active_.clear();
      for (const Node& node : forward_.nodes) {
        bool is = is_from_memory(node) && contains(active_arrays_, node.array);
        for (const int operand : node.operands) is = is || (operand >= 0 && active_[operand]);
        active_.push_back(is && is_float(node.dtype));
      }
      for (const Result& result : forward_.results)
        adjoint_.follows |= ArraySet{active_[result.node]} << result.array;
    }
  }

  // A step also computes beyond the domain, and so there too a tensor that lacks an axis is used.
  void find_margin() {
    const std::vector<Reach> all = reaches(forward_);
    for (size_t n = 0; n < all.size(); ++n) {
      const Node& node = forward_.nodes[n];
      if (node.op != Op::kRead || !active_[n]) continue;
      Reach reach;
      for (const int axis : {kZ, kY, kX}) {
        if (has(node.varies | forward_.periodic, axis)) continue;
        reach.before[axis] = all[n].before[axis];
        reach.after[axis] = all[n].after[axis];
      }
      margin_.include(reach);
    }
  }

  Array with_every_axis(Array array, const Reach& margin) const {
    for (const int axis : {kZ, kY, kX}) {
      if (!has(array.axes, axis)) array.excess[axis] = forward_.excess[axis] + margin.span(axis);
    }
    array.axes = forward_.axes;
    array.points = -1;
    return array;
  }

  // How much further on the gradient of that array is stored.
  Offsets offsets_of(const Array& array) const {
    Offsets offsets{};
    for (const int axis : {kZ, kY, kX})
      offsets[axis] = has(array.axes, axis) || array.points >= 0 ? 0 : margin_.before[axis];
    return offsets;
  }

  void declare(size_t a) {
    const Array& array = forward_.arrays[a];
    if (array.role == Role::kOutput && array.points < 0)
      program_.arrays[a] = with_every_axis(array, {});
    if (array.role == Role::kState || array.role == Role::kOutput)
      program_.arrays[a].role = Role::kPerStep;
    const bool has_one = contains(active_arrays_, a) && array.role != Role::kOutput;
    adjoint_.gradients.push_back(has_one ? static_cast<int>(program_.arrays.size()) : -1);
    if (!has_one) return;

    const bool is_per_step = array.role == Role::kPerStep;
    Array gradient = array;
    if (!is_per_step || (array.points < 0 && array.axes != forward_.axes)) {
      gradient = with_every_axis(array, array.points < 0 ? margin_ : Reach{});
      gradient.dtype = value_dtype(array.dtype);
    }
    gradient.role = is_per_step ? Role::kOutput : Role::kState;
    for (const int axis : {kZ, kY, kX}) {
      if (has(gradient.axes, axis))
        program_.excess[axis] = std::max(program_.excess[axis], gradient.excess[axis]);
    }
    program_.arrays.push_back(std::move(gradient));
  }

  void seed(const Result& result, ArraySet seeded) {
    const Array& array = forward_.arrays[result.array];
    if (!active_[result.node]) return;
    if (array.role == Role::kState) {
      const Term stored = read(program_, adjoint_.gradients[result.array], result.channel);
      sums_[result.node].add(stored.shift(offsets_of(array), 1));
    } else if (contains(seeded, result.array)) {
      sums_[result.node].add(read(program_, result.array, result.channel));
    }
  }

  void pass_on(int n, Term gradient) {
    const Node& node = forward_.nodes[n];
    if (is_from_memory(node)) return of_inputs_[{node.array, node.channel}].add(gradient);
    for (int i = 0; i < 3; ++i) {
      const int operand = node.operands[i];
      if (operand < 0 || !active_[operand]) continue;
      if (const auto part = to_operand(n, i, gradient)) sums_[operand].add(*part);
    }
  }

  std::optional<Term> to_operand(int n, int i, Term g) const {
    const Node& node = forward_.nodes[n];
    const Term a = values_[node.operands[0]];
    const Term b = values_[std::max(node.operands[1], 0)];
    if (node.op == Op::kShift) return g.shift(node.shift, -1);
    if (node.op == Op::kWhere) return i == 1 ? g.where(a, 0) : g.like(0).where(a, g);
    if (node.op == Op::kCast) return g.dtype() == a.dtype() ? g : g.cast(a.dtype());
    if (node.op == Op::kSurrogate) return i == 1 ? std::optional(g) : std::nullopt;

    // Where no gradient comes, none goes on. A step computes many a value that it does not use,
    // beyond the walls for one, and a slope there need not be finite.
    const auto part = chain_rule(node.function, i == 0, g, values_[n], a, b);
    if (!part || has_finite_slope(node, i)) return part;
    return part->where((g.is(Function::k_neg) ? g.operands()[0] : g).differs(0), 0);
  }

  bool has_finite_slope(const Node& node, int i) const {
    using enum Function;
    if (node.function != k_mul && node.function != k_divide) {
      constexpr std::array kBounded = {k_add, k_sub, k_neg, k_magnitude, k_minimum, k_maximum};
      return std::ranges::count(kBounded, node.function) > 0;
    }
    const Node& other = forward_.nodes[node.operands[1 - i]];
    return other.op == Op::kNumber && std::isnormal(other.number.single) &&
           (node.function == k_mul || i == 0);
  }

  void set_gradient(int a, int channel) {
    const Array& array = forward_.arrays[a];
    const int index = adjoint_.gradients[a];
    Sum all;
    if (const auto of_step = of_inputs_[{a, channel}].total())
      all.add(of_step->shift(offsets_of(array), -1));
    if (array.role == Role::kConstant) all.add(read(program_, index, channel));
    const std::optional<Term> sum = all.total();
    const Node zero{.op = Op::kNumber, .dtype = value_dtype(array.dtype)};
    program_.results.push_back({index, channel, sum ? sum->node : append(program_, zero)});
  }

  const Program& forward_;
  Adjoint adjoint_;
  Program& program_;
  ArraySet active_arrays_ = 0;
  Reach margin_;
  std::vector<bool> active_;  // these three by forward node
  std::vector<Term> values_;
  std::vector<Sum> sums_;                         // of the gradients from its users
  std::map<std::pair<int, int>, Sum> of_inputs_;  // by array and channel
};

void check_limits(const Program& forward, const Adjoint& adjoint) {
  int sums = 0;
  for (size_t a = 0; a < forward.arrays.size(); ++a) {
    const Array& array = forward.arrays[a];
    if (array.role != Role::kState && adjoint.gradients[a] >= 0) sums += channels_of(array);
  }
  const Program& program = adjoint.program;
  check_limit(sums <= kMostSums, "the gradient is for", kMostSums, " coefficients");
  check_limit(program.arrays.size() <= kMostArrays, "the gradient takes", kMostArrays, " tensors");
  check_limit(program.nodes.size() <= kMostNodes, "the gradient has", kMostNodes, " values");
  check_reach(program, "the gradient looks");
}

}  // namespace

Adjoint differentiate(const Program& forward, ArraySet wanted, ArraySet seeded) {
  if (!forward.has_gradient) throw TooLarge("the program says that it has no gradient");
  const Adjoint trial = Differentiator(forward, wanted, {}).finish(~ArraySet{0});
  const Frames frames = choose_frames(forward, trial.program);
  Adjoint adjoint = Differentiator(forward, wanted, frames).finish(seeded);
  prune(adjoint.program);
  check_limits(forward, adjoint);
  return adjoint;
}

Program with_outputs(Program program, ArraySet outputs) {
  std::erase_if(program.results, [&](const Result& result) {
    return program.arrays[result.array].role == Role::kOutput && !contains(outputs, result.array);
  });
  prune(program);
  return program;
}

}  // namespace cudacourse::kernels::evolve
