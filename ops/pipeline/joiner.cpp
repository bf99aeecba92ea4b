#include "ops/pipeline/joiner.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

namespace cudacourse::ops {

Tensor Joiner::reserve(const Tensor& result, int64_t expected) {
  kPipeline.that(result.dim() > 0,
                 "fn must return rows to join, but returned a 0-dim tensor. Pass reduce, or give "
                 "it a dimension");
  const int64_t rows = result.size(0);
  if (!pieces_.empty()) {
    const Tensor& model = pieces_.front();
    kPipeline.that(
        result.dtype() == model.dtype() && result.sizes().slice(1) == model.sizes().slice(1),
        "fn must return rows like those of ", given_ ? "out" : "its first result", ", ",
        dtype_name(model.scalar_type()), " of shape ", model.sizes().slice(1), ", but returned ",
        dtype_name(result.scalar_type()), " rows of shape ", result.sizes().slice(1));
  }
  if (pieces_.empty() || used_ + rows > pieces_.back().size(0)) {
    kPipeline.that(!given_, "out must have a row for each that fn returns, at least ", used_ + rows,
                   ", but has ", given_ ? pieces_.back().size(0) : 0);
    close_piece();
    at::DimVector shape(result.sizes());
    shape[0] = std::max(rows, expected);
    pieces_.push_back(at::empty(shape, result.dtype()));
  }
  used_ += rows;
  return pieces_.back().slice(0, used_ - rows, used_);
}

void Joiner::close_piece() {
  if (!pieces_.empty()) pieces_.back() = pieces_.back().narrow(0, 0, std::exchange(used_, 0));
}

Tensor Joiner::joined() {
  if (pieces_.size() == 1 && used_ == pieces_[0].size(0)) return pieces_[0];
  kPipeline.that(!given_, "out must have a row for each that fn returns, ", used_, ", but has ",
                 pieces_[0].size(0));
  close_piece();
  return at::cat(pieces_);
}

}  // namespace cudacourse::ops
