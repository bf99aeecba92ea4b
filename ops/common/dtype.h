// From torch's dtypes to the kernels' own.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/Scalar.h>
#include <c10/core/ScalarType.h>

#include <optional>

#include "kernels/common/dtype.h"
#include "kernels/common/exact.h"
#include "kernels/common/indices.h"
#include "kernels/common/number.h"

namespace cudacourse::ops {

using kernels::Acc;
using kernels::cast;
using kernels::DType;

// The type table for CPU kernels.
using Types = kernels::TypeTable<c10::Half, c10::BFloat16>;

inline std::optional<DType> find_dtype(c10::ScalarType dtype) {
  switch (dtype) {
    case c10::kBool:
      return DType::kBool;
    case c10::kByte:
      return DType::kUInt8;
    case c10::kChar:
      return DType::kInt8;
    case c10::kUInt16:
      return DType::kUInt16;
    case c10::kShort:
      return DType::kInt16;
    case c10::kInt:
      return DType::kInt32;
    case c10::kLong:
      return DType::kInt64;
    case c10::kHalf:
      return DType::kFloat16;
    case c10::kBFloat16:
      return DType::kBFloat16;
    case c10::kFloat:
      return DType::kFloat32;
    case c10::kDouble:
      return DType::kFloat64;
    default:
      return std::nullopt;
  }
}

// For a dtype that has passed its check.
inline DType to_dtype(c10::ScalarType dtype) {
  const auto found = find_dtype(dtype);
  if (!found) C10_THROW_ERROR(TypeError, "cudacourse: a dtype was not checked");
  return *found;
}

// Null for an undefined tensor.
inline kernels::Input to_input(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.const_data_ptr(), to_dtype(tensor.scalar_type())};
}

inline kernels::Output to_output(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.mutable_data_ptr(), to_dtype(tensor.scalar_type())};
}

// For a tensor that has passed Check::indices.
inline kernels::Indices to_indices(const at::Tensor& tensor) {
  return {tensor.const_data_ptr(), tensor.scalar_type() == c10::kInt, tensor.numel(),
          tensor.stride(0)};
}

inline kernels::Exact to_exact(const c10::Scalar& scalar) {
  if (scalar.isFloatingPoint() || scalar.type() == c10::kUInt64) return {scalar.toDouble()};
  return kernels::Exact::of_integer(scalar.toLong());
}

// A symbolic number is left unread, or a trace would be tied to its value. No kernel runs then.
inline kernels::Number to_number(const c10::Scalar& scalar) {
  if (scalar.isSymbolic()) return {};
  const double real = scalar.toDouble();
  if (scalar.isFloatingPoint()) return {real, 0, static_cast<float>(real)};
  const int64_t integer = scalar.toLong();
  return {real, integer, static_cast<float>(integer)};
}

// The dtype of a sum of `x`, unless the caller names one.
inline c10::ScalarType sum_dtype(const at::Tensor& x) {
  return x.is_floating_point() ? x.scalar_type() : c10::kLong;
}

// Likewise of a result that is always a float.
inline c10::ScalarType float_dtype(const at::Tensor& x) {
  return x.is_floating_point() ? x.scalar_type() : c10::get_default_dtype_as_scalartype();
}

// The dtype that sums into `dtype` accumulate in.
inline c10::ScalarType accumulator_dtype(c10::ScalarType dtype) {
  if (dtype == c10::kBool || dtype == c10::kDouble) return dtype;
  return c10::isFloatingType(dtype) ? c10::kFloat : c10::kLong;
}

}  // namespace cudacourse::ops
