// Compaction on the CPU: mark and count each piece of the input, then move the pieces side by side.
#include "ops/common/cpu.h"

#include <ATen/ops/empty.h>

#include <atomic>
#include <cstring>

#include "ops/compact/cpu_marks.h"
#include "ops/compact/run.h"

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

constexpr int64_t kFewUnits = 4;  // that are not worth a call of memcpy

// Calls use(copy) with the quickest copy(row, to) for these rows. Choosing once, outside the loop
// over the rows, lets that loop keep what it needs in registers.
template <class T, class Use>
void with_row_copy(const kernels::compact::Rows& rows, const Use& use) {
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

// Calls use(copy, to, width), where copy(row, place) writes a row of `x`, which is `width` units
// wide, and to(i) is row i of `out`.
template <class Use>
void with_rows(const Tensor& x, const Tensor& out, const Use& use) {
  if (out.numel() == 0) return;
  const RowsOf rows(x);
  const int64_t width = rows.layout.count;
  kernels::with_element(rows.unit_bytes, [&]<class T>() {
    const auto to = [first = static_cast<T*>(out.mutable_data_ptr()), width](int64_t i) {
      return first + i * width;
    };
    with_row_copy<T>(rows, [&](const auto& copy) { use(copy, to, width); });
  });
}

// Calls use(entry), where entry(i) is indices[i]. That keeps the test of their type out of a loop.
template <class Use>
void with_entries(kernels::Indices indices, const Use& use) {
  const auto read = [&]<class T>(const T* data) {
    use([data, stride = indices.stride](int64_t i) -> int64_t { return data[i * stride]; });
  };
  indices.is_int32 ? read(static_cast<const int32_t*>(indices.data))
                   : read(static_cast<const int64_t*>(indices.data));
}

// Calls place(i, row) for the entries in [begin, end) that name one of `rows`. Returns false, and
// stops, at one that is not above the entry before it.
template <class Entry, class Place>
bool place_ascending(Entry entry, int64_t begin, int64_t end, uint64_t rows, Place place) {
  const auto target = [=](int64_t i) { return std::min<uint64_t>(entry(i), rows); };
  uint64_t least = begin > 0 ? target(begin - 1) + 1 : 0;
  for (int64_t i = begin; i < end; ++i) {
    const uint64_t row = target(i);
    if (row < rows) {
      if (row < least) return false;
      place(i, static_cast<int64_t>(row));
    }
    least = row + 1;
  }
  return true;
}

// Each thread counts a run of the keys, and then places that run.
template <class T>
void sort_keys(const kernels::compact::Grouping& g) {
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

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static Tensor masked_select(const RowMajor& x, const RowMajor& mask) {
    return gather(CpuMarks(mask, {}), x);
  }

  static Tensor select_if(const Tensor& x, kernels::compact::Comparison cmp, const Numeric& value) {
    const RowMajor values(x);
    return gather(CpuMarks(values, to_criterion(x, cmp, value)), values);
  }

  static Tensor nonzero(const Tensor& x, const kernels::compact::Criterion& criterion) {
    const CpuMarks marks(RowMajor(x), criterion);
    const int64_t count = marks.total();
    Tensor out = empty_coordinates(x, count);
    if (out.numel() == 0) return out;
    const kernels::compact::MarkedShape shape = to_marked_shape(x);
    auto* to = out.mutable_data_ptr<int64_t>();
    marks.for_each(
        [&](int64_t index, int64_t rank) { shape.write_coordinates(index, to + rank, count); });
    return out;
  }

  static void spread(const Tensor& values, const Tensor& mask, const Tensor& out) {
    const int64_t count = values.numel();
    const int64_t stride = values.stride(0);
    const CpuMarks marks(RowMajor(mask), {});
    kernels::with_element(values.element_size(), [&]<class T>() {
      const T* from = static_cast<const T*>(values.const_data_ptr());
      T* to = static_cast<T*>(out.zero_().mutable_data_ptr());
      marks.for_each([=](int64_t index, int64_t rank) {
        if (rank < count) to[index] = from[rank * stride];
      });
    });
  }

  static void compact(at::TensorList xs, const Tensor& mask, const Compacted& out) {
    const auto& [rows, index, count] = out;
    const CpuMarks marks(RowMajor(mask), {});
    *count.mutable_data_ptr<int64_t>() = marks.total();
    auto* listed = index.mutable_data_ptr<int64_t>();
    const int64_t room = index.numel();
    marks.for_each([=](int64_t position, int64_t rank) {
      if (rank < room) listed[rank] = position;
    });
    std::fill(listed + std::min(marks.total(), room), listed + room, -1);
    for (size_t i = 0; i < xs.size(); ++i) take_rows(xs[i], to_indices(index), rows[i]);
  }

  // Where an entry repeats, the last one wins. An index that ascends has no repeats, so the threads
  // share it out. If one finds that it does not, they start again: each takes some rows of the
  // result, and goes through the whole index in order.
  static void uncompact(const Tensor& rows, kernels::Indices targets, const Tensor& out) {
    const int64_t count = out.size(0);
    with_rows(rows, out.zero_(), [&](const auto& copy, const auto& to, int64_t width) {
      const auto place = [=](int64_t i, int64_t row) { copy(i, to(row)); };
      std::atomic<bool> ascends = true;
      parallel_ranges(targets.count, width, [&](int64_t begin, int64_t end) {
        with_entries(targets, [&](auto entry) {
          if (!place_ascending(entry, begin, end, count, place)) ascends = false;
        });
      });
      if (ascends) return;
      parallel_ranges(count, width, [=](int64_t begin, int64_t end) {
        for (int64_t i = 0; i < targets.count; ++i) {
          if (const int64_t row = targets[i]; begin <= row && row < end) place(i, row);
        }
      });
    });
  }

  static void take_rows(const Tensor& rows, kernels::Indices sources, const Tensor& out) {
    with_rows(rows, out, [&](const auto& copy, const auto& to, int64_t width) {
      parallel_ranges(sources.count, width, [=, count = rows.size(0)](int64_t begin, int64_t end) {
        with_entries(sources, [=](auto source) {
          for (int64_t i = begin; i < end; ++i) {
            if (kernels::within(source(i), count)) {
              copy(source(i), to(i));
            } else {
              std::memset(to(i), 0, width * sizeof(*to(i)));
            }
          }
        });
      });
    });
  }

  static void group(const kernels::compact::Grouping& grouping) {
    Types::integers(grouping.keys.dtype, [&]<class T>() { sort_keys<T>(grouping); });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Compactions<Cpu>)
CUDACOURSE_BIND(CPU, Selections<Cpu>)
CUDACOURSE_BIND(Meta, Compactions<Cpu>)

}  // namespace cudacourse::ops
