// Runs the scans on a Device, which has `run<Op, A>(check, problem)`: each picks a functor for the
// engine.
#pragma once

#include "ops/common/library.h"
#include "ops/common/numeric.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {

template <class Device>
class Scans {
 public:
  static void implement(torch::Library& m) {
    m.impl("cumsum", &running<"cumsum", kernels::scan::RunningSum>);
    m.impl("cumprod", &inclusive<"cumprod", kernels::scan::RunningProduct>);
    m.impl("logcumsumexp", &logcumsumexp);
    m.impl("cummax", &extremes<"cummax", kernels::scan::RunningMax>);
    m.impl("cummin", &extremes<"cummin", kernels::scan::RunningMin>);
    m.impl("linear_scan", &linear_scan<kernels::scan::Recurrence>);
    m.impl("_chain_scan", &linear_scan<kernels::scan::DerivativeRecurrence>);
    m.impl("_scan_backward", &scan_gradient);
    m.impl("_linear_scan_backward", &linear_scan_gradients);
  }

 private:
  // Computes in the accumulator of `dtype`, and returns the outputs.
  template <template <class> class Op, bool kTakesIntegers = false>
  static std::array<Tensor, 3> run(const Check& check, ScanProblem::Tensors tensors,
                                   const ScanProblem::Settings& settings, at::ScalarType dtype) {
    if (only_checks(tensors.inputs[0])) return tensors.outs;
    if (tensors.inputs[0].numel() == 0) {
      for (const Tensor& sums : tensors.outs) {
        if (sums.defined()) sums.zero_();
      }
      return tensors.outs;
    }
    const Device device(tensors.inputs[0]);
    if (Tensor& a = tensors.inputs[1]; a.defined() && is_host_number(a))
      a = device.place(a.to(at::kDouble));
    ScanProblem problem(std::move(tensors), settings, Op<float>::kLooksAhead);
    const auto scan = [&]<class A>() { device.template run<Op, A>(check, problem); };
    if constexpr (kTakesIntegers) {
      kernels::with_accumulator(to_dtype(dtype), scan);
    } else {
      kernels::with_float_accumulator(to_dtype(dtype), scan);
    }
    return std::move(problem.tensors.outs);
  }

  template <Name kName, template <class> class Op>
  static Tensor running(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool exclusive,
                        bool reverse, OptionalDtype dtype) {
    constexpr Check check(kName.text);
    check.that(dtype != at::kBool, "dtype must be an integer or float type, but is bool");
    const auto result = dtype.value_or(sum_dtype(x));
    return run<Op, /*kTakesIntegers=*/true>(
        check, {{x}, {running_meta(check, x, dim, offsets, result)}, {}, or_undefined(offsets)},
        {dim, reverse, exclusive}, result)[0];
  }

  template <Name kName, template <class> class Op>
  static Tensor inclusive(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool reverse,
                          OptionalDtype dtype) {
    return running<kName, Op>(x, dim, offsets, /*exclusive=*/false, reverse, dtype);
  }

  static Tensor logcumsumexp(const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                             bool reverse, OptionalDtype dtype) {
    constexpr Check check("logcumsumexp");
    const auto result = dtype.value_or(float_dtype(x));
    check.dtype("dtype", result, Accepts::kFloats);
    return run<kernels::scan::RunningLogSumExp>(
        check, {{x}, {running_meta(check, x, dim, offsets, result)}, {}, or_undefined(offsets)},
        {dim, reverse}, result)[0];
  }

  template <Name kName, template <class> class Op>
  static TensorPair extremes(const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                             bool reverse) {
    constexpr Check check(kName.text);
    const Tensor values = running_meta(check, x, dim, offsets, x.scalar_type());
    const Tensor indices = empty_result(x.sym_sizes(), x.options().dtype(at::kLong));
    run<Op, /*kTakesIntegers=*/true>(check, {{x}, {values, indices}, {}, or_undefined(offsets)},
                                     {dim, reverse}, x.scalar_type());
    return {values, indices};
  }

  template <template <class> class Op>
  static Tensor linear_scan(const Tensor& a, const Tensor& b, int64_t dim,
                            const OptionalTensor& initial, const OptionalTensor& offsets,
                            bool reverse, OptionalDtype dtype) {
    const Tensor out = linear_scan_meta(a, b, dim, initial, offsets, dtype);
    return run<Op>(Check("linear_scan"),
                   {{b, a}, {out}, or_undefined(initial), or_undefined(offsets)}, {dim, reverse},
                   out.scalar_type())[0];
  }

  static Tensor scan_gradient(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                              const OptionalTensor& offsets, bool reverse, std::string_view kind) {
    constexpr Check check("_scan_backward");
    const Tensor out = scan_backward_meta(gradient, x, y, dim, offsets);
    check.that(kind == "product" || kind == "logsumexp" || kind == "extreme", "no scan is ", kind);
    const auto scan = kind == "product"     ? run<kernels::scan::ProductGradient>
                      : kind == "logsumexp" ? run<kernels::scan::LogSumExpGradient>
                                            : run<kernels::scan::ExtremeGradient>;
    return scan(check, {{gradient, x, y}, {out}, {}, or_undefined(offsets)}, {dim, !reverse},
                y.scalar_type())[0];
  }

  static TensorTriple linear_scan_gradients(const Tensor& gradient, const Tensor& a,
                                            const OptionalTensor& y, int64_t dim,
                                            const OptionalTensor& initial,
                                            const OptionalTensor& offsets, bool reverse,
                                            OptionalDtype of_b, bool of_initial) {
    const auto outs =
        linear_scan_backward_meta(gradient, a, y, dim, initial, offsets, of_b, of_initial);
    const std::array is_summed{false, outs[1].defined() && !varies_along(a, dim), of_initial};
    run<kernels::scan::RecurrenceGradient>(
        Check("_linear_scan_backward"),
        {{gradient, a, or_undefined(y)}, outs, or_undefined(initial), or_undefined(offsets)},
        {dim, !reverse, /*exclusive=*/false, is_summed}, gradient.scalar_type());
    return {or_stand_in(outs[0], gradient), or_stand_in(outs[1], gradient),
            or_stand_in(outs[2], gradient)};
  }
};

}  // namespace cudacourse::ops
