// Describes tensors to the scan kernels.
#include <c10/util/strides.h>

#include "kernels/scan/plan.h"
#include "ops/common/dense.h"
#include "ops/common/dims.h"
#include "ops/common/dtype.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {
namespace {

using kernels::scan::Scan;

// The scanned dimension, and all the others.
std::pair<Dims<5>::Dim, Dims<5>> find_lines(const ScanProblem::Tensors& t, int64_t dim) {
  const at::IntArrayRef shape = t.inputs[0].sizes();
  const int64_t rank = std::ssize(shape);
  const at::DimVector dense = c10::contiguous_strides(shape);
  Dims<5>::Dim along{1, {}};
  Dims<5> lines;
  for (int64_t d = rank - 1; d >= 0; --d) {
    const auto stride = [&](int n) { return broadcast_stride(t.inputs[n], d, rank); };
    Dims<5>::Dim own{shape[d], {stride(0), stride(1), stride(2), dense[d]}};
    if (d == dim) {
      along = own;
      continue;
    }
    // `initial` lacks `dim`, so its earlier dimensions are one nearer to the end.
    own.strides[Scan::kInitial] = broadcast_stride(t.initial, d < dim ? d + 1 : d, rank);
    lines.push(own);
  }
  return {along, lines.merge()};
}

// A tile is a rectangle of positions and of lines in the order of the output. So its loads coalesce
// only if the input runs along one of those. If the output runs along the other, its stores
// do only if the lines of a tile are few or evenly spaced.
bool suits_tiles(const Tensor& x, int64_t dim, const Dims<5>::Dim& along, Dims<5>& lines) {
  using Tuning = kernels::scan::ScanTuning;
  const int64_t inner = innermost_dim(x);
  if (inner < 0 || inner == dim || lines.list().size() <= 1) return true;
  const int64_t count = x.numel() / along.size;
  return lines.list()[0].strides[Scan::kX] * x.element_size() < kernels::kSectorBytes &&
         (along.strides[Scan::kOut] > 1 ||
          (along.size >= kernels::kWarpSize &&
           (count <= 2 * int64_t{kernels::kWarpSize} ||
            lines.list()[0].size % Tuning::tile_columns(count) == 0)));
}

void make_contiguous(ScanProblem::Tensors& t, int64_t dim) {
  for (Tensor& input : t.inputs) {
    if (input.defined()) input = input.expand_as(t.inputs[0]).contiguous();
  }
  if (t.initial.defined())
    t.initial = t.initial.expand_symint(shape_of_lines(t.inputs[0], dim)).contiguous();
}

// The bytes from the start of tensor `n` to where its lines start.
int64_t lead(const Scan& scan, int n, DType dtype) {
  const int64_t ahead = scan.length - scan.length_of(n);
  return (ahead - scan.index_of(0)) * scan.strides[n] * size_of(dtype);
}

}  // namespace

ScanProblem::ScanProblem(Tensors given, const Settings& settings, bool looks_ahead)
    : tensors(std::move(given)) {
  const int64_t dim = at::maybe_wrap_dim(settings.dim, tensors.inputs[0].dim());
  auto [along, lines] = find_lines(tensors, dim);
  if (Tensor& x = tensors.inputs[0]; x.is_cuda() && x.numel() >= kFewestToReorder &&
                                     !tensors.inputs[1].defined() &&
                                     !suits_tiles(x, dim, along, lines)) {
    x = contiguous_by_tiles(x);
    std::tie(along, lines) = find_lines(tensors, dim);
  }
  if (!lines.fits()) {
    make_contiguous(tensors, dim);
    std::tie(along, lines) = find_lines(tensors, dim);
  }
  scan.lines = lines.layout();
  scan.length = along.size;
  scan.strides = along.strides;
  for (int64_t& stride : scan.strides) stride *= settings.reverse ? -1 : 1;
  scan.exclusive = settings.exclusive;
  scan.reverse = settings.reverse;
  scan.is_summed = settings.is_summed;
  scan.looks_ahead = looks_ahead;

  for (int n = 0; n < std::ssize(scan.in); ++n) {
    kernels::Input& in = scan.in[n] = to_input(tensors.inputs[n]);
    kernels::Output& out = scan.out[n] = to_output(tensors.outs[n]);
    if (in.data != nullptr) in.data = static_cast<const char*>(in.data) + lead(scan, n, in.dtype);
    if (out.data != nullptr && !scan.is_summed[n])
      out.data = static_cast<char*>(out.data) + lead(scan, Scan::kOut, out.dtype);
  }
  scan.initial = to_input(tensors.initial);
  if (tensors.offsets.defined()) scan.offsets = to_indices(tensors.offsets);
}

}  // namespace cudacourse::ops
