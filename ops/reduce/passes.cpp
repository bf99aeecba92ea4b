// The plan is a list of dimensions with strides in the current input and one in the final result,
// where 0 marks a dimension still to be reduced. A pass replaces one of those by its tiles.
#include "ops/reduce/passes.h"

#include <ATen/ExpandUtils.h>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

using Plan = Dims<4>;

// A contiguous dimension at least this long goes first, even if another is longer.
constexpr int64_t kShortestGoodRow = 32;

bool is_reduced(const Plan::Dim& dim) {
  return dim.strides[ReducePass::kOut] == 0;
}

Plan make_plan(const Reduction& job, at::IntArrayRef shape) {
  Plan plan;
  const auto& [x, other] = job.inputs;
  const int64_t rank = std::ssize(shape);
  int64_t results = 1;
  int64_t indices = job.indexed ? 1 : 0;
  for (int64_t d = rank - 1; d >= 0; --d) {
    const bool reduced = job.out.dims[d];
    plan.push({shape[d],
               {broadcast_stride(x, d, rank), broadcast_stride(other, d, rank),
                reduced ? 0 : results, reduced ? indices : 0}});
    (reduced ? indices : results) *= shape[d];
  }
  const bool other_is_larger = other.defined() && other.numel() > x.numel();
  return plan.sort_by(other_is_larger ? ReducePass::kOther : ReducePass::kIn).merge();
}

// Removes the dimension to reduce next. With none left to reduce, each line is one element.
Plan::Dim take_next(Plan& plan) {
  const auto merit = [](const Plan::Dim& dim) {
    const bool good_row = dim.strides[ReducePass::kIn] == 1 && dim.size >= kShortestGoodRow;
    return std::tuple(is_reduced(dim), good_row, dim.size);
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
  if (Plan plan = make_plan(job, shape); plan.fits()) {
    run_passes(job, std::move(plan), out, reducer);
  } else {
    const Reduction copied = as_rows(job, shape, out.numel());
    run_passes(copied, make_plan(copied, copied.inputs[0].sizes()), out, reducer);
  }
}

}  // namespace cudacourse::ops
