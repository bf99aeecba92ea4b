// Runs the scans on a Device, which has `run<Op, A>(check, scan)`: each picks a functor for the
// engine.
#pragma once

#include "ops/common/library.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {

template <class Device>
class Scans {
 public:
  static void implement(torch::Library& m) {
    m.impl("cumsum", &running<"cumsum", kernels::scan::RunningSum>);
    m.impl("cumprod", &inclusive<"cumprod", kernels::scan::RunningProduct>);
    m.impl("linear_scan", &linear_scan<kernels::scan::Recurrence>);
    m.impl("_chain_scan", &linear_scan<kernels::scan::DerivativeRecurrence>);
  }

 private:
  template <Name kName, template <class> class Op>
  static Tensor running(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool exclusive,
                        bool reverse, OptionalDtype dtype) {
    constexpr Check check(kName.text);
    Tensor out = running_meta(check, x, dim, offsets, dtype);
    if (only_checks(x) || out.numel() == 0) return out;
    const ScanProblem problem({x, {}, out, {}, or_undefined(offsets)}, dim, exclusive, reverse);
    kernels::with_accumulator(problem.scan.out_dtype, [&]<class A>() {
      Device(x).template run<Op, A>(check, problem.scan);
    });
    return out;
  }

  template <Name kName, template <class> class Op>
  static Tensor inclusive(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool reverse,
                          OptionalDtype dtype) {
    return running<kName, Op>(x, dim, offsets, /*exclusive=*/false, reverse, dtype);
  }

  template <template <class> class Op>
  static Tensor linear_scan(const Tensor& a, const Tensor& b, int64_t dim,
                            const OptionalTensor& initial, bool reverse) {
    Tensor out = linear_scan_meta(a, b, dim, initial);
    if (only_checks(b) || out.numel() == 0) return out;
    const ScanProblem problem({b, a, out, or_undefined(initial), {}}, dim, false, reverse);
    kernels::with_float_accumulator(problem.scan.out_dtype, [&]<class A>() {
      Device(b).template run<Op, A>(Check("linear_scan"), problem.scan);
    });
    return out;
  }
};

}  // namespace cudacourse::ops
