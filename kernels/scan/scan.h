// Scans: the description of the problem, and the launcher.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/indices.h"
#include "kernels/common/layout.h"
#include "kernels/common/stream.h"
#include "kernels/scan/gradients.h"

namespace cudacourse::kernels::scan {

struct Scan {
  // The places in the layouts. kX is the `b` of a Recurrence, and kFactor its `a`. All outputs are
  // laid out alike.
  static constexpr int kX = 0;
  static constexpr int kFactor = 1;
  static constexpr int kResult = 2;  // of the scan that this is the gradient of
  static constexpr int kOut = 3;
  static constexpr int kInitial = 4;
  using Offsets = Layout<5>::Offsets;

  std::array<Input, 3> in;  // the last may be null
  Input initial;            // likewise
  std::array<Output, 3> out;
  // Such an output is [parts, lines] of the functor's Element, with the sum over each part of a
  // line.
  std::array<bool, 3> is_summed{};
  static constexpr int kOfInitial = 2;  // the output that has results only where a segment ends
  bool looks_ahead = false;  // see gradients.h. If so, input kResult starts one position on.
  bool exclusive = false;

  // A line is the elements that one scan runs through, and each is at a position in its line.
  // A reverse scan starts at the last element of each line, and has negative strides.
  Layout<5> lines;
  int64_t length = 1;
  Offsets strides{};
  bool reverse = false;

  Indices offsets;  // segments start at these indices of each line

  // The index along the dimension that a position of the scan has.
  CUDACOURSE_HOST_DEVICE int64_t index_of(int64_t position) const {
    return reverse ? length - 1 - position : position;
  }

  // How many positions of tensor `n` exist.
  CUDACOURSE_HOST_DEVICE int64_t length_of(int n) const {
    return n == kResult && looks_ahead ? length - 1 : length;
  }

  template <class Op, class Types>
  CUDACOURSE_HOST_DEVICE typename Op::Element initial_at(int64_t offset) const {
    if (initial.data == nullptr) return Op::kUsualInitial;
    return Types::template load<typename Op::Element>(initial.data, initial.dtype, offset);
  }

  // How many steps of the scan come before the boundary at offset `i`. It may lie outside the line.
  CUDACOURSE_HOST_DEVICE int64_t boundary(int64_t i) const {
    const int64_t offset = offsets[i];
    return reverse && within(offset, length + 1) ? length - offset : offset;
  }
};

// Where the segments of every line start and end, in the order of the scan.
struct Segments {
  const uint32_t* bits = nullptr;  // bit p says that one starts at position p; null without offsets
  int64_t length = 0;

  CUDACOURSE_HOST_DEVICE bool starts(int64_t position) const {
    return position == 0 || (bits != nullptr && (bits[position / 32] >> position % 32 & 1U) != 0);
  }
  CUDACOURSE_HOST_DEVICE bool ends(int64_t position) const {
    return position + 1 == length || starts(position + 1);
  }
};

// Sets those bits on the GPU, in words that start as zeros.
cudaError_t mark_segments(const Scan& scan, uint32_t* starts, cudaStream_t stream);

struct ScanPlan;

// The launcher, for each functor of functors.h and gradients.h.
template <class Op>
struct GpuScan {
  static ScanPlan plan(const Scan& scan);
  static size_t scratch_bytes(const Scan& scan, const ScanPlan& plan);
  static cudaError_t run(const Scan& scan, const ScanPlan& plan, void* scratch,
                         cudaStream_t stream);
};

}  // namespace cudacourse::kernels::scan
