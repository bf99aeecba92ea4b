// Neighbouring lines on the CPU, in loops that the compiler vectorises.
#pragma once

#include "kernels/reduce/reduce.h"
#include "ops/common/convert.h"

namespace cudacourse::ops {

using kernels::reduce::ReducePass;

constexpr int kFew = 8;             // elements of a column that make a batch
constexpr int64_t kColumns = kRun;  // side by side

inline auto index_from(const ReducePass& pass, int64_t first) {
  return [first, step = pass.strides[ReducePass::kIndex]](int k) { return first + k * step; };
}

// Reduces a tile of neighbouring lines, a few rows at a time. The inner loop runs across the lines.
template <class Op>
class Columns {  // NOLINT(*-member-init): only what is read has been written
 public:
  // Returns the total of each of the `count` lines.
  const typename Op::Value* reduce(const ReducePass& pass, const Op& op, ReducePass::Offsets at,
                                   int length, int64_t count) {
    for (int row = 0, depth = 0; row < length; row += depth) {
      auto& into = row == 0 ? totals_ : next_;
      depth = length - row >= kFew ? kFew : std::min(4, length - row);
      // Only a depth that the compiler knows lets it vectorise.
      if (depth == kFew) take<kFew>(pass, op, at, count, into.data());
      if (depth == 4) take<4>(pass, op, at, count, into.data());
      if (depth == 3) take<3>(pass, op, at, count, into.data());
      if (depth == 2) take<2>(pass, op, at, count, into.data());
      if (depth == 1) take<1>(pass, op, at, count, into.data());
      if (row == 0) continue;
      for (int64_t k = 0; k < count; ++k) totals_[k] = op(totals_[k], next_[k]);
    }
    return totals_.data();
  }

 private:
  using A = typename Op::Element;
  using Value = typename Op::Value;
  static constexpr bool kMerges = kernels::reduce::kMerges<Op>;

  // Reduces kDepth rows, and moves `at` past them.
  template <int kDepth>
  void take(const ReducePass& pass, const Op op, ReducePass::Offsets& at, int64_t count,
            Value* into) {
    const auto steps = pass.lines.strides[0];
    std::array<std::array<const A*, kDepth>, Op::kInputs> rows{};
    for (int n = 0; n < Op::kInputs; ++n) {
      for (int k = 0; k < kDepth; ++k, at[n] += pass.strides[n]) {
        if constexpr (kMerges) {
          rows[n][k] = static_cast<const A*>(pass.in[n].data) + at[n];
        } else {
          rows[n][k] = buffers_[n][k].read(pass.in[n], at[n], steps[n], count);
        }
      }
    }
    const auto index = index_from(pass, at[ReducePass::kIndex]);
#pragma GCC ivdep
    for (int64_t column = 0; column < count; ++column) {
      kernels::reduce::RegisterBatch<A, (kDepth > 4 ? kFew : 4), Op::kInputs> batch{{}, kDepth};
      for (int n = 0; n < Op::kInputs; ++n) {
        for (int k = 0; k < kDepth; ++k) {
          batch.values[n][k] = rows[n][k][kMerges ? column * steps[n] : column];
        }
      }
      // Straight into memory: with a Value in between, g++ does not vectorise this loop.
      into[column] =
          op.of(batch, [&](int k) { return index(k) + column * steps[ReducePass::kIndex]; });
      // A sum starts from +0, so that one of -0 alone is +0, as in torch.
      if constexpr (std::is_floating_point_v<Value>)
        into[column] = op(Op::identity(), into[column]);
    }
    at[ReducePass::kIndex] = index(kDepth);
  }

  std::array<std::array<Converted<A>, kFew>, kMerges ? 0 : Op::kInputs> buffers_;
  std::array<Value, kColumns> totals_, next_;
};

}  // namespace cudacourse::ops
