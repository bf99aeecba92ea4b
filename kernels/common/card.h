// What a planner knows of a GPU, and the launch that it decides on. Planners are plain C++ and take
// the card as an argument, so they can be tested for any card without one.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudacourse::kernels {

constexpr int kWarpSize = 32;
constexpr int kPackBytes = 16;    // the most that a thread moves in one access
constexpr int kSectorBytes = 32;  // the least that global memory moves

// The shared memory that planners leave for a kernel to declare, beside what its launch asks for.
constexpr int kStaticSharedBytes = 1024;

struct Card {
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;  // that a launch may ask for
  bool has_clusters = false;       // of blocks that can read each other's shared memory
};

// The card of the current device. The driver is asked once, not at each call.
const Card& current_card();

// The threads of a block, as in a dim3.
struct Block {
  constexpr Block(unsigned width = 1, unsigned height = 1) : x(width), y(height) {}
  unsigned x;
  unsigned y;
};

// Every grid is one-dimensional, because the other two dimensions stop at 65,535 blocks.
struct Grid {
  int64_t blocks = 0;
  Block threads;
  size_t shared_bytes = 0;
  // A programmatic dependent launch. The kernel must call await_earlier_kernels (launch.cuh).
  bool is_dependent = false;
  int cluster = 1;  // how many neighbouring blocks run together as one
  // Whether all blocks run at once, so that they may wait for each other.
  bool is_cooperative = false;
};

inline Grid dependent_launch(int64_t blocks, unsigned threads, size_t shared_bytes = 0) {
  return {blocks, threads, shared_bytes, true};
}

}  // namespace cudacourse::kernels
