// Histograms: the problem description and the launchers.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "kernels/common/exact.h"
#include "kernels/common/layout.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::histogram {

// Each slice of `x` has a histogram of its own. A slice is all of x, or its elements along one
// dimension. Together the histograms fill a dense output, whose elements are called cells.
struct Binning {
  // What each offset in the layouts is for: x, a tensor of the same shape such as its weights, the
  // output, and the tensors of bounds.
  static constexpr int kX = 0;
  static constexpr int kBeside = 1;
  static constexpr int kCells = 2;
  static constexpr int kMin = 3;
  static constexpr int kMax = 4;
  using Start = Layout<5>::Offsets;

  Input x;
  Input weights;  // null to count
  int64_t bins = 0;
  int64_t bin_stride = 1;  // between the cells of one histogram
  Layout<5> slices;        // where each slice, its histogram and its bounds start
  Layout<2> elements;      // offsets within a slice

  CUDACOURSE_HOST_DEVICE int64_t cells() const { return slices.count * bins; }
  CUDACOURSE_HOST_DEVICE int64_t cell(const Start& start, int64_t bin) const {
    return start[kCells] + bin * bin_stride;
  }
  bool has_float_weights() const { return weights.data != nullptr && is_float(weights.dtype); }
};

// A rule says which bin an element belongs to. finders.h has the arithmetic of each.

// An element is its bin.
struct Labels {};

// A 2-D histogram of labels. An element is the row of its bin, and the same element of `columns` is
// the column.
struct Pairs {
  Input columns;
  int64_t height = 0;
  int64_t width = 0;
};

// Bins of equal width. Where `mins` and `maxes` are not null, they hold each slice's bounds.
struct Range {
  Exact min;
  Exact max;
  Input mins;
  Input maxes;
  // For a float type, bins are not exact, but what torch.histc works out in that type.
  std::optional<DType> rounding{};
};

// Bins between given edges, along one or more axes, each with its list of edges. With several axes,
// an element is the first coordinate of a point.
struct Edges {
  static constexpr int kMostAxes = 8;
  static constexpr int kMostBinsPerAxis = 1 << 27;

  struct List {
    Input edges;
    int64_t stride = 1;
    int bins = 0;
    int64_t table = 0;  // bytes into `tables`

    template <class Types>
    CUDACOURSE_HOST_DEVICE Exact at(int64_t i) const {
      return Exact::load<Types>(edges, i * stride);
    }
  };

  bool of_points = false;  // whether a failed assertion names histogramdd
  int axes = 0;
  int64_t axis_stride = 0;  // between the coordinates of a point
  std::array<List, kMostAxes> lists{};
  void* tables = nullptr;  // scratch for an EdgeTable of each list, big enough for any Key
  int64_t table_bytes = 0;
};

// The most bins of a Range or of Edges, whose bin numbers are 32-bit.
constexpr int64_t kMostBins = 1 << 30;

// Where histograms go. They have the dtype of float weights, and are int64 otherwise.
struct Output {
  void* cells = nullptr;
  void* scratch = nullptr;
  bool repeatable = false;  // for float weights: the same bits whatever order threads arrive in
};

size_t histogram_scratch_bytes(const Binning& binning, bool repeatable);

// Pairs take no weights.
cudaError_t histogram(const Binning& binning, const Labels& rule, Output out, cudaStream_t stream);
cudaError_t histogram(const Binning& binning, const Pairs& rule, Output out, cudaStream_t stream);
cudaError_t histogram(const Binning& binning, const Range& rule, Output out, cudaStream_t stream);
cudaError_t histogram(const Binning& binning, const Edges& rule, Output out, cudaStream_t stream);

// Writes each element's bin, or -1, to `out` at its kBeside offset.
cudaError_t label(const Binning& binning, const Range& rule, int32_t* out, cudaStream_t stream);
cudaError_t label(const Binning& binning, const Edges& rule, int32_t* out, cudaStream_t stream);

// Likewise writes each label's entry in `table`, or 0: the adjoint of a weighted histogram. `out`
// has the table's float dtype.
cudaError_t bin_lookup(const Binning& binning, Input table, void* out, cudaStream_t stream);

// For floats. Writes each slice's least and greatest finite value side by side at its kCells
// offset; if it has none, they are not finite. Those pairs fill `bounds`, and binning.bins is 1.
cudaError_t find_range(const Binning& binning, double* bounds, cudaStream_t stream);

}  // namespace cudacourse::kernels::histogram
