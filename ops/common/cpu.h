// What the CPU kernels share. Work that rounds is cut into tasks by shape alone, never by thread
// count, so that results do not depend on it.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {

// The base of each family's Device. OnGpu in cuda.h has the same members.
struct OnCpu {
  explicit OnCpu(const at::Tensor& /*input*/) {}

  static at::Tensor empty(at::IntArrayRef shape, at::ScalarType dtype) {
    return at::detail::empty_cpu(shape, dtype);
  }
  static c10::DataPtr scratch(size_t bytes) { return c10::GetCPUAllocator()->allocate(bytes); }
  static at::Tensor place(const at::Tensor& host) { return host; }
};

// About how many element operations are worth a thread.
constexpr int64_t kGrain = 32768;

// Divides `count` items, of about `cost` operations each, among calls of range(begin, end) on
// torch's threads.
template <class Range>
void parallel_ranges(int64_t count, int64_t cost, const Range& range) {
  at::parallel_for(0, count, ceil_div(kGrain, cost), range);
}

// Likewise calls task(i) for each i below `tasks`.
template <class Task>
void parallel_tasks(int64_t tasks, int64_t cost, const Task& task) {
  parallel_ranges(tasks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) task(i);
  });
}

// Cuts the indices [begin, end) at the ends of rows, and calls run(index, offsets, length) on each
// piece.
template <int N, class Run>
void for_each_run(const Layout<N>& layout, int64_t begin, int64_t end, const Run& run) {
  if (begin >= end) return;
  auto at = layout.locate(begin);
  while (true) {
    const int64_t length = std::min(end - begin, layout.row_length() - at.column);
    run(begin, std::as_const(at.offsets), length);
    begin += length;
    if (begin == end) return;
    if (layout.rank > 2) {
      at = layout.locate(begin);
      continue;
    }
    for (int n = 0; n < N; ++n)
      at.offsets[n] += layout.strides[1][n] - at.column * layout.strides[0][n];
    at.column = 0;
  }
}

}  // namespace cudacourse::ops
