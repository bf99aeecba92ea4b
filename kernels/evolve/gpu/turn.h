// What one turn of a kernel does, and what a pass of several steps is made of.
#pragma once

#include <map>

#include "kernels/common/card.h"
#include "kernels/evolve/gpu/join.h"
#include "kernels/evolve/gpu/lags.h"

namespace cudacourse::kernels::evolve {

// What a block holds of a plane. device/tile.cuh has an example.
struct Patch {
  int columns = 1;  // these two of a thread
  int rows = 1;
  int warps = 1;
  bool has_pairs = false;  // of bytes in each register

  // How many values a thread holds of a node that varies along those axes.
  int width(AxisSet varies) const { return has(varies, kX) ? columns / (has_pairs ? 2 : 1) : 1; }
  int height(AxisSet varies) const { return has(varies, kY) ? rows : 1; }
  int count(AxisSet varies) const { return width(varies) * height(varies); }
  int points(AxisSet varies) const { return (has(varies, kX) ? columns : 1) * height(varies); }
  auto operator<=>(const Patch&) const = default;
};

inline int tray_bytes(DType dtype, const Patch& patch) {
  return patch.warps * kWarpSize * patch.rows * patch.columns * static_cast<int>(size_of(dtype));
}

// A node as it was that many turns ago.
struct Plane {
  int node = 0;
  int age = 0;
  auto operator<=>(const Plane&) const = default;
};

struct Turn {
  explicit Turn(Program joined);

  bool marches() const { return has(program.axes, kZ); }
  Plane plane_of(int task, const Use& use) const {
    if (!has(program.nodes[use.node].varies, kZ)) return {use.node};
    return {use.node, lags[task] - use.shift[kZ] - lags[use.node]};
  }

  // Whether other warps need that row of each thread's.
  bool shares_row(const Plane& plane, int row, const Patch& patch) const;
  int row_bytes(const Plane& plane, const Patch& patch) const;  // for the whole block
  int exchange_bytes(const Patch& patch) const;

  Program program;
  std::vector<int> lags;              // by task. In turn t, one works on plane t - lag of its tile.
  int extra_turns = 0;                // beyond the planes that the tile owns
  std::vector<Reach> reaches;         // these five by node
  std::vector<bool> repeats;          // in each turn. The others are computed before the first.
  std::vector<bool> is_mask;          // a bool that follows from the position alone
  std::vector<int> ages;              // how many turns it is kept for
  std::vector<int> phases;            // how many barriers it must come after, within its turn
  std::map<Plane, Reach> neighbours;  // how far within each plane its users look
  int barriers = 0;
};

// Several steps, for any patch.
struct Fusion {
  // If the step does not march, `joining` has one step, which the kernel repeats.
  Fusion(const Step& step, Joining joining);

  // For a pass of that many steps.
  Reach halo(int steps) const;

  // By array: the old state that a new one is, which is then not stored, or -1.
  std::vector<int> unchanged;
  Turn general;
  Turn inner;
};

}  // namespace cudacourse::kernels::evolve
