// Runs the reductions on one device's kernels: each picks a functor for the engine.
//
// Its Device has `tile_length<Op>(pass)` and `run(pass, op)`, as in kernels/reduce/reduce.h, and
// the functor `Moments<A>` for variances.
#pragma once

#include <cmath>
#include <limits>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/reduce/passes.h"

namespace cudacourse::ops {

template <class Device>
class Reductions {
 public:
  static void implement(torch::Library& m) {
    m.impl("sum", &sum);
    m.impl("mean", &mean);
    m.impl("amin", &extreme<End::kMin>);
    m.impl("amax", &extreme<End::kMax>);
    m.impl("aminmax", &aminmax);
    m.impl("argmin", &arg_extreme<End::kMin>);
    m.impl("argmax", &arg_extreme<End::kMax>);
    m.impl("var_mean", &var_mean);
    m.impl("logsumexp", &logsumexp);
    m.impl("dot", &dot);
  }

 private:
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

  template <class Op>
  static void run(const Op& op, const Reduction& job) {
    if (only_checks(job.inputs[0])) return;
    const Device device(job.inputs[0]);
    reduce_in_passes(
        job, {[](const ReducePass& pass) { return Device::template tile_length<Op>(pass); },
              [&](const ReducePass& pass) { device.run(pass, op); }, sizeof(typename Op::Value),
              Device::scratch});
  }

  static DType dtype_of(const Tensor& tensor) { return to_dtype(tensor.scalar_type()); }

  // A symbolic count is never used, since nothing runs then.
  static double count(const Tensor& x, const Reduced& out) {
    return static_cast<double>(count_reduced(x.sym_sizes(), out.dims).maybe_as_int().value_or(0));
  }

  static Tensor sum(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                    OptionalDtype dtype) {
    const Reduced out = sum_meta(x, dim, keepdim, dtype);
    const auto add = [&]<class A>() { run(kernels::reduce::Summation<A>{}, {{x}, out}); };
    if (out.first.scalar_type() == at::kBool) {
      add.template operator()<bool>();
    } else {
      kernels::with_accumulator(dtype_of(out.first), add);
    }
    return out.first;
  }

  static Tensor mean(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                     OptionalDtype dtype) {
    const Reduced out = mean_meta(x, dim, keepdim, dtype);
    kernels::with_float_accumulator(dtype_of(out.first), [&]<class A>() {
      run(kernels::reduce::Mean<A>(count(x, out)), {{x}, out, kNan});
    });
    return out.first;
  }

  static void find_ends(const Tensor& x, const Reduced& out) {
    kernels::with_accumulator(dtype_of(x),
                              [&]<class A>() { run(kernels::reduce::MinMax<A>{}, {{x}, out}); });
  }

  template <End kEnd>
  static Tensor extreme(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    const Reduced out = extreme_meta(extreme_check(kEnd), x, dim, keepdim);
    find_ends(x, kEnd == End::kMin ? out : Reduced{{}, out.first, out.dims});
    return out.first;
  }

  static TensorPair aminmax(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
    const Reduced out = aminmax_meta(x, dim, keepdim);
    find_ends(x, out);
    return {out.first, out.second};
  }

  template <End kEnd>
  static Tensor arg_extreme(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
    const Reduced out = arg_extreme_meta(arg_extreme_check(kEnd), x, dim, keepdim);
    kernels::with_accumulator(dtype_of(x), [&]<class A>() {
      run(kernels::reduce::ArgMax<A>{{}, kEnd == End::kMax ? 1 : -1},
          {{x}, out, 0, /*indexed=*/true});
    });
    return out.first;
  }

  static TensorPair var_mean(const Tensor& x, at::OptionalIntArrayRef dim,
                             const at::Scalar& correction, bool keepdim) {
    const Reduced out = var_mean_meta(x, dim, correction, keepdim);
    kernels::with_float_accumulator(dtype_of(x), [&]<class A>() {
      using Moments = typename Device::template Moments<A>;
      run(Moments(count(x, out), count(x, out) - to_number(correction).real), {{x}, out, kNan});
    });
    return {out.first, out.second};
  }

  static Tensor logsumexp(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                          OptionalDtype dtype) {
    const Reduced out = logsumexp_meta(x, dim, keepdim, dtype);
    kernels::with_float_accumulator(dtype_of(out.first), [&]<class A>() {
      run(kernels::reduce::LogSumExp<A>{}, {{x}, out, -std::numeric_limits<double>::infinity()});
    });
    return out.first;
  }

  static Tensor dot(const Tensor& a, const Tensor& b, int64_t dim) {
    const Reduced out = dot_meta(a, b, dim);
    kernels::with_float_accumulator(
        dtype_of(a), [&]<class A>() { run(kernels::reduce::DotProduct<A>{}, {{a, b}, out}); });
    return out.first;
  }
};

}  // namespace cudacourse::ops
