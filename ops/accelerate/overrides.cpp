// Each override gives the results of an ATen operator from our kernels. It declines a call that
// torch would refuse or warn of, so that torch does, and one for which torch's meaning is not ours.
#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scalar_tensor.h>
#include <cudacourse/cudacourse.h>
#include <torch/version.h>

#include "ops/accelerate/boxed.h"
#include "ops/accelerate/gains.h"
#include "ops/common/autograd.h"
#include "ops/common/library.h"
#include "ops/common/runtime.h"
#include "ops/selection/selection.h"

namespace cudacourse::ops {
namespace {

using OptionalDim = std::optional<int64_t>;
using OptionalScalar = std::optional<at::Scalar>;
using MaybeOne = std::optional<Tensor>;
using MaybePair = std::optional<TensorPair>;

// The lines of `x` along some dimensions, or nothing if those are out of range or repeat.
std::optional<Work> along(const Tensor& x, at::IntArrayRef dims, int64_t k = 1) {
  DimSet seen;
  Work work{x, 1, true, k};
  for (int64_t d : dims) {
    if (d < 0) d += x.dim();
    if (!kernels::within(d, x.dim()) || seen[d]) return std::nullopt;
    seen.set(d);
    work.length *= x.size(d);
  }
  for (int64_t d = 1; d < x.dim(); ++d) work.is_last &= seen[d] || !seen[d - 1];
  return dims.empty() ? std::nullopt : std::optional(work);
}

Work whole(const Tensor& x, int64_t k = 1) {
  return {x, x.numel(), true, k};
}

std::optional<Work> along_or_whole(const Tensor& x, OptionalDim dim, int64_t k = 1) {
  return dim ? along(x, *dim, k) : whole(x, k);
}

bool takes(Sizes sizes, Job job, const std::optional<Work>& work) {
  return work && (sizes == Sizes::kAll || is_faster(job, *work));
}

bool is_number(const Tensor& x) {
  return x.scalar_type() != at::kBool;
}

bool is_single_or_double(const Tensor& x) {
  return x.scalar_type() == at::kFloat || x.scalar_type() == at::kDouble;
}

bool is_index(const Tensor& x) {
  return x.dim() == 1 && (x.scalar_type() == at::kLong || x.scalar_type() == at::kInt);
}

// Then torch raises or warns for its kernels that do not repeat.
bool wants_repeatable_gpu(const Tensor& x) {
  return x.is_cuda() && at::globalContext().deterministicAlgorithms();
}

bool can_wait(const Tensor& x) {
  return !is_capturing(x.device());
}

MaybePair topk(Sizes sizes, const Tensor& x, int64_t k, int64_t dim, bool largest,
               bool /*sorted*/) {
  if (k < 1 || !is_number(x) || !takes(sizes, Job::kTopk, along(x, dim, k)) || k > x.size(dim))
    return {};
  return cudacourse::topk(x, k, dim, largest);
}

MaybePair kthvalue(Sizes sizes, const Tensor& x, int64_t k, int64_t dim, bool keepdim) {
  if (k < 1 || !is_number(x) || wants_repeatable_gpu(x) ||
      !takes(sizes, Job::kKthvalue, along(x, dim)) || k > x.size(dim))
    return {};
  return cudacourse::kthvalue(x, k, dim, keepdim);
}

template <bool kSkipsNan>
MaybeOne median(Sizes sizes, const Tensor& x) {
  if (!is_number(x) || !takes(sizes, Job::kMedian, whole(x))) return {};
  return kSkipsNan ? cudacourse::nanmedian(x) : cudacourse::median(x);
}

template <bool kSkipsNan>
MaybePair median_along(Sizes sizes, const Tensor& x, int64_t dim, bool keepdim) {
  if (!is_number(x) || wants_repeatable_gpu(x) || !takes(sizes, Job::kKthvalue, along(x, dim)))
    return {};
  return kSkipsNan ? cudacourse::nanmedian(x, dim, keepdim) : cudacourse::median(x, dim, keepdim);
}

// Before 2.14, torch works out a quantile's ranks in the input's dtype, and refuses long lines.
constexpr bool kRoundsRanks = TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14;

// Our kernels only find the two elements that each result lies between. Torch's operators then take
// and blend them, which gives torch's rounding, infinities, strides and derivatives.
template <bool kSkipsNan>
Tensor blend_ranks(const Tensor& x, const Tensor& q, OptionalDim dim, bool keepdim,
                   std::string_view interpolation) {
  const Tensor lines = dim ? x.movedim(*dim, -1) : x.flatten();
  const auto [values, gaps, lower, upper, weights] = [&] {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return quantile_forward(lines, q.view(-1), -1, interpolation, kSkipsNan,
                            /*single_ranks=*/kRoundsRanks && x.scalar_type() == at::kFloat);
  }();
  const auto take = [&](const Tensor& index) { return lines.gather(-1, index.movedim(0, -1)); };
  Tensor out = take(lower);
  if (interpolation == "linear" || interpolation == "midpoint")
    out.lerp_(take(upper), weights.movedim(0, -1).to(x.scalar_type()));

  at::DimVector shape(x.sizes());
  if (dim) {
    const int64_t d = at::maybe_wrap_dim(*dim, x.dim());
    shape[d] = 1;
    if (!keepdim) shape.erase(shape.begin() + d);
  } else {
    shape.assign(keepdim ? x.dim() : 0, 1);
  }
  if (q.dim() > 0) shape.push_back(q.numel());
  out = at::_unsafe_view(out, shape);
  return q.dim() == 0 ? out : out.unsqueeze_(0).transpose_(0, -1).squeeze_(-1);
}

bool takes_quantile(Sizes sizes, const Tensor& x, int64_t levels, OptionalDim dim,
                    std::string_view interpolation) {
  constexpr int64_t kTorchsLongest = kRoundsRanks ? 1 << 24 : INT64_MAX;
  constexpr std::array<std::string_view, 5> kNames{"linear", "lower", "higher", "midpoint",
                                                   "nearest"};
  const std::optional<Work> work = along_or_whole(x, dim, levels);
  return is_single_or_double(x) && work && work->length <= kTorchsLongest &&
         std::ranges::count(kNames, interpolation) > 0 && takes(sizes, Job::kQuantile, work);
}

template <bool kSkipsNan>
MaybeOne quantile(Sizes sizes, const Tensor& x, double q, OptionalDim dim, bool keepdim,
                  std::string_view interpolation) {
  if (!(0 <= q && q <= 1 && takes_quantile(sizes, x, 1, dim, interpolation))) return {};
  return blend_ranks<kSkipsNan>(x, at::scalar_tensor(q, x.options()), dim, keepdim, interpolation);
}

template <bool kSkipsNan>
MaybeOne quantiles(Sizes sizes, const Tensor& x, const Tensor& q, OptionalDim dim, bool keepdim,
                   std::string_view interpolation) {
  if (q.dim() > 1 || q.dtype() != x.dtype() || has_derivative(q) ||
      !takes_quantile(sizes, x, q.numel(), dim, interpolation) ||
      (q.is_cpu() && !q.ge(0).logical_and_(q.le(1)).all().item<bool>()))
    return {};
  return blend_ranks<kSkipsNan>(x, q, dim, keepdim, interpolation);
}

// Torch converts to `dtype` first, and we do not. That is the same where nothing is lost.
template <bool kMultiplies>
MaybeOne running(Sizes sizes, const Tensor& x, int64_t dim, OptionalDtype dtype) {
  const bool is_lossless =
      !dtype || (x.is_floating_point()
                     ? *dtype == x.scalar_type() || *dtype == at::kDouble ||
                           (*dtype == at::kFloat && x.element_size() == 2)
                     : *dtype == at::kLong || (*dtype == at::kInt && x.element_size() <= 4));
  if (!is_lossless || !takes(sizes, Job::kScan, along(x, dim))) return {};
  return kMultiplies
             ? cudacourse::cumprod(x, dim, {}, /*reverse=*/false, dtype)
             : cudacourse::cumsum(x, dim, {}, /*exclusive=*/false, /*reverse=*/false, dtype);
}

template <bool kIsMin>
MaybePair running_extreme(Sizes sizes, const Tensor& x, int64_t dim) {
  if (!takes(sizes, Job::kCummax, along(x, dim))) return {};
  return kIsMin ? cudacourse::cummin(x, dim) : cudacourse::cummax(x, dim);
}

MaybeOne logcumsumexp(Sizes sizes, const Tensor& x, int64_t dim) {
  if (!x.is_floating_point() || !takes(sizes, Job::kScan, along(x, dim))) return {};
  return cudacourse::logcumsumexp(x, dim);
}

MaybeOne logsumexp(Sizes sizes, const Tensor& x, const at::DimVector& dims, bool keepdim) {
  if (!x.is_floating_point() || !takes(sizes, Job::kLogsumexp, along(x, dims))) return {};
  return cudacourse::logsumexp(x, dims, keepdim);
}

MaybePair var_mean(Sizes sizes, const Tensor& x, const at::DimVector& dims,
                   const OptionalScalar& given, bool keepdim) {
  const at::Scalar correction = given.value_or(1);
  const std::optional<Work> work = dims.empty() ? whole(x) : along(x, dims);
  if (!x.is_floating_point() || correction.isComplex() || !work ||
      !(correction.toDouble() < static_cast<double>(work->length)) ||
      !takes(sizes, Job::kVarMean, work))
    return {};
  return cudacourse::var_mean(x, dims, correction, keepdim);
}

template <bool kIsMin>
MaybeOne arg_extreme(Sizes sizes, const Tensor& x, OptionalDim dim, bool keepdim) {
  if (!is_number(x) || !takes(sizes, Job::kArgmax, along_or_whole(x, dim))) return {};
  return kIsMin ? cudacourse::argmin(x, dim, keepdim) : cudacourse::argmax(x, dim, keepdim);
}

// Like torch's, it waits for the greatest label.
MaybeOne bincount(Sizes sizes, const Tensor& x, const OptionalTensor& weights, int64_t fewest) {
  if (x.dim() != 1 || !at::isIntegralType(x.scalar_type(), /*includeBool=*/false) || fewest < 0 ||
      (weights && (weights->sizes() != x.sizes() || wants_repeatable_gpu(x))) ||
      !takes(sizes, Job::kBincount, whole(x, fewest)) || !can_wait(x))
    return {};
  const auto [least, greatest] = cudacourse::aminmax(x);
  const int64_t last = greatest.item<int64_t>();
  if (least.item<int64_t>() < 0 || last > std::numeric_limits<int32_t>::max()) return {};
  const bool widens = weights && weights->scalar_type() != at::kFloat;
  return cudacourse::bincount(x, std::max(last + 1, fewest),
                              widens ? weights->to(at::kDouble) : weights);
}

MaybeOne histc(Sizes sizes, const Tensor& x, int64_t bins, const at::Scalar& min,
               const at::Scalar& max) {
  constexpr int64_t kMostBins = 1 << 20;
  if (!is_single_or_double(x) || bins < 1 || bins > kMostBins || min.isComplex() ||
      max.isComplex() || wants_repeatable_gpu(x) || !takes(sizes, Job::kHistc, whole(x, bins)))
    return {};
  double low = min.toDouble(), high = max.toDouble();
  if (low == high) {
    if (!can_wait(x)) return {};
    const auto [least, greatest] = cudacourse::aminmax(x);
    low = least.item<double>();
    high = greatest.item<double>();
  }
  const bool is_single = x.scalar_type() == at::kFloat;
  const double most =
      (is_single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max()) /
      (4.0 * kMostBins);
  if (!(-most < low && high < most)) return {};
  if (is_single) low = static_cast<float>(low), high = static_cast<float>(high);
  if (low >= high) return {};
  return call<"_histc_as_torch">(x, bins, low, high).to(x.scalar_type());
}

MaybeOne nonzero(Sizes sizes, const Tensor& x) {
  if (!takes(sizes, Job::kNonzero, whole(x)) || !can_wait(x)) return {};
  Tensor out = cudacourse::nonzero(x);
  return x.is_cuda() && out.numel() == 0 ? out.as_strided_(out.sizes(), {1, 1}) : out;
}

MaybeOne masked_select(Sizes sizes, const Tensor& x, const Tensor& mask) {
  if (is_number(mask) || !at::is_expandable_to(mask.sizes(), x.sizes()) ||
      !takes(sizes, Job::kMaskedSelect, whole(x)) || !can_wait(x))
    return {};
  return cudacourse::masked_select(x, mask);
}

MaybeOne segment_reduce(Sizes sizes, const Tensor& x, std::string_view reduce,
                        const OptionalTensor& lengths, const OptionalTensor& indices,
                        const OptionalTensor& offsets, int64_t axis, bool unsafe,
                        const OptionalScalar& initial) {
  const bool adds = reduce == "sum" || reduce == "mean";
  const OptionalTensor& cuts = offsets ? offsets : lengths;
  if (!(adds || reduce == "max" || reduce == "min") || !x.is_floating_point() || axis != 0 ||
      indices || !cuts || !is_index(*cuts) ||
      (initial && (initial->isComplex() || (reduce == "mean" && !initial->equal(0)))) ||
      !takes(sizes, Job::kSegmentReduce, along(x, 0, cuts->numel())))
    return {};
  const bool checks = !offsets && !unsafe;
  if (checks && !can_wait(x)) return {};
  const Tensor starts =
      offsets ? *offsets : at::constant_pad_nd(cudacourse::cumsum(*cuts, 0), {1, 0});
  if (checks &&
      (cudacourse::amin(*cuts).item<int64_t>() < 0 || starts[-1].item<int64_t>() != x.size(0)))
    return {};
  const OptionalScalar empty = reduce == "mean" && !initial ? OptionalScalar(NAN) : std::nullopt;
  Tensor out = cudacourse::segment_reduce(x, starts,
                                          adds              ? reduce
                                          : reduce == "max" ? "amax"
                                                            : "amin",
                                          {}, {}, empty);
  if (!initial || (adds && initial->equal(0))) return out;
  return adds              ? out.add_(*initial)
         : reduce == "max" ? out.clamp_min_(*initial)
                           : out.clamp_max_(*initial);
}

// Only where torch's sorts its index to be repeatable: its atomics are often faster than that.
template <bool kInPlace>
MaybeOne index_add(Sizes sizes, const Tensor& x, int64_t dim, const Tensor& index,
                   const Tensor& source, const at::Scalar& alpha) {
  if (!at::globalContext().deterministicAlgorithms() || !along(x, dim) || !x.is_floating_point() ||
      !x.is_contiguous() || !is_index(index) || source.dtype() != x.dtype() ||
      source.dim() != x.dim() || alpha.isComplex() || alpha.isBoolean() || x.is_alias_of(source) ||
      x.is_alias_of(index))
    return {};
  const int64_t size = x.size(dim);
  at::DimVector shape(x.sizes());
  shape[at::maybe_wrap_dim(dim, x.dim())] = index.numel();
  if (source.sizes() != shape || size > std::numeric_limits<int32_t>::max() ||
      !takes(sizes, Job::kIndexAdd, along(source, dim, size)))
    return {};
  // Ours would skip an index that is out of range. On CUDA, torch counts a negative one from the
  // end.
  const auto [least, greatest] = cudacourse::aminmax(index);
  const Tensor is_inside = least.ge(x.is_cuda() ? -size : 0).logical_and_(greatest.lt(size));
  if (x.is_cpu() && !is_inside.item<bool>()) return {};
  at::_assert_async(is_inside, "index_add: an index is out of range");
  const Tensor sums =
      cudacourse::scatter_reduce(source.transpose(0, dim), index.remainder(size), size, "sum")
          .transpose(0, dim);
  return kInPlace ? x.add_(sums, alpha) : x.add(sums, alpha);
}

constexpr std::array kOverrides = std::to_array<Override>({
    {"topk", "", boxed<topk>},
    {"kthvalue", "", boxed<kthvalue>},
    {"median", "", boxed<median<false>>},
    {"nanmedian", "", boxed<median<true>>},
    {"median", "dim", boxed<median_along<false>>},
    {"nanmedian", "dim", boxed<median_along<true>>},
    {"quantile", "", boxed<quantiles<false>>, /*is_composite=*/true},
    {"nanquantile", "", boxed<quantiles<true>>, /*is_composite=*/true},
    {"quantile", "scalar", boxed<quantile<false>>, /*is_composite=*/true},
    {"nanquantile", "scalar", boxed<quantile<true>>, /*is_composite=*/true},
    {"cumsum", "", boxed<running<false>>},
    {"cumprod", "", boxed<running<true>>},
    {"cummax", "", boxed<running_extreme<false>>},
    {"cummin", "", boxed<running_extreme<true>>},
    {"logcumsumexp", "", boxed<logcumsumexp>},
    {"logsumexp", "", boxed<logsumexp>},
    {"var_mean", "correction", boxed<var_mean>},
    {"argmax", "", boxed<arg_extreme<false>>},
    {"argmin", "", boxed<arg_extreme<true>>},
    {"bincount", "", boxed<bincount>},
    {"histc", "", boxed<histc>},
    {"nonzero", "", boxed<nonzero>},
    {"masked_select", "", boxed<masked_select>},
    {"segment_reduce", "", boxed<segment_reduce>},
    {"index_add", "", boxed<index_add<false>>},
    {"index_add_", "", boxed<index_add<true>>},
});

}  // namespace

std::span<const Override> overrides() {
  return kOverrides;
}

}  // namespace cudacourse::ops
