// Decides in which turn of a march each value is computed.
#pragma once

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// An operand, seen through its shift if it is one.
struct Use {
  int node = 0;
  Offsets shift{};
};

inline Use use_of(const Program& program, int operand) {
  const Node& node = program.nodes[operand];
  return node.op == Op::kShift ? Use{node.operands[0], node.shift} : Use{operand};
}

// Nodes and then results are a program's tasks. Calls visit(task, use) for each operand of each,
// in that order.
template <class Visit>
void for_each_use(const Program& program, const Visit& visit) {
  int task = 0;
  for (const Node& node : program.nodes) {
    for (const int operand : node.operands) {
      if (operand >= 0 && node.op != Op::kShift) visit(task, use_of(program, operand));
    }
    ++task;
  }
  for (const Result& result : program.results) visit(task++, use_of(program, result.node));
}

// For each task of a joined program, how many planes it is behind the turn. Of all lags that have
// operands ready in time, these keep the fewest registers from turn to turn.
std::vector<int> choose_lags(const Program& program);

}  // namespace cudacourse::kernels::evolve
