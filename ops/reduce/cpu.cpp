// Reductions on the CPU. Short tiles make the passes a cascade, which keeps rounding errors small.
#include "ops/common/cpu.h"

#include <c10/core/CPUAllocator.h>

#include "ops/common/convert.h"
#include "ops/common/simd.h"
#include "ops/reduce/run.h"

namespace cudacourse::ops {
namespace {

constexpr int kLanes = 32;  // independent totals along a row, for the vectoriser
constexpr int kFew = 8;     // elements of a column that make a batch
constexpr int64_t kRowTile = kRun;
constexpr int64_t kColumnTile = 128;
constexpr int64_t kColumns = kRun;  // side by side

// Short rows are better taken side by side, and a few columns one by one.
bool takes_rows(const ReducePass& pass) {
  const bool adjacent = pass.strides[ReducePass::kIn] == 1 || pass.strides[ReducePass::kOther] == 1;
  return !pass.merges && pass.length > kFew && (adjacent || pass.lines.row_length() < kFew);
}

// A tile of a row, as one batch.
template <class E>
struct Row {
  using Element = E;

  std::array<const E*, 2> values{};
  int count = 0;

  E at(int k, int input = 0) const { return values[input][k]; }

  template <class Op, class Term>
  auto fold(Op op, Term term) const {
    auto total = Op::identity();
    int first = 0;
    if (count >= kLanes) {
      std::array<typename Op::Value, kLanes> lanes{};
      lanes.fill(Op::identity());
      for (; first + kLanes <= count; first += kLanes) {
        for (int k = 0; k < kLanes; ++k) lanes[k] = op(lanes[k], term(first + k));
      }
      for (int half = kLanes / 2; half > 0; half /= 2) {
        for (int k = 0; k < half; ++k) lanes[k] = op(lanes[k], lanes[k + half]);
      }
      total = lanes[0];
    }
    auto rest = Op::identity();
    for (; first < count; ++first) rest = op(rest, term(first));
    return op(total, rest);
  }

  template <class Test>
  int find(Test test) const {
    int k = 0;
    while (!test(k)) ++k;
    return k;
  }
};

// Out of line, so that the loops below do not each hold a conversion to every dtype.
template <class Op>
[[gnu::noinline]] void store(const ReducePass& pass, const Op& op, int64_t offset,
                             const typename Op::Value* values, int64_t count) {
  const int64_t step = pass.lines.strides[0][ReducePass::kOut];
  for (int64_t k = 0; k < count; ++k) pass.store<Types>(offset + k * step, op, values[k]);
}

auto index_from(const ReducePass& pass, int64_t first) {
  return [first, step = pass.strides[ReducePass::kIndex]](int k) { return first + k * step; };
}

template <class Op>
void reduce_rows(const ReducePass& pass, const Op& op) {
  using A = typename Op::Element;
  const kernels::Divider tiles(pass.tiles());
  parallel_ranges(
      pass.lines.count * pass.tiles(), pass.tile_length, [&](int64_t begin, int64_t end) {
        std::array<Converted<A>, Op::kInputs> buffers;  // NOLINT(*-member-init)
        with_simd([&] {
          for (int64_t task = begin; task < end; ++task) {
            int64_t line = task;
            const int64_t tile = tiles.peel(line);
            const auto at = pass.locate(line, tile);
            Row<A> row{{}, pass.length_of(tile)};
            for (int n = 0; n < Op::kInputs; ++n) {
              row.values[n] =
                  buffers[n].read({pass.in[n], pass.in_dtype}, at[n], pass.strides[n], row.count);
            }
            const typename Op::Value total = op.of(row, index_from(pass, at[ReducePass::kIndex]));
            store(pass, op, at[ReducePass::kOut], &total, 1);
          }
        });
      });
}

// Folds a tile of neighbouring lines, kDepth rows at a time. The inner loop runs across the lines.
template <class Op>
class Columns {  // NOLINT(*-member-init): only what is read has been written
 public:
  void fold(const ReducePass& pass, const Op& op, ReducePass::Offsets at, int length,
            int64_t count) {
    std::fill_n(totals_.begin(), count, Op::identity());
    int row = 0;
    for (; row + kFew <= length; row += kFew) take<kFew>(pass, op, at, count);
    for (; row < length; ++row) take<1>(pass, op, at, count);
    store(pass, op, at[ReducePass::kOut], totals_.data(), count);
  }

 private:
  using A = typename Op::Element;
  static constexpr bool kMerges = kernels::kMerges<Op>;

  // Also moves `at` past those rows.
  template <int kDepth>
  void take(const ReducePass& pass, const Op& op, ReducePass::Offsets& at, int64_t count) {
    const auto& steps = pass.lines.strides[0];
    std::array<std::array<const A*, kDepth>, Op::kInputs> rows{};
    for (int n = 0; n < Op::kInputs; ++n) {
      for (int k = 0; k < kDepth; ++k, at[n] += pass.strides[n]) {
        if constexpr (kMerges) {
          rows[n][k] = static_cast<const A*>(pass.in[n]) + at[n];
        } else {
          rows[n][k] = buffers_[n][k].read({pass.in[n], pass.in_dtype}, at[n], steps[n], count);
        }
      }
    }
#pragma GCC ivdep
    for (int64_t column = 0; column < count; ++column) {
      kernels::Few<A, kDepth, Op::kInputs> batch;
      for (int n = 0; n < Op::kInputs; ++n) {
        for (int k = 0; k < kDepth; ++k) {
          batch.values[n][k] = rows[n][k][kMerges ? column * steps[n] : column];
        }
      }
      const int64_t first = at[ReducePass::kIndex] + column * steps[ReducePass::kIndex];
      totals_[column] = op(totals_[column], op.of(batch, index_from(pass, first)));
    }
    at[ReducePass::kIndex] += kDepth * pass.strides[ReducePass::kIndex];
  }

  std::array<std::array<Converted<A>, kFew>, kMerges ? 0 : Op::kInputs> buffers_;
  std::array<typename Op::Value, kColumns> totals_;
};

template <class Op>
void reduce_columns(const ReducePass& pass, const Op& op) {
  const int64_t groups = ceil_div(pass.lines.count, kColumns);
  const int64_t cost = pass.tile_length * std::min(kColumns, pass.lines.count);
  parallel_ranges(groups * pass.tiles(), cost, [&](int64_t begin, int64_t end) {
    Columns<Op> columns;  // NOLINT(*-member-init)
    const auto loop = [&] {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % groups * kColumns;
        const int64_t tile = task / groups;
        for_each_run(pass.lines, first, std::min(first + kColumns, pass.lines.count),
                     [&](int64_t line, const auto& /*offsets*/, int64_t count) {
                       columns.fold(pass, op, pass.locate(line, tile), pass.length_of(tile), count);
                     });
      }
    };
    if constexpr (kernels::kMerges<Op>) {
      loop();
    } else {
      with_simd(loop);
    }
  });
}

struct Cpu {
  // Torch does the same, and float32 would be less accurate than that.
  template <class A>
  using ForMoments = double;

  explicit Cpu(const Tensor& /*x*/) {}

  static c10::Allocator* allocator() { return c10::GetCPUAllocator(); }

  template <class Op>
  static int64_t tile_length(const ReducePass& pass) {
    return std::min(pass.length, takes_rows(pass) ? kRowTile : kColumnTile);
  }

  template <class Op>
  void run(const ReducePass& pass, const Op& op) const {
    if (pass.merges) return reduce_columns(pass, kernels::Merging<Op>{op});
    takes_rows(pass) ? reduce_rows(pass, op) : reduce_columns(pass, op);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CPU, m) {
  Reductions<Cpu>::implement(m);
}

}  // namespace cudacourse::ops
