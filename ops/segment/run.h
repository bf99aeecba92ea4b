// Runs the operators on segments on a Device, which has `reduce<Term>(check, problem, op)`,
// `spread(check, problem, formula)` and `dot_rows(dots)`, as in kernels/segment/segment.h. Its
// `try_fused_softmax<A>(reduction, spread, is_log)` does both at once if it can, and returns
// whether it did.
#pragma once

#include <ATen/ops/arange.h>
#include <cudacourse/cudacourse.h>

#include "kernels/segment/terms.h"
#include "ops/common/autograd.h"
#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/segment/segment.h"

namespace cudacourse::ops {

template <class Device>
class Segmented {
 public:
  static void implement(torch::Library& m) {
    m.impl("segment_reduce", &segment_reduce);
    m.impl("scatter_reduce", &scatter_reduce);
    m.impl("_segment_spread", &segment_spread);
    m.impl("_scatter_products", &scatter_products);
    m.impl("_row_dots", &row_dots);
    m.impl("_segment_reduce_backward", &reduce_gradient);
  }

  // One pass finds the numbers of each segment, and another spreads them.
  static void softmax(const SegmentSoftmax& call) {
    const auto by_rows = [&](const Tensor& t) {
      return t.dim() > 0 ? t.movedim(call.dim, 0) : t.unsqueeze(0);
    };
    const Device device(call.out);
    const bool is_gradient = call.y.defined();
    const auto wide = accumulator_dtype((is_gradient ? call.y : call.out).scalar_type());
    // The kernels take one dtype, which computes in `wide`.
    auto dtype = call.x.scalar_type();
    if (accumulator_dtype(dtype) != wide || (is_gradient && dtype != call.y.scalar_type()))
      dtype = wide;
    List in{by_rows(call.x).to(dtype)};
    if (is_gradient) in.push_back(by_rows(call.y).to(dtype));
    auto shape = call.out.dim() > 0 ? call.out.sizes().vec() : std::vector<int64_t>{1};
    shape[call.check.dim(call.dim, call.out.dim())] = call.offsets.numel() + 1;
    List numbers(is_gradient ? 1 : 2);
    for (Tensor& each : numbers) each = by_rows(device.empty(shape, wide));

    // A LogSumExp's first result is not wanted.
    const List results = is_gradient ? numbers : List{Tensor(), numbers[0], numbers[1]};
    SegmentProblem first({call.offsets, in, results}, in[0].size(0));
    SegmentProblem second({call.offsets, in, {by_rows(call.out)}, numbers}, in[0].size(0));
    first.segments.has_outer = second.segments.has_outer = true;
    kernels::with_float_accumulator(to_dtype(wide), [&]<class A>() {
      if (!is_gradient) {
        const kernels::spread::Softmax<A> formula{{}, call.is_log};
        if (device.template try_fused_softmax<A>(first, second, call.is_log)) return;
        device.template reduce<Stored<A>>(call.check, first, formula.reduction());
        return device.spread(call.check, second, formula);
      }
      if (call.is_log) {
        device.template reduce<Stored<A>>(call.check, first, Summation<A>{});
      } else {
        device.template reduce<kernels::segment::Product<A>>(call.check, first, Summation<A>{});
      }
      device.spread(call.check, second, kernels::spread::SoftmaxGradient<A>{{}, call.is_log});
    });
  }

 private:
  using List = SegmentProblem::List;
  template <class A>
  using Stored = kernels::segment::Stored<A>;
  template <class A>
  using Summation = kernels::reduce::Summation<A>;

  static void reduce(const Tensor& x, const Tensor& offsets, Reduce reduce, const Tensor& order,
                     const Tensor& weights, const std::optional<at::Scalar>& empty,
                     const Tensor& out) {
    // A MinMax's first result is the least.
    const List results = reduce == Reduce::kMax ? List{Tensor(), out} : List{out};
    SegmentProblem problem({offsets, {x}, results, {}, order, weights},
                           (order.defined() ? order : x).size(0));
    problem.empty = result_of_empty(reduce, out.scalar_type(), empty);
    const auto run = [&]<class Op>(const Op& op) {
      Device(x).template reduce<Stored<typename Op::Element>>(Check("segment_reduce"), problem, op);
    };
    kernels::with_accumulator(to_dtype(x.scalar_type()), [&]<class A>() {
      using namespace kernels::reduce;
      if (reduce == Reduce::kSum) run(Summation<A>{});
      if (reduce == Reduce::kMax || reduce == Reduce::kMin) run(MinMax<A>{});
      if (reduce >= Reduce::kArgMax) run(ArgMax<A>{{}, reduce == Reduce::kArgMax ? 1 : -1});
      if constexpr (kernels::kIsFloat<A>) {
        if (reduce == Reduce::kMean) run(Mean<A>(static_cast<double>(problem.segments.entries)));
        if (reduce == Reduce::kLogSumExp) run(LogSumExp<A>{});
      }
    });
  }

  static Tensor segment_reduce(const Tensor& x, const Tensor& offsets, std::string_view name,
                               const OptionalTensor& order, const OptionalTensor& weights,
                               const std::optional<at::Scalar>& empty) {
    Tensor out = segment_reduce_meta(x, offsets, name, order, weights, empty);
    if (only_checks(x) || out.numel() == 0) return out;
    reduce(x, offsets, to_reduce(name), or_undefined(order), or_undefined(weights), empty, out);
    return out;
  }

  static Tensor scatter_reduce(const Tensor& x, const Tensor& index,
                               c10::SymInt size,  // NOLINT(*-unnecessary-value-param)
                               std::string_view name, const std::optional<at::Scalar>& empty) {
    Tensor out = empty_rows(x, size, check_scatter_reduce(x, index, size, name, empty));
    if (only_checks(x) || out.numel() == 0) return out;
    const auto [order, offsets] = cudacourse::group_by_key(index, size);
    reduce(x, offsets, to_reduce(name), order, {}, empty, out);
    return out;
  }

  static Tensor segment_spread(const Tensor& values, const Tensor& offsets, c10::SymInt size) {
    Tensor out = segment_spread_meta(values, offsets, std::move(size));
    if (only_checks(values) || out.numel() == 0) return out;
    SegmentProblem problem({offsets, {}, {out}, {values}}, out.size(0));
    problem.segments.has_outer = true;
    problem.gives_outer = false;
    kernels::with_accumulator(to_dtype(out.scalar_type()), [&]<class A>() {
      Device(out).spread(Check("_segment_spread"), problem, kernels::segment::Repeat<A>{});
    });
    return out;
  }

  // A gradient adds up what comes back to each row of x. So this makes a segment of each row, from
  // the entries that name it in `targets`. Its order then names the rows in `sources`.
  static SegmentProblem backwards(SegmentProblem::Tensors t, const Tensor& sources,
                                  const OptionalTensor& targets) {
    const int64_t size = t.out[0].size(0);
    t.order = sources;
    if (targets) {
      Tensor entries;
      std::tie(entries, t.offsets) = cudacourse::group_by_key(*targets, size);
      t.order = cudacourse::gather_rows(sources, entries);
      if (!t.given.empty()) t.owners = cudacourse::gather_rows(*targets, entries);
      if (t.weights.defined()) t.weights = cudacourse::gather_rows(t.weights, entries);
    } else {
      t.offsets = at::arange(size + 1, sources.options().dtype(at::kLong));
    }
    SegmentProblem problem(std::move(t), sources.numel());
    problem.is_gradient = true;
    return problem;
  }

  static Tensor scatter_products(const Tensor& gradient, const Tensor& sources,
                                 const OptionalTensor& targets, const OptionalTensor& weights,
                                 c10::SymInt size) {
    Tensor out = scatter_products_meta(gradient, sources, targets, weights, std::move(size));
    if (only_checks(gradient)) return out;
    if (out.numel() == 0 || gradient.numel() == 0) return out.zero_();
    const at::AutoDispatchBelowADInplaceOrView guard;
    const auto problem = backwards(
        {.in = {gradient}, .out = {out}, .weights = or_undefined(weights)}, sources, targets);
    kernels::with_float_accumulator(to_dtype(out.scalar_type()), [&]<class A>() {
      Device(out).template reduce<Stored<A>>(Check("_scatter_products"), problem, Summation<A>{});
    });
    return out;
  }

  static Tensor row_dots(const Tensor& gradient, const Tensor& sources,
                         const OptionalTensor& targets, const Tensor& x) {
    Tensor out = row_dots_meta(gradient, sources, targets, x);
    if (only_checks(x)) return out;
    if (out.numel() == 0 || gradient.numel() == 0 || x.numel() == 0) return out.zero_();
    Device(x).dot_rows(RowDotsProblem({gradient, x}, sources, or_undefined(targets), out));
    return out;
  }

  // It reduces again, for the two numbers that the gradient's formula takes of each segment: the
  // extreme and its ties, or the peak and the excess.
  static Tensor reduce_gradient(const Tensor& gradient, const Tensor& x, const Tensor& offsets,
                                const OptionalTensor& order, std::string_view name) {
    constexpr Check check("_segment_reduce_backward");
    Tensor out = segment_reduce_backward_meta(gradient, x, offsets, order, name);
    if (only_checks(x)) return out;
    if (out.numel() == 0 || gradient.numel() == 0) return out.zero_();
    const at::AutoDispatchBelowADInplaceOrView guard;
    const Device device(x);
    const Reduce reduce = to_reduce(name);
    const auto wide = accumulator_dtype(x.scalar_type());
    const Tensor one = device.empty(gradient.sizes(), wide), other = one.new_empty(one.sizes());
    List results(4);
    results[reduce == Reduce::kMin ? 0 : 1] = one;
    results[reduce == Reduce::kMax ? 3 : 2] = other;
    const int64_t entries = order.value_or(x).size(0);
    const SegmentProblem first({offsets, {x}, results, {}, or_undefined(order)}, entries);
    const auto second =
        backwards({.in = {x}, .out = {out}, .given = {gradient.to(wide).contiguous(), one, other}},
                  segment_ids(offsets, entries), order);
    kernels::with_float_accumulator(to_dtype(wide), [&]<class A>() {
      const auto run = [&]<class Formula>(const auto& op, Formula /*formula*/) {
        device.template reduce<Stored<A>>(check, first, op);
        device.template reduce<kernels::segment::SentBack<Formula>>(check, second, Summation<A>{});
      };
      if (reduce == Reduce::kLogSumExp) {
        run(kernels::reduce::LogSumExp<A>{}, kernels::spread::LogSumExpGradient<A>{});
      } else {
        run(kernels::reduce::TiedMinMax<A>{}, kernels::spread::ExtremesGradient<A>{});
      }
    });
    return out;
  }
};

}  // namespace cudacourse::ops
