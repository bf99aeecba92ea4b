// An input or output of a pipeline: a CPU tensor, or an array that no tensor can describe, such as
// one that runs backwards or is big-endian.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace cudacourse::ops {

struct HostArray {
  // Has the array's shape and dtype.
  at::Tensor model;
  // `model` itself, or else the array's bytes, with more dimensions for those of one element.
  at::Tensor stored;
  // The dimensions along which those bytes run backwards, in ascending order.
  std::vector<int64_t> flipped;

  static std::vector<HostArray> of(at::TensorList tensors);

  bool is_tensor() const { return stored.is_same(model); }
  int64_t rows() const { return model.size(0); }

  // Rows [begin, end), as a view where that can be. Those beyond either end wrap round.
  at::Tensor read(int64_t begin, int64_t end) const;
  void write(int64_t begin, const at::Tensor& values) const;

 private:
  at::Tensor stored_rows(int64_t begin, int64_t count) const;
};

// The shape of `model`, but with that many rows.
at::DimVector with_rows(const at::Tensor& model, int64_t rows);

}  // namespace cudacourse::ops
