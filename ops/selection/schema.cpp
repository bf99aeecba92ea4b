// Selections: schemas, and the functions that call them.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/selection/selection.h"

namespace cudacourse {
namespace ops {
namespace {

// A setting's number, if it has no tensor.
template <class Number>
std::pair<const OptionalTensor, Number> split(const std::variant<Number, Tensor>& setting) {
  if (const auto* number = std::get_if<Number>(&setting)) return {std::nullopt, *number};
  return {std::get<Tensor>(setting), 0};
}

}  // namespace

Tensor median_over(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim, bool skips_nan) {
  return skips_nan ? call<"nanmedian">(x, dims, keepdim) : call<"median">(x, dims, keepdim);
}

QuantileParts quantile_forward(const Tensor& x, const Tensor& q, at::OptionalIntArrayRef dim,
                               std::string_view interpolation, bool skips_nan, bool single_ranks) {
  return call<"_quantile_forward", QuantileParts>(x, q, dim, interpolation, skips_nan,
                                                  single_ranks);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  const std::string pair = " -> (Tensor values, Tensor indices)";
  const std::string rest =
      " q, int[1]? dim=None, bool keepdim=False, *, str interpolation=\"linear\") -> Tensor";
  const auto add = [&](const auto&... parts) { define(m, c10::str(parts...).c_str()); };
  add("topk(Tensor x, SymInt k, int dim=-1, bool largest=True, bool sorted=True)", pair);
  add("kthvalue(Tensor x, SymInt k, int dim=-1, bool keepdim=False)", pair);
  for (const char* prefix : {"", "nan"}) {
    add(prefix, "median(Tensor x, *, int[]? dims=None, bool keepdim=False) -> Tensor");
    add(prefix, "median.dim(Tensor x, int dim, bool keepdim=False)", pair);
    add(prefix, "quantile.tensor(Tensor x, Tensor", rest);
    add(prefix, "quantile(Tensor x, float", rest);
  }
  add("_quantile_forward(Tensor x, Tensor q, int[]? dim, *, str interpolation, bool skips_nan, ",
      "bool single_ranks=False) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
  // Each tensor replaces its number.
  define(m,
         "sample(Tensor logits, Tensor? uniform=None, Tensor? temperatures=None, Tensor? "
         "top_ks=None, Tensor? top_ps=None, Tensor? min_ps=None, *, float temperature=1.0, SymInt "
         "top_k=0, float top_p=1.0, float min_p=0.0, Generator? generator=None) -> Tensor",
         {at::Tag::nondeterministic_seeded});
}

}  // namespace ops

ops::TensorPair topk(const at::Tensor& x, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return ops::call<"topk", ops::TensorPair>(x, k, dim, largest, sorted);
}

ops::TensorPair kthvalue(const at::Tensor& x, c10::SymInt k, int64_t dim, bool keepdim) {
  return ops::call<"kthvalue", ops::TensorPair>(x, k, dim, keepdim);
}

at::Tensor median(const at::Tensor& x) {
  return ops::median_over(x, std::nullopt, false, /*skips_nan=*/false);
}

at::Tensor nanmedian(const at::Tensor& x) {
  return ops::median_over(x, std::nullopt, false, /*skips_nan=*/true);
}

ops::TensorPair median(const at::Tensor& x, int64_t dim, bool keepdim) {
  return ops::call<"median.dim", ops::TensorPair>(x, dim, keepdim);
}

ops::TensorPair nanmedian(const at::Tensor& x, int64_t dim, bool keepdim) {
  return ops::call<"nanmedian.dim", ops::TensorPair>(x, dim, keepdim);
}

at::Tensor quantile(const at::Tensor& x, double q, at::OptionalIntArrayRef dim, bool keepdim,
                    std::string_view interpolation) {
  return ops::call<"quantile">(x, q, dim, keepdim, interpolation);
}

at::Tensor quantile(const at::Tensor& x, const at::Tensor& q, at::OptionalIntArrayRef dim,
                    bool keepdim, std::string_view interpolation) {
  return ops::call<"quantile.tensor">(x, q, dim, keepdim, interpolation);
}

at::Tensor nanquantile(const at::Tensor& x, double q, at::OptionalIntArrayRef dim, bool keepdim,
                       std::string_view interpolation) {
  return ops::call<"nanquantile">(x, q, dim, keepdim, interpolation);
}

at::Tensor nanquantile(const at::Tensor& x, const at::Tensor& q, at::OptionalIntArrayRef dim,
                       bool keepdim, std::string_view interpolation) {
  return ops::call<"nanquantile.tensor">(x, q, dim, keepdim, interpolation);
}

at::Tensor sample(const at::Tensor& logits, const SampleOptions& options) {
  auto [temperatures, temperature] = ops::split(options.temperature);
  const auto [top_ks, k] = ops::split(options.top_k);
  auto [top_ps, top_p] = ops::split(options.top_p);
  auto [min_ps, min_p] = ops::split(options.min_p);
  c10::SymInt top_k = k;
  std::optional<at::Generator> generator = options.generator;
  return ops::call<"sample">(logits, options.uniform, temperatures, top_ks, top_ps, min_ps,
                             temperature, top_k, top_p, min_p, generator);
}

}  // namespace cudacourse
