// What the CPU and CUDA scans share.
#pragma once

#include <torch/library.h>

#include "kernels/scan/scan.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

// These check the arguments and allocate the result.
Tensor cumsum_meta(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool exclusive,
                   bool reverse, std::optional<at::ScalarType> dtype);
Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial, bool reverse);

// The linear_scan of derivatives: see DerivativeRecurrence.
Tensor chain_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                  bool reverse);

// Describes tensors that are not empty to a kernel, and holds the memory that it points to.
struct ScanProblem {
  struct Tensors {
    Tensor x;
    Tensor factor;
    Tensor out;
    Tensor initial;
    Tensor offsets;
  };

  ScanProblem(Tensors given, int64_t dim, bool exclusive, bool reverse);

  Tensors tensors;
  kernels::scan::Scan scan;
};

// Runs the scans on one device's kernels. A Device has a static `run<Op, A>(problem)`.
template <class Device>
class Scans {
 public:
  static void implement(torch::Library& m) {
    m.impl("cumsum", &cumsum);
    m.impl("linear_scan", &linear_scan<kernels::scan::Recurrence>);
    m.impl("_chain_scan", &linear_scan<kernels::scan::DerivativeRecurrence>);
  }

 private:
  static Tensor cumsum(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool exclusive,
                       bool reverse, std::optional<at::ScalarType> dtype) {
    Tensor out = cumsum_meta(x, dim, offsets, exclusive, reverse, dtype);
    if (out.numel() == 0) return out;
    const ScanProblem problem({x, {}, out, {}, or_undefined(offsets)}, dim, exclusive, reverse);
    kernels::with_accumulator(problem.scan.out_dtype, [&]<class A>() {
      Device::template run<kernels::scan::RunningSum, A>(problem);
    });
    return out;
  }

  template <template <class> class Op>
  static Tensor linear_scan(const Tensor& a, const Tensor& b, int64_t dim,
                            const OptionalTensor& initial, bool reverse) {
    Tensor out = linear_scan_meta(a, b, dim, initial, reverse);
    if (out.numel() == 0) return out;
    const ScanProblem problem({b, a, out, or_undefined(initial), {}}, dim, false, reverse);
    kernels::with_float_accumulator(problem.scan.out_dtype,
                                    [&]<class A>() { Device::template run<Op, A>(problem); });
    return out;
  }
};

}  // namespace cudacourse::ops
