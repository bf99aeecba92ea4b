// Compaction on the CPU: mark and count each piece of the input, then move the pieces side by side.
#include "ops/common/cpu.h"

#include <ATen/ops/empty.h>

#include <cstring>

#include "ops/common/library.h"
#include "ops/compact/comparison.h"
#include "ops/compact/cpu_marks.h"

namespace cudacourse::ops {
namespace {

Tensor gather(const CpuMarks& marks, const RowMajor& x) {
  Tensor out = at::empty({marks.total()}, x.tensor.options());
  kernels::with_element(x.bytes, [&]<class T>() {
    const T* from = x.as<T>();
    T* to = static_cast<T*>(out.mutable_data_ptr());
    if (x.layout.is_contiguous(0)) {
      marks.for_each([=](int64_t index, int64_t rank) { to[rank] = from[index]; });
    } else {
      marks.for_each([&](int64_t index, int64_t rank) { to[rank] = x.at<T, false>(index); });
    }
  });
  return out;
}

Tensor masked_select_cpu(const Tensor& x, const Tensor& mask) {
  const auto symbolic_shape = masked_select_shape(x, mask);
  const auto shape = C10_AS_INTARRAYREF_SLOW(symbolic_shape);
  return gather(CpuMarks(RowMajor(mask, shape), {}), RowMajor(x, shape));
}

Tensor select_if_cpu(const Tensor& x, std::string_view cmp, const at::Scalar& value) {
  const kernels::Criterion criterion = to_criterion(x, cmp, value);
  const RowMajor values(x);
  return gather(CpuMarks(values, criterion), values);
}

Tensor nonzero_cpu(const Tensor& x) {
  check_nonzero(x);
  const CpuMarks marks(RowMajor(x), to_criterion(x, "ne", 0));
  const int64_t count = marks.total();
  Tensor out = empty_coordinates(x, count);
  if (out.numel() == 0) return out;
  const kernels::MarkedShape shape = to_marked_shape(x);
  auto* to = out.mutable_data_ptr<int64_t>();
  marks.for_each(
      [&](int64_t index, int64_t rank) { shape.write_coordinates(index, to + rank, count); });
  return out;
}

Tensor masked_spread_cpu(const Tensor& values, const Tensor& mask) {
  Tensor out = masked_spread_meta(values, mask).zero_();
  const int64_t count = values.numel();
  const int64_t stride = values.stride(0);
  const CpuMarks marks(RowMajor(mask), {});
  kernels::with_element(values.element_size(), [&]<class T>() {
    const T* from = static_cast<const T*>(values.const_data_ptr());
    T* to = static_cast<T*>(out.mutable_data_ptr());
    marks.for_each([=](int64_t index, int64_t rank) {
      if (rank < count) to[index] = from[rank * stride];
    });
  });
  return out;
}

constexpr int64_t kFewUnits = 4;  // that are not worth a call of memcpy

// Calls use(copy) with the quickest copy(row, to) for these rows. Choosing once, outside the loop
// over the rows, lets that loop keep what it needs in registers.
template <class T, class Use>
void with_row_copy(const kernels::Rows& rows, const Use& use) {
  const int64_t width = rows.layout.count;
  if (!rows.layout.is_contiguous(0)) {
    use([&](int64_t row, T* to) {
      for (int64_t c = 0; c < width; ++c) to[c] = rows.unit<T, false>(row, c);
    });
  } else if (width <= kFewUnits) {
    use([width, rows](int64_t row, T* to) {
      const T* from = &rows.unit<T, true>(row, 0);
      for (int64_t c = 0; c < kFewUnits; ++c) {
        if (c < width) to[c] = from[c];
      }
    });
  } else {
    use([&](int64_t row, T* to) {
      std::memcpy(to, &rows.unit<T, true>(row, 0), width * sizeof(T));
    });
  }
}

// For each i below `count`, route(i) names a row of `x` and a row of `out` to copy it to. Nothing
// goes to a row that is out of range, and zeros come from one.
template <class Route>
void move_rows(const Tensor& x, int64_t count, const Tensor& out, const Route& route) {
  if (out.numel() == 0) return;
  const RowsOf rows(x);
  const int64_t sources = rows.count;
  const int64_t targets = out.size(0);
  const int64_t width = rows.layout.count;
  kernels::with_element(rows.unit_bytes, [&]<class T>() {
    T* first = static_cast<T*>(out.mutable_data_ptr());
    with_row_copy<T>(rows, [&](const auto& copy) {
      parallel_tasks(count, width, [=](int64_t i) {
        const auto [source, target] = route(i);
        if (!kernels::within(target, targets)) return;
        T* to = first + target * width;
        if (kernels::within(source, sources)) {
          copy(source, to);
        } else {
          std::fill_n(to, width, T{});
        }
      });
    });
  });
}

void take(const Tensor& rows, const Tensor& index, const Tensor& out) {
  const kernels::RowIndex sources = to_row_index(index);
  move_rows(rows, sources.count, out, [sources](int64_t i) { return std::pair(sources[i], i); });
}

Tensor take_rows_cpu(const Tensor& rows, const Tensor& index) {
  Tensor out = take_rows_meta(rows, index);
  take(rows, index, out);
  return out;
}

Tensor uncompact_cpu(const Tensor& rows, const Tensor& index, c10::SymInt size) {
  Tensor out = uncompact_meta(rows, index, std::move(size)).zero_();
  const kernels::RowIndex targets = to_row_index(index);
  move_rows(rows, targets.count, out, [targets](int64_t i) { return std::pair(i, targets[i]); });
  return out;
}

Compacted compact_cpu(at::TensorList xs, const Tensor& mask, std::optional<c10::SymInt> capacity) {
  Compacted out = compact_meta(xs, mask, std::move(capacity));
  const auto& [rows, index, count] = out;
  const CpuMarks marks(RowMajor(mask), {});
  *count.mutable_data_ptr<int64_t>() = marks.total();
  auto* listed = index.mutable_data_ptr<int64_t>();
  const int64_t room = index.numel();
  marks.for_each([=](int64_t position, int64_t rank) {
    if (rank < room) listed[rank] = position;
  });
  std::fill(listed + std::min(marks.total(), room), listed + room, -1);
  for (size_t i = 0; i < xs.size(); ++i) take(xs[i], index, rows[i]);
  return out;
}

// Each thread counts a run of the keys, and then places that run.
template <class T>
void sort_keys(const kernels::Grouping& g) {
  const int64_t groups = g.num_keys + 1;
  const int64_t runs =
      std::clamp<int64_t>(g.count / std::max(kGrain, groups), 1, at::get_num_threads());
  const int64_t length = ceil_div(g.count, runs);
  std::vector<std::vector<int64_t>> cursors(runs, std::vector<int64_t>(groups));
  const auto for_each_key = [&](const auto& visit) {
    parallel_tasks(runs, kGrain, [&, g](int64_t run) {
      const T* keys = static_cast<const T*>(g.keys.data);
      int64_t* own = cursors[run].data();
      const int64_t end = std::min((run + 1) * length, g.count);
      for (int64_t i = run * length; i < end; ++i) {
        visit(own[g.group_of(cast<int64_t>(keys[i * g.stride]))], i);
      }
    });
  };
  for_each_key([](int64_t& count, int64_t /*position*/) { ++count; });
  int64_t next = 0;
  for (int64_t group = 0; group < groups; ++group) {
    g.offsets[group] = next;
    for (auto& own : cursors) next += std::exchange(own[group], next);
  }
  for_each_key(
      [order = g.order](int64_t& cursor, int64_t position) { order[cursor++] = position; });
}

Grouped group_by_key_cpu(const Tensor& keys, c10::SymInt num_keys) {
  Grouped out = group_by_key_meta(keys, std::move(num_keys));
  const kernels::Grouping grouping = to_grouping(keys, out);
  Types::integers(grouping.keys.dtype, [&]<class T>() { sort_keys<T>(grouping); });
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CPU, m) {
  m.impl("masked_select", TORCH_FN(masked_select_cpu));
  m.impl("select_if", TORCH_FN(select_if_cpu));
  m.impl("nonzero", TORCH_FN(nonzero_cpu));
  m.impl("compact", TORCH_FN(compact_cpu));
  m.impl("uncompact", TORCH_FN(uncompact_cpu));
  m.impl("group_by_key", TORCH_FN(group_by_key_cpu));
  m.impl("_masked_spread", TORCH_FN(masked_spread_cpu));
  m.impl("_take_rows", TORCH_FN(take_rows_cpu));
}

}  // namespace cudacourse::ops
