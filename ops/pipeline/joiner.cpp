#include "ops/pipeline/joiner.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>

namespace cudacourse::ops {

int64_t Joiner::reserve(const Tensor& result) {
  kPipeline.that(result.dim() > 0,
                 "fn must return rows to join, but returned a 0-dim tensor. Pass reduce, or give "
                 "it a dimension");
  if (!model_.defined()) model_ = at::empty(with_rows(result, 0), result.dtype());
  kPipeline.that(
      result.dtype() == model_.dtype() && result.sizes().slice(1) == model_.sizes().slice(1),
      "fn must return rows like those of ", out_ ? "out" : "its first result", ", ",
      dtype_name(model_.scalar_type()), " of shape ", model_.sizes().slice(1), ", but returned ",
      dtype_name(result.scalar_type()), " rows of shape ", result.sizes().slice(1));
  const int64_t end = rows_ + result.size(0);
  kPipeline.that(!out_ || end <= model_.size(0),
                 "out must have a row for each that fn returns, at least ", end, ", but has ",
                 model_.size(0));
  return std::exchange(rows_, end);
}

Tensor Joiner::place(int64_t begin, int64_t rows) const {
  return out_ && out_->is_tensor() ? model_.narrow(0, begin, rows) : Tensor();
}

void Joiner::resize(size_t bytes) {
  void* old = bytes_.release();
  void* moved = std::realloc(old, bytes);  // NOLINT(*-no-malloc)
  bytes_.reset(moved != nullptr ? moved : old);
  kPipeline.that(moved != nullptr, "the joined results need ", bytes,
                 " bytes of host memory, which has run out. Pass a memory map as out");
  capacity_ = bytes;
}

void Joiner::write(int64_t begin, const Tensor& result) {
  if (out_) return out_->write(begin, result);
  if (result.numel() == 0) return;
  const size_t start = std::exchange(used_, used_ + result.nbytes());
  if (used_ > capacity_) resize(used_ + capacity_ / 4);
  at::from_blob(static_cast<char*>(bytes_.get()) + start, result.sizes(), result.dtype())
      .copy_(result);  // on all of torch's threads
}

Tensor Joiner::joined() {
  if (out_) {
    kPipeline.that(rows_ == model_.size(0), "out must have a row for each that fn returns, ", rows_,
                   ", but has ", model_.size(0));
    return out_->is_tensor() ? model_ : out_->stored;
  }
  if (used_ == 0) return model_.new_empty(with_rows(model_, rows_));
  resize(used_);
  void* data = bytes_.release();
  const c10::Storage storage({}, used_, {data, data, std::free, at::kCPU}, c10::GetCPUAllocator(),
                             /*resizable=*/true);
  return model_.set_(storage, 0, with_rows(model_, rows_));
}

}  // namespace cudacourse::ops
