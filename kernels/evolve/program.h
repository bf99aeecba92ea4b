// A time step, as what it computes at one point of a grid. docs/evolve-programs.md defines its text
// and its meaning.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/common/dtype.h"
#include "kernels/common/number.h"
#include "kernels/evolve/functions.h"

namespace cudacourse::kernels::evolve {

// A 2D grid has y and x, and a 1D grid only x. An axis that a grid lacks has size 1.
enum Axis : uint8_t { kZ, kY, kX, kBatch };
constexpr int kAxes = 3;
using Offsets = std::array<int, kAxes>;

// A set of axes, which may have kBatch.
using AxisSet = uint8_t;
constexpr bool has(AxisSet set, int axis) {
  return (set >> axis & 1) != 0;
}

constexpr int kMostNodes = 8192;
constexpr int kMostArrays = 64;
constexpr int kMostReach = 32;  // how far from its point a step may look, along each axis

enum class Role : uint8_t { kState, kConstant, kPoints, kPerStep, kOutput };

// A tensor of the call. Its dimensions are, where it has them: the step or the frame, the batch,
// the channel, and then either its axes or its points.
struct Array {
  std::string name;
  Role role{};
  DType dtype{};
  int channels = 0;  // 0 if it has no such dimension
  AxisSet axes = 0;
  Offsets excess{};  // its size along each axis, less the grid's
  int points = -1;   // the kPoints array that it has a value for each point of
};

inline int channels_of(const Array& array) {
  return std::max(array.channels, 1);
}

// A position along an axis, which may be counted from the grid's size.
struct Bound {
  int64_t offset = 0;
  bool from_end = false;

  int64_t in(int64_t size) const { return from_end ? size + offset : offset; }
  auto operator<=>(const Bound&) const = default;
};

enum class Op : uint8_t {
  kNumber,     // `number`
  kRead,       // `channel` of `array`, which is 0 beyond its ends
  kInside,     // whether the position along `axis` is in [begin, end)
  kShift,      // the operand at the position plus `shift`
  kListed,     // whether the points `array` list this position
  kLast,       // `channel` of `array` at the last point that is listed here, or 0
  kSum,        // likewise the sum over those points, in their order
  kWhere,      // the second operand where the first is true, and elsewhere the third
  kCast,       // to `dtype`, by way of `through`
  kFunction,   // `function` of the operands
  kSurrogate,  // the first operand, with the gradient of the second. No engine meets it.
  kFma,        // a * b + c with one rounding, which only the GPU's planner brings in
};

enum class Function : uint8_t {
#define CUDACOURSE_ENUMERATOR(name, function, ...) k_##function,
  CUDACOURSE_EVOLVE_ARITHMETIC(CUDACOURSE_ENUMERATOR)
      CUDACOURSE_EVOLVE_COMPARISONS(CUDACOURSE_ENUMERATOR)
#undef CUDACOURSE_ENUMERATOR
};

enum class Takes : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBits };

constexpr bool accepts(Takes takes, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  switch (takes) {
    case Takes::kNumbers:
      return !is_bool;
    case Takes::kFloats:
      return is_float(dtype);
    case Takes::kIntegers:
      return !is_bool && !is_float(dtype);
    case Takes::kBits:
      return !is_float(dtype);
    default:
      return true;
  }
}

struct FunctionFacts {
  std::string_view word;  // in the text
  const char* name;       // in functions.h
  int operands;
  Takes takes;
  int instructions;
};

// In the order of Function.
inline constexpr std::array kFunctions = {
#define CUDACOURSE_FACTS(word, name, operands, takes, instructions) \
  FunctionFacts{#word, #name, operands, Takes::takes, instructions},
    CUDACOURSE_EVOLVE_ARITHMETIC(CUDACOURSE_FACTS) CUDACOURSE_EVOLVE_COMPARISONS(CUDACOURSE_FACTS)
#undef CUDACOURSE_FACTS
};

// A value at every position. Its dtype is never a half type: those are read as float32.
struct Node {
  Op op{};
  DType dtype{};
  AxisSet varies = 0;                       // the axes along which it may change
  std::array<int, 3> operands{-1, -1, -1};  // earlier nodes
  Function function{};
  Number number{};  // `integer` holds an integer or a bool, and `real` a float
  int array = -1;
  int channel = 0;
  int step = 0;  // which of several steps that have been joined it belongs to
  Offsets shift{};
  int axis = 0;
  Bound begin{};
  Bound end{};
  DType through{};  // `dtype`, or the half type that a float32 is rounded to
};

inline bool is_at_points(const Node& node) {
  return node.op == Op::kListed || node.op == Op::kLast || node.op == Op::kSum;
}

inline bool is_from_memory(const Node& node) {
  return node.op == Op::kRead || is_at_points(node);
}

// One channel of the next state, or of an output.
struct Result {
  int array = 0;
  int channel = 0;
  int node = 0;
  int step = 0;  // as in Node
};

struct Program {
  AxisSet axes = 0;  // with kBatch, if any array has that
  AxisSet periodic = 0;
  Offsets excess{};           // of the longest state or output
  std::vector<Array> arrays;  // in the order of the text
  std::vector<Node> nodes;    // only those that a result needs
  std::vector<Result> results;
  bool has_gradient = true;
};

struct Sizes {
  int64_t batch = 1;
  std::array<int64_t, kAxes> grid{1, 1, 1};

  int64_t of(const Array& array, int axis) const {
    return has(array.axes, axis) ? grid[axis] + array.excess[axis] : 1;
  }
  auto operator<=>(const Sizes&) const = default;
};

// The positions that a step computes.
inline std::array<int64_t, kAxes> domain(const Program& program, const Sizes& sizes) {
  std::array<int64_t, kAxes> all{};
  for (int axis = 0; axis < kAxes; ++axis)
    all[axis] = std::max<int64_t>(sizes.grid[axis] + program.excess[axis], 1);
  return all;
}

// The text is wrong. The message names the line.
struct BadProgram : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// The program is right, but past a limit.
struct TooLarge : std::length_error {
  using std::length_error::length_error;
};

// Throws TooLarge unless it holds.
void check_limit(bool holds, std::string_view what, int most, std::string_view unit);

Program parse(std::string_view text, bool with_surrogates = false);

// Returns the index of the node, which also varies wherever its operands do.
int append(Program& program, Node node);

// How far before and after a region of the grid something is needed.
struct Reach {
  Offsets before{};
  Offsets after{};

  void include(const Reach& other, const Offsets& shift = {}) {
    for (int axis = 0; axis < kAxes; ++axis) {
      before[axis] = std::max(before[axis], other.before[axis] - shift[axis]);
      after[axis] = std::max(after[axis], other.after[axis] + shift[axis]);
    }
  }
  int span(int axis) const { return before[axis] + after[axis]; }
};

// That of each node, for the results to be right in the region. It is negative where a node is
// needed only to one side.
std::vector<Reach> reaches(const Program& program);

Reach widest(const std::vector<Reach>& reaches);

void check_reach(const Program& program, std::string_view what);

// Whether each node is needed for the results that have a role up to `last`.
std::vector<bool> needed_for(const Program& program, Role last);

// Removes the nodes that no result needs.
void prune(Program& program);

// The dtype that values of a stored dtype have.
constexpr DType value_dtype(DType stored) {
  return stored == DType::kFloat16 || stored == DType::kBFloat16 ? DType::kFloat32 : stored;
}

}  // namespace cudacourse::kernels::evolve
