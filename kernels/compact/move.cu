// The second step of compaction: writes what is marked, as values, coordinates or narrow rows.
//
// A block takes one tile, and works from the list of kept.cuh. Values that are dropped are never
// loaded. Memory bandwidth is the limit. With sparse masks it is instead the latency of two
// dependent loads: the marks, and then the values.
//
// For example, thread 1 has the marks of elements 32 to 63 of the tile. Say that 49 and 60 are
// marked, and five elements before them. The thread writes 49 and 60 to entries 5 and 6 of the
// list. If earlier tiles kept 64 elements, threads 5 and 6 then copy those two to out[69] and
// out[70].
#include "kernels/common/pack.cuh"
#include "kernels/compact/kept.cuh"
#include "kernels/compact/rows.h"

namespace cudacourse::kernels::compact {
namespace {

struct MoveTuning {
  // Loads in flight for each thread. A sparse tile pays for the whole batch.
  static constexpr int value_batch(int bytes) { return least(64 / bytes, bytes < 4 ? 16 : 8); }
  static constexpr int row_batch(int bytes) { return least(64 / bytes, 16); }
  static constexpr int kStridedBatch = 2;
  // Rows are gathered straight from the marks if they are narrow, so that reading an index would
  // add much to the traffic, and if there are enough tiles to fill the device.
  static constexpr int kNarrowRowBytes = 32;
  static constexpr int kTilesPerMultiprocessor = 4;
};

// `out` is not __restrict__ on purpose. The compiler then cannot move a load down past a store, so
// all the loads of a batch stay in flight together.
template <class T, int kBatch, bool kContiguous>
__global__ void __launch_bounds__(kTileThreads)
    gather_values(Marks marks, const __grid_constant__ Elements x, T* out) {
  await_earlier_kernels();
  const int64_t first = first_rank(marks);
  if (marks.stash != nullptr && marks.is_stashed(marks.counts[blockIdx.x])) {
    const T* stash = static_cast<const T*>(marks.stash) + int64_t{blockIdx.x} * Marks::kStashed;
    fill<kBatch>(out + first, marks.counts[blockIdx.x], [&](unsigned rank) { return stash[rank]; });
    return;
  }
  const KeptList kept(marks);
  fill<kBatch>(out + first, kept.count(),
               [&](unsigned rank) { return x.at<T, kContiguous>(first_index() + kept[rank]); });
}

// For an output with `capacity` rows of `width` elements: the block sets its share of the rows that
// no mark reaches to `padding`. The grid must cover both the tiles and the capacity.
template <class T>
__device__ void pad(const Marks& marks, int64_t capacity, int width, T padding, T* out) {
  const int64_t begin = max(first_index(), marks.starts[marks.tiles]);
  const int64_t end = least(first_index() + Marks::kTile, capacity);
  if (begin < end)
    fill<1>(out + begin * width, (end - begin) * width, [&](unsigned) { return padding; });
}

Grid padding_grid(const Marks& marks, int64_t capacity) {
  const int64_t blocks = std::max(marks.tiles, ceil_div(capacity, Marks::kTile));
  return dependent_launch(blocks, kTileThreads, KeptList::kSharedBytes);
}

__global__ void __launch_bounds__(kTileThreads)
    list_coordinates(Marks marks, const __grid_constant__ MarkedShape shape, int64_t capacity,
                     int64_t* out) {
  await_earlier_kernels();
  if (blockIdx.x < marks.tiles) {
    const int64_t first = first_rank(marks);
    const KeptList kept(marks);
    const int count = max(least(kept.count(), capacity - first), int64_t{0});
#pragma unroll 1
    for (int rank = threadIdx.x - first % kWarpSize; rank < count; rank += kTileThreads) {
      if (rank >= 0)
        shape.write_coordinates(first_index() + kept[rank], out + first + rank, capacity);
    }
  }
  pad(marks, capacity, 1, int64_t{-1}, out);
}

template <class T, int kBatch>
__global__ void __launch_bounds__(kTileThreads)
    gather_narrow_rows(Marks marks, const T* rows, int64_t pitch, Divider width, int64_t capacity,
                       T* out) {
  await_earlier_kernels();
  const int units = width.divisor();
  if (blockIdx.x < marks.tiles) {
    const int64_t first = first_rank(marks);
    const KeptList kept(marks);
    const int count = max(least(kept.count(), capacity - first), int64_t{0});
    rows += first_index() * pitch;
    fill<kBatch>(out + first * units, count * units, [&](unsigned unit) {
      int64_t rank = unit;
      const int column = width.divmod(rank);
      return rows[kept[rank] * pitch + column];
    });
  }
  pad(marks, capacity, units, T{}, out);
}

// Here the outputs are the tile's own elements, so a warp goes through its 32 words with one
// element for each lane. An element's rank is that of its word's first, plus the set bits below its
// own.
template <class T>
__global__ void __launch_bounds__(kTileThreads)
    spread_values(Marks marks, const T* __restrict__ values, int64_t count, int64_t stride,
                  T* __restrict__ out) {
  const int64_t first = first_rank(marks);
  const OwnWord own(marks);
  const uint32_t lane = 1U << lane_id();
#pragma unroll 8
  for (int w = 0; w < kWarpSize; ++w) {
    const uint32_t bits = shuffle_from(own.bits, w);
    const int64_t rank = first + shuffle_from(own.ranks.before, w) + __popc(bits & (lane - 1));
    const T value = (bits & lane) && rank < count ? values[rank * stride] : T{};
    const int64_t index = (global_thread() - lane_id() + w) * kWarpSize + lane_id();
    if (index < marks.elements) out[index] = value;
  }
}

}  // namespace

cudaError_t gather(const Marks& marks, const Elements& x, void* out, cudaStream_t stream) {
  return with_element(x.bytes, [&]<class T>() {
    const auto kernel = x.layout.is_contiguous(0)
                            ? gather_values<T, MoveTuning::value_batch(sizeof(T)), true>
                            : gather_values<T, MoveTuning::kStridedBatch, false>;
    return launch(kernel, {marks.tiles, kTileThreads, KeptList::kSharedBytes}, stream, marks, x,
                  static_cast<T*>(out));
  });
}

cudaError_t spread(const Marks& marks, const Elements& values, void* out, cudaStream_t stream) {
  return with_element(values.bytes, [&]<class T>() {
    return launch(spread_values<T>, {marks.tiles, kTileThreads}, stream, marks, values.as<T>(),
                  values.layout.count, values.layout.strides[0][0], static_cast<T*>(out));
  });
}

cudaError_t list_marks(const Marks& marks, const MarkedShape& shape, int64_t capacity, int64_t* out,
                       cudaStream_t stream) {
  return launch(list_coordinates, padding_grid(marks, capacity), stream, marks, shape, capacity,
                out);
}

cudaError_t gather_rows(const Marks& marks, const Rows& rows, const Indices& listed, void* out,
                        cudaStream_t stream) {
  const bool by_tiles =
      rows.layout.is_contiguous(0) && rows.row_bytes() <= MoveTuning::kNarrowRowBytes &&
      marks.tiles >= MoveTuning::kTilesPerMultiprocessor * current_card().multiprocessors;
  if (!by_tiles) return take_rows(rows, listed, out, stream);
  return with_element(rows.unit_bytes, [&]<class Element>() {
    using T = Bits<sizeof(Element)>;
    return launch(gather_narrow_rows<T, MoveTuning::row_batch(sizeof(T))>,
                  padding_grid(marks, listed.count), stream, marks,
                  static_cast<const T*>(rows.data), rows.pitch, rows.width, listed.count,
                  static_cast<T*>(out));
  });
}

}  // namespace cudacourse::kernels::compact
