// Moves a thread's points between a tensor and registers, a plane at a time.
#pragma once

#include "kernels/evolve/device/arithmetic.cuh"

namespace cudacourse::kernels::evolve {

// What is known of a contiguous tensor when the kernel is compiled.
struct Layout {
  int axes;
  int excess[3];
  int channels;
  bool is_packed;  // whether its rows are whole packs, and so aligned
};

// One channel of a tensor, at the tile's batch index.
template <class Stored, Layout kLayout>
struct Field {
  static constexpr int kHeight = has(kLayout.axes, kY) ? kRows : 1;  // what a thread holds of it
  static constexpr int kWidth = has(kLayout.axes, kX) ? kColumns : 1;
  static constexpr Index kBytes = sizeof(Stored);

  CUDACOURSE_INLINE Field(const Tile& tile, Stored* tensor, int channel) {
    constexpr Layout layout = kLayout;
    CUDACOURSE_EACH(axis, 3) {
      const auto grid = static_cast<Index>(tile.pass.grid[axis]);
      size[axis] = has(layout.axes, axis) ? grid + layout.excess[axis] : 1;
    }
    const long batch = has(layout.axes, kBatch) ? tile.batch : 0;
    data = tensor + (batch * layout.channels + channel) * size[kZ] * (size[kY] * size[kX]);
  }

  // Moves a pointer by that many planes or rows.
  CUDACOURSE_INLINE Stored* along(int axis, Stored* from, Index count) const {
    if (!has(kLayout.axes, axis)) return from;
    return advanced(from, count, (axis == kZ ? size[kY] : 1) * size[kX] * kBytes);
  }

  Index size[3];
  Stored* data;
};

// Reads planes in turn, from `first` on, and keeps the loads of the next kAhead in flight. Beyond
// the tensor's ends it gives 0, but a tile that kIsInner never gets there, and does not check.
template <class Stored, Layout kLayout, bool kIsInner, int kAhead>
class Reader {
  using Source = Field<const Stored, kLayout>;
  static constexpr int kCount = kLayout.is_packed ? Source::kWidth : 1;  // in one access
  static constexpr int kAccesses = Source::kWidth / kCount;
  static constexpr int kRings = kPeriodic & kLayout.axes;
  static constexpr int kChecked = kIsInner ? 0 : kLayout.axes & ~kPeriodic;
  using Plane = Pack<Pack<Stored, kCount>, Source::kHeight * kAccesses>;

 public:
  // Only the planes from `before` the tile's own to `after` them are needed.
  CUDACOURSE_INLINE Reader(const Tile& tile, const Operand& operand, int channel, int step,
                           int first = 0, int before = 0, int after = 0)
      : field_(tile, static_cast<const Stored*>(operand.in) + step * operand.frame_stride, channel),
        z_(tile.position(kZ, first)),
        planes_{tile.origin[kZ] - before, tile.origin[kZ] + tile.size[kZ] + after} {
    const auto position = [&](int axis, int i) {
      return has(kLayout.axes, axis) ? tile.position(axis, i) : 0;
    };
    const auto exists = [&](int axis, int i) {
      return !has(kChecked, axis) || Range{0, field_.size[axis]}.has(position(axis, i));
    };
    field_.data += position(kY, 0) * field_.size[kX] + position(kX, 0);
    planes_ = {maximum<Index>(planes_.begin, 0), minimum(planes_.end, field_.size[kZ])};
    const Index planes = has(kChecked, kZ) ? maximum<Index>(planes_.end - planes_.begin, 0) : 1;
    CUDACOURSE_EACH(j, Source::kHeight) {
      rows_[j] = position(kY, j) - position(kY, 0);
      planes_of_row_[j] = exists(kY, j) && (kAccesses > 1 || exists(kX, 0)) ? planes : 0;
    }
    CUDACOURSE_EACH(i, kAccesses) {
      columns_[i] = position(kX, i) - position(kX, 0);
      has_column_[i] = kAccesses == 1 || exists(kX, i);
    }
    CUDACOURSE_EACH(k, kAhead) ahead_[k] = load();
  }

  template <class T>
  CUDACOURSE_INLINE void next(T (&values)[Source::kHeight * Source::kWidth]) {
    ahead_[kAhead] = load();
    CUDACOURSE_EACH(p, Source::kHeight * Source::kWidth) {
      values[p] = static_cast<T>(ahead_[0].at[p / kCount].at[p % kCount]);
    }
    CUDACOURSE_EACH(k, kAhead) ahead_[k] = ahead_[k + 1];
  }

 private:
  // A warp that works alone has too few registers for all the loads that should be in flight.
  CUDACOURSE_INLINE void fetch_later_row() const {
    constexpr int kFurther = 3;
    const Range rows = has(kRings, kZ) ? Range{0, field_.size[kZ]} : planes_;
    const Index z = maximum(minimum(z_ + kFurther, rows.end - 1), rows.begin);
    if (planes_of_row_[0] > 0 && has_column_[0]) prefetch(field_.along(kZ, field_.data, z));
  }

  CUDACOURSE_INLINE Plane load() {
    // In place of a plane that it does not need, an inner tile loads the nearest that it does.
    const bool clamps = kIsInner && !has(kRings, kZ);
    const Index z = clamps ? minimum(maximum(z_, planes_.begin), planes_.end - 1) : z_;
    const Stored* data = field_.along(kZ, field_.data, z);
    if constexpr (!has(kAxes, kY) && has(kLayout.axes, kZ) && has(kLayout.axes, kX))
      fetch_later_row();
    if (++z_ == field_.size[kZ] && has(kRings, kZ)) z_ = 0;
    Plane plane{};
    CUDACOURSE_EACH(j, Source::kHeight) {
      const Stored* row = j == 0 ? data : field_.along(kY, data, rows_[j]);
      const bool exists = is_below(has(kChecked, kZ) ? z - planes_.begin : 0, planes_of_row_[j]);
      CUDACOURSE_EACH(i, kAccesses) {
        if (!exists || !has_column_[i]) continue;
        plane.at[j * kAccesses + i] =
            *reinterpret_cast<const Pack<Stored, kCount>*>(row + columns_[i]);
      }
    }
    return plane;
  }

  Source field_;  // at the thread's first point
  Index z_;       // of the next load
  Range planes_;
  Index rows_[Source::kHeight];  // these two from the thread's first
  Index columns_[kAccesses];
  Index planes_of_row_[Source::kHeight];  // 0 for a row that does not exist, which spares a test
  bool has_column_[kAccesses];
  Plane ahead_[kAhead + 1];
};

// Where an output keeps the frame after that step of the pass, or null if none is due.
template <class Stored>
CUDACOURSE_INLINE Stored* frame_after(const Operand& operand, int step) {
  const int since = step - operand.first_frame;
  if (since < 0 || since % operand.every != 0) return nullptr;
  return static_cast<Stored*>(operand.out) + since / operand.every * operand.frame_stride;
}

// Stores what the tile owns. Along a dimension that the tensor lacks, position 0 stands for all.
//
// Rows that are not packed go element by element. If each lane stored its own, every store would
// touch every sector of the row. So the warp deals them out again, neighbours to neighbouring
// lanes.
template <class Stored, Layout kLayout>
class Writer {
  static constexpr int kAccesses = kLayout.is_packed ? 1 : kColumns;

 public:
  CUDACOURSE_INLINE Writer(const Tile& tile, void* data, int channel)
      : field_(tile, static_cast<Stored*>(data), channel) {
    const auto owned = [&](int axis) {
      return maximum<Index>(0,
                            minimum<Index>(tile.size[axis], field_.size[axis] - tile.origin[axis]));
    };
    const bool is_due = data != nullptr && (has(kLayout.axes, kBatch) || tile.batch == 0);
    const Index x = kLayout.is_packed ? tile.local(kX, 0) : lane() - tile.pass.margin[kX];
    CUDACOURSE_EACH(i, kAccesses) has_column_[i] = is_below(x + i * kLanes, owned(kX));
    CUDACOURSE_EACH(j, kRows) {
      const bool has_row = is_due && is_below(tile.local(kY, j), owned(kY));
      planes_of_row_[j] = has_row && (kAccesses > 1 || has_column_[0]) ? owned(kZ) : 0;
    }
    const Index y = has(kLayout.axes, kY) ? tile.origin[kY] + tile.local(kY, 0) : 0;
    field_.data = field_.along(kZ, field_.data, tile.origin[kZ]) +
                  (y * field_.size[kX] + tile.origin[kX] + x);
  }

  template <class T>
  CUDACOURSE_INLINE void write(int z, const T (&values)[kPoints]) const {
    Stored* plane = field_.along(kZ, field_.data, z);
    CUDACOURSE_EACH(j, kRows) {
      Pack<Stored, kColumns> pack;
      CUDACOURSE_EACH(i, kColumns) pack.at[i] = static_cast<Stored>(values[j * kColumns + i]);
      Stored* row = j == 0 ? plane : field_.along(kY, plane, j);
      const bool is_owned = is_below(z, planes_of_row_[j]);
      if constexpr (kLayout.is_packed) {
        if (is_owned) *reinterpret_cast<decltype(pack)*>(row) = pack;
      } else {
        auto* staged = reinterpret_cast<Stored*>(shared_bytes() + warp() * kStagingBytes);
        sync_warp();
        reinterpret_cast<decltype(pack)*>(staged)[lane()] = pack;
        sync_warp();
        CUDACOURSE_EACH(i, kColumns) {
          const Stored value = staged[i * kLanes + lane()];
          if (is_owned && (kAccesses == 1 || has_column_[i])) row[i * kLanes] = value;
        }
      }
    }
  }

 private:
  Field<Stored, kLayout> field_;  // at what the thread stores first
  Index planes_of_row_[kRows];    // 0 for a row that the tile does not own
  bool has_column_[kAccesses];
};

}  // namespace cudacourse::kernels::evolve
