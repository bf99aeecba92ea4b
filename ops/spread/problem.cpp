// Describes tensors to the spread kernels.
#include <ATen/ops/empty_like.h>

#include "ops/common/dims.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {
namespace {

using kernels::spread::Spread;
using AllDims = Dims<std::tuple_size_v<Spread::Offsets>>;

// A contiguous dimension at least this long makes the lines, even if another is longer.
constexpr int64_t kShortestGoodRow = 128;

// One of the reduced dimensions, and all the others. Lines that differ only along a reduced one are
// given the same numbers.
std::pair<AllDims::Dim, AllDims> find_lines(const SpreadProblem::Tensors& t, DimSet dims) {
  AllDims reduced;
  AllDims lines;
  const int64_t rank = t.out.dim();
  for (int64_t d = rank - 1; d >= 0; --d) {
    const auto stride = [&](const Tensor& tensor) { return broadcast_stride(tensor, d, rank); };
    AllDims::Dim dim{t.out.size(d), {stride(t.inputs[0]), stride(t.inputs[1]), stride(t.out)}};
    std::ranges::transform(t.given, dim.strides.begin() + Spread::kGiven, stride);
    (dims[d] ? reduced : lines).push(dim);
  }
  auto& choices = reduced.sort_by(Spread::kOut).merge().list();
  const auto* best = std::ranges::max_element(choices, {}, [](const AllDims::Dim& dim) {
    return std::pair(dim.strides[Spread::kOut] == 1 && dim.size >= kShortestGoodRow, dim.size);
  });
  for (const AllDims::Dim& dim : choices) {
    if (&dim != best) lines.push(dim);
  }
  return {choices.empty() ? AllDims::Dim{1, {}} : *best, lines.sort_by(Spread::kOut).merge()};
}

}  // namespace

SpreadProblem::SpreadProblem(Tensors described, DimSet dims) : tensors(std::move(described)) {
  auto [along, lines] = find_lines(tensors, dims);
  if (!lines.fits()) {
    const auto lay_out = [&](Tensor& t) {
      if (t.defined()) t = at::empty_like(tensors.out, t.options()).copy_(t);
    };
    std::ranges::for_each(tensors.inputs, lay_out);
    std::ranges::for_each(tensors.given, lay_out);
    std::tie(along, lines) = find_lines(tensors, dims);
  }
  std::ranges::transform(tensors.inputs, spread.in.begin(), to_input);
  std::ranges::transform(tensors.given, spread.given.begin(), to_input);
  spread.out = to_output(tensors.out);
  spread.reduces = tensors.given.empty();
  spread.lines = lines.layout();
  spread.length = along.size;
  std::copy_n(along.strides.begin(), spread.strides.size(), spread.strides.begin());
}

}  // namespace cudacourse::ops
