// Tries some shapes of tile, and takes the one with the least estimated time.
#include "kernels/stencil/plan/runs.h"

#include <cmath>
#include <limits>

#include "kernels/stencil/plan/kernels.h"

namespace cudacourse::kernels::stencil {
namespace {

constexpr int kFewestRows = 8;         // that are worth taking from the batch
constexpr int kLongestTaps = 1 << 14;  // far more than any tile holds
// Of a tile. Beyond it, too few blocks share a multiprocessor unless they have the most threads.
constexpr int kLargeBytes = 74 * 1024;
constexpr int kFewestThreads = 2 * kWarpSize;

bool slides(const Stencil& s) {
  return s.weights.count == 0;
}

bool is_line(const Stencil& s) {
  return s.axes[kY].in == 1 && s.axes[kY].window == 1 && s.axes[kY].origin == 0;
}

bool has_planes_inside(const Stencil& s) {
  const int64_t stride = s.batch.strides[0][Stencil::kInput];
  return s.batch.count > 1 && stride > 0 && stride < s.fields[Stencil::kInput].strides[kX];
}

int64_t margin(const Axis& axis) {
  return axis.folded ? axis.radius() : 0;
}

// The outputs along an axis, for tiles of that many columns.
int64_t outputs(const Stencil& s, int a, int64_t columns) {
  if (a == kY && is_line(s)) return ceil_div(s.axes[kX].out, columns);
  return s.axes[a].out + 2 * margin(s.axes[a]);
}

RunAxis cut(const Stencil& s, RunCells cells, int a, const Core& core) {
  const Axis& axis = s.axes[a];
  RunAxis cut{.length = static_cast<int>(core[a]), .margin = static_cast<int>(margin(axis))};
  cut.skipped = slides(s) ? cells.skipped(axis.window) : 0;
  cut.window = static_cast<int>(axis.window - cut.skipped);
  cut.gap = cut.skipped > 0 ? cut.length - cells.run() : 0;
  cut.span = cut.gap + cut.length + cut.window - 1;
  return cut;
}

int64_t tiles_along(const Stencil& s, int a, const Core& core) {
  return a == kX && is_line(s) ? 1 : ceil_div(outputs(s, a, core[kX]), core[a]);
}

// All of a plan but its dividers, which take long to make.
RunPlan lay_out(const Stencil& s, RunCells cells, const Core& core) {
  const int run = cells.run(), pack = kPackBytes / cells.bytes;
  RunPlan p{cut(s, cells, kY, core), cut(s, cells, kX, core), static_cast<int>(core[kZ])};
  p.has_planes_inside = has_planes_inside(s);
  p.is_line = is_line(s);
  p.stored_bytes =
      cells.bytes > 8 ? cells.bytes : static_cast<int>(size_of(s.fields[Stencil::kInput].dtype));
  const bool is_dense = !slides(s) && s.column.count == 0 && p.x.window > 1;
  p.window_rows = is_dense ? p.y.window : 1;
  p.rows = is_dense ? p.y.length : p.y.span;
  // Odd numbers of packs and rows spread a warp over the banks. Threads read whole packs and runs.
  p.pitch = static_cast<int>(ceil_div(p.x.span + 1, pack) | 1) * pack;
  p.plane_cells = (p.y.span | 1) * p.pitch;
  const int strips = static_cast<int>(ceil_div(p.y.span, RunTuning::kStripRows));
  p.loads = p.planes * strips * p.x.span;
  p.runs_across = p.planes * p.rows * (p.x.length / run);
  p.runs_down = p.planes * static_cast<int>(ceil_div(p.y.length, run)) * p.x.length;

  const int64_t last_row =
      round_up(p.y.length, run) + p.y.gap + (is_dense ? 0 : round_up(p.y.window, pack));
  int64_t end =
      (int64_t{p.planes - 1} * p.plane_cells + std::max<int64_t>(last_row, p.y.span) * p.pitch) *
      cells.bytes;
  const auto add = [&](int64_t bytes) {
    return static_cast<int>(std::exchange(end, end + round_up(bytes, kPackBytes)));
  };
  const int64_t weights = p.window_rows * round_up(p.x.window, pack) + p.y.window;
  p.weights = add(slides(s) ? 0 : (weights + pack) * cells.bytes);
  p.row_offsets = add(int64_t{strips} * RunTuning::kStripRows * int64_t{sizeof(int)});
  p.column_offsets = add(p.x.span * int64_t{sizeof(int64_t)});
  p.plane_offsets = add(p.planes * int64_t{sizeof(int64_t)});
  p.row_masks = add(strips * int64_t{sizeof(uint64_t)});

  // The threads take the runs across in rounds of even size.
  const int most = end > kLargeBytes ? RunTuning::kMostThreads : RunTuning::kMostThreads / 2;
  const int64_t runs = p.x.window > 1 ? p.runs_across : p.runs_down;
  const int64_t threads = round_up(ceil_div(runs, ceil_div(runs, most)), kWarpSize);
  const int64_t sharers = p.has_planes_inside ? ceil_div(s.batch.row_length(), p.planes) : 1;
  const int64_t groups = round_up(ceil_div(s.batch.count, p.planes), sharers);
  p.grid = dependent_launch(groups * tiles_along(s, kY, core) * tiles_along(s, kX, core),
                            static_cast<unsigned>(std::max<int64_t>(threads, kFewestThreads)),
                            static_cast<size_t>(end));
  return p;
}

// The instructions that a thread takes for a run of a window. A cell takes `read` of them.
double run_instructions(const Stencil& s, RunCells cells, int window, double read) {
  const int run = cells.run(), each = cells.bytes / 4;
  const double reads = (run + window) * read;
  if (!slides(s)) return reads + window * (run * each + 3.5) + 8;
  return reads + each * (window < run ? run * (window - 1.0) : window + 2.0 * run);
}

// The numbers were fitted to the times of random windows and tiles on an H100.
double clocks(const Stencil& s, RunCells cells, const RunPlan& p, const Card& card) {
  const bool converts = p.stored_bytes < cells.bytes;
  const int down = p.window_rows > 1 ? 1 : p.y.window,
            runs_across = p.x.window > 1 ? p.runs_across : 0;
  const double across_each =
      200 + p.window_rows * run_instructions(s, cells, p.x.window, cells.bytes / 16.0);
  const double down_each =
      185 + 3.5 * cells.run() + (down > 1 ? run_instructions(s, cells, down, 2) : 2 * cells.run());
  // The sum over the stages, for so many items at a time.
  const auto total = [&](int64_t together, double load, double per_instruction) {
    const auto rounds = [&](int items) { return static_cast<double>(ceil_div(items, together)); };
    return rounds(p.loads) * load +
           (rounds(runs_across) * across_each + rounds(p.runs_down) * down_each) * per_instruction;
  };
  const double rows = 1.0 * p.planes * p.y.length, loaded = 1.0 * p.planes * p.y.span * p.x.span;
  const auto staged = static_cast<double>(s.weights.count + s.column.count);
  const double issue = total(kWarpSize, 24, 0.21) + 0.097 * loaded + 3 * staged;
  const double alone =
      6400 + total(p.grid.threads.x, converts ? 415 : 300, 2) + 100.0 * (p.x.margin + p.y.margin);

  // A halo mostly comes from L2, and so does the rest of a sector that the tile uses part of. The
  // ends of a row cost more if they split sectors.
  const bool cuts_planes = p.has_planes_inside && p.planes < s.batch.row_length();
  const double stored = p.stored_bytes, piece = stored * (cuts_planes ? p.planes : p.x.span);
  const double written = cells.bytes > 8 ? stored : static_cast<double>(size_of(s.out_dtype));
  const double ends = s.axes[kX].out % (kSectorBytes / 4) == 0 ? 25 : 58;
  const double memory = kClocksPerByte * (rows * (p.x.length * (stored / 2 + written) + ends) +
                                          loaded * stored * (0.11 + 0.305 * kSectorBytes / piece));

  // Blocks hide each other's waits, and with few of them the stages overlap less. Tiles that fill
  // shared memory leave little L1 for the loads in flight.
  const auto resident =
      static_cast<double>(least((card.shared_bytes_per_block + 2 * kStaticSharedBytes) /
                                    static_cast<int64_t>(p.grid.shared_bytes + kStaticSharedBytes),
                                2 * RunTuning::kMostThreads / p.grid.threads.x));
  const double filled = resident * loaded * cells.bytes / card.shared_bytes_per_block;
  const auto fourth = [](double a) { return a * a * a * a; };
  const double each =
      std::sqrt(std::sqrt(fourth(issue) + fourth(memory) + fourth(alone / resident))) *
      (1 + 0.58 / (resident * resident)) * (1 + 0.28 * fourth(filled * filled));
  // The fit only ranks tiles. This puts it on the scale of the other kernels' estimates.
  constexpr double kScale = 1.12;
  return kScale * (2400 + alone + each * static_cast<double>(p.grid.blocks) / card.multiprocessors);
}

// The length of even tiles of at most `most`, or 0 if a tile at an end cannot hold its folds.
int64_t even_length(const Stencil& s, int a, int64_t all, int64_t most, int unit) {
  const int64_t length = round_up(ceil_div(all, ceil_div(all, most)), unit);
  return length >= all || (all - 1) % length >= 2 * margin(s.axes[a]) ? length : 0;
}

// Each side doubles until it holds its axis, or the tile no longer fits.
class Search {
 public:
  Search(const Stencil& s, RunCells cells, const Card& card) : s_(s), cells_(cells), card_(card) {}

  std::optional<Schedule> run() {
    const int64_t width = outputs(s_, kX, 1);
    for (int64_t runs = 2, last = 0; last < width && runs <= kWidestRuns; runs *= 2) {
      const int64_t columns = even_length(s_, kX, width, runs * cells_.run(), cells_.run());
      if (columns > 0 && std::exchange(last, columns) != columns)
        try_rows(columns, columns >= width);
    }
    return best_;
  }

 private:
  static constexpr int kWidestRuns = 256;
  static constexpr int kMostRows = 1024;
  static constexpr int kMostRuns = 1024;  // that a tile's planes are stacked up to

  void try_rows(int64_t columns, bool has_whole_rows) {
    const int64_t height = outputs(s_, kY, columns), halo = s_.axes[kY].window - 1;
    const int unit = slides(s_) && cells_.skipped(halo + 1) > 0 ? cells_.run() : 1;
    for (int64_t most = RunTuning::kStripRows / 2, rows = 0; rows < height && most <= kMostRows;
         most *= 2) {
      // A short halo comes out of the strips that are loaded anyway.
      rows =
          even_length(s_, kY, height, halo <= most / 4 && most < height ? most - halo : most, unit);
      if (rows == 0) continue;
      if (!try_tile({1, rows, columns})) return;
      if (has_planes_inside(s_)) {
        try_planes(rows, columns, s_.batch.row_length());
      } else if (has_whole_rows && rows >= height) {
        try_planes(rows, columns, s_.batch.count);
      }
    }
  }

  void try_planes(int64_t rows, int64_t columns, int64_t most) {
    const int64_t runs = ceil_div(rows, cells_.run()) * columns;
    for (int64_t planes = 2; planes / 2 < most && planes * runs <= kMostRuns; planes *= 2) {
      if (!try_tile({least(planes, most), rows, columns})) return;
    }
  }

  // Returns whether it fits.
  bool try_tile(const Core& core) {
    const RunPlan plan = lay_out(s_, cells_, core);
    if (std::cmp_greater(plan.grid.shared_bytes, card_.shared_bytes_per_block)) return false;
    const double time = clocks(s_, cells_, plan, card_);
    if (!best_ || time < best_->clocks) best_ = {Schedule::Kernel::kRuns, 1, core, 0, time};
    return true;
  }

  const Stencil& s_;
  RunCells cells_;
  const Card& card_;
  std::optional<Schedule> best_;
};

}  // namespace

Stencil with_rows(Stencil s) {
  Layout<Stencil::kFields>& batch = s.batch;
  if (!is_line(s) || batch.row_length() < kFewestRows) return s;
  s.axes[kY] = {batch.row_length(), batch.row_length()};
  s.fields[Stencil::kInput].strides[kY] = batch.strides[0][Stencil::kInput];
  batch.count /= batch.row_length();
  std::shift_left(batch.sizes.begin(), batch.sizes.end(), 1);
  std::shift_left(batch.strides.begin(), batch.strides.end(), 1);
  if (--batch.rank == 0) batch = {};
  return s;
}

std::optional<Schedule> schedule_runs(const Stencil& s, RunCells cells, const Card& card) {
  const auto& [deep, down, across] = s.axes;
  if (deep.in > 1 || deep.window > 1 || s.has_fields() || (is_line(s) && across.folded)) return {};
  if (!slides(s) && s.weights.count + s.column.count > kLongestTaps) return {};
  return Search(s, cells, card).run();
}

RunPlan plan_runs(const Stencil& s, RunCells cells, const Core& core) {
  RunPlan p = lay_out(s, cells, core);
  p.y.tiles = Divider(tiles_along(s, kY, core));
  p.x.tiles = Divider(tiles_along(s, kX, core));
  if (p.has_planes_inside) p.sharers = Divider(ceil_div(s.batch.row_length(), p.planes));
  p.out_pitch = p.is_line ? p.x.length : s.out_pitch;
  p.out_plane = s.axes[kY].out * s.out_pitch;
  p.by_planes = SmallDivider(p.planes);
  p.by_span = SmallDivider(p.x.span);
  p.by_length = SmallDivider(p.x.length);
  p.by_rows = SmallDivider(p.rows);
  p.by_all_rows = SmallDivider(int64_t{p.planes} * p.rows);
  return p;
}

bool slides_both(const Stencil& s, RunCells cells, const Card& card) {
  const int64_t longest = std::max(s.axes[kY].window, s.axes[kX].window);
  if (longest <= cells.run()) return true;
  const auto both = cells.skipped(longest) == 0 ? schedule_runs(s, cells, card) : std::nullopt;
  return both && both->clocks <= clocks_apart(s, cells, card);
}

double clocks_apart(const Stencil& s, RunCells cells, const Card& card) {
  Stencil first = s, second = s;
  first.axes[kY] = {s.axes[kY].in, s.axes[kY].in};
  second.axes[kX] = {s.axes[kX].out, s.axes[kX].out};
  first.column = second.column = {};
  second.weights = s.column;
  first.out_dtype = second.fields[Stencil::kInput].dtype = s.compute;
  second.fields[Stencil::kInput].strides[kX] = 0;  // its planes are not inside
  double sum = 0;
  for (const Stencil& pass : {with_rows(first), second}) {
    const auto found = schedule_runs(pass, cells, card);
    sum += found ? found->clocks : std::numeric_limits<double>::infinity();
  }
  return sum;
}

}  // namespace cudacourse::kernels::stencil
