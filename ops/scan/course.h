// The way that a scan runs, with the steps from which derivatives of any order are composed.
#pragma once

#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>
#include <cudacourse/cudacourse.h>

#include "ops/scan/scan.h"

namespace cudacourse::ops {

struct Course {
  int64_t dim;  // negative, so that it suits tensors that broadcast too
  Tensor offsets;
  bool reverse;

  Course back() const { return {dim, offsets, !reverse}; }

  Tensor scan(const Tensor& a, const Tensor& b, const Tensor& initial = {}) const {
    return chain_scan(a, b, dim, if_defined(initial), if_defined(offsets), reverse, std::nullopt);
  }

  // What each position gets back from the later ones through factors `a`, with its own gradient.
  Tensor scan_back(const Tensor& a, const Tensor& gradient) const {
    return back().scan(varies_along(a, dim) ? back().delayed(a) : a, gradient);
  }

  // `count` steps of `x`, after the first `skipped`.
  Tensor steps(const Tensor& x, int64_t skipped, const c10::SymInt& count) const {
    return x.narrow_symint(dim, reverse ? x.sym_size(dim) - skipped - count : skipped, count);
  }

  Tensor joined(const Tensor& earlier, const Tensor& later) const {
    return reverse ? at::cat({later, earlier}, dim) : at::cat({earlier, later}, dim);
  }

  // `initial` or 0, as one step of `x`.
  Tensor as_step(const Tensor& initial, const Tensor& x) const {
    if (!initial.defined()) return x.new_zeros_symint(shape_of_lines(x, dim, /*keepdim=*/true));
    return x.dim() == 0 ? initial : initial.expand_symint(shape_of_lines(x, dim)).unsqueeze(dim);
  }

  // `x`, but `first` where one of the offsets starts a segment.
  Tensor at_cuts(const Tensor& first, const Tensor& x) const {
    if (!offsets.defined()) return x;
    // One more bin, for a line that is empty.
    const c10::SymInt length = x.sym_size(dim);
    Tensor cuts =
        cudacourse::bincount(offsets, length + 1).narrow_symint(0, reverse ? 1 : 0, length).gt(0);
    while (cuts.dim() < -dim) cuts = cuts.unsqueeze(-1);
    return at::where(cuts, first, x);
  }

  // At each step, what `x` was one step before: at the first of a segment, `initial` or 0.
  Tensor delayed(const Tensor& x, const Tensor& initial = {}) const {
    Tensor first = as_step(initial, x);
    if (x.dim() == 0) return first;
    return at_cuts(first, steps(joined(first, x), 0, x.sym_size(dim)));
  }
};

}  // namespace cudacourse::ops
