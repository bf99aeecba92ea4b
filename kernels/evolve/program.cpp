#include "kernels/evolve/program.h"

#include <algorithm>
#include <climits>

namespace cudacourse::kernels::evolve {

void check_limit(bool holds, std::string_view what, int most, std::string_view unit) {
  if (holds) return;
  throw TooLarge(std::string(what) + " more than " + std::to_string(most) + std::string(unit));
}

int append(Program& program, Node node) {
  for (const int operand : node.operands)
    node.varies |= operand < 0 ? 0 : program.nodes[operand].varies;
  program.nodes.push_back(node);
  return static_cast<int>(program.nodes.size()) - 1;
}

std::vector<Reach> reaches(const Program& program) {
  constexpr int kNone = INT_MIN / 2;
  std::vector<Reach> all(program.nodes.size(), {{kNone, kNone, kNone}, {kNone, kNone, kNone}});
  for (const Result& result : program.results) all[result.node] = {};
  for (auto n = std::ssize(all) - 1; n >= 0; --n) {
    const Node& node = program.nodes[n];
    for (const int operand : node.operands) {
      if (operand >= 0) all[operand].include(all[n], node.shift);
    }
  }
  return all;
}

Reach widest(const std::vector<Reach>& reaches) {
  Reach most;
  for (const Reach& reach : reaches) most.include(reach);
  return most;
}

void check_reach(const Program& program, std::string_view what) {
  const Reach reach = widest(reaches(program));
  const int most = std::max(std::ranges::max(reach.before), std::ranges::max(reach.after));
  check_limit(most <= kMostReach, what, kMostReach, " positions away");
}

std::vector<bool> needed_for(const Program& program, Role last) {
  std::vector<bool> needed(program.nodes.size());
  for (const Result& result : program.results) {
    if (program.arrays[result.array].role <= last) needed[result.node] = true;
  }
  for (auto n = std::ssize(needed) - 1; n >= 0; --n) {
    for (const int operand : program.nodes[n].operands) {
      if (needed[n] && operand >= 0) needed[operand] = true;
    }
  }
  return needed;
}

void prune(Program& program) {
  const std::vector<bool> needed = needed_for(program, Role::kOutput);
  std::vector<int> moved(needed.size());
  int kept = 0;
  for (size_t n = 0; n < needed.size(); ++n) {
    if (!needed[n]) continue;
    Node& node = program.nodes[moved[n] = kept++] = program.nodes[n];
    for (int& operand : node.operands) operand = operand < 0 ? operand : moved[operand];
  }
  program.nodes.resize(kept);
  for (Result& result : program.results) result.node = moved[result.node];
}

}  // namespace cudacourse::kernels::evolve
