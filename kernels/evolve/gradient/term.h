// Writes a program's nodes as formulas.
#pragma once

#include <algorithm>

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// A node of a program that is being written. Each operation on it appends another.
struct Term {
  const Node& facts() const { return program->nodes[node]; }
  DType dtype() const { return facts().dtype; }
  std::array<Term, 3> operands() const {
    const auto [a, b, c] = facts().operands;
    return {{{program, a}, {program, b}, {program, c}}};
  }

  bool is(Op op) const { return facts().op == op; }
  bool is(Function function) const { return is(Op::kFunction) && facts().function == function; }
  bool is_zero() const {
    return is(Op::kNumber) && facts().array == kSharedNumber && facts().number.real == 0;
  }
  // Whether it is its first operand times a number.
  bool is_weighted() const { return is(Function::k_mul) && operands()[1].is(Op::kNumber); }

  Term then(const Node& next) const { return {program, append(*program, next)}; }

  // These two in the dtype of this one. Equal numbers are one node, so what follows from them is
  // seen to be equal too.
  Term like(double number) const {
    const auto known = std::ranges::find_if(program->nodes, [&](const Node& other) {
      return other.array == kSharedNumber && other.dtype == dtype() && other.number.real == number;
    });
    if (known != program->nodes.end())
      return {program, static_cast<int>(known - program->nodes.begin())};
    return then({.op = Op::kNumber,
                 .dtype = dtype(),
                 .number = {number, 0, static_cast<float>(number)},
                 .array = kSharedNumber});
  }
  static Term like(Term term) { return term; }

  Term apply(Function function, int other = -1) const {
    return then({.op = Op::kFunction,
                 .dtype = function >= Function::k_eq ? DType::kBool : dtype(),
                 .operands = {node, other, -1},
                 .function = function});
  }

  Term cast(DType to) const {
    return then(
        {.op = Op::kCast, .dtype = value_dtype(to), .operands = {node, -1, -1}, .through = to});
  }

  Term shift(Offsets by, int sign) const {
    for (int axis = 0; axis < kAxes; ++axis) by[axis] *= has(facts().varies, axis) ? sign : 0;
    if (by == Offsets{}) return *this;
    // A weight stays outside. A kernel then keeps the neighbours of a value, not of each multiple.
    const Term moved = is_weighted() ? operands()[0] : *this;
    const Term shifted =
        then({.op = Op::kShift, .dtype = dtype(), .operands = {moved.node, -1, -1}, .shift = by});
    return is_weighted() ? shifted.apply(Function::k_mul, operands()[1].node) : shifted;
  }

  // This where the condition holds, and elsewhere the other.
  Term where(Term condition, auto other) const {
    return then(
        {.op = Op::kWhere, .dtype = dtype(), .operands = {condition.node, node, like(other).node}});
  }

  Term operator-() const { return apply(Function::k_neg); }
  Term operator+(auto other) const { return apply(Function::k_add, like(other).node); }
  Term operator-(auto other) const { return apply(Function::k_sub, like(other).node); }
  Term operator*(auto other) const { return apply(Function::k_mul, like(other).node); }
  Term operator/(auto other) const { return apply(Function::k_divide, like(other).node); }
  Term operator|(Term other) const { return apply(Function::k_either, other.node); }
  Term operator!() const { return apply(Function::k_invert); }
  Term operator<(auto other) const { return apply(Function::k_lt, like(other).node); }
  Term operator>(auto other) const { return apply(Function::k_gt, like(other).node); }
  Term differs(auto other) const { return apply(Function::k_ne, like(other).node); }

  bool operator==(const Term&) const = default;

  // The `array` of a number from a formula. One of the step's own may be another in the next call.
  static constexpr int kSharedNumber = -2;

  Program* program = nullptr;
  int node = -1;
};

// At points, an input is added and an output is listed.
inline Term read(Program& program, int index, int channel) {
  const Array& array = program.arrays[index];
  return {&program, append(program, {.op = array.points < 0 ? Op::kRead : Op::kSum,
                                     .dtype = value_dtype(array.dtype),
                                     .varies = array.points < 0 ? array.axes : program.axes,
                                     .array = index,
                                     .channel = channel})};
}

}  // namespace cudacourse::kernels::evolve
