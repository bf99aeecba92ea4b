// Describes tensors to the scan kernels.
#include "ops/common/dims.h"
#include "ops/common/dtype.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {
namespace {

using kernels::scan::Scan;

Dims<4> find_lines(const ScanProblem::Tensors& t, int64_t dim) {
  const Tensor initial = t.initial.defined() ? t.initial.unsqueeze(dim) : Tensor();
  const auto others = [dim](int64_t d) { return d != dim; };
  return Dims<4>(t.out.sizes(), others, t.x, t.factor, t.out, initial).merge();
}

}  // namespace

ScanProblem::ScanProblem(Tensors given, int64_t dim, bool exclusive, bool reverse)
    : tensors(std::move(given)) {
  auto& [x, factor, out, initial, offsets] = tensors;
  const int64_t rank = out.dim();
  dim = at::maybe_wrap_dim(dim, rank);
  Dims<4> lines = find_lines(tensors, dim);
  if (!lines.fits()) {
    x = x.contiguous();
    if (factor.defined()) factor = factor.expand(x.sizes()).contiguous();
    if (initial.defined()) initial = initial.contiguous();
    lines = find_lines(tensors, dim);
  }
  scan.lines = lines.layout();
  scan.length = rank == 0 ? 1 : out.size(dim);
  scan.exclusive = exclusive;
  scan.reverse = reverse;

  // Sets the stride of tensor `n`, and returns the bytes up to where its lines start.
  const auto aim = [&](int n, const Tensor& tensor) {
    const int64_t stride = rank == 0 ? 0 : broadcast_stride(tensor, dim, rank);
    scan.strides[n] = reverse ? -stride : stride;
    return reverse ? (scan.length - 1) * stride * tensor.element_size() : 0;
  };
  for (const int n : {Scan::kX, Scan::kFactor}) {
    const Tensor& input = n == Scan::kX ? x : factor;
    if (!input.defined()) continue;
    scan.in[n] = to_input(input);
    scan.in[n].data = static_cast<const char*>(scan.in[n].data) + aim(n, input);
  }
  scan.out = static_cast<char*>(out.mutable_data_ptr()) + aim(Scan::kOut, out);
  scan.out_dtype = to_dtype(out.scalar_type());
  scan.initial = to_input(initial);
  if (offsets.defined()) scan.offsets = to_indices(offsets);
}

}  // namespace cudacourse::ops
