// Scans: the description of the problem, and the launcher.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/indices.h"
#include "kernels/common/layout.h"
#include "kernels/common/stream.h"
#include "kernels/scan/functors.h"

namespace cudacourse::kernels::scan {

struct Scan {
  // The places in the layouts. kX is the `b` of a Recurrence, and kFactor its `a`.
  static constexpr int kX = 0;
  static constexpr int kFactor = 1;
  static constexpr int kOut = 2;
  static constexpr int kInitial = 3;
  using Offsets = Layout<4>::Offsets;

  std::array<Input, 2> in;
  Input initial;  // may be null
  void* out = nullptr;
  DType out_dtype{};
  bool exclusive = false;

  // A line is the elements that one scan runs through, and each is at a position in its line.
  // A reverse scan starts at the last element of each line, and has negative strides.
  Layout<4> lines;
  int64_t length = 1;
  Offsets strides{};
  bool reverse = false;

  Indices offsets;  // segments start at these indices of each line

  // How many steps of the scan come before the boundary at offset `i`. It may lie outside the line.
  CUDACOURSE_HOST_DEVICE int64_t boundary(int64_t i) const {
    const int64_t offset = offsets[i];
    return reverse && within(offset, length + 1) ? length - offset : offset;
  }
};

size_t scratch_bytes(const Scan& scan, AnyFunctor op);
cudaError_t run(const Scan& scan, AnyFunctor op, void* scratch, cudaStream_t stream);

}  // namespace cudacourse::kernels::scan
