// Compaction: argument checks and result shapes.
#include <ATen/ops/empty_strided.h>

#include "ops/compact/views.h"

namespace cudacourse::ops {
namespace {

void check_vector(const Check& check, const char* argument, const Tensor& tensor) {
  check.that(tensor.dim() == 1, argument, " must have 1 dimension, but has ", tensor.dim());
}

Tensor empty_int64(const Tensor& beside, c10::SymIntArrayRef shape) {
  return empty_result(shape, beside.options().dtype(at::kLong));
}

}  // namespace

c10::SymDimVector masked_select_shape(const Tensor& x, const Tensor& mask) {
  constexpr Check check("masked_select");
  check.dtype("mask", mask.scalar_type(), Accepts::kBool);
  check.same_device("mask", mask, "x", x);
  return check.broadcast("x", x, "mask", mask);
}

Tensor masked_spread_meta(const Tensor& values, const Tensor& mask) {
  constexpr Check check("_masked_spread");
  check.dtype("mask", mask.scalar_type(), Accepts::kBool);
  check.same_device("mask", mask, "values", values);
  check_vector(check, "values", values);
  return empty_result(mask.sym_sizes(), values.options());
}

void check_nonzero(const Tensor& x) {
  constexpr Check check("nonzero");
  constexpr int kMost = kernels::compact::MarkedShape::kMostRank;
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  check.that(x.dim() <= kMost, "x must have at most ", kMost, " dimensions, but has ", x.dim());
}

Tensor empty_coordinates(const Tensor& x, int64_t count) {
  return at::empty_strided({count, x.dim()}, {1, count}, x.options().dtype(at::kLong));
}

Compacted compact_meta(at::TensorList xs, const Tensor& mask, std::optional<c10::SymInt> capacity) {
  constexpr Check check("compact");
  check.dtype("mask", mask.scalar_type(), Accepts::kBool);
  check_vector(check, "mask", mask);
  const c10::SymInt count = std::move(capacity).value_or(mask.sym_size(0));
  check.sizes(count.sym_ge(0), "capacity must be at least 0, but is ", count);
  for (size_t i = 0; i < xs.size(); ++i) {
    check.row_for_each("xs[" + std::to_string(i) + "]", xs[i], "mask", mask);
  }
  std::vector<Tensor> rows;
  for (const Tensor& x : xs) rows.push_back(empty_rows(x, count));
  return {std::move(rows), empty_int64(mask, count), empty_int64(mask, {})};
}

Tensor uncompact_meta(const Tensor& rows, const Tensor& index, c10::SymInt size) {
  constexpr Check check("uncompact");
  check.indices("index", index);
  check.row_for_each("rows", rows, "index", index);
  check.sizes(size.sym_ge(0), "size must be at least 0, but is ", size);
  return empty_rows(rows, std::move(size));
}

Tensor gather_rows_meta(const Tensor& x, const Tensor& index) {
  constexpr Check check("gather_rows");
  check.indices_beside("index", index, "x", x);
  check.that(x.dim() > 0, "x must have at least 1 dimension, but has 0");
  return empty_rows(x, index.sym_size(0));
}

void check_grouping(const Check& check, const Tensor& keys, const char* argument,
                    const c10::SymInt& num_keys) {
  using kernels::compact::Grouping;
  check.sizes(num_keys.sym_ge(0) & num_keys.sym_le(Grouping::kMostKeys), argument,
              " must be from 0 to ", Grouping::kMostKeys, ", but is ", num_keys);
  check.sizes(keys.sym_size(0).sym_le(Grouping::kMostCount) | num_keys.sym_le(Grouping::kFewKeys),
              argument, " must be at most ", Grouping::kFewKeys, " for more than ",
              Grouping::kMostCount, " entries, but is ", num_keys);
}

Grouped group_by_key_meta(const Tensor& keys, c10::SymInt num_keys) {
  constexpr Check check("group_by_key");
  check.dtype("keys", keys.scalar_type(), Accepts::kIntegers);
  check_vector(check, "keys", keys);
  check_grouping(check, keys, "num_keys", num_keys);
  num_keys += 1;
  return {empty_int64(keys, keys.sym_sizes()), empty_int64(keys, num_keys)};
}

}  // namespace cudacourse::ops
