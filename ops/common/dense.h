// For tensors that lie in memory in another order than a kernel goes through them. Each element
// would then cost a whole sector, and a copy by tiles is cheaper.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <cudacourse/cudacourse.h>

namespace cudacourse::ops {

// A smaller tensor has less to gain than the launch of a copy takes.
constexpr int64_t kFewestToReorder = 1 << 17;

inline at::Tensor contiguous_by_tiles(const at::Tensor& x) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return cudacourse::transpose(x, 0, 0);
}

// The dimension along which elements lie closest together, or -1 if there is only one element.
inline int64_t innermost_dim(const at::Tensor& x) {
  int64_t best = -1;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (x.size(d) > 1 && x.stride(d) > 0 && (best < 0 || x.stride(d) <= x.stride(best))) best = d;
  }
  return best;
}

}  // namespace cudacourse::ops
