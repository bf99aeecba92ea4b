#include "ops/evolve/cpu_tile.h"

#include <cstring>
#include <map>

#include "ops/common/cpu.h"

namespace cudacourse::ops {

using namespace kernels::evolve;

namespace {

constexpr int64_t kLineBytes = 64;

// How many rows a value has along z or y, or elements along x. One that is the same all along x is
// still written out, so that the loops need no broadcasting.
int64_t extent(const Node& node, const Reach& reach, const Position& tile, int axis) {
  return axis == kX || has(node.varies, axis) ? tile[axis] + reach.span(axis) : 1;
}

int64_t row_bytes(const Node& node, int64_t width) {
  return kernels::round_up(width * size_of(node.dtype), kLineBytes);
}

// Long rows, and enough of them that the halo is a small part.
Position choose_tile(const Position& domain, const Reach& halo) {
  constexpr int64_t kPoints = 8192;
  Position tile{};
  tile[kZ] = std::min<int64_t>(domain[kZ], std::max(4, 2 * halo.span(kZ)));
  const int64_t rows = std::min<int64_t>(domain[kY], std::max(8, 2 * halo.span(kY)));
  tile[kX] = std::min(domain[kX], std::max<int64_t>(256, kPoints / (tile[kZ] * rows)));
  tile[kY] = std::min(domain[kY], std::max(rows, kPoints / (tile[kZ] * tile[kX])));
  for (int axis = 0; axis < kAxes; ++axis)
    tile[axis] = ceil_div(domain[axis], ceil_div(domain[axis], tile[axis]));
  return tile;
}

// For each node, the last one that needs its rows, which may be through a shift.
std::vector<size_t> last_uses(const Program& program) {
  std::vector<size_t> last(program.nodes.size());
  for (const Result& result : program.results) last[result.node] = last.size();
  for (size_t n = last.size(); n-- > 0;) {
    const Node& node = program.nodes[n];
    for (const int operand : node.operands) {
      if (operand >= 0)
        last[operand] = std::max(last[operand], node.op == Op::kShift ? last[n] : n);
    }
  }
  return last;
}

}  // namespace

TilePlan::TilePlan(const Program& program, const Sizes& sizes)
    : domain(kernels::evolve::domain(program, sizes)),
      reaches(kernels::evolve::reaches(program)),
      loops(program.nodes.size()),
      places(program.nodes.size()) {
  tile = choose_tile(domain, widest(reaches));
  const std::vector<size_t> last = last_uses(program);
  std::multimap<size_t, size_t> unused;                    // from bytes to place
  std::multimap<size_t, std::pair<size_t, size_t>> taken;  // from the last use to both
  for (size_t n = 0; n < program.nodes.size(); ++n) {
    for (; !taken.empty() && taken.begin()->first < n; taken.erase(taken.begin()))
      unused.insert(taken.begin()->second);
    const Node& node = program.nodes[n];
    if (node.op == Op::kShift) continue;
    if (node.op == Op::kRead) loops[n] = copying_loop(program.arrays[node.array].dtype, node.dtype);
    if (node.op >= Op::kWhere)
      loops[n] = row_loop(node, program.nodes[node.operands[node.op == Op::kWhere]].dtype);
    const size_t bytes = extent(node, reaches[n], tile, kZ) * extent(node, reaches[n], tile, kY) *
                         row_bytes(node, extent(node, reaches[n], tile, kX));
    auto found = unused.lower_bound(bytes);
    if (found == unused.end()) {
      found = unused.emplace(bytes, workspace_bytes);
      workspace_bytes += bytes;
    }
    places[n] = found->second;
    taken.emplace(last[n], *found);
    unused.erase(found);
  }
}

TileWorker::TileWorker(const TilePlan& plan, const StepTensors& tensors)
    : plan_(plan),
      tensors_(tensors),
      program_(*tensors.evolution.program),
      workspace_(OnCpu::scratch(plan.workspace_bytes)),
      rows_(program_.nodes.size()) {}

// Calls piece(z, y, x, count, position) for each run of the box whose positions, once wrapped, are
// in [begin, end). Along an axis that is not among `axes`, that is the whole box at position 0.
template <class Piece>
void TileWorker::for_each_piece(const Box& box, AxisSet axes, const Position& begin,
                                const Position& end, const Piece& piece) const {
  const auto along = [&](int axis, const auto& run) {
    if (!has(axes, axis)) return run(box.begin[axis], box.end[axis] - box.begin[axis], 0);
    const bool wraps = has(program_.periodic, axis);
    const int64_t size = plan_.domain[axis];
    for (int64_t at = box.begin[axis], count = 0; at < box.end[axis]; at += count) {
      int64_t position = origin_[axis] + at;
      if (wraps) position = (position % size + size) % size;
      count = wraps ? std::min(box.end[axis] - at, size - position) : box.end[axis] - at;
      const int64_t first = std::max(position, begin[axis]);
      const int64_t last = std::min(position + count, end[axis]);
      if (first < last) run(at + first - position, last - first, first);
    }
  };
  along(kZ, [&](int64_t z, int64_t planes, int64_t plane) {
    along(kY, [&](int64_t y, int64_t rows, int64_t row) {
      along(kX, [&](int64_t x, int64_t count, int64_t column) {
        for (int64_t i = 0; i < planes; ++i) {
          for (int64_t j = 0; j < rows; ++j)
            piece(z + i, y + j, x, count, Position{plane + i, row + j, column});
        }
      });
    });
  });
}

// Calls point(z, y, x, index in the list) for those in the box.
template <class Point>
void TileWorker::for_each_point(int points, const Box& box, const Point& point) const {
  const SortedPoints& sorted = tensors_.points[points];
  const auto* keys = sorted.keys.const_data_ptr<int64_t>();
  const auto* end = keys + sorted.keys.numel();
  const auto* order = sorted.order.const_data_ptr<int64_t>();
  const Position& domain = plan_.domain;
  for_each_piece(box, program_.axes, {}, domain, [&](auto z, auto y, auto x, auto count, auto at) {
    const int64_t first =
        ((batch_ * domain[kZ] + at[kZ]) * domain[kY] + at[kY]) * domain[kX] + at[kX];
    for (const auto* key = std::lower_bound(keys, end, first); key < end && *key < first + count;
         ++key)
      point(z, y, x + *key - first, order[key - keys]);
  });
}

// One channel of a tensor, by its own positions or, along x, by its points.
TileWorker::Rows TileWorker::rows_of(int array, int channel, const Tensor& tensor) const {
  const Array& declared = program_.arrays[array];
  const int64_t bytes = size_of(declared.dtype);
  const int64_t* stride = tensor.strides().data();
  // Unlike mutable_data_ptr, this leaves a lazily cloned input shared.
  Rows rows{static_cast<char*>(const_cast<void*>(tensor.const_data_ptr()))};
  if (declared.role >= Role::kPerStep)
    rows.start += tensors_.evolution.row(array, tensors_.step) * *stride++ * bytes;
  if (has(declared.axes, kBatch)) rows.start += batch_ * *stride++ * bytes;
  if (declared.channels > 0) rows.start += channel * *stride++ * bytes;
  for (int axis = 0; axis < kAxes; ++axis) {
    if (has(declared.axes, axis) || (axis == kX && declared.points >= 0))
      rows.strides[axis] = *stride++ * bytes;
  }
  return rows;
}

void TileWorker::read(int node, const Box& box) {
  const Node& read = program_.nodes[node];
  const Array& array = program_.arrays[read.array];
  Rows stored = rows_of(read.array, read.channel, tensors_.evolution.tensors[read.array]);
  Position sizes{};
  bool is_within = true;
  for (int axis = 0; axis < kAxes; ++axis) {
    sizes[axis] = tensors_.evolution.sizes.of(array, axis);
    is_within &= !has(array.axes, axis) || (origin_[axis] + box.begin[axis] >= 0 &&
                                            origin_[axis] + box.end[axis] <= sizes[axis]);
  }
  if (is_within && has(array.axes, kX) && array.dtype == read.dtype && read.dtype != DType::kBool) {
    for (int axis = 0; axis < kAxes; ++axis) stored.start += origin_[axis] * stored.strides[axis];
    rows_[node] = stored;
    return;
  }
  if (!is_within) fill(node, box);
  const Rows& rows = rows_[node];
  for_each_piece(box, array.axes, {}, sizes, [&](auto z, auto y, auto x, auto count, auto at) {
    char* to = rows.at(z, y, x);
    const bool is_row = has(array.axes, kX);
    plan_.loops[node](to, stored.at(at[kZ], at[kY], at[kX]), nullptr, nullptr, is_row ? count : 1);
    if (is_row) return;
    with_value_type(read.dtype, [&]<class T>() {
      std::fill_n(reinterpret_cast<T*>(to), count, T{*reinterpret_cast<T*>(to)});
    });
  });
}

// With the node's number, which is 0 for all but a kNumber.
void TileWorker::fill(int node, const Box& box) {
  const Node& given = program_.nodes[node];
  with_value_type(given.dtype, [&]<class T>() {
    for_each_piece(box, 0, {}, {}, [&](auto z, auto y, auto x, auto count, auto /*at*/) {
      std::fill_n(reinterpret_cast<T*>(rows_[node].at(z, y, x)), count, given.number.as<T>());
    });
  });
}

void TileWorker::scatter(int node, const Box& box) {
  const Node& scatter = program_.nodes[node];
  const Array& array = program_.arrays[scatter.array];
  const Rows& rows = rows_[node];
  if (scatter.op == Op::kListed) {
    return for_each_point(scatter.array, box,
                          [&](auto z, auto y, auto x, auto /*index*/) { *rows.at(z, y, x) = 1; });
  }
  const Rows values =
      rows_of(scatter.array, scatter.channel, tensors_.evolution.tensors[scatter.array]);
  for_each_point(array.points, box, [&](auto z, auto y, auto x, auto index) {
    with_value_type(scatter.dtype, [&]<class T>() {
      T& total = *reinterpret_cast<T*>(rows.at(z, y, x));
      const T value = Types::load<T>(values.at(0, 0, index), array.dtype, 0);
      total = scatter.op == Op::kSum ? functions::add(total, value) : value;
    });
  });
}

void TileWorker::write(const Result& result) {
  const Evolution& evolution = tensors_.evolution;
  const Array& array = program_.arrays[result.array];
  if (evolution.steps_to_frame(result.array, tensors_.step) != 0) return;
  const auto& tensors = array.role == Role::kState ? tensors_.next : evolution.tensors;
  const Rows to = rows_of(result.array, result.channel, tensors[result.array]);
  const Rows& from = rows_[result.node];
  const RowLoop copy = copying_loop(value_dtype(array.dtype), array.dtype);
  Box box{{}, size_};
  if (array.points >= 0) {
    return for_each_point(array.points, box, [&](auto z, auto y, auto x, auto index) {
      copy(to.at(0, 0, index), from.at(z, y, x), nullptr, nullptr, 1);
    });
  }
  // Along a dimension that the result lacks, the first position stands for all.
  if (!has(array.axes, kBatch) && batch_ > 0) return;
  Position sizes{};
  for (int axis = 0; axis < kAxes; ++axis) sizes[axis] = evolution.sizes.of(array, axis);
  for_each_piece(box, program_.axes, {}, sizes, [&](auto z, auto y, auto x, auto count, auto at) {
    copy(to.at(at[kZ], at[kY], at[kX]), from.at(z, y, x), nullptr, nullptr, count);
  });
}

void TileWorker::run(int64_t batch, const Position& origin) {
  batch_ = batch;
  origin_ = origin;
  for (int axis = 0; axis < kAxes; ++axis)
    size_[axis] = std::min(plan_.tile[axis], plan_.domain[axis] - origin[axis]);

  for (int n = 0; n < std::ssize(rows_); ++n) {
    const Node& node = program_.nodes[n];
    Rows& rows = rows_[n];
    if (node.op == Op::kShift) {
      rows = rows_[node.operands[0]];
      for (int axis = 0; axis < kAxes; ++axis) rows.start += node.shift[axis] * rows.strides[axis];
      continue;
    }
    Box box{};
    rows = {static_cast<char*>(workspace_.get()) + plan_.places[n]};
    int64_t stride = size_of(node.dtype);
    for (const int axis : {kX, kY, kZ}) {
      const int64_t count = extent(node, plan_.reaches[n], size_, axis);
      box.begin[axis] = -plan_.reaches[n].before[axis];
      box.end[axis] = box.begin[axis] + count;
      rows.strides[axis] = axis == kX || has(node.varies, axis) ? stride : 0;
      rows.start -= box.begin[axis] * rows.strides[axis];
      stride = axis == kX ? row_bytes(node, count) : stride * count;
    }
    compute(n, box);
  }
  for (const Result& result : program_.results) write(result);
}

void TileWorker::compute(int node, const Box& box) {
  const Node& given = program_.nodes[node];
  const Rows& rows = rows_[node];
  if (given.op == Op::kRead) return read(node, box);
  if (given.op >= Op::kWhere) {
    std::array<Rows, 3> from{};
    for (int i = 0; i < 3; ++i) from[i] = rows_[std::max(given.operands[i], 0)];
    return for_each_piece(box, 0, {}, {}, [&](auto z, auto y, auto x, auto count, auto /*at*/) {
      plan_.loops[node](rows.at(z, y, x), from[0].at(z, y, x), from[1].at(z, y, x),
                        from[2].at(z, y, x), count);
    });
  }
  fill(node, box);
  if (given.op == Op::kInside) {
    const int64_t size = tensors_.evolution.sizes.grid[given.axis];
    Position begin{};
    Position end{};
    begin[given.axis] = given.begin.in(size);
    end[given.axis] = given.end.in(size);
    for_each_piece(box, given.varies, begin, end, [&](auto z, auto y, auto x, auto count, auto) {
      std::memset(rows.at(z, y, x), 1, count);
    });
  } else if (given.op != Op::kNumber) {
    scatter(node, box);
  }
}

}  // namespace cudacourse::ops
