// Where a block's tile lies, and how it moves between global and shared memory.
//
// A thread moves one column of some rows, an element at a time. So any strides and any alignment
// take the same path, and a warp's accesses coalesce along whichever of the columns and the planes
// are neighbours in memory. A table has each row's offset, with the boundary already applied.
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
    out = plane * s.axes[kY].out * s.out_pitch + y * out_pitch(s, plan) + x;
    planes = least(s.batch.count - plane, plan.planes);
    rows = {y < 0 ? plan.y.margin : 0, static_cast<int>(least(s.axes[kY].out - y, plan.y.length))};
    columns = {x < 0 ? plan.x.margin : 0,
               static_cast<int>(least(s.axes[kX].out - x, plan.x.length))};
    longer = 0;
    if (!plan.is_line) return;
    const int64_t left = least(s.axes[kX].out - y * plan.x.length, plan.y.length * plan.x.length);
    std::tie(rows.end, longer) = plan.by_length.divide(left);
  }

  __device__ static int64_t out_pitch(const Stencil& s, const RunPlan& plan) {
    return plan.is_line ? plan.x.length : s.out_pitch;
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
    if (warp * kWarpSize >= plan_.y.span && !is_last) return;
    TilePlace own(plan_, blockIdx.x);
#pragma unroll 1
    for (int first = warp * kWarpSize; first < plan_.y.span; first += blockDim.x) {
      const int row = first + lane_id();
      const int64_t offset = row_offset(own, row);
      const unsigned reads = __ballot_sync(kAllLanes, row < plan_.y.span && offset >= 0);
      if (lane_id() == 0) table<unsigned>(plan_.row_masks)[row / kWarpSize] = reads;
      if (row < plan_.y.span) table<int64_t>(plan_.row_offsets)[row] = offset;
    }
    if (!is_last) return;
#pragma unroll 1
    for (int p = lane_id(); p < plan_.planes; p += kWarpSize) {
      table<int64_t>(plan_.plane_offsets)[p] = plane_offset(own, p);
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
    const int64_t pitch = TilePlace::out_pitch(s_, plan_);
    const int64_t offset =
        own.out + at.plane * (s_.axes[kY].out * s_.out_pitch) + at.row * pitch + at.column;
    with_stored_cells<Types, A>(s_.out_dtype, [&]<class T>() {
      with_mask<kRun<A>>(wanted, [&](auto has) {
        T* to = static_cast<T*>(s_.out) + offset;
#pragma unroll
        for (int k = 0; k < kRun<A>; ++k, to = opaque_global(to + pitch)) {
          if (has(k)) *to = cast<T>(run[k]);
        }
      });
    });
  }

 private:
  template <class T>
  __device__ static T* table(int start) {
    return reinterpret_cast<T*>(dynamic_shared<char>() + start);
  }

  // In bytes. It is negative for a row of the fill value.
  __device__ int64_t row_offset(const TilePlace& tile, int row) const {
    const Point& strides = s_.fields[Stencil::kInput].strides;
    const int64_t at = tile.y + plan_.y.distance(row) - s_.axes[kY].origin;
    if (plan_.is_line) return at * plan_.x.length * strides[kX] * plan_.stored_bytes;
    const int64_t source = s_.axes[kY].resolve<true>(at);
    return source == kOutside ? -1 : source * strides[kY] * plan_.stored_bytes;
  }

  // Likewise. The last plane stands in for those after it.
  __device__ int64_t plane_offset(const TilePlace& tile, int plane) const {
    const int64_t existing = least(tile.plane + plane, s_.batch.count - 1);
    return s_.batch.offsets(existing)[Stencil::kInput] * plan_.stored_bytes;
  }

  template <class T>
  __device__ void load_strip(Item at, A fill) const {
    const Axis& axis = s_.axes[kX];
    const Field& input = s_.fields[Stencil::kInput];
    const T* first = reinterpret_cast<const T*>(static_cast<const char*>(input.data) +
                                                table<int64_t>(plan_.plane_offsets)[at.plane]);
    const int rows = min(plan_.y.span - at.row, kStrip);
    A* to = cell(at);
    int64_t column = place().x + plan_.x.distance(at.column) - axis.origin;
    unsigned reads = table<uint16_t>(plan_.row_masks)[at.row / kStrip];
    if (!plan_.is_line) {
      column = axis.resolve<true>(column);
      if (column == kOutside) reads = 0;
    } else if (const int64_t top = column + (place().y + at.row) * plan_.x.length;
               top < 0 || top + (rows - 1) * plan_.x.length >= axis.in) {
#pragma unroll 1
      for (int k = 0; k < rows; ++k) {
        const int64_t i = axis.resolve<true>(top + k * plan_.x.length);
        to[k * plan_.pitch] = i == kOutside ? fill : cast<A>(first[i * input.strides[kX]]);
      }
      return;
    }

    const auto* from =
        reinterpret_cast<const char*>(opaque_global(first + column * input.strides[kX]));
    with_mask<kStrip>(reads, [&](auto has) {
      // All the offsets come first: each read of shared memory would stall the next asynchronous
      // copy.
      Line<int64_t, true> table_line{table<int64_t>(plan_.row_offsets) + at.row};
      const Run<int64_t> offsets[] = {table_line.run(), table_line.run()};
      const auto source = [&](int k) {
        return reinterpret_cast<const T*>(from + offsets[k / kRun<int64_t>][k % kRun<int64_t>]);
      };
      T stored[kStrip];
#pragma unroll
      for (int k = 0; k < kStrip; ++k) {
        if (!std::is_same_v<T, A> && has(k)) stored[k] = *source(k);
      }
      put_column(to, has, [&](int k, A* cell) {
        if constexpr (std::is_same_v<T, A>) {
          __pipeline_memcpy_async(cell, source(k), sizeof(A));
        } else {
          *cell = cast<A>(stored[k]);
        }
      });
    });
    if (const unsigned fills = first_bits(rows) & ~reads; fills != 0)
      put_column(
          to, [&](int k) { return fills >> k & 1; }, [&](int /*k*/, A* cell) { *cell = fill; });
  }

  // Calls put(k, cell) for those of a strip's cells that it `has`.
  template <class Has, class Put>
  __device__ void put_column(A* cell, Has has, Put put) const {
#pragma unroll
    for (int k = 0; k < kStrip; ++k, cell = opaque_shared(cell, plan_.pitch)) {
      if (has(k)) put(k, cell);
    }
  }

  const Stencil& s_;
  const RunPlan& plan_;
};

}  // namespace cudacourse::kernels::stencil
