// Plans the sweep kernel. A tile starts as one strip and doubles one side at a time, and the best
// shape that fits shared memory wins.
#include <algorithm>
#include <bit>

#include "kernels/stencil/plan/kernels.h"

namespace cudacourse::kernels::stencil {
namespace {

struct TileTuning {
  static constexpr int kTallestStrip = 4;
  static constexpr int kWarpPacks = 32;  // a row this long suits the loads
  static constexpr int kRowCost = 8;     // starting a row costs as much as this many cells
  // For a single step:
  static constexpr int kFewestPacks = 128;  // of outputs; fewer are not worth a block
  static constexpr int kLightPacks =
      512;                             // the most, for a window so small that memory is the limit
  static constexpr int kPacks = 1024;  // the most for any other
};

// The most cells that any tile needs along an axis.
int64_t span(const Stencil& s, int a, int64_t core, int64_t depth) {
  const Axis& axis = s.axes[a];
  const int64_t ends = 2 * axis.radius();
  const int64_t reach = core + depth * ends;
  int64_t cells = reach;
  if (axis.folded) cells = reach >= axis.in ? axis.in + 2 * ends : reach + ends;
  if (is_bounded(axis, core >= axis.in))
    cells = least(cells, axis.in + (axis.folded ? 2 : 1) * ends);
  if (a != kX) return cells;
  // The core starts on a pack.
  const int64_t pack = pack_cells(s);
  if (cells == reach && !axis.folded) return core + 2 * round_up(depth * axis.radius(), pack);
  return round_up(cells + pack - 1, pack);
}

// Strips that stick out of a tile read a few rows and packs after it.
int64_t buffer_cells(const Stencil& s, const Point& spans) {
  const bool tall_strips = spans[kY] > 1 || s.column.count > 0;
  const int64_t rows = spans[kZ] * spans[kY] + (tall_strips ? TileTuning::kTallestStrip - 1 : 0);
  return round_up(rows * spans[kX] + 8 * pack_cells(s), kSectorBytes / cell_bytes(s));
}

// Steps go from one copy of a tile to another.
int most_copies(const Stencil& s) {
  return s.has_extra() ? 3 : 2;
}

// After the copies come the weights, and with fields a byte for each pack.
int64_t sweep_bytes(const Stencil& s, int64_t cells, int copies, int64_t weights) {
  return (copies * cells + weights) * cell_bytes(s) + (s.has_fields() ? cells / pack_cells(s) : 0);
}

// A candidate for the tiles of a pass. `ends` is as for schedule_sweep.
class Shape {
 public:
  // The smallest: one strip.
  Shape(const Stencil& s, int64_t depth, int ends) : s_(&s), depth_(depth), ends_(ends) {
    for (int a = kZ; a <= kX; ++a) resize(a, a == ends ? depth * s.axes[a].radius() + 1 : unit(a));
    // One step of a window this small starts with whole rows, which shortens the search.
    if (depth == 1 && ends != kX && s.taps() <= 27) resize(kX, TileTuning::kWarpPacks * unit(kX));
  }

  const Core& core() const { return core_; }
  double outputs() const { return 1.0 * core_[kZ] * core_[kY] * core_[kX]; }
  double cells() const { return 1.0 * spans_[kZ] * spans_[kY] * spans_[kX]; }
  int64_t tiles() const { return s_->batch.count * count(kZ) * count(kY) * count(kX); }

  double bytes(int64_t weights) const {
    if (cells() > INT_MAX) return cells();
    return front_bytes(*s_, spans_[kZ] * spans_[kY]) +
           sweep_bytes(*s_, buffer_cells(*s_, spans_), most_copies(*s_), weights);
  }

  // The cells that an average step computes.
  double computed() const {
    double cells = 1;
    for (int a = kZ; a <= kX; ++a) cells *= (core_[a] + spans_[a]) / 2.0 - s_->axes[a].radius();
    return cells;
  }

  // Doubles the side that saves the most halo, and returns false if the tile already holds the
  // whole grid. For a single step, rows first grow to a warp's width.
  bool grow() {
    std::optional<Shape> best;
    for (int a = kX; a >= kZ; --a) {
      if (a == ends_ || core_[a] >= length(a)) continue;
      Shape doubled = *this;
      doubled.resize(a, 2 * core_[a]);
      if (!best || doubled.cost() < best->cost()) best = doubled;
      if (a == kX && depth_ == 1 && core_[a] < TileTuning::kWarpPacks * unit(a) && cells() < 4096)
        break;
    }
    *this = best.value_or(*this);
    return best.has_value();
  }

  // The same number of tiles along z and y, but of equal size. With fused steps the halo is loaded
  // with the core, so the core shrinks until the two together are a power of two wide.
  Shape trimmed() const {
    Shape shape = *this;
    for (int a = kZ; a <= kY; ++a) {
      if (a != ends_) shape.resize(a, round_up(ceil_div(length(a), count(a)), unit(a)));
    }
    const int64_t halo = spans_[kX] - core_[kX];
    if (depth_ > 1 && ends_ != kX && count(kX) > 1 && core_[kX] >= 4 * halo) {
      shape.resize(kX, core_[kX] - halo);
    }
    return shape;
  }

 private:
  int64_t unit(int a) const {
    return a == kX ? pack_cells(*s_) : a == kY ? TileTuning::kTallestStrip : 1;
  }
  int64_t length(int a) const { return s_->steps > 1 ? s_->axes[a].longest() : s_->axes[a].out; }
  int64_t count(int a) const { return a == ends_ ? 2 : ceil_div(length(a), core_[a]); }
  double cost() const {
    return cells() / spans_[kX] * (spans_[kX] + (depth_ > 1 ? TileTuning::kRowCost : 0)) /
           outputs();
  }

  void resize(int a, int64_t core) {
    core_[a] = round_up(least(core, length(a)), a == kX ? unit(a) : 1);
    spans_[a] = span(*s_, a, core_[a], depth_);
  }

  const Stencil* s_;
  int64_t depth_;
  int ends_;
  Core core_{};
  Point spans_{};
};

// The clocks for one step, if `fit` blocks share a multiprocessor.
double estimate(const Stencil& s, Pattern pattern, const Card& card, int64_t depth,
                const Shape& shape, int fit) {
  const double per_cell =
      (pattern.rank > 0 ? 1.3 : 2) * pattern.taps(s) + 16 + 8 * (s.field_count() + s.edits_input());
  const double per_step =
      (depth > 1 ? 800 : 200) + (s.folds() ? 400 + 200 * s.axes[kX].radius() : 0);
  const double stepping =
      (depth * shape.computed() * per_cell + (20 + 20 * s.field_count()) * shape.cells()) /
          (32 * pack_cells(s)) +
      depth * per_step;
  const double moving = memory_clocks(s, static_cast<int64_t>(shape.outputs()));
  const int64_t turns = ceil_div(shape.tiles(), card.multiprocessors);
  const double overlap = std::min(stepping, moving) * (1 - 1.0 / least(int64_t{fit} * fit, turns));
  const double waiting = (depth * 1000 + 3000) * (fit > 1 ? 1 : turns);
  return (kLaunchClocks + waiting + turns * (stepping + moving - overlap)) / depth;
}

// Whether a single step gains by going from one shape to the next. Its time hardly depends on the
// shape, so this takes rules that were measured, not the estimate.
bool is_worth_growing(const Stencil& s, Pattern pattern, const Card& card, const Shape& shape,
                      const Shape& next, int fit) {
  const double packs = next.outputs() / pack_cells(s);
  if (packs > TileTuning::kFewestPacks && next.tiles() < int64_t{2} * card.multiprocessors)
    return false;
  const bool light = pattern.rank < 3 && pattern.taps(s) <= 9 && size_of(s.out_dtype) >= 4 &&
                     !s.has_fields() && !s.folds();
  const double halo = shape.cells() / shape.outputs();
  const bool saves_halo = next.cells() / next.outputs() < halo;
  return (packs <= (light ? TileTuning::kLightPacks : TileTuning::kPacks) && fit >= 3) ||
         (pattern.rank < 3 && halo > 1.3 && saves_halo && fit >= 2) || halo > 6;
}

Tiling sweep_tiling(const Stencil& s, const Core& core, int ends) {
  std::array<TileAxis, 3> axes;
  Point spans{};
  for (int a = kZ; a <= kX; ++a) {
    spans[a] = span(s, a, core[a], s.steps);
    axes[a] = cover(s.axes[a], core[a], spans[a], 0);
    axes[a].bounded = is_bounded(s.axes[a], core[a] >= s.axes[a].in);
    if (a == ends && s.axes[a].out > 2 * core[a]) {
      axes[a].spacing = s.axes[a].out - core[a];
      axes[a].tiles = Divider(2);
    }
  }
  return make_tiling(s, axes, buffer_cells(s, spans));
}

}  // namespace

std::optional<Schedule> schedule_sweep(const Stencil& s, Pattern pattern, const Card& card,
                                       int64_t depth, int ends) {
  const int room = card.shared_bytes_per_block;
  if (s.taps() > INT_MAX / 1024) return std::nullopt;

  const auto blocks = [&](const Shape& shape) {
    return static_cast<int>(std::min(room / shape.bytes(pattern.staged_taps(s)), 8.0));
  };

  std::optional<Shape> chosen;
  double clocks = 0;
  Shape growing(s, depth, ends);
  do {
    const Shape shape = growing.trimmed();
    const int fit = blocks(shape);
    if (depth == 1 &&
        (fit == 0 || (chosen && !is_worth_growing(s, pattern, card, *chosen, shape, fit))))
      break;
    if (fit == 0) continue;
    const double estimated = depth == 1 ? 0 : estimate(s, pattern, card, depth, shape, fit);
    if (chosen && estimated > clocks) continue;
    chosen = shape;
    clocks = estimated;
  } while (4 * growing.outputs() * cell_bytes(s) <= room && growing.grow());

  if (!chosen) return std::nullopt;
  // A window that nearly fills shared memory leaves such small tiles that a grid may not hold them.
  int64_t tiles = s.batch.count;
  for (int a = kZ; a <= kX; ++a) tiles *= ceil_div(s.axes[a].longest(), chosen->core()[a]);
  if (tiles > INT_MAX) return std::nullopt;
  return Schedule{Schedule::Kernel::kSweep, depth, chosen->core(), 0,
                  estimate(s, pattern, card, depth, *chosen, blocks(*chosen))};
}

int tile_copies(const Stencil& s, const Tiling& tiling) {
  // One plain step can write its sums from registers straight to an aligned output.
  const bool direct = s.steps == 1 && !s.folds() && !s.has_fields() && s.column.count == 0 &&
                      tiling.is_packed(Tiling::kOutput) && s.axes[kX].out % pack_cells(s) == 0;
  return direct ? 1 : most_copies(s);
}

Launch plan_sweep(const Stencil& s, Pattern pattern, const Core& core, int ends) {
  using Tuning = SweepTuning;
  const Tiling tiling = sweep_tiling(s, core, ends);
  const int64_t packs =
      int64_t{tiling.buffer} * (s.steps > 1 || s.has_fields() ? 2 : 1) / pack_cells(s);
  const unsigned threads =
      std::max(round_down_bits(packs / Tuning::kPacksPerThread, Tuning::kMostThreads),
               Tuning::kFewestThreads);
  const size_t bytes =
      sweep_bytes(s, tiling.buffer, tile_copies(s, tiling), pattern.staged_taps(s));
  return {tiling, {tiling.tiles(s), threads, tiling.front_bytes + bytes}};
}

std::optional<Launch> plan_weight_gradient(Stencil s, const Card& card, int64_t chunks) {
  s.weights.count = SweepTuning::kGradientWarps * s.taps();  // their room holds each warp's totals
  const auto schedule = schedule_sweep(s, {}, card, 1);
  if (!schedule) return std::nullopt;
  Tiling tiling = sweep_tiling(s, schedule->core, kNoAxis);
  // The last patches stick out of the window.
  tiling.buffer += s.axes[kY].window > 1 ? 2 * tiling.pitch() : 0;
  const size_t bytes = tiling.front_bytes + (tiling.buffer + s.weights.count) * cell_bytes(s);
  return Launch{tiling, {chunks, SweepTuning::kGradientWarps * kWarpSize, bytes}};
}

}  // namespace cudacourse::kernels::stencil
