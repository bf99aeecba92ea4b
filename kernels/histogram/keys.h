// Values meet edges as keys, of a type that holds every value exactly. Edges are rounded to keys as
// exact.h says, so no value needs a conversion to the type of its edges.
#pragma once

#include <type_traits>

#include "kernels/common/exact.h"

namespace cudacourse::kernels::histogram {

// The narrowest that holds every T.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float,
                                 std::conditional_t<std::is_same_v<T, int64_t>, int64_t, double>>;

// Calls `f.operator()<Key>()` with one of the two keys that serve all dtypes between them.
template <class F>
auto with_wide_key(DType dtype, F&& f) {
  return dtype == DType::kInt64 ? f.template operator()<int64_t>()
                                : f.template operator()<double>();
}

constexpr int kNoBin = -1;

}  // namespace cudacourse::kernels::histogram
