// The plan is a list of dimensions with strides in the current input and one in the final result,
// where 0 marks a dimension still to be reduced. A pass replaces one of those by its tiles.
#include "ops/reduce/passes.h"

#include <ATen/ExpandUtils.h>

#include "ops/common/dense.h"
#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

using Plan = Dims<4>;

// A contiguous dimension at least this long goes first, even if another is longer. A fair one does
// unless another is many times as long.
constexpr int64_t kShortestGoodRow = 256;
constexpr int64_t kShortestFairRow = 32;
constexpr int64_t kManyTimes = 16;

bool is_reduced(const Plan::Dim& dim) {
  return dim.strides[ReducePass::kOut] == 0;
}

// The dimensions in the order that the results get, innermost first. That is row-major, unless the
// input runs along another dimension than the results do, and lines are so short that their
// scattered stores would take most of the time. It is then the input's order.
at::DimVector order_of_results(const Reduction& job, at::IntArrayRef shape, const Tensor& out) {
  constexpr int64_t kLongestBytes = 64, kFewestScattered = 8;
  at::DimVector order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const Tensor& x = job.inputs[0];
  if (!x.is_cuda() || out.numel() < kFewestToReorder || x.sizes() != shape ||
      std::cmp_greater(x.nbytes(), kLongestBytes * out.numel()))
    return order;
  // A reordered result gets other memory, so it cannot be a part of another tensor.
  const auto is_part = [](const Tensor& each) {
    return each.defined() && each.storage().nbytes() != each.nbytes();
  };
  if (std::ranges::any_of(job.out.results, is_part)) return order;
  const int64_t inner = innermost_dim(x);
  const int64_t last =
      *std::ranges::find_if(order, [&](int64_t d) { return !job.out.dims[d] && shape[d] > 1; });
  if (inner >= 0 && !job.out.dims[inner] && inner != last && shape[inner] >= kFewestScattered)
    std::ranges::stable_sort(order, {}, [&](int64_t d) { return x.stride(d); });
  return order;
}

// In the results, with 0 for a dimension that is reduced.
at::DimVector strides_in(at::IntArrayRef order, at::IntArrayRef shape, DimSet reduced) {
  at::DimVector strides(shape.size());
  for (int64_t stride = 1; const int64_t d : order) {
    if (!reduced[d]) strides[d] = std::exchange(stride, stride * shape[d]);
  }
  return strides;
}

Plan make_plan(const Reduction& job, at::IntArrayRef shape, at::IntArrayRef out_strides) {
  Plan plan;
  const auto& [x, other] = job.inputs;
  const int64_t rank = std::ssize(shape);
  int64_t indices = job.indexed ? 1 : 0;
  for (int64_t d = rank - 1; d >= 0; --d) {
    const bool reduced = job.out.dims[d];
    plan.push({shape[d],
               {broadcast_stride(x, d, rank), broadcast_stride(other, d, rank), out_strides[d],
                reduced ? indices : 0}});
    if (reduced) indices *= shape[d];
  }
  const bool other_is_larger = other.defined() && other.numel() > x.numel();
  return plan.sort_by(other_is_larger ? ReducePass::kOther : ReducePass::kIn).merge();
}

// Removes the dimension to reduce next. With none left to reduce, each line is one element.
Plan::Dim take_next(Plan& plan) {
  const auto merit = [](const Plan::Dim& dim) {
    const int64_t row = dim.strides[ReducePass::kIn] == 1 ? dim.size : 0;
    return std::tuple(is_reduced(dim), row >= kShortestGoodRow,
                      row >= kShortestFairRow ? kManyTimes * row : dim.size);
  };
  auto& dims = plan.list();
  auto* best = std::max_element(dims.begin(), dims.end(),
                                [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
  if (best == dims.end() || !is_reduced(*best)) return {1, {}};
  const Plan::Dim dim = *best;
  dims.erase(best);
  return dim;
}

// Aims `pass` at dense scratch, and makes `plan` describe that scratch. Tiles of rows stay
// adjacent, so that the next pass reduces rows too.
void aim_at_scratch(ReducePass& pass, Plan& plan) {
  const bool rows = pass.strides[ReducePass::kIn] == 1 || pass.strides[ReducePass::kOther] == 1;
  Plan lines = plan;
  int64_t stride = rows ? pass.tiles() : 1;
  for (size_t d = 0; d < plan.list().size(); ++d) {
    Plan::Dim& dim = plan.list()[d];
    lines.list()[d].strides[ReducePass::kOut] = stride;
    dim.strides = {stride, 0, dim.strides[ReducePass::kOut], 0};
    stride *= dim.size;
  }
  pass.lines = lines.merge().layout();
  pass.strides[ReducePass::kOut] = rows ? 1 : stride;
  plan.push({pass.tiles(), {pass.strides[ReducePass::kOut]}});
  plan.sort_by(ReducePass::kIn).merge();
}

// The same job on copies of the inputs, as matrices with one row for each result.
Reduction as_rows(Reduction job, at::IntArrayRef shape, int64_t results) {
  at::DimVector order;
  for (const bool wanted : {false, true}) {
    for (int64_t d = 0; d < std::ssize(shape); ++d) {
      if (job.out.dims[d] == wanted) order.push_back(d);
    }
  }
  for (Tensor& x : job.inputs) {
    if (x.defined()) x = x.expand(shape).permute(order).contiguous().view({results, -1});
  }
  job.out.dims = DimSet().set(1);
  return job;
}

void run_passes(const Reduction& job, Plan plan, const Tensor& out, const Reducer& reducer) {
  ReducePass pass;
  pass.in = {to_input(job.inputs[0]), to_input(job.inputs[1])};
  std::ranges::transform(job.out.results, pass.results.begin(), to_output);
  c10::DataPtr earlier;
  do {
    const Plan::Dim next = take_next(plan);
    pass.lines = plan.layout();
    pass.length = next.size;
    pass.strides = next.strides;
    pass.tile_length = reducer.tile_length(pass);

    c10::DataPtr scratch;
    if (const int64_t values = pass.lines.count * pass.tiles(); values > out.numel()) {
      scratch = reducer.scratch(values * reducer.value_bytes);
      aim_at_scratch(pass, plan);
    }
    pass.values = scratch.get();
    reducer.run(pass);
    earlier = std::move(scratch);
    pass.in = {{{earlier.get()}}};
    pass.merges = true;
  } while (pass.values != nullptr);
}

}  // namespace

void reduce_in_passes(const Reduction& job, const Reducer& reducer) {
  const auto& [x, other] = job.inputs;
  const at::DimVector shape = other.defined() ? at::infer_size_dimvector(x.sizes(), other.sizes())
                                              : at::DimVector(x.sizes());
  if (c10::multiply_integers(shape) == 0) {
    for (const Tensor& out : job.out.results) {
      if (out.defined()) out.fill_(job.of_nothing);
    }
    return;
  }
  const Tensor& out = *std::ranges::find_if(job.out.results, &Tensor::defined);
  const at::DimVector order = order_of_results(job, shape, out);
  const at::DimVector strides = strides_in(order, shape, job.out.dims);
  Plan plan = make_plan(job, shape, strides);
  if (!plan.fits()) {
    const Reduction copied = as_rows(job, shape, out.numel());
    return run_passes(copied, make_plan(copied, copied.inputs[0].sizes(), {1, 0}), out, reducer);
  }
  run_passes(job, std::move(plan), out, reducer);
  if (std::ranges::is_sorted(order, std::greater{})) return;
  at::DimVector kept = shape;
  for (size_t d = 0; d < kept.size(); ++d) kept[d] = job.out.dims[d] ? 1 : kept[d];
  for (const Tensor& result : job.out.results) {
    if (result.defined())
      result.unsafeGetTensorImpl()->set_storage_keep_dtype(
          contiguous_by_tiles(result.as_strided(kept, strides)).storage());
  }
}

}  // namespace cudacourse::ops
