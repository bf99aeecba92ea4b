// What the files of the scans share.
#pragma once

#include "kernels/scan/scan.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

// The linear_scan of derivatives: see DerivativeRecurrence.
Tensor chain_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                  const OptionalTensor& offsets, bool reverse, OptionalDtype dtype);

// In these two, `dim` counts from the end, and the other arguments are those of the scan that gave
// `y`.
//
// The gradient of `x`, where `kind` is "product", "logsumexp" or "extreme".
Tensor scan_backward(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                     const OptionalTensor& offsets, bool reverse, std::string_view kind);

// The gradients of b, a and initial, or stand-ins. That of `a` is wanted if there is a `y`. They
// have the shape of `gradient`, but are added up along `dim` for `initial`, and for an `a` that
// does not vary along it. Such a sum is never of a half type.
TensorTriple linear_scan_backward(const Tensor& gradient, const Tensor& a, const OptionalTensor& y,
                                  int64_t dim, const OptionalTensor& initial,
                                  const OptionalTensor& offsets, bool reverse, OptionalDtype of_b,
                                  bool of_initial);

// These check the arguments and allocate the results. The first is for any scan of one tensor.
Tensor running_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    at::ScalarType dtype);
Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial, const OptionalTensor& offsets,
                        OptionalDtype dtype);
Tensor scan_backward_meta(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                          const OptionalTensor& offsets);
std::array<Tensor, 3> linear_scan_backward_meta(const Tensor& gradient, const Tensor& a,
                                                const OptionalTensor& y, int64_t dim,
                                                const OptionalTensor& initial,
                                                const OptionalTensor& offsets, OptionalDtype of_b,
                                                bool of_initial);

// Whether a tensor that broadcasts to the lines changes along `dim`, which counts from the end.
inline bool varies_along(const Tensor& x, int64_t dim) {
  return x.dim() >= -dim && !is_one(x.sym_size(dim));
}

// The shape of `x` without `dim`, or with a 1 there.
c10::SymDimVector shape_of_lines(const Tensor& x, int64_t dim, bool keepdim = false);

// Describes tensors that are not empty to a kernel, and holds the memory that it points to. Any but
// the first input may be undefined.
struct ScanProblem {
  struct Tensors {
    std::array<Tensor, 3> inputs;
    std::array<Tensor, 3> outs;  // contiguous
    Tensor initial;
    Tensor offsets;
  };
  struct Settings {
    int64_t dim = 0;
    bool reverse = false;
    bool exclusive = false;
    std::array<bool, 3> is_summed{};
  };

  ScanProblem(Tensors given, const Settings& settings, bool looks_ahead);

  Tensors tensors;
  kernels::scan::Scan scan;
};

}  // namespace cudacourse::ops
