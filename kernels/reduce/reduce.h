// Reductions: the problem description and the launcher.
//
// A line is the elements along the dimension being reduced, such as a row or a column of a matrix.
// A pass cuts each line into tiles and reduces each tile to a Value. If there were several tiles,
// the next pass merges their Values. No pass uses an atomic, so the order of the arithmetic is
// fixed by the shapes alone.
#pragma once

#include "kernels/common/layout.h"
#include "kernels/common/stream.h"
#include "kernels/reduce/reductions.h"

namespace cudacourse::kernels::reduce {

// Calls `f.operator()<T>()` with the type of a result that a functor gives as a Number.
CUDACOURSE_NO_EXEC_CHECK
template <class Types, class Number, class F>
CUDACOURSE_HOST_DEVICE void with_result_type(DType dtype, const F& f) {
  if constexpr (kIsFloat<Number>) {
    Types::floats(dtype, f);
  } else {
    Types::integers(dtype, f);
  }
}

struct ReducePass {
  // What each of the four offsets is for: the input, a second input such as a dot product's, the
  // output, and an element's index among those that one result covers, which ArgMax returns.
  static constexpr int kIn = 0;
  static constexpr int kOther = 1;
  static constexpr int kOut = 2;
  static constexpr int kIndex = 3;
  using Offsets = Layout<4>::Offsets;

  std::array<Input, 2> in{};
  bool merges = false;  // `in` holds the Values of an earlier pass

  void* values = nullptr;           // for the next pass; null in the last one
  std::array<Output, 4> results{};  // of the last pass

  Layout<4> lines;     // where each line to reduce starts, and where its first tile's value goes
  int64_t length = 1;  // of a line
  Offsets strides{};   // between the elements of a line, and at kOut between its tiles' values
  int64_t tile_length = 1;

  CUDACOURSE_HOST_DEVICE int64_t tiles() const { return ceil_div(length, tile_length); }

  // Where a tile of a line starts, and where its value goes.
  CUDACOURSE_HOST_DEVICE Offsets locate(int64_t line, int64_t tile) const {
    Offsets at = lines.offsets(line);
    for (int n = 0; n < 4; ++n) at[n] += (n == kOut ? tile : tile * tile_length) * strides[n];
    return at;
  }

  // The index of the element that lies `k` along a line from `at`.
  CUDACOURSE_HOST_DEVICE int64_t index(const Offsets& at, unsigned k) const {
    return at[kIndex] + k * strides[kIndex];
  }

  CUDACOURSE_HOST_DEVICE int length_of(int64_t tile) const {
    return static_cast<int>(least(tile_length, length - tile * tile_length));
  }

  // Writes a tile's Value for the next pass or, in the last pass, the results that it stands for.
  template <class Types, class Op>
  CUDACOURSE_HOST_DEVICE void store(int64_t offset, const Op& op, typename Op::Value value) const {
    if (values != nullptr) {
      static_cast<typename Op::Value*>(values)[offset] = value;
      return;
    }
    const auto numbers = op.results(value);
    CUDACOURSE_UNROLL
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (results[i].data == nullptr) continue;
      with_result_type<Types, typename decltype(numbers)::value_type>(
          results[i].dtype,
          [&]<class T>() { static_cast<T*>(results[i].data)[offset] = cast<T>(numbers[i]); });
    }
  }
};

// The launcher, for each functor of reductions.h, gradients.h and tokens.h.
template <class Op>
struct GpuReduction {
  // What to set pass.tile_length to. With a stride of 1, only the length and the dtype decide it.
  static int64_t tile_length(const ReducePass& pass);
  static cudaError_t run(const ReducePass& pass, const Op& op, cudaStream_t stream);
};

}  // namespace cudacourse::kernels::reduce
