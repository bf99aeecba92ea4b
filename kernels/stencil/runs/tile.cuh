// Where a block's tile lies, and how it moves between global and shared memory.
//
// A thread moves one column of some rows, an element at a time. So any strides and any alignment
// take the same path, and a warp's accesses coalesce along whichever of the columns and the planes
// are neighbours in memory. Tables have the offsets of the planes, rows and columns, with the
// boundary already applied.
#pragma once

#include <cuda_pipeline.h>

#include "kernels/common/types.cuh"
#include "kernels/stencil/runs/filters.cuh"

namespace cudacourse::kernels::stencil {

// The first cell of what a thread takes at once: a strip of a column to load, or a run to compute.
struct Item {
  int plane;
  int row;
  int column;
};

// Where a tile lies, and which of its outputs exist.
struct TilePlace {
  int64_t plane, y, x;  // of its first output
  int64_t out;          // that output's offset
  int planes;
  struct {
    int begin, end;
  } rows, columns;
  int longer;  // in the last tile of a line, the columns that have one more row

  TilePlace() = default;
  __device__ TilePlace(const RunPlan& plan, int64_t tile) {
    const int64_t sharer = plan.sharers.divmod(tile);
    x = plan.x.tiles.divmod(tile) * plan.x.length - plan.x.margin;
    y = plan.y.tiles.divmod(tile) * plan.y.length - plan.y.margin;
    plane = (tile * plan.sharers.divisor() + sharer) * plan.planes;
  }

  __device__ void find_outputs(const Stencil& s, const RunPlan& plan) {
    out = plane * plan.out_plane + y * plan.out_pitch + x;
    planes = least(s.batch.count - plane, plan.planes);
    rows = {y < 0 ? plan.y.margin : 0, static_cast<int>(least(s.axes[kY].out - y, plan.y.length))};
    columns = {x < 0 ? plan.x.margin : 0,
               static_cast<int>(least(s.axes[kX].out - x, plan.x.length))};
    longer = 0;
    if (!plan.is_line) return;
    const int64_t left = least(s.axes[kX].out - y * plan.x.length, plan.y.length * plan.x.length);
    std::tie(rows.end, longer) = plan.by_length.divide(left);
  }
};

// Calls f(has), where has(k) is bit k of the mask. Usually all are set, and it then tests none.
template <int kBits, class F>
__device__ void with_mask(unsigned mask, F f) {
  if (mask == first_bits(kBits)) return f([](int /*k*/) { return true; });
  f([=](int k) { return (mask >> k & 1) != 0; });
}

template <class A>
class RunTile {
 public:
  static constexpr int kStrip = RunTuning::kStripRows;

  __device__ RunTile(const Stencil& s, const RunPlan& plan) : s_(s), plan_(plan) {}

  // This block's, once `tabulate` has run.
  __device__ static TilePlace& place() {
    __shared__ TilePlace shared;
    return shared;
  }

  __device__ A* cell(Item at) const {
    return dynamic_shared<A>() + at.plane * plan_.plane_cells + at.row * plan_.pitch + at.column;
  }

  // Fills the tables. Warps that have no part in that skip it. A barrier must follow.
  __device__ void tabulate() const {
    // After a shuffle the compiler knows that all lanes agree, which makes the loads cheaper.
    const int warp = shuffle_from(threadIdx.x, 0) / kWarpSize;
    const bool is_last = warp == blockDim.x / kWarpSize - 1;
    const int rows = round_up(plan_.y.span, kStrip);
    if (warp * kWarpSize >= rows + plan_.x.span && !is_last) return;
    TilePlace own(plan_, blockIdx.x);
#pragma unroll 1
    for (int i = warp * kWarpSize; i < rows + plan_.x.span; i += blockDim.x) {
      i < rows ? tabulate_row(own, i + lane_id()) : tabulate_column(own, i - rows + lane_id());
    }
    if (!is_last) return;
#pragma unroll 1
    for (int p = lane_id(); p < plan_.planes; p += kWarpSize) {
      table<int64_t>(plan_.plane_offsets)[p] = plane_offset(own, p) + home_row(own) * row_stride();
    }
    own.find_outputs(s_, plan_);
    if (lane_id() == 0) place() = own;
  }

  // Brings in the cells. A barrier must follow.
  __device__ void load() const {
    const A fill = fill_cell<A>(s_);
    with_stored_cells<Types, A>(s_.fields[Stencil::kInput].dtype, [&]<class T>() {
#pragma unroll 1
      for (int item = threadIdx.x; item < plan_.loads; item += blockDim.x) {
        const bool inside = plan_.has_planes_inside;
        const auto [rest, first] = (inside ? plan_.by_planes : plan_.by_span).divide(item);
        const auto [strip, second] = (inside ? plan_.by_span : plan_.by_planes).divide(rest);
        load_strip<T>({inside ? first : second, strip * kStrip, inside ? second : first}, fill);
      }
    });
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  // Stores those of a run down a column that lie inside the output.
  __device__ void store(Item at, const Run<A>& run) const {
    const TilePlace& own = place();
    if (at.plane >= own.planes || at.column < own.columns.begin || at.column >= own.columns.end)
      return;
    const int rows = own.rows.end + (at.column < own.longer ? 1 : 0) - at.row;
    const unsigned wanted =
        first_bits(min(max(rows, 0), kRun<A>)) & ~first_bits(max(own.rows.begin - at.row, 0));
    const int64_t offset =
        own.out + at.plane * plan_.out_plane + at.row * plan_.out_pitch + at.column;
    with_stored_cells<Types, A>(s_.out_dtype, [&]<class T>() {
      T* to = static_cast<T*>(s_.out) + offset;
      if (wanted == first_bits(kRun<A>) && plan_.out_pitch <= UINT_MAX) {
        // A step of 32 bits takes one instruction.
#pragma unroll
        for (int k = 0; k < kRun<A>; ++k) {
          *to = cast<T>(run[k]);
          to = opaque_global(to + opaque(static_cast<uint32_t>(plan_.out_pitch)));
        }
        return;
      }
#pragma unroll
      for (int k = 0; k < kRun<A>; ++k, to = opaque_global(to + plan_.out_pitch)) {
        if (wanted >> k & 1) *to = cast<T>(run[k]);
      }
    });
  }

 private:
  static constexpr int kHalf = kStrip / 2;
  static constexpr int64_t kFillColumn = INT64_MIN;

  // Bit k is for row k of a strip.
  struct alignas(8) RowMasks {
    unsigned reads;      // it is not a row of the fill value
    unsigned irregular;  // it is too far away for the table, or passes an end of a line
  };

  template <class T>
  __device__ static T* table(int start) {
    return reinterpret_cast<T*>(dynamic_shared<char>() + start);
  }

  __device__ const Field& input() const { return s_.fields[Stencil::kInput]; }

  __device__ int64_t row_stride() const {
    return plan_.is_line ? plan_.x.length * input().strides[kX] : input().strides[kY];
  }

  // Where a cell lies in the input, before the boundary is applied.
  __device__ int64_t y_of(const TilePlace& tile, int row) const {
    return tile.y + plan_.y.distance(row) - s_.axes[kY].origin;
  }
  __device__ int64_t x_of(const TilePlace& tile, int column) const {
    return tile.x + plan_.x.distance(column) - s_.axes[kX].origin;
  }

  // The row of the input from which the table counts.
  __device__ int64_t home_row(const TilePlace& tile) const {
    return plan_.is_line ? tile.y : max(least(tile.y, s_.axes[kY].in - 1), int64_t{0});
  }

  // The last plane stands in for those after it.
  __device__ int64_t plane_offset(const TilePlace& tile, int plane) const {
    return s_.batch.offsets(least(tile.plane + plane, s_.batch.count - 1))[Stencil::kInput];
  }

  // A warp takes a strip. Every entry is of a row that can be read, even if none is wanted there.
  __device__ void tabulate_row(const TilePlace& tile, int row) const {
    const int64_t y = y_of(tile, min(row, plan_.y.span - 1)), start = y * plan_.x.length;
    const int64_t source = plan_.is_line ? y : s_.axes[kY].resolve<true>(y);
    const int64_t offset = source == kOutside ? 0 : (source - home_row(tile)) * row_stride();
    const bool passes_end =
        plan_.is_line &&
        (start + x_of(tile, 0) < 0 || start + x_of(tile, plan_.x.span - 1) >= s_.axes[kX].in);
    const RowMasks masks{
        __ballot_sync(kAllLanes, row < plan_.y.span && source != kOutside),
        __ballot_sync(kAllLanes, passes_end || offset != static_cast<int>(offset))};
    table<int>(plan_.row_offsets)[row] = static_cast<int>(offset);
    if (lane_id() == 0) table<RowMasks>(plan_.row_masks)[row / kStrip] = masks;
  }

  __device__ void tabulate_column(const TilePlace& tile, int column) const {
    if (column >= plan_.x.span) return;
    const int64_t x = x_of(tile, column), source = plan_.is_line ? x : s_.axes[kX].resolve<true>(x);
    table<int64_t>(plan_.column_offsets)[column] =
        source == kOutside && !plan_.is_line ? kFillColumn : source * input().strides[kX];
  }

  template <class T>
  __device__ void load_strip(Item at, A fill) const {
    const T* home =
        static_cast<const T*>(input().data) + table<int64_t>(plan_.plane_offsets)[at.plane];
    const int64_t column = table<int64_t>(plan_.column_offsets)[at.column];
    const RowMasks masks = table<RowMasks>(plan_.row_masks)[at.row / kStrip];
    const int rows = min(plan_.y.span - at.row, kStrip);
    if (masks.irregular != 0) return load_cells(home, at, rows, fill);

    const unsigned reads = column == kFillColumn ? 0 : masks.reads;
    if (reads != 0) copy_rows(opaque_global(home + column), at, reads);
    put_strip(at, first_bits(rows) & ~reads, [&](int /*k*/, A* cell) { *cell = fill; });
  }

  template <class T>
  __device__ void copy_rows(const T* home, Item at, unsigned reads) const {
    // Offsets come before the loads that use them: a read of shared memory among those loads would
    // wait for the earlier ones.
    Line<int, true> line{table<int>(plan_.row_offsets) + at.row};
    Run<int> offsets[] = {line.run(), line.run()};
#pragma unroll
    for (int& offset : offsets[1]) offset = opaque(static_cast<uint32_t>(offset));
    const auto source = [&](int k) { return home + offsets[k / kHalf][k % kHalf]; };
    if constexpr (std::is_same_v<T, A>) {
      put_strip(at, reads,
                [&](int k, A* cell) { __pipeline_memcpy_async(cell, source(k), sizeof(A)); });
    } else {
      T stored[kStrip];
#pragma unroll
      for (int k = 0; k < kHalf; ++k) stored[k] = *source(k);
      if (reads >> kHalf != 0) {
#pragma unroll
        for (int k = kHalf; k < kStrip; ++k) stored[k] = *source(k);
      }
      put_strip(at, reads, [&](int k, A* cell) { *cell = cast<A>(stored[k]); });
    }
  }

  // For irregular rows. It applies the boundary to each cell.
  template <class T>
  __device__ void load_cells(const T* home, Item at, int rows, A fill) const {
    const T* plane = home - home_row(place()) * row_stride();
#pragma unroll 1
    for (int k = 0; k < rows; ++k) {
      int64_t y = y_of(place(), at.row + k), x = x_of(place(), at.column);
      if (plan_.is_line) x += std::exchange(y, 0) * plan_.x.length;
      y = s_.axes[kY].resolve<true>(y);
      x = s_.axes[kX].resolve<true>(x);
      cell(at)[k * plan_.pitch] =
          y == kOutside || x == kOutside ? fill : cast<A>(plane[input().offset({0, y, x})]);
    }
  }

  // Calls put(k, cell) for the rows of a strip that are in the mask.
  template <class Put>
  __device__ void put_strip(Item at, unsigned mask, Put put) const {
#pragma unroll
    for (int first = 0; first < kStrip; first += kHalf) {
      const unsigned half = mask >> first & first_bits(kHalf);
      if (half == 0) continue;
      with_mask<kHalf>(half, [&](auto has) {
        A* to = cell(at) + first * plan_.pitch;
#pragma unroll
        for (int k = 0; k < kHalf; ++k, to = opaque_shared(to, plan_.pitch)) {
          if (has(k)) put(first + k, to);
        }
      });
    }
  }

  const Stencil& s_;
  const RunPlan& plan_;
};

}  // namespace cudacourse::kernels::stencil
