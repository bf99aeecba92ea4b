// Values are compared with edges as keys: numbers of a type that holds every value of the dtype
// exactly. Each edge is rounded to that type once, as exact.h says, so no value has to be converted
// to the type of the edges.
#pragma once

#include <type_traits>

#include "kernels/common/exact.h"

namespace cudacourse::kernels::histogram {

// The narrowest key that holds every T.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float,
                                 std::conditional_t<std::is_same_v<T, int64_t>, int64_t, double>>;

// Calls `f.operator()<Key>()` with int64_t or double. Between them they serve all dtypes, so a
// kernel that learns the dtype at run time is compiled only twice.
template <class F>
auto with_wide_key(DType dtype, F&& f) {
  return dtype == DType::kInt64 ? f.template operator()<int64_t>()
                                : f.template operator()<double>();
}

constexpr int kNoBin = -1;

}  // namespace cudacourse::kernels::histogram
