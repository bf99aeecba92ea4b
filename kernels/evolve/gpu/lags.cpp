// This is the retiming of a circuit for the fewest registers. A value is kept from its own lag to
// the lag at which it is last used, so the cost is linear in those two, and every constraint is on
// a difference of two lags. Such a problem is solved by moving the best set of lags one turn
// earlier, until no set helps. The best set is a minimum cut.
#include "kernels/evolve/gpu/lags.h"

#include <climits>

namespace cudacourse::kernels::evolve {
namespace {

class Network {
 public:
  explicit Network(int vertices)
      : source(vertices), sink(vertices + 1), edges_from_(vertices + 2) {}

  void connect(int from, int to, int capacity) {
    edges_from_[from].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({to, capacity});
    edges_from_[to].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({from, 0});
  }

  // The smallest source side of a minimum cut.
  std::vector<bool> cut() {
    for (bool flowed = true; flowed;) {
      seen_.assign(edges_from_.size(), false);
      flowed = push(source, INT_MAX) > 0;
    }
    return seen_;
  }

  const int source;
  const int sink;

 private:
  struct Edge {
    int to;
    int room;
  };

  // Sends up to `most` on to the sink, through vertices that have not been seen.
  int push(int from, int most) {
    if (from == sink) return most;
    seen_[from] = true;
    int sent = 0;
    for (const int e : edges_from_[from]) {
      if (sent == most) break;
      if (edges_[e].room == 0 || seen_[edges_[e].to]) continue;
      const int more = push(edges_[e].to, std::min(most - sent, edges_[e].room));
      edges_[e].room -= more;
      edges_[e ^ 1].room += more;
      sent += more;
    }
    return sent;
  }

  std::vector<Edge> edges_;  // each followed by its reverse
  std::vector<std::vector<int>> edges_from_;
  std::vector<bool> seen_;
};

// In proportion to the registers of a plane. Bools are costly too, as they must leave the
// predicates.
int weight(const Node& node) {
  return (has(node.varies, kX) ? 4 : 1) * (has(node.varies, kY) ? 2 : 1) *
         (size_of(node.dtype) == 8 ? 2 : 1);
}

}  // namespace

std::vector<int> choose_lags(const Program& program) {
  const int nodes = static_cast<int>(program.nodes.size());
  const int tasks = nodes + static_cast<int>(program.results.size());
  struct Constraint {  // lags[later] - lags[earlier] >= least
    int earlier, later, least;
  };
  std::vector<Constraint> constraints;
  for_each_use(program, [&](int task, const Use& use) {
    if (!has(program.nodes[use.node].varies, kZ)) return;
    constraints.push_back({use.node, task, use.shift[kZ]});
    constraints.push_back({task, tasks + use.node, -use.shift[kZ]});
  });

  // After the tasks comes each node's last use. All start as late as they can.
  std::vector<int> lags(tasks + nodes);
  std::vector<bool> is_used(nodes);
  for (auto c = std::ssize(constraints) - 2; c >= 0; c -= 2) {
    const auto [node, task, shift] = constraints[c];
    const int wanted = lags[task] - shift;
    lags[node] = is_used[node] ? std::min(lags[node], wanted) : wanted;
    lags[tasks + node] = is_used[node] ? std::max(lags[tasks + node], wanted) : wanted;
    is_used[node] = true;
  }
  for (bool moved = true; moved;) {
    Network network(tasks + nodes);
    for (int n = 0; n < nodes; ++n) {
      if (!is_used[n]) continue;
      network.connect(network.source, tasks + n, weight(program.nodes[n]));
      network.connect(n, network.sink, weight(program.nodes[n]));
    }
    for (const auto& [earlier, later, least] : constraints) {
      if (lags[later] - lags[earlier] == least) network.connect(later, earlier, INT_MAX / 2);
    }
    const std::vector<bool> earlier = network.cut();
    moved = false;
    for (size_t v = 0; v < lags.size(); ++v) {
      lags[v] -= earlier[v];
      moved = moved || earlier[v];
    }
  }
  lags.resize(tasks);
  return lags;
}

}  // namespace cudacourse::kernels::evolve
