// Writes a program's nodes as formulas.
#pragma once

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// A node of a program that is being written. Each operation on it appends another.
struct Term {
  DType dtype() const { return program->nodes[node].dtype; }
  Term then(const Node& next) const { return {program, append(*program, next)}; }

  // These two in the dtype of this one.
  Term like(double number) const {
    return then(
        {.op = Op::kNumber, .dtype = dtype(), .number = {number, 0, static_cast<float>(number)}});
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
    for (int axis = 0; axis < kAxes; ++axis)
      by[axis] *= has(program->nodes[node].varies, axis) ? sign : 0;
    if (by == Offsets{}) return *this;
    return then({.op = Op::kShift, .dtype = dtype(), .operands = {node, -1, -1}, .shift = by});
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

  Program* program = nullptr;
  int node = -1;
};

}  // namespace cudacourse::kernels::evolve
