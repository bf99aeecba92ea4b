// What the files of the spreads share. Those are softmax, and the first-order gradients of the
// reductions.
#pragma once

#include "kernels/spread/spread.h"
#include "ops/reduce/reduce.h"

namespace cudacourse::ops {

// Each gives the gradient of `x`, which was reduced over just `dims`. The other tensors have a
// number for each line, and broadcast to `x`. They are those of the formulas in
// kernels/spread/formulas.h.
Tensor extremes_backward(const Tensor& x, const Tensor& gradient, const Tensor& extreme,
                         const Tensor& ties, const OptionalTensor& other_gradient,
                         const OptionalTensor& other_extreme, const OptionalTensor& other_ties,
                         at::IntArrayRef dims);
Tensor var_mean_backward(const Tensor& x, const Tensor& of_var, const Tensor& mean,
                         const OptionalTensor& of_mean, at::IntArrayRef dims, c10::SymInt count,
                         const at::Scalar& correction);
Tensor logsumexp_backward(const Tensor& x, const Tensor& gradient, const Tensor& peak,
                          const Tensor& excess, at::IntArrayRef dims);

// Here the other tensors are as token_stats_forward has them.
Tensor token_stats_backward(const Tensor& logits, const Tensor& targets, const Tensor& statistics,
                            const OptionalTensor& of_logprob, const OptionalTensor& of_entropy);

// From the result `y`, for an input of that dtype.
Tensor softmax_backward(const Tensor& gradient, const Tensor& y, int64_t dim,
                        const OptionalTensor& offsets, bool is_log, at::ScalarType dtype);

// These check the arguments and allocate the result.
Tensor softmax_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    OptionalDtype dtype);
Tensor softmax_backward_meta(const Tensor& gradient, const Tensor& y, int64_t dim,
                             const OptionalTensor& offsets, at::ScalarType dtype);
Tensor spread_meta(const Check& check, const Tensor& x, at::TensorList given);

// Describes tensors that are not empty to a kernel, and holds the memory that it points to.
struct SpreadProblem {
  struct Tensors {
    std::array<Tensor, 2> inputs;  // the second may be undefined
    Tensor out;                    // dense
    std::vector<Tensor> given;     // with none, the kernel reduces
  };

  SpreadProblem(Tensors described, DimSet dims);

  Tensors tensors;
  kernels::spread::Spread spread;
};

}  // namespace cudacourse::ops
