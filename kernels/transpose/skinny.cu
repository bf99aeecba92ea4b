// Moves a few channels of 1-byte or 2-byte elements from planes to interleaved pixels, or back.
//
// Both sides move as 16-byte packs. Shared memory holds the interleaved form, in groups: the pixels
// that one pack of each plane covers. On the planar side, a thread moves its pack to or from a
// group element by element. Each group is padded to an odd number of words, so that neighbouring
// threads use different banks. Memory bandwidth is the limit.
//
// For example, to interleave three planes of bytes, a tile is 320 groups of 16 pixels, each 13
// words long. Thread 5 loads pixels 80 to 95 of plane 0, among others, and writes them to bytes 0,
// 3, ..., 45 of group 5. After the barrier it stores bytes 80 to 95 of the output, from words 21 to
// 24.
#include "kernels/transpose/tiles.cuh"

namespace cudacourse::kernels::transpose {
namespace {

constexpr int kBatch = 4;  // packs for each thread
constexpr int kMostChannels = kBatch * kThreads / kWarpSize;

// A tile has `groups` packs of each of `channels` planes. `groups` is a multiple of 32.
struct Shape {
  SmallDivider channels;
  SmallDivider groups;

  CUDACOURSE_HOST_DEVICE unsigned group_words() const { return 4 * channels.divisor + 1; }
};

// One of a thread's packs: where it lies in the tile, and how many elements exist from there on.
struct Slot {
  int64_t offset;
  int left;
};

// The two sides of a tile of `pixels`. Each numbers its packs so that a warp's are neighbours.
template <class T>
struct Interleaved {
  Shape shape;
  int pixels;

  __device__ Slot slot(int pack) const {
    return {pack * kPackSize<T>,
            pixels * static_cast<int>(shape.channels.divisor) - pack * kPackSize<T>};
  }

  // Calls visit(cell, part) for each part of the pack, where `cell` is its place in shared memory.
  template <class Visit>
  __device__ void for_each(int pack, Pack<T>& values, Visit visit) const {
    uint32_t* cells = dynamic_shared<uint32_t>() + 4 * pack + shape.channels.divide(pack).first;
    auto words = same_bits<Pack<uint32_t>>(values);
#pragma unroll
    for (int i = 0; i < 4; ++i) visit(cells[i], words[i]);
    values = same_bits<Pack<T>>(words);
  }
};

template <class T>
struct Planar {
  Shape shape;
  int pixels;
  int64_t pitch;

  __device__ Slot slot(int pack) const {
    const auto [channel, group] = shape.groups.divide(pack);
    return {channel * pitch + group * kPackSize<T>,
            channel < shape.channels.divisor ? pixels - group * kPackSize<T> : 0};
  }

  template <class Visit>
  __device__ void for_each(int pack, Pack<T>& values, Visit visit) const {
    const auto [channel, group] = shape.groups.divide(pack);
    T* cells =
        reinterpret_cast<T*>(dynamic_shared<uint32_t>() + group * shape.group_words()) + channel;
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) visit(cells[i * shape.channels.divisor], values[i]);
  }
};

// The lanes of a warp store neighbouring packs at any alignment. Each joins the end of its pack to
// the start of the next lane's to make an aligned one. What is left at the two ends is stored
// element by element.
template <class T>
__device__ void store_run(T* out, const Pack<T>& pack, int left) {
  const int head = elements_to_alignment(out);
  const bool whole = left >= head + kPackSize<T> && (head == 0 || lane_id() < kWarpSize - 1);
  uint4 aligned = same_bits<uint4>(pack);
  if (head > 0) aligned = shift_words<T>(aligned, shuffle_down(aligned, 1), head * sizeof(T));
  if (whole) store_pack(out + head, same_bits<Pack<T>>(aligned));

  const int begin = lane_id() == 0 || left < head ? 0 : head;
  const int end = min(left, whole ? head : kPackSize<T>);
  if (begin >= end) return;
#pragma unroll
  for (int i = 0; i < kPackSize<T>; ++i) {
    if (begin <= i && i < end) out[i] = pack[i];
  }
}

template <class T, class From, class To>
__device__ void move_tile(const Tile<T>& tile, const From& from, const To& to) {
  const auto own = [](int k) { return k * kThreads + static_cast<int>(threadIdx.x); };
  Fetch<T, false> fetches[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [offset, left] = from.slot(own(k));
    if (left >= 2 * kPackSize<T>) fetches[k].start(tile.in + offset);
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [offset, left] = from.slot(own(k));
    if (left <= 0 || own(k) >= from.shape.channels.divisor * from.shape.groups.divisor) continue;
    Pack<T> pack = left >= 2 * kPackSize<T> ? fetches[k].get() : load_part(tile.in + offset, left);
    from.for_each(own(k), pack, [](auto& cell, auto value) { cell = value; });
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < to.shape.channels.divisor * to.shape.groups.divisor;
       i += kThreads) {
    Pack<T> pack;
    to.for_each(i, pack, [](auto cell, auto& value) { value = cell; });
    const auto [offset, left] = to.slot(i);
    store_run(tile.out + offset, pack, left);
  }
}

template <class T, bool kInterleaves>
__global__ void __launch_bounds__(kThreads)
    move_channels(const __grid_constant__ Transpose t, Tiles tiles, Shape shape) {
  const Tile<T> tile(t, tiles);
  // The input's side may look beyond the tile, so that its last pack can be fetched too.
  if constexpr (kInterleaves) {
    move_tile(tile, Planar<T>{shape, tile.columns_left, t.row_stride},
              Interleaved<T>{shape, min(tile.columns_left, tiles.columns)});
  } else {
    move_tile(tile, Interleaved<T>{shape, min(tile.rows_left, tiles.rows + kPackSize<T>)},
              Planar<T>{shape, min(tile.rows_left, tiles.rows), t.out_pitch});
  }
}

bool interleaves(const Transpose& t) {
  return t.rows < t.columns;
}

template <class T>
cudaError_t launch_skinny(const Transpose& t, cudaStream_t stream) {
  const int channels = std::min(t.rows, t.columns), groups = kMostChannels / channels * kWarpSize;
  const Shape shape{SmallDivider(channels), SmallDivider(groups)};
  const int pixels = groups * kPackSize<T>;
  const Tiles tiles = interleaves(t) ? Tiles(t, channels, pixels) : Tiles(t, pixels, channels);
  if (tiles.are_wasteful(t, 2)) return transpose_by_element(t, stream);
  return launch(interleaves(t) ? move_channels<T, true> : move_channels<T, false>,
                {tiles.count(t), kThreads, groups * shape.group_words() * sizeof(uint32_t)}, stream,
                t, tiles, shape);
}

}  // namespace

bool is_skinny(const Transpose& t) {
  const bool whole =
      interleaves(t) ? t.column_stride == 1 && t.writes_whole_rows() : t.reads_whole_rows();
  return whole && t.layers == 1 && t.element_bytes <= 2 &&
         std::min(t.rows, t.columns) <= kMostChannels;
}

cudaError_t transpose_skinny(const Transpose& t, cudaStream_t stream) {
  return t.element_bytes == 1 ? launch_skinny<uint8_t>(t, stream)
                              : launch_skinny<uint16_t>(t, stream);
}

}  // namespace cudacourse::kernels::transpose
