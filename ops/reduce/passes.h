// Plans a reduction over any dimensions as passes over one dimension each.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/util/FunctionRef.h>

#include "kernels/reduce/reduce.h"
#include "ops/reduce/reduce.h"

namespace cudacourse::ops {

using kernels::reduce::ReducePass;

struct Reduction {
  std::array<Tensor, 2> inputs;  // they broadcast; the second may be undefined
  Reduced out;                   // contiguous
  double of_nothing = 0;
  bool indexed = false;  // whether the functor uses the elements' indices
};

// One device's way to do a pass with one functor.
struct Reducer {
  c10::function_ref<int64_t(const ReducePass&)> tile_length;
  c10::function_ref<void(const ReducePass&)> run;
  size_t value_bytes = 0;
  c10::DataPtr (*scratch)(size_t bytes) = nullptr;
};

void reduce_in_passes(const Reduction& job, const Reducer& reducer);

}  // namespace cudacourse::ops
