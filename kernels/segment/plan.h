// How the GPU divides a problem of segments.
//
// A span is a stretch of the merge path (path.h), for one chunk of columns. For a reduction of wide
// rows, a warp takes it. Otherwise a block does, a tile at a time. The costs along the path are
// then bytes of shared memory, so every tile fits, however many of its items are ends. All of this
// follows from the shapes and strides, and nothing from the card.
#pragma once

#include "kernels/common/card.h"
#include "kernels/segment/path.h"

namespace cudacourse::kernels::segment {

constexpr int kThreads = 256;    // of a block that takes tiles
constexpr int kSearchLanes = 8;  // that look for one place on the path together
constexpr int kMostTilesInSpan = kThreads / kSearchLanes - 1;

struct WideTuning {
  static constexpr int kThreads = 128;

  // For each lane: 16 bytes of a row, or fewer if their Values would take many registers.
  static constexpr int most_columns(int stored_bytes, int value_bytes) {
    return std::min(16 / stored_bytes, value_bytes > 4 ? 4 : 8);
  }

  // That the registers of a multiprocessor hold.
  static constexpr int blocks(int columns, int value_bytes) {
    return columns * value_bytes > 8 ? 4 : 5;
  }

  // A span that would start this few entries into a segment starts with it instead.
  static constexpr int kLongestUncut = 32;
};

enum class Method : uint8_t {
  kSpread,
  kWide,      // rows stream through a warp's registers
  kCopied,    // a tile's rows are one run of memory, which is copied to shared memory as it is
  kComputed,  // a tile's terms are put there one by one
};

struct Plan {
  Method method{};
  Path path;
  Chunks chunks;
  int64_t tile_cost = 1;
  int tiles_in_span = 1;
  int64_t spans = 1;
  Grid grid;

  // The rest is for tiles.
  int parts = 1;              // threads for each column
  int part_length = 1;        // the entries that one of them reduces
  float parts_per_entry = 1;  // 1 over that
  int pitch = 0;              // the bytes of a row in shared memory
  int slot_bytes = 0;         // what a segment keeps for one column

  CUDACOURSE_HOST_DEVICE int64_t span_cost() const { return tile_cost * tiles_in_span; }

  // A tile runs over its cost by less than one item, unless the offsets are out of order.
  CUDACOURSE_HOST_DEVICE bool holds(int64_t entries, int64_t ends) const {
    return entries * path.entry_cost + ends * path.end_cost < tile_cost + path.dearest_item();
  }
};

// For each entry of a tile: 0, or where its segment's slot starts in shared memory.
using Label = uint16_t;

// Where the arrays of a tile start in shared memory, in bytes. The first has a Value for each
// thread, and then a slot for each segment that ends in the tile, and one for the segment that is
// left open.
struct TileMemory {
  int starts;  // of those segments within the tile, and the last one's end
  int labels;
  int rows;
  int end;

  TileMemory() = default;
  CUDACOURSE_HOST_DEVICE TileMemory(const Plan& plan, int entries, int ends)
      : starts(after(0, (kThreads + (ends + 1) * plan.chunks.width) * plan.slot_bytes)),
        labels(after(starts, (ends + 2) * int{sizeof(int)})),
        rows(after(labels, entries * int{sizeof(Label)})),
        end(after(rows, entries * plan.pitch + kPackBytes)) {}

 private:
  static CUDACOURSE_HOST_DEVICE int after(int start, int bytes) {
    return (start + bytes + kPackBytes - 1) & -kPackBytes;
  }
};

// What a reduction's kernels work with, and which methods they offer beside kComputed.
struct Kernels {
  int term_bytes;
  int value_bytes;
  bool has_wide;
  bool has_copied;
};

Plan plan_reduction(const Problem& problem, Kernels kernels);
Plan plan_spread(const Problem& problem, int line_bytes);

}  // namespace cudacourse::kernels::segment
