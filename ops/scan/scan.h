// What the files of the scans share.
#pragma once

#include "kernels/scan/scan.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

// These check the arguments and allocate the result. The first is for any running total.
Tensor running_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    OptionalDtype dtype);
Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial);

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

}  // namespace cudacourse::ops
