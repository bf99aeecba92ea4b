#include "kernels/evolve/gradient/adjoint.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "kernels/evolve/gradient/chain_rule.h"

namespace cudacourse::kernels::evolve {
namespace {

constexpr int kMostSums = 128;  // fields that add up the gradients of constants

int channels_of(const Array& array) {
  return std::max(array.channels, 1);
}

// At points, an input is added and an output is listed.
Term read(Program& program, int index, int channel) {
  const Array& array = program.arrays[index];
  return {&program, append(program, {.op = array.points < 0 ? Op::kRead : Op::kSum,
                                     .dtype = value_dtype(array.dtype),
                                     .varies = array.points < 0 ? array.axes : program.axes,
                                     .array = index,
                                     .channel = channel})};
}

class Differentiator {
 public:
  Differentiator(const Program& forward, ArraySet wanted)
      : forward_(forward), program_(adjoint_.program), sums_(forward.nodes.size()) {
    program_ = forward;
    program_.results.clear();
    find_active(wanted);
    for (int n = 0; n < std::ssize(forward.nodes); ++n) {
      Node& node = program_.nodes[n];
      for (int& operand : node.operands) operand = operand < 0 ? operand : values_[operand].node;
      values_.push_back({&program_, node.op == Op::kSurrogate ? node.operands[0] : n});
    }
    find_margin();
    for (size_t a = 0; a < forward.arrays.size(); ++a) declare(a);
  }

  Adjoint finish(ArraySet seeded) {
    for (const Result& result : forward_.results) seed(result, seeded);
    for (auto n = static_cast<int>(sums_.size()) - 1; n >= 0; --n) {
      if (const auto gradient = sums_[n]) pass_on(n, *gradient);
    }
    for (int a = 0; a < std::ssize(forward_.arrays); ++a) {
      for (int c = 0; adjoint_.gradients[a] >= 0 && c < channels_of(forward_.arrays[a]); ++c)
        set_gradient(a, c);
    }
    prune(program_);
    for (const Node& node : program_.nodes) {
      const bool is_forward = node.op == Op::kRead && node.array < std::ssize(forward_.arrays);
      if (is_forward && forward_.arrays[node.array].role == Role::kState)
        adjoint_.recalled |= ArraySet{1} << node.array;
    }
    check_limits();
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

  static void add_to(std::optional<Term>& sum, Term more) { sum = sum ? *sum + more : more; }

  void seed(const Result& result, ArraySet seeded) {
    const Array& array = forward_.arrays[result.array];
    if (!active_[result.node]) return;
    if (array.role == Role::kState) {
      const Term stored = read(program_, adjoint_.gradients[result.array], result.channel);
      add_to(sums_[result.node], stored.shift(offsets_of(array), 1));
    } else if (contains(seeded, result.array)) {
      add_to(sums_[result.node], read(program_, result.array, result.channel));
    }
  }

  void pass_on(int n, Term gradient) {
    const Node& node = forward_.nodes[n];
    if (is_from_memory(node)) return add_to(of_inputs_[{node.array, node.channel}], gradient);
    for (int i = 0; i < 3; ++i) {
      const int operand = node.operands[i];
      if (operand < 0 || !active_[operand]) continue;
      if (const auto part = to_operand(n, i, gradient)) add_to(sums_[operand], *part);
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
    return !part || has_finite_slope(node, i) ? part : part->where(g.differs(0), 0);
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
    std::optional<Term> sum = of_inputs_[{a, channel}];
    if (sum) sum = sum->shift(offsets_of(array), -1);
    if (array.role == Role::kConstant) add_to(sum, read(program_, index, channel));
    const Node zero{.op = Op::kNumber, .dtype = value_dtype(array.dtype)};
    program_.results.push_back({index, channel, sum ? sum->node : append(program_, zero)});
  }

  void check_limits() const {
    int sums = 0;
    for (size_t a = 0; a < forward_.arrays.size(); ++a) {
      const Array& array = forward_.arrays[a];
      if (array.role != Role::kState && adjoint_.gradients[a] >= 0) sums += channels_of(array);
    }
    check_limit(sums <= kMostSums, "the gradient is for", kMostSums, " coefficients");
    check_limit(program_.arrays.size() <= kMostArrays, "the gradient takes", kMostArrays,
                " tensors");
    check_limit(program_.nodes.size() <= kMostNodes, "the gradient has", kMostNodes, " values");
    check_reach(program_, "the gradient looks");
  }

  const Program& forward_;
  Adjoint adjoint_;
  Program& program_;
  ArraySet active_arrays_ = 0;
  Reach margin_;
  std::vector<bool> active_;  // these three by forward node
  std::vector<Term> values_;
  std::vector<std::optional<Term>> sums_;                         // of the gradients from its users
  std::map<std::pair<int, int>, std::optional<Term>> of_inputs_;  // by array and channel
};

}  // namespace

Adjoint differentiate(const Program& forward, ArraySet wanted, ArraySet seeded) {
  if (!forward.has_gradient) throw TooLarge("the program says that it has no gradient");
  return Differentiator(forward, wanted).finish(seeded);
}

Program replay(const Program& forward, bool has_outputs, ArraySet recalled) {
  Program program = forward;
  program.results.clear();
  for (Result result : forward.results) {
    const Array& array = forward.arrays[result.array];
    if (array.role == Role::kState && array.dtype != value_dtype(array.dtype))
      result.node = Term{&program, result.node}.cast(array.dtype).node;
    if (array.role == Role::kState || has_outputs) program.results.push_back(result);
  }
  for (int a = 0; a < std::ssize(forward.arrays); ++a) {
    if (!contains(recalled, a)) continue;
    const int frames = static_cast<int>(program.arrays.size());
    program.arrays.emplace_back(forward.arrays[a]).role = Role::kOutput;
    for (int c = 0; c < channels_of(forward.arrays[a]); ++c)
      program.results.push_back({frames, c, read(program, a, c).node});
  }
  prune(program);
  return program;
}

}  // namespace cudacourse::kernels::evolve
