#include "ops/elementwise/transpose.h"

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

constexpr int64_t kWidestUnit = 16;
constexpr int64_t kWidestInteger = 8;
// A smaller stack would leave most of a tile empty, unless the next ones follow it in memory.
constexpr int64_t kLeastTiledOnGpu = 1024;
constexpr int64_t kLeastTiledOnCpu = 256;
constexpr int64_t kShortSide = 64;

template <class Sizes>
Sizes swapped(Sizes sizes, int64_t dim0, int64_t dim1) {
  constexpr Check check("transpose");
  dim0 = check.dim(dim0, std::ssize(sizes));
  dim1 = check.dim(dim1, std::ssize(sizes));
  if (dim0 != dim1) std::swap(sizes[dim0], sizes[dim1]);
  return sizes;
}

// The input in the order of the output, counted in units: the widest accesses, up to `widest`
// bytes, that are aligned and stay together in both.
struct Units {
  Dims<1> dims;
  int64_t bytes;

  Units(const Tensor& x, at::IntArrayRef sizes, at::IntArrayRef strides, int64_t widest)
      : dims(in_bytes(sizes, strides, x.element_size())), bytes(dims.widen(alignment(x, widest))) {}
};

// The columns are the dimension along which the input lies closest together.
std::optional<kernels::transpose::Transpose> as_matrices(Units units, int64_t least_tiled) {
  auto& dims = units.dims.list();
  const auto is_closer = [](const auto& a, const auto& b) {
    return a.strides[0] != 0 && (b.strides[0] == 0 || a.strides[0] < b.strides[0]);
  };
  const auto* along = std::min_element(dims.begin(), dims.end(), is_closer);
  if (along == dims.begin()) return std::nullopt;

  kernels::transpose::Transpose problem;
  problem.element_bytes = units.bytes;
  problem.rows = dims[0].size;
  problem.row_stride = dims[0].strides[0];
  problem.columns = along->size;
  problem.column_stride = along->strides[0];
  const auto* outer = dims.begin() + 1;
  if (std::min(problem.rows, problem.columns) < kShortSide && outer != along) {
    problem.layers = outer->size;
    problem.layer_stride = outer++->strides[0];
  }
  Dims<2> batch;
  int64_t out_stride = problem.rows * problem.layers;
  for (const auto* dim = outer; dim != dims.end(); out_stride *= dim->size, ++dim) {
    if (dim == along) {
      problem.out_pitch = out_stride;
    } else {
      batch.push({dim->size, {dim->strides[0], out_stride}});
    }
  }
  problem.batch = batch.layout();
  if (problem.volume() < least_tiled && !problem.is_dense()) return std::nullopt;
  return problem;
}

DType integer_of(int64_t bytes) {
  constexpr std::array kBySize{DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
  return kBySize.at(std::countr_zero(static_cast<uint64_t>(bytes)));
}

}  // namespace

Tensor transpose_meta(const Tensor& x, int64_t dim0, int64_t dim1) {
  const c10::SymDimVector sizes(x.sym_sizes().begin(), x.sym_sizes().end());
  return empty_result(swapped(sizes, dim0, dim1), x.options());
}

Swapped::Swapped(Tensor x, int64_t dim0, int64_t dim1)
    : x_(std::move(x)),
      sizes_(swapped(at::DimVector(x_.sizes()), dim0, dim1)),
      strides_(swapped(at::DimVector(x_.strides()), dim0, dim1)) {
  if (x_.dim() < kernels::kMaxRank || Units(x_, sizes_, strides_, kWidestInteger).dims.fits())
    return;
  x_ = x_.contiguous();
  strides_ = swapped(at::DimVector(x_.strides()), dim0, dim1);
}

std::variant<kernels::transpose::Transpose, Map<1>> Swapped::describe_copy(
    const Tensor& out) const {
  const int64_t least_tiled = x_.is_cuda() ? kLeastTiledOnGpu : kLeastTiledOnCpu;
  if (auto problem = as_matrices(Units(x_, sizes_, strides_, kWidestUnit), least_tiled)) {
    problem->in = x_.const_data_ptr();
    problem->out = out.mutable_data_ptr();
    return *problem;
  }
  const Units units(x_, sizes_, strides_, kWidestInteger);
  const DType dtype = integer_of(units.bytes);
  return Map<1>{{{{x_.const_data_ptr(), dtype, {}}}},
                units.dims.layout(),
                {{{out.mutable_data_ptr(), dtype}}},
                dtype};
}

}  // namespace cudacourse::ops
