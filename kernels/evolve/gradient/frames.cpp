#include "kernels/evolve/gradient/frames.h"

#include <map>

#include "kernels/evolve/gradient/term.h"

namespace cudacourse::kernels::evolve {
namespace {

// For each point of the grid.
int64_t bytes_of(const Frames& frames, AxisSet axes) {
  int64_t bytes = 0;
  for (const auto& [array, nodes] : frames)
    bytes += array.axes == axes ? std::ssize(nodes) * size_of(array.dtype) : 0;
  return bytes;
}

bool reads_state(const Program& program, const Node& node) {
  return node.op == Op::kRead && program.arrays[node.array].role == Role::kState;
}

Frames of_states(const Program& forward, const std::vector<bool>& needed) {
  std::map<int, std::vector<int>> used;
  for (int n = 0; n < std::ssize(forward.nodes); ++n) {
    const Node& node = forward.nodes[n];
    if (!needed[n] || !reads_state(forward, node)) continue;
    used[node.array].resize(channels_of(forward.arrays[node.array]), -1);
    used[node.array][node.channel] = n;
  }
  Frames frames;
  for (const auto& [array, nodes] : used) frames.push_back({forward.arrays[array], nodes});
  return frames;
}

// The values that follow from a state, and that the chain rule itself uses.
std::vector<int> used_values(const Program& forward, const Program& adjoint,
                             const std::vector<bool>& needed) {
  std::vector<bool> is_used(adjoint.nodes.size());
  for (size_t n = forward.nodes.size(); n < needed.size(); ++n) {
    for (const int operand : adjoint.nodes[n].operands) {
      if (needed[n] && operand >= 0) is_used[operand] = true;
    }
  }
  std::vector<bool> follows;
  std::vector<int> used;
  for (int n = 0; n < std::ssize(forward.nodes); ++n) {
    const auto does_follow = [&](int operand) { return operand >= 0 && follows[operand]; };
    follows.push_back(reads_state(forward, forward.nodes[n]) ||
                      std::ranges::any_of(adjoint.nodes[n].operands, does_follow));
    if (follows[n] && is_used[n]) used.push_back(n);
  }
  return used;
}

// A frame holds only the domain, and a step may use a value beyond that.
bool fits_frame(const Program& forward, const Node& node, const Reach& reach) {
  return node.varies == forward.axes && std::ranges::all_of(std::array{kZ, kY, kX}, [&](int axis) {
           return has(forward.periodic, axis) ||
                  std::max(reach.before[axis], reach.after[axis]) <= 0;
         });
}

}  // namespace

Frames choose_frames(const Program& forward, const Program& adjoint) {
  const std::vector<bool> needed = needed_for(adjoint, Role::kOutput);
  const std::vector<Reach> reach = reaches(forward);
  Frames states = of_states(forward, needed);
  std::map<DType, std::vector<int>> by_dtype;
  for (const int n : used_values(forward, adjoint, needed)) {
    if (!fits_frame(forward, forward.nodes[n], reach[n])) return states;
    by_dtype[forward.nodes[n].dtype].push_back(n);
  }
  Frames values;
  for (const auto& [dtype, nodes] : by_dtype) {
    const auto channels = static_cast<int>(nodes.size());
    const Array array{"frame", Role::kPerStep, dtype, channels, forward.axes, forward.excess};
    values.push_back({array, nodes});
  }
  return bytes_of(values, forward.axes) <= bytes_of(states, forward.axes) ? values : states;
}

Program storing(Program program, const Frames& frames) {
  for (Result& result : program.results) {
    const Array& array = program.arrays[result.array];
    if (array.role == Role::kState && array.dtype != value_dtype(array.dtype))
      result.node = Term{&program, result.node}.cast(array.dtype).node;
  }
  for (const auto& [array, nodes] : frames) {
    const auto index = static_cast<int>(program.arrays.size());
    program.arrays.emplace_back(array).role = Role::kOutput;
    for (int channel = 0; channel < std::ssize(nodes); ++channel) {
      if (nodes[channel] >= 0) program.results.push_back({index, channel, nodes[channel]});
    }
  }
  return program;
}

void read_from(const Frames& frames, Program& program) {
  for (const auto& [array, nodes] : frames) {
    const auto index = static_cast<int>(program.arrays.size());
    program.arrays.emplace_back(array).role = Role::kPerStep;
    for (int channel = 0; channel < std::ssize(nodes); ++channel) {
      if (nodes[channel] < 0) continue;
      const Node from_frame = read(program, index, channel).facts();
      program.nodes[nodes[channel]] = from_frame;
    }
  }
}

}  // namespace cudacourse::kernels::evolve
