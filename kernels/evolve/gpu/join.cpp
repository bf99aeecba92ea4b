#include "kernels/evolve/gpu/join.h"

#include <cmath>
#include <cstring>
#include <map>

namespace cudacourse::kernels::evolve {
namespace {

// Adds nodes to a program, but none that it has already, and none that a literal decides.
class Builder {
 public:
  explicit Builder(Program like) : program(std::move(like)) {
    program.nodes.clear();
    program.results.clear();
  }

  int add(Node node) {
    if (node.operands[0] >= 0) node.varies = 0;
    for (const int operand : node.operands) node.varies |= operand < 0 ? 0 : at(operand).varies;
    if (node.op == Op::kShift) straighten(node);
    if (const auto decided = decide(node)) return *decided;
    const auto [a, b, c] = node.operands;
    const Key key{static_cast<int>(node.op),
                  static_cast<int>(node.dtype),
                  a,
                  b,
                  c,
                  static_cast<int>(node.function),
                  static_cast<int>(node.through),
                  node.array,
                  node.channel,
                  node.step,
                  node.shift[kZ],
                  node.shift[kY],
                  node.shift[kX]};
    const auto [found, is_new] = known_.emplace(key, std::ssize(program.nodes));
    if (is_new) program.nodes.push_back(node);
    return found->second;
  }

  // 0 or 1.
  int literal(DType dtype, int value) {
    return add({.op = Op::kNumber, .dtype = dtype, .channel = value});
  }

  int apply(Function function, DType dtype, int a, int b = -1) {
    return add({.op = Op::kFunction, .dtype = dtype, .operands = {a, b, -1}, .function = function});
  }

  const Node& at(int node) const { return program.nodes[node]; }

  Program program;

 private:
  using Key = std::array<int, 13>;

  void straighten(Node& shift) const {
    const Node& operand = at(shift.operands[0]);
    for (int axis = 0; axis < kAxes; ++axis)
      shift.shift[axis] = has(shift.varies, axis) ? shift.shift[axis] + operand.shift[axis] : 0;
    if (operand.op == Op::kShift) shift.operands[0] = operand.operands[0];
  }

  std::optional<bool> truth(int node) const {
    if (node < 0 || at(node).op != Op::kNumber || at(node).array >= 0) return std::nullopt;
    return at(node).channel != 0;
  }

  std::optional<int> decide(const Node& node) {
    const auto [a, b, c] = node.operands;
    if (node.op == Op::kShift && node.shift == Offsets{}) return a;
    const std::optional<bool> first = truth(a);
    if (node.op == Op::kWhere && first) return *first ? b : c;
    if (node.op != Op::kFunction || node.dtype != DType::kBool) return std::nullopt;
    if (node.function == Function::k_invert && first) return literal(DType::kBool, !*first);
    if (node.function != Function::k_both && node.function != Function::k_either)
      return std::nullopt;
    const bool decisive = node.function == Function::k_either;
    if (first) return *first == decisive ? a : b;
    if (const auto second = truth(b)) return *second == decisive ? b : a;
    return std::nullopt;
  }

  std::map<Key, int> known_;
};

// With each operand at the place that it has `moved` to.
Node rewired(Node node, const std::vector<int>& moved) {
  for (int& operand : node.operands) operand = operand < 0 ? operand : moved[operand];
  return node;
}

AxisSet with_y_as_z(AxisSet axes) {
  return (axes & ~(1 << kY)) | has(axes, kY) << kZ;
}

void turn_y_into_z(Program& program, Sizes& sizes) {
  std::swap(sizes.grid[kZ], sizes.grid[kY]);
  program.axes = with_y_as_z(program.axes);
  program.periodic = with_y_as_z(program.periodic);
  std::swap(program.excess[kZ], program.excess[kY]);
  for (Array& array : program.arrays) {
    array.axes = with_y_as_z(array.axes);
    std::swap(array.excess[kZ], array.excess[kY]);
  }
  for (Node& node : program.nodes) {
    node.varies = with_y_as_z(node.varies);
    std::swap(node.shift[kZ], node.shift[kY]);
    if (node.axis == kY) node.axis = kZ;
  }
}

class Preparer {
 public:
  Preparer(const Program& given, Step& step) : given_(given), step_(step), built_(given) {}

  Program build() {
    // Only the state's uses count, so it has the same bits with any outputs.
    const std::vector<bool> for_state = needed_for(given_, Role::kState);
    uses_.resize(given_.nodes.size());
    for (const Result& result : given_.results)
      uses_[result.node] += given_.arrays[result.array].role == Role::kState;
    for (size_t n = 0; n < for_state.size(); ++n) {
      for (const int operand : given_.nodes[n].operands) {
        if (operand >= 0) uses_[operand] += for_state[n];
      }
    }
    for (const Node& node : given_.nodes) moved_.push_back(rewrite(node));
    for (Result result : given_.results) {
      const Array& array = given_.arrays[result.array];
      result.node = moved_[result.node];
      if (array.role == Role::kState) result.node = zero_beyond(array, result.node);
      built_.program.results.push_back(result);
    }
    prune(built_.program);
    return std::move(built_.program);
  }

 private:
  int place(int64_t bits, bool mostly = false) {
    step_.numbers.push_back(bits);
    step_.mostly.push_back(mostly);
    return static_cast<int>(step_.numbers.size()) - 1;
  }

  int number(DType dtype, const Number& value) {
    int64_t bits = dtype == DType::kFloat64 ? std::bit_cast<int64_t>(value.real) : value.integer;
    if (dtype == DType::kFloat32) bits = std::bit_cast<uint32_t>(value.single);
    return built_.add({.op = Op::kNumber, .dtype = dtype, .array = place(bits)});
  }

  int inside(int axis, Bound begin, Bound end) {
    const auto [found, is_new] =
        insides_.emplace(std::tuple(axis, begin, end), step_.numbers.size());
    if (is_new) {
      // No tile gets that far beyond the grid, and a small grid is judged like a large one.
      const int64_t size = step_.sizes.grid[axis];
      const int64_t far = size + (1 << 22);
      const int64_t large = std::max<int64_t>(size, 128);
      const int64_t covered =
          std::min(end.in(large), large) - std::max<int64_t>(begin.in(large), 0);
      for (const Bound& bound : {begin, end})
        place(std::clamp(bound.in(size), -far, far), covered > large / 2);
    }
    return built_.add({.op = Op::kInside,
                       .dtype = DType::kBool,
                       .varies = static_cast<AxisSet>(1 << axis),
                       .array = found->second,
                       .axis = axis});
  }

  int rewrite(const Node& given) {
    if (given.op == Op::kNumber) return number(given.dtype, given.number);
    if (given.op == Op::kInside) return inside(given.axis, given.begin, given.end);
    const Node node = rewired(given, moved_);
    if (node.op != Op::kFunction || !is_float(node.dtype)) return built_.add(node);

    // As torch does on a GPU, multiply by the reciprocal of a number.
    if (node.function == Function::k_divide && given_.nodes[given.operands[1]].op == Op::kNumber) {
      const Number& divisor = given_.nodes[given.operands[1]].number;
      const Number inverse{1 / divisor.real, 0, 1 / divisor.single};
      if (node.dtype == DType::kFloat32 ? std::isnormal(inverse.single)
                                        : std::isnormal(inverse.real))
        return built_.apply(Function::k_mul, node.dtype, node.operands[0],
                            number(node.dtype, inverse));
    }
    if (node.function == Function::k_add || node.function == Function::k_sub) {
      for (const int side : {1, 0}) {
        const Node& product = built_.at(node.operands[side]);
        const bool is_product = product.op == Op::kFunction && product.function == Function::k_mul;
        if (is_product && uses_[given.operands[side]] <= 1) return fuse(node, side);
      }
    }
    return built_.add(node);
  }

  // A sum or difference whose operand at `side` is a product.
  int fuse(const Node& sum, int side) {
    std::array<int, 3> operands = built_.at(sum.operands[side]).operands;
    operands[2] = sum.operands[1 - side];
    if (sum.function == Function::k_sub) {
      int& subtracted = operands[side == 0 ? 2 : 0];
      subtracted = built_.apply(Function::k_neg, sum.dtype, subtracted);
    }
    return built_.add({.op = Op::kFma, .dtype = sum.dtype, .operands = operands});
  }

  int zero_beyond(const Array& state, int value) {
    const Node node = built_.at(value);
    if (node.op == Op::kRead && given_.arrays[node.array].axes == state.axes &&
        given_.arrays[node.array].excess == state.excess) {
      return value;
    }
    int within = built_.literal(DType::kBool, 1);
    for (const int axis : {kX, kY, kZ}) {
      if (!has(state.axes & ~given_.periodic, axis)) continue;
      within = built_.apply(Function::k_both, DType::kBool, within,
                            inside(axis, {}, {state.excess[axis], true}));
    }
    const int zero = built_.literal(node.dtype, 0);
    return built_.add({.op = Op::kWhere, .dtype = node.dtype, .operands = {within, value, zero}});
  }

  const Program& given_;
  Step& step_;
  Builder built_;
  std::vector<int> uses_;  // these two by given node
  std::vector<int> moved_;
  std::map<std::tuple<int, Bound, Bound>, int> insides_;
};

// What a node follows from, in ascending order.
enum class Source : uint8_t { kPosition, kConstants, kTime };

std::vector<Source> sources(const Program& program) {
  std::vector<Source> all;
  for (const Node& node : program.nodes) {
    Source source = Source::kPosition;
    if (is_from_memory(node)) {
      const bool is_constant =
          node.op == Op::kRead && program.arrays[node.array].role == Role::kConstant;
      source = is_constant ? Source::kConstants : Source::kTime;
    }
    for (const int operand : node.operands)
      source = operand < 0 ? source : std::max(source, all[operand]);
    all.push_back(source);
  }
  return all;
}

// Whether all steps use one copy of it. Keeping that costs registers only if it varies along z.
bool is_shared(const Node& node, Source source, const Joining& joining) {
  if (source == Source::kTime) return false;
  if (!has(node.varies, kZ)) return true;
  return source == Source::kConstants && (joining.keeps_derived || node.op == Op::kRead);
}

bool is_stored(const Array& array, int step, const Joining& joining) {
  if (array.role == Role::kState) return step == joining.steps - 1;
  return !joining.is_inner || array.points < 0;
}

}  // namespace

Step prepare(const Program& program, const Sizes& sizes, bool y_is_z) {
  Step step{program, sizes, y_is_z, {}, {}};
  if (y_is_z) turn_y_into_z(step.program, step.sizes);
  step.program = Preparer(step.program, step).build();
  return step;
}

Program join(const Step& step, const Joining& joining) {
  const Program& program = step.program;
  const std::vector<Source> source = sources(program);
  Builder built(program);
  std::map<std::pair<int, int>, int> state;  // from array and channel to node, after the first step
  std::vector<int> moved(program.nodes.size());

  const auto copy = [&](size_t n, int t) {
    Node node = program.nodes[n];
    if (node.op == Op::kRead && state.contains({node.array, node.channel}))
      return state[{node.array, node.channel}];
    if (joining.is_inner && node.op == Op::kInside)
      return built.literal(node.dtype, step.mostly[node.array]);
    if (joining.is_inner && is_at_points(node)) return built.literal(node.dtype, 0);
    node.step = is_shared(node, source[n], joining) ? 0 : t;
    return built.add(rewired(node, moved));
  };
  for (int t = 0; t < joining.steps; ++t) {
    for (size_t n = 0; n < moved.size(); ++n) moved[n] = copy(n, t);
    for (const Result& result : program.results) {
      const Array& array = program.arrays[result.array];
      if (array.role == Role::kState) state[{result.array, result.channel}] = moved[result.node];
      if (is_stored(array, t, joining))
        built.program.results.push_back({result.array, result.channel, moved[result.node], t});
    }
  }
  prune(built.program);
  return std::move(built.program);
}

int unchanged_source(const Program& joined, int state) {
  const Array& to = joined.arrays[state];
  int source = -1;
  for (const Result& result : joined.results) {
    if (result.array != state) continue;
    const Node& node = joined.nodes[result.node];
    if (node.op != Op::kRead || node.channel != result.channel) return -1;
    if (source >= 0 && source != node.array) return -1;
    source = node.array;
  }
  if (source < 0) return -1;
  const Array& from = joined.arrays[source];
  const auto kind = [](const Array& a) {
    return std::tie(a.role, a.dtype, a.channels, a.axes, a.excess);
  };
  return kind(from) == kind(to) ? source : -1;
}

}  // namespace cudacourse::kernels::evolve
