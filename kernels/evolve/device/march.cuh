// The skeleton of every generated kernel, which fuses several time steps of any program.
//
// A tile marches along z, the outermost axis. In each turn it loads one plane of every input, and
// each fused step computes one plane, a little behind the step before it. The planes that later
// turns need stay in registers, so memory is read and written once for all the steps. For a
// three-point difference along z and three steps, turn 10 does this:
//
//   load plane 10   step 1: plane 9 from 8, 9, 10   step 2: plane 8   step 3: plane 7   store it
//
// A neighbour along z is thus a register of an earlier turn, one along x comes by a shuffle, and
// one along y through shared memory. A 2D grid marches with its y as z, so its planes are single
// rows, and each warp works alone.
//
// A 1D grid, or a 2D grid that is too small to keep the card marching, has no z. Its tiles stay
// where they are, and each turn is a whole step.
//
// One step a pass is limited by memory. With more, the limit becomes arithmetic, and the registers
// that hold the planes.
//
// The generated code sets the constants that these files use, and has the body of a turn twice:
// for any tile, and without its choices by position for the inner tiles, which all choose alike.
#pragma once

#include "kernels/evolve/device/pairs.cuh"
#include "kernels/evolve/device/points.cuh"

namespace cudacourse::kernels::evolve {

template <class T, int kCount>
CUDACOURSE_INLINE void assign(T (&to)[kCount], const T (&from)[kCount]) {
  CUDACOURSE_EACH(p, kCount) to[p] = from[p];
}

// A value in the last kTurns turns, with the latest first.
template <class T, int kTurns, int kCount>
struct History {
  CUDACOURSE_INLINE void push(const T (&values)[kCount]) {
    CUDACOURSE_EACH(k, kTurns - 1) assign(at[kTurns - 1 - k], at[kTurns - 2 - k]);
    assign(at[0], values);
  }

  T at[kTurns][kCount] = {};
};

// A row of every thread in shared memory, at byte kPlace of an exchange. Turns use two exchanges by
// turns, so that one barrier between writing and reading is enough.
template <class T, int kCount, int kPlace>
struct SharedRow {
  static CUDACOURSE_INLINE void write(int turn, const T* row) {
    Pack<T, kCount> pack;
    CUDACOURSE_EACH(i, kCount) pack.at[i] = row[i];
    of_warp(turn, warp()) = pack;
  }

  // That of the warp `offset` further down. Past the block's ends any will do.
  static CUDACOURSE_INLINE Pack<T, kCount> read(int turn, int offset) {
    return of_warp(turn, minimum(maximum(warp() + offset, 0), kWarps - 1));
  }

 private:
  static CUDACOURSE_INLINE Pack<T, kCount>& of_warp(int turn, int which) {
    char* row = shared_bytes() + kWarps * kStagingBytes + (turn & 1) * kExchangeBytes + kPlace;
    return reinterpret_cast<Pack<T, kCount>*>(row)[which * kLanes + lane()];
  }
};

// Calls body(turn, flag) for at least `turns` turns; further ones store nothing. Unrolled, a
// History moves by renaming its registers. The flag is set if meets_points(first turn, end) for
// some thread. `body` must be no template: NVRTC would trace each of its values through all before
// it, in exponential time.
template <int kUnroll, bool kHasPoints, class Meets, class Body>
CUDACOURSE_INLINE void march(int turns, const Meets& meets_points, const Body& body) {
#pragma unroll 1
  for (int first = 0; first < turns;) {
    if (kHasPoints && any_in_block(meets_points(first, first + kUnroll))) {
      body(first++, kHasPoints);
      // If a branch around a last store ended at the loop's end, the compiler would take `first` to
      // differ among lanes, and give up its uniform registers.
      sync_warp();
      continue;
    }
    CUDACOURSE_EACH(k, kUnroll) body(first + k, false);
    first += kUnroll;
  }
}

// Likewise for exactly that many turns, in a tile that does not march.
template <int kUnroll, bool kHasPoints, class Body>
CUDACOURSE_INLINE void stay(int turns, const Body& body) {
#pragma unroll 1
  for (int first = 0;; first += kUnroll) {
    CUDACOURSE_EACH(k, kUnroll) {
      body(first + k, kHasPoints);
      if (first + k + 1 == turns) return;
    }
  }
}

}  // namespace cudacourse::kernels::evolve
