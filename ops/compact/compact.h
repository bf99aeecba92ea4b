// Compaction's checks and private operators. Each meta function checks its arguments and allocates
// the results.
#pragma once

#include <tuple>
#include <vector>

#include "ops/common/checks.h"

namespace cudacourse::ops {

// The adjoint of masked_select: the 1-D `values` where `mask` is true, and zero elsewhere.
Tensor masked_spread(const Tensor& values, const Tensor& mask);

// Checks the arguments and returns the shape that they broadcast to.
c10::SymDimVector masked_select_shape(const Tensor& x, const Tensor& mask);

void check_nonzero(const Tensor& x);

// The limits of group_by_key, for 1-D `keys`. `argument` is the caller's name for `num_keys`.
void check_grouping(const Check& check, const Tensor& keys, const char* argument,
                    const c10::SymInt& num_keys);

// What nonzero returns. Each column is contiguous, as in torch.
Tensor empty_coordinates(const Tensor& x, int64_t count);

using Compacted = std::tuple<std::vector<Tensor>, Tensor, Tensor>;  // rows, index and count
using Grouped = std::tuple<Tensor, Tensor>;                         // order and offsets

Tensor masked_spread_meta(const Tensor& values, const Tensor& mask);
Compacted compact_meta(at::TensorList xs, const Tensor& mask, std::optional<c10::SymInt> capacity);
Tensor uncompact_meta(const Tensor& rows, const Tensor& index, c10::SymInt size);
Tensor gather_rows_meta(const Tensor& x, const Tensor& index);
Grouped group_by_key_meta(const Tensor& keys, c10::SymInt num_keys);

}  // namespace cudacourse::ops
