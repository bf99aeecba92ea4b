// Compaction: argument checks and result shapes.
#include <ATen/ops/empty_strided.h>

#include "ops/compact/views.h"

namespace cudacourse::ops {
namespace {

void check_vector(const Check& check, const char* argument, const Tensor& tensor) {
  check.that(tensor.dim() == 1, argument, " must have 1 dimension, but has ", tensor.dim());
}

// `rows` must have a row for each entry of `vector`.
void check_rows(const Check& check, const std::string& argument, const Tensor& rows,
                const char* vector_argument, const Tensor& vector) {
  check.same_device(vector_argument, vector, argument.c_str(), rows);
  check.sizes(rows.dim() > 0 ? rows.sym_size(0).sym_eq(vector.sym_size(0)) : c10::SymBool(false),
              argument, " must have a row for each of the ", vector.sym_size(0), " entries of ",
              vector_argument, ", but has shape ", rows.sym_sizes());
}

Tensor empty_rows(const Tensor& like, c10::SymInt count) {
  c10::SymDimVector shape(like.sym_sizes().begin(), like.sym_sizes().end());
  shape[0] = std::move(count);
  return empty_result(shape, like.options());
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
    check_rows(check, "xs[" + std::to_string(i) + "]", xs[i], "mask", mask);
  }
  std::vector<Tensor> rows;
  for (const Tensor& x : xs) rows.push_back(empty_rows(x, count));
  return {std::move(rows), empty_int64(mask, count), empty_int64(mask, {})};
}

Tensor uncompact_meta(const Tensor& rows, const Tensor& index, c10::SymInt size) {
  constexpr Check check("uncompact");
  check.indices("index", index);
  check_rows(check, "rows", rows, "index", index);
  check.sizes(size.sym_ge(0), "size must be at least 0, but is ", size);
  return empty_rows(rows, std::move(size));
}

Tensor take_rows_meta(const Tensor& rows, const Tensor& index) {
  constexpr Check check("_take_rows");
  check.indices("index", index);
  check.same_device("index", index, "rows", rows);
  check.that(rows.dim() > 0, "rows must have at least 1 dimension, but has 0");
  return empty_rows(rows, index.sym_size(0));
}

Grouped group_by_key_meta(const Tensor& keys, c10::SymInt num_keys) {
  constexpr Check check("group_by_key");
  constexpr int64_t kMost = kernels::compact::Grouping::kMostKeys;
  check.dtype("keys", keys.scalar_type(), Accepts::kIntegers);
  check_vector(check, "keys", keys);
  check.sizes(num_keys.sym_ge(0) & num_keys.sym_le(kMost), "num_keys must be from 0 to ", kMost,
              ", but is ", num_keys);
  num_keys += 1;
  return {empty_int64(keys, keys.sym_sizes()), empty_int64(keys, num_keys)};
}

}  // namespace cudacourse::ops
