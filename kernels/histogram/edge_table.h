// Which bin between ascending edges a value falls in, in about two look-ups.
//
// The span of the inner edges is cut into equal zones, four for each bin. A guide table says for
// each zone where a binary search may start and how many steps it needs: mostly none or one. Values
// and edges are mapped to zones by the same non-decreasing function, so its rounding cannot matter:
// an edge in an earlier zone is below the value, and one in a later zone is above it.
//
// In memory, a table is the edges as keys, then the scale from keys to zones, then the guide.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/histogram/histogram.h"
#include "kernels/histogram/keys.h"

namespace cudacourse::kernels::histogram {

template <class Key>
class EdgeTable {
  // An edge may lie beyond every int64, and zones need only a rough number.
  using Edge = std::conditional_t<std::is_integral_v<Key>, WideInteger, Key>;
  using Rough = std::conditional_t<std::is_integral_v<Key>, double, Key>;
  using RoughBits = std::conditional_t<std::is_integral_v<Key>, int64_t, Key>;

 public:
  // Sets where each list's table lies, and their size. Returns how many entries they have.
  static int64_t lay_out(Edges& edges) {
    int64_t total = 0;
    edges.table_bytes = 0;
    for (int axis = 0; axis < edges.axes; ++axis) {
      const int bins = edges.lists[axis].bins;
      const auto bytes = key_count(bins) * sizeof(Edge) + zones(bins) * sizeof(unsigned);
      edges.lists[axis].table = edges.table_bytes;
      edges.table_bytes += static_cast<int64_t>(bytes);
      total += entries(bins);
    }
    return total;
  }

  // Writes one entry of the tables, if there is one. No entry depends on another.
  template <class Types>
  static CUDACOURSE_HOST_DEVICE void fill(const Edges& edges, int64_t entry) {
    for (int axis = 0; axis < edges.axes; ++axis) {
      const Edges::List& list = edges.lists[axis];
      if (entry < entries(list.bins)) return fill_entry<Types>(list, edges.tables, entry);
      entry -= entries(list.bins);
    }
  }

  CUDACOURSE_HOST_DEVICE EdgeTable(const Edges::List& list, const void* tables)
      : keys_(reinterpret_cast<const Edge*>(static_cast<const char*>(tables) + list.table)),
        guide_(reinterpret_cast<const unsigned*>(keys_ + key_count(list.bins))),
        zone_(keys_[1], std::bit_cast<Rough>(static_cast<RoughBits>(keys_[list.bins + 1])),
              list.bins),
        low_(keys_[0]),
        high_(keys_[list.bins]),
        last_(list.bins - 1) {}

  CUDACOURSE_HOST_DEVICE int operator()(Key value) const {
    const unsigned hint = guide_[zone_(value)];
    unsigned bin = hint >> kStepBits;
    const auto advance = [&](unsigned step) {
      const unsigned next = std::min(bin + step, last_);
      if (keys_[next] <= value) bin = next;
    };
    CUDACOURSE_NO_UNROLL
    for (unsigned steps = hint % (1U << kStepBits); steps > 1; --steps) advance(1U << (steps - 1));
    advance(1);  // harmless where it is not needed, and cheaper than a branch
    return (value >= low_) & (value <= high_) ? static_cast<int>(bin) : kNoBin;
  }

 private:
  // An entry of the guide has a bin in its high bits, and the number of steps in its low ones.
  static constexpr unsigned kStepBits = 5;
  static_assert(Edges::kMostBinsPerAxis <= 1U << (32 - kStepBits));

  static CUDACOURSE_HOST_DEVICE int zones(int bins) {
    return static_cast<int>(least(int64_t{4} * bins, 1 << 22));
  }
  // The edges and the scale, which is repeated until they fill whole 16-byte packs, since tables
  // are copied in those.
  static CUDACOURSE_HOST_DEVICE int key_count(int bins) {
    return static_cast<int>(round_up(bins + 2, 4));
  }
  static CUDACOURSE_HOST_DEVICE int entries(int bins) { return key_count(bins) + zones(bins); }

  struct Zoning {
    Rough origin;
    Rough scale;
    Rough last;

    CUDACOURSE_HOST_DEVICE Zoning(Edge origin, Rough scale, int bins)
        : origin(static_cast<Rough>(origin)),
          scale(scale),
          last(static_cast<Rough>(zones(bins) - 1)) {}

    // NaN goes to zone 0.
    template <class T>
    CUDACOURSE_HOST_DEVICE unsigned operator()(T value) const {
      const Rough position = (static_cast<Rough>(value) - origin) * scale;
      const Rough from_zero = position > 0 ? position : 0;
      return static_cast<unsigned>(from_zero < last ? from_zero : last);
    }
  };

  template <class Types>
  static CUDACOURSE_HOST_DEVICE void fill_entry(const Edges::List& list, void* tables,
                                                int64_t entry) {
    const int bins = list.bins;
    const auto key = [&](int64_t i) {
      const Exact edge = list.at<Types>(i);
      return i == bins ? at_most<Edge>(edge) : at_least<Edge>(edge);
    };
    auto* keys = reinterpret_cast<Edge*>(static_cast<char*>(tables) + list.table);
    if (entry <= bins) {
      keys[entry] = key(entry);
      return;
    }
    const Rough ratio =
        static_cast<Rough>(zones(bins)) / static_cast<Rough>(key(bins - 1) - key(1));
    const Zoning zone{key(1), std::isfinite(ratio) && ratio > 0 ? ratio : 0, bins};
    if (entry < key_count(bins)) {
      keys[entry] = std::bit_cast<RoughBits>(zone.scale);
      return;
    }
    const auto inner_edges_before = [&](unsigned wanted) {
      int count = 0;
      for (int step = static_cast<int>(std::bit_floor<unsigned>(bins)); step > 0; step /= 2) {
        if (count + step < bins && zone(key(count + step)) < wanted) count += step;
      }
      return count;
    };
    const auto own = static_cast<unsigned>(entry - key_count(bins));
    const int first = inner_edges_before(own);
    const int inside = inner_edges_before(own + 1) - first;
    reinterpret_cast<unsigned*>(keys + key_count(bins))[own] =
        static_cast<unsigned>(first) << kStepBits |
        std::bit_width<unsigned>(inside > 0 ? inside : 0);
  }

  const Edge* keys_;
  const unsigned* guide_;
  Zoning zone_;
  Edge low_;
  Edge high_;
  unsigned last_;
};

}  // namespace cudacourse::kernels::histogram
