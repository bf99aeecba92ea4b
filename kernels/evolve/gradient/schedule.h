// Decides which states a gradient keeps, and which it computes again.
//
// The adjoint takes a segment of steps at a time, and needs a frame of the state for each. Those
// come from running the segment again, from a checkpoint. With one level, the forward run keeps a
// checkpoint for each segment, and memory grows as the square root of the steps. Each further level
// runs everything once more, to put checkpoints between those of the level above. For 36 steps,
// segments of 4, a fan of 3 and two levels:
//
//   forward keeps 12, 24      from 24: keep 28, 32; undo 32-36, 28-32, 24-28      from 12: ...
#pragma once

#include <cstdint>
#include <optional>

namespace cudacourse::kernels::evolve {

// In bytes.
struct Footprint {
  int64_t working = 0;  // whatever the schedule
  int64_t checkpoint = 0;
  int64_t frame = 0;  // 0 if the adjoint needs no states, and so no checkpoints either
  int64_t row = 0;    // what else it needs for each step of a segment
};

struct Schedule {
  // The steps between the checkpoints of a level, from 1 up.
  int64_t stride(int level) const { return level == 1 ? segment : fan * stride(level - 1); }

  int64_t segment = 1;
  int64_t fan = 1;
  int levels = 1;
  int64_t framed_from = 0;  // the forward run itself keeps the frames from this step on
  int64_t bytes = 0;
};

// The fastest within the budget, or else the smallest of all. Without a budget it has one level.
Schedule choose_schedule(int64_t steps, const Footprint& footprint, std::optional<int64_t> budget);

}  // namespace cudacourse::kernels::evolve
