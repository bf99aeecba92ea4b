// Joins one result of each chunk on the host, along dimension 0.
#pragma once

#include <vector>

#include "ops/pipeline/chunks.h"

namespace cudacourse::ops {

class Joiner {
 public:
  Joiner() = default;
  explicit Joiner(const Tensor& out) : pieces_{out}, given_(true) {}

  // Returns the place for the next result. `expected` guesses the rows to come, its own included.
  Tensor reserve(const Tensor& result, int64_t expected);

  // For when every place is filled.
  Tensor joined();

 private:
  void close_piece();

  // Only the last has room left. With a right guess, it is the only one, and is never copied.
  std::vector<Tensor> pieces_;
  int64_t used_ = 0;
  bool given_ = false;
};

}  // namespace cudacourse::ops
