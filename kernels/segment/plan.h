// How the GPU divides a problem of segments.
//
// A tile is a stretch of the merge path (path.h), for one chunk of columns. The costs along the
// path are bytes of shared memory, so every tile fits, however many of its items are ends. A span
// is a few neighbouring tiles, which one block takes in turn. All of this follows from the shapes
// and strides, and nothing from the card.
#pragma once

#include "kernels/common/card.h"
#include "kernels/segment/path.h"

namespace cudacourse::kernels::segment {

constexpr int kThreads = 256;
constexpr int kMostTilesInSpan = 31;

// Where a tile keeps an entry's row, and which of its segments the entry is in.
struct alignas(4) Label {
  uint16_t row_start;  // in bytes
  uint16_t slot;
};

// How rows reach shared memory.
enum class Staging : uint8_t {
  kNone,      // they do not: a spread reads them where they lie
  kComputed,  // element by element, as terms
  kRows,      // by asynchronous copies of the aligned packs that cover each row
  kRun,       // likewise, of the one run of memory that all of a tile's rows make
};

struct Plan {
  Path path;
  Chunks chunks;
  int parts = 1;  // threads for each column
  Staging staging{};
  int element_bytes = 0;  // of the input
  int pitch = 0;          // the bytes of a staged row
  int weight_bytes = 0;   // of a staged weight
  int slot_bytes = 0;     // what a segment keeps for one column

  int64_t tile_cost = 1;
  int tiles_in_span = 1;
  int64_t spans = 1;
  Grid grid;

  CUDACOURSE_HOST_DEVICE int64_t span_cost() const { return tile_cost * tiles_in_span; }

  // A tile runs over its cost by less than one item, unless the offsets are out of order.
  CUDACOURSE_HOST_DEVICE bool holds(int64_t entries, int64_t ends) const {
    return entries * path.entry_cost + ends * path.end_cost < tile_cost + path.dearest_item();
  }
};

// Where the arrays of a tile start in shared memory, in bytes. The first is the slots: one for
// each segment that ends in the tile, and one for the segment that is left open.
struct TileMemory {
  int lengths;  // of the segments that end
  int rows;     // from the order
  int weights;
  int labels;
  int staged;
  int end;

  CUDACOURSE_HOST_DEVICE TileMemory(const Plan& plan, bool has_order, int entries, int ends)
      : lengths(after(0, (ends + 1) * plan.chunks.width * plan.slot_bytes)),
        rows(after(lengths, ends * int{sizeof(int64_t)})),
        weights(after(rows, has_order ? entries * int{sizeof(int64_t)} : 0)),
        labels(after(weights, entries * plan.weight_bytes)),
        staged(after(labels, entries * int{sizeof(Label)})),
        end(after(staged, entries * plan.pitch + kPackBytes)) {}

 private:
  static CUDACOURSE_HOST_DEVICE int after(int start, int bytes) {
    return (start + bytes + kPackBytes - 1) & -kPackBytes;
  }
};

// The sizes in bytes of a term, of a functor's Value, and of what each thread shares with the
// block.
struct ReductionSizes {
  int term;
  int value;
  int per_thread;
};

// `can_copy` says that the terms are the stored elements, in a type that the kernel can convert.
Plan plan_reduction(const Problem& problem, ReductionSizes sizes, bool can_copy);
Plan plan_spread(const Problem& problem, int line_bytes);

}  // namespace cudacourse::kernels::segment
