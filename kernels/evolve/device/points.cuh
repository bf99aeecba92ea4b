// Sources and receivers. Their points are sorted by column, so a thread learns from two loads for
// each of its columns whether it has any, and between which planes. A tile without points runs code
// that knows nothing of them.
//
// The steps of a turn must be one straight run. So in the few turns that meet a point, each takes
// its sources from a Tray in shared memory, and leaves its receivers' values in another. Those are
// filled before the turn and emptied after it. All loops here end by a vote: lanes that part ways
// may never run together again.
#pragma once

#include "kernels/evolve/device/access.cuh"

namespace cudacourse::kernels::evolve {

// A value for each of a thread's points, which no other thread touches.
template <class T>
struct Tray {
  CUDACOURSE_INLINE Pack<T, kColumns>& row(int j) const {
    auto* rows = reinterpret_cast<Pack<T, kColumns>*>(shared_bytes() + kTraysStart + place);
    return rows[(j * kWarps + warp()) * kLanes + lane()];
  }

  CUDACOURSE_INLINE T& operator[](int p) const { return row(p / kColumns).at[p % kColumns]; }

  CUDACOURSE_INLINE void read(T (&values)[kPoints]) const {
    CUDACOURSE_EACH(j, kRows) {
      const Pack<T, kColumns> pack = row(j);
      CUDACOURSE_EACH(i, kColumns) values[j * kColumns + i] = pack.at[i];
    }
  }

  CUDACOURSE_INLINE void write(const T (&values)[kPoints]) const {
    CUDACOURSE_EACH(j, kRows) {
      Pack<T, kColumns> pack;
      CUDACOURSE_EACH(i, kColumns) pack.at[i] = values[j * kColumns + i];
      row(j) = pack;
    }
  }

  int place;
};

// A tray that one fused step uses.
struct Errand {
  int place;
  int channel;
  int step;
  int lag;
};

enum class Filling { kListed, kLast, kSum };

class PointList {
  static_assert(kPoints <= 32);

 public:
  CUDACOURSE_INLINE PointList(const Tile& tile, const Operand& list) : tile_(tile) {
    CUDACOURSE_EACH(p, kPoints) {
      const long column = column_of(p);
      const long begin = list.starts[maximum(column, 0L)];
      const long end = list.starts[column + 1];  // both are the first, outside the domain
      if (begin == end) continue;
      const Range own{plane_of(list, column, begin), plane_of(list, column, end - 1) + 1};
      planes_ = {columns_ == 0 ? own.begin : minimum(planes_.begin, own.begin),
                 maximum(planes_.end, own.end)};
      columns_ |= 1U << p;
    }
  }

  // Whether the thread may have a point in these planes of the tile.
  CUDACOURSE_INLINE bool is_within(Index begin, Index end) const {
    if (!has(kAxes, kZ) || tile_.wraps(kZ)) return columns_ != 0;
    return planes_.meets({tile_.origin[kZ] + begin, tile_.origin[kZ] + end});
  }

  CUDACOURSE_INLINE bool is_in_tile() const {
    return is_within(-tile_.pass.margin[kZ], tile_.size[kZ] + kPlanesAfter);
  }

  template <Filling kFilling, class Stored, class T, int kCount>
  CUDACOURSE_INLINE void fill(const Operand& given, int turn,
                              const Errand (&errands)[kCount]) const {
#pragma unroll 1
    for (const Errand& errand : errands) {
      const Tray<T> tray{errand.place};
      tray.write({});
      const int step = has(kAxes, kZ) ? errand.step : turn;
      const long row = step * given.frame_stride + errand.channel * given.points;
      for_each(given, turn - errand.lag, [&](int p, long index) {
        if constexpr (kFilling == Filling::kListed) {
          tray[p] = true;
        } else {
          const auto value = static_cast<T>(static_cast<const Stored*>(given.in)[row + index]);
          tray[p] = kFilling == Filling::kSum ? add(tray[p], value) : value;
        }
      });
    }
  }

  // Stores the values at the listed points that the tile owns.
  template <class Stored, class T, int kCount>
  CUDACOURSE_INLINE void empty(const Operand& output, int turn,
                               const Errand (&errands)[kCount]) const {
#pragma unroll 1
    for (const Errand& errand : errands) {
      const int z = has(kAxes, kZ) ? turn - errand.lag : 0;
      if (!any_in_warp(tile_.owns(kZ, z) && is_within(z, z + 1))) continue;
      Stored* frame = frame_after<Stored>(output, has(kAxes, kZ) ? errand.step : turn);
      for_each(output, z, [&](int p, long index) {
        if (frame == nullptr || !tile_.owns(kY, p / kColumns) || !tile_.owns(kX, p % kColumns))
          return;
        frame[errand.channel * output.points + index] =
            static_cast<Stored>(Tray<T>{errand.place}[p]);
      });
    }
  }

 private:
  // That of the thread's p-th point, or -1 outside the domain.
  CUDACOURSE_INLINE long column_of(int p) const {
    const Index y = tile_.position(kY, p / kColumns);
    const Index x = tile_.position(kX, p % kColumns);
    const auto height = static_cast<Index>(tile_.pass.domain[kY]);
    const auto width = static_cast<Index>(tile_.pass.domain[kX]);
    if (!is_below(y, height) || !is_below(x, width)) return -1;
    return static_cast<long>(tile_.batch) * (height * width) + (y * width + x);
  }

  CUDACOURSE_INLINE Index plane_of(const Operand& list, long column, long entry) const {
    return has(kAxes, kZ) ? list.keys[entry] - column * tile_.pass.domain[kZ] : 0;
  }

  // Calls visit(p, index in the list) for each of the thread's points in plane z, in the list's
  // order.
  template <class Visit>
  CUDACOURSE_INLINE void for_each(const Operand& list, int z, const Visit& visit) const {
    const Index plane = has(kAxes, kZ) ? tile_.position(kZ, z) : 0;
    for (unsigned rest = planes_.has(plane) ? columns_ : 0; any_in_warp(rest != 0);
         rest &= rest - 1) {
      const int p = rest != 0 ? lowest_bit(rest) : 0;
      const long column = rest != 0 ? column_of(p) : 0;
      long entry = list.starts[column];
      const long end = list.starts[column + (rest != 0)];
      // A binary search leaves the plane's first entry, or the one before it.
      for (long last = end; has(kAxes, kZ) && any_in_warp(last - entry > 1);) {
        const long middle = (entry + last) / 2;
        if (middle > entry) (plane_of(list, column, middle) < plane ? entry : last) = middle;
      }
#pragma unroll 1
      for (;; ++entry) {
        const Index found = entry < end ? plane_of(list, column, entry) : plane + 1;
        if (!any_in_warp(found <= plane)) break;
        if (found == plane) visit(p, list.order[entry]);
      }
    }
  }

  const Tile& tile_;
  unsigned columns_ = 0;  // a bit for each of the thread's that has points
  Range planes_{};        // from the first that has one to the last
};

}  // namespace cudacourse::kernels::evolve
