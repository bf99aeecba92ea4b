// The CPU's loops over one row of a program's values.
#pragma once

#include "kernels/evolve/program.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {

// Writes `count` results, from up to three rows of operands.
using RowLoop = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);

// For a kWhere, a kCast or a kFunction, whose last operand has that dtype.
RowLoop row_loop(const kernels::evolve::Node& node, DType of_operand);

// From a stored dtype to its value_dtype, or back.
RowLoop copying_loop(DType from, DType to);

// Calls `f.operator()<T>()` with the type of a value.
template <class F>
auto with_value_type(DType dtype, F&& f) {
  return Types::all(dtype, [&]<class Stored>() {
    using Wide = std::conditional_t<std::is_arithmetic_v<Stored>, Stored, float>;
    return f.template
    operator()<std::conditional_t<std::is_same_v<Stored, kernels::Bool>, bool, Wide>>();
  });
}

}  // namespace cudacourse::ops
