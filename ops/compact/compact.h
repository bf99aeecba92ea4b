// Compaction's checks and private operators. Each meta function checks its arguments and allocates
// the results.
#pragma once

#include <tuple>
#include <vector>

#include "ops/common/checks.h"

namespace cudacourse::ops {

// The adjoint of masked_select: the 1-D `values` where `mask` is true, and zero elsewhere.
Tensor masked_spread(const Tensor& values, const Tensor& mask);

// The adjoint of uncompact, for an index that repeats no row: the `rows` at `index`, and zeros
// where that is out of range.
Tensor take_rows(const Tensor& rows, const Tensor& index);

// Checks the arguments and returns the shape that they broadcast to.
c10::SymDimVector masked_select_shape(const Tensor& x, const Tensor& mask);

void check_nonzero(const Tensor& x);

// What nonzero returns. Each column is contiguous, as in torch.
Tensor empty_coordinates(const Tensor& x, int64_t count);

using Compacted = std::tuple<std::vector<Tensor>, Tensor, Tensor>;  // rows, index and count
using Grouped = std::tuple<Tensor, Tensor>;                         // order and offsets

Tensor masked_spread_meta(const Tensor& values, const Tensor& mask);
Compacted compact_meta(at::TensorList xs, const Tensor& mask, std::optional<c10::SymInt> capacity);
Tensor uncompact_meta(const Tensor& rows, const Tensor& index, c10::SymInt size);
Tensor take_rows_meta(const Tensor& rows, const Tensor& index);
Grouped group_by_key_meta(const Tensor& keys, c10::SymInt num_keys);

}  // namespace cudacourse::ops
