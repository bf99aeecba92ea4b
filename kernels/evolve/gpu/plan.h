// Chooses how the GPU runs a program: what a block holds, and how many steps a pass fuses.
#pragma once

#include <memory>

#include "kernels/common/card.h"
#include "kernels/evolve/device/arguments.h"
#include "kernels/evolve/gpu/turn.h"

namespace cudacourse::kernels::evolve {

// The steps that a pass may have. There are few, so that few kernels are ever compiled.
inline constexpr std::array kDepths = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256};

constexpr int kSchedulers = 4;  // of a multiprocessor

// One way to run a program.
struct Design {
  std::shared_ptr<const Step> step;
  Patch patch;
  int depth = 1;  // the steps of a full pass
  bool keeps_derived = true;
  double cycles = 0;  // estimated, for a step

  bool marches() const { return has(step->program.axes, kZ); }
};

// All that fit the card, with the fastest first. Throws TooLarge if there is none.
std::vector<Design> designs(const Program& program, const Sizes& sizes, const Card& card);

std::string describe(const Design& design);

// A design, for passes of some number of steps up to its depth.
struct Kernel {
  Kernel(const Design& design, int steps);
  Kernel(const Step& step, std::shared_ptr<const Fusion> fusion, const Patch& patch, int steps);

  bool is_packed(const Array& array) const;
  int staging_bytes() const;  // of a warp, for the stores that are not packed
  int exchange_bytes() const;
  int trays_start() const { return patch.warps * staging_bytes() + 2 * exchange_bytes(); }
  int shared_bytes() const;
  bool has_inner_tiles() const;  // which must save enough to be worth code of their own
  int unroll(const Turn& turn) const;

  // For each thread, as estimates.
  int registers() const;
  double instructions(const Turn& turn) const;

  // How many blocks a multiprocessor has registers for, and how many each thread may then have.
  int blocks_by_registers() const;
  int most_registers() const;

  // The tiles, for a card that runs that many blocks at once. A tile may own nothing, if the patch
  // is too small.
  Pass pass(int64_t resident_blocks) const;
  int64_t blocks(const Pass& pass) const {
    return step.sizes.batch * pass.tiles[kZ] * pass.tiles[kY] * pass.tiles[kX];
  }

  const Step& step;
  std::shared_ptr<const Fusion> fusion;
  Patch patch;
  int steps;
  int planes_ahead = 1;  // that are being loaded
};

// CUDA source whose kernel is named `evolve`. It holds no name, number or size from the user.
std::string generate(const Kernel& kernel);

}  // namespace cudacourse::kernels::evolve
