#include "ops/histogram/problem.h"

#include <ATen/ops/empty.h>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

using kernels::histogram::Binning;

template <class T>
Tensor read_ascending(const Check& check, const Tensor& edges) {
  const kernels::Input input = to_input(edges);
  Tensor copy = at::empty(edges.sizes(), edges.options().dtype<T>());
  T* values = copy.mutable_data_ptr<T>();
  const int64_t stride = edges.stride(0);
  for (int64_t i = 0, count = edges.size(0); i < count; ++i) {
    values[i] = Types::load<T>(input.data, input.dtype, i * stride);
    if (i == 0 || values[i - 1] <= values[i]) continue;
    check.that(false, "edges must ascend, but entry ", i, " is ", values[i], " after ",
               values[i - 1]);
  }
  return copy;
}

}  // namespace

Sliced::Sliced(Tensors given, int64_t bins, OptionalDim dim) : tensors(std::move(given)) {
  Tensors& t = tensors;
  const int64_t rank = t.x.dim();
  const int64_t along = dim ? c10::maybe_wrap_dim(*dim, rank) : 0;
  for (Tensor* bound : {&t.min, &t.max}) {
    const bool skips_dim = bound->defined() && rank - along <= bound->dim() && bound->dim() < rank;
    if (skips_dim) *bound = bound->unsqueeze(along - rank);
  }

  const auto in_slice = [&](int64_t d) { return !dim || d == along; };
  Dims<5> slices;
  Dims<2> elements;
  const auto merged = [&] {
    slices = Dims<5>(t.x.sizes(), std::not_fn(in_slice), t.x, t.beside, t.table, t.min, t.max)
                 .sort_by(Binning::kX)
                 .merge();
    elements = Dims<2>(t.x.sizes(), in_slice, t.x, t.beside).sort_by(Binning::kX).merge();
    return slices.fits() && elements.fits();
  };
  if (!merged()) {
    t.x = t.x.contiguous();
    if (t.beside.defined()) t.beside = t.beside.contiguous();
    at::DimVector each_slice(t.x.sizes());
    each_slice[along] = 1;
    for (Tensor* bound : {&t.min, &t.max}) {
      if (dim && bound->defined()) *bound = bound->expand(each_slice).contiguous();
    }
    merged();
  }
  const int64_t bin_stride = dim && rank > 0 && t.table.defined() ? t.table.stride(along) : 1;
  binning = {to_input(t.x), {}, bins, bin_stride, slices.layout(), elements.layout()};
}

EdgeLists::EdgeLists(const Check& check, at::TensorList edges) {
  for (const Tensor& list : edges) {
    const auto read = list.is_floating_point() ? read_ascending<double> : read_ascending<int64_t>;
    tensors.push_back(list.is_cpu() ? read(check, list) : list);
  }
}

int64_t EdgeLists::bins() const {
  int64_t total = 1;
  for (const Tensor& list : tensors) total *= list.size(0) - 1;
  return total;
}

}  // namespace cudacourse::ops
