// Joins one result of each chunk on the host, along dimension 0.
#pragma once

#include <cstdlib>
#include <memory>
#include <optional>

#include "ops/pipeline/chunks.h"

namespace cudacourse::ops {

class Joiner {
 public:
  Joiner() = default;
  explicit Joiner(const HostArray& out) : out_(out), model_(out.model) {}

  // Checks the next result, and returns the row at which it belongs.
  int64_t reserve(const Tensor& result);

  // Those rows of `out`, if there is one and it is a tensor. Else undefined.
  Tensor place(int64_t begin, int64_t rows) const;

  // For contiguous results, in their order.
  void write(int64_t begin, const Tensor& result);

  // For when every result is written.
  Tensor joined();

 private:
  void resize(size_t bytes);

  std::optional<HostArray> out_;
  Tensor model_;  // with the dtype and shape of a row
  int64_t rows_ = 0;

  // Without `out`, the rows so far. How many will follow is unknown, so this grows by realloc,
  // which moves a large block's pages without copying them.
  std::unique_ptr<void, decltype(&std::free)> bytes_{nullptr, std::free};
  size_t used_ = 0, capacity_ = 0;
};

}  // namespace cudacourse::ops
