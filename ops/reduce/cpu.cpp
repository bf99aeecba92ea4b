// Reductions on the CPU. Short tiles make the passes a cascade, which keeps rounding errors small.
#include "ops/common/cpu.h"

#include "ops/common/convert.h"
#include "ops/common/simd.h"
#include "ops/reduce/cpu_branchless.h"
#include "ops/reduce/cpu_moments.h"
#include "ops/reduce/cpu_shortcuts.h"
#include "ops/reduce/run.h"

namespace cudacourse::ops {
namespace {

constexpr int kFew = 8;  // elements of a column that make a batch
constexpr int64_t kRowTile = kRun;
constexpr int64_t kColumnTile = 128;
constexpr int64_t kColumns = kRun;  // side by side

bool is_adjacent(const ReducePass& pass) {
  return pass.strides[ReducePass::kIn] == 1 || pass.strides[ReducePass::kOther] == 1;
}

// Short rows are better taken side by side, and a few columns one by one.
bool takes_rows(const ReducePass& pass) {
  return !pass.merges && pass.length > kFew &&
         (is_adjacent(pass) || pass.lines.row_length() < kFew);
}

// Out of line, so that the loops below do not each hold a conversion to every dtype.
template <class Op>
[[gnu::noinline]] void store(const ReducePass& pass, const Op& op, int64_t offset,
                             const typename Op::Value* values, int64_t count) {
  const int64_t step = pass.lines.strides[0][ReducePass::kOut];
  if (pass.values != nullptr || count == 1) {
    for (int64_t k = 0; k < count; ++k) pass.store<Types>(offset + k * step, op, values[k]);
    return;
  }
  using Results = decltype(op.results(*values));
  // NOLINTNEXTLINE(*-member-init): only what is read has been written
  std::array<std::array<typename Results::value_type, kColumns>, Results().size()> numbers;
  for (int64_t k = 0; k < count; ++k) {
    const Results results = op.results(values[k]);
    for (size_t i = 0; i < results.size(); ++i) numbers[i][k] = results[i];
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (pass.results[i] == nullptr) continue;
    write_run(numbers[i].data(), count, pass.results[i], pass.result_dtype, offset, step);
  }
}

auto index_from(const ReducePass& pass, int64_t first) {
  return [first, step = pass.strides[ReducePass::kIndex]](int k) { return first + k * step; };
}

template <class Op>
void reduce_rows(const ReducePass& pass, const Op& op) {
  using A = typename Op::Element;
  using Buffers = std::array<Converted<A>, Op::kInputs>;
  const bool has_shortcuts = has_avx2() && pass.strides[ReducePass::kIn] == 1;
  const auto reduce_tile = [&](const ReducePass::Offsets& at, int count, Buffers& buffers) {
    const auto index = index_from(pass, at[ReducePass::kIndex]);
    if (has_shortcuts && count >= kLanes) {
      const RowTile tile{{pass.in[0], pass.in_dtype}, at[ReducePass::kIn], count};
      if (const auto total = shortcut(op, tile, index)) return *total;
    }
    Row<A> row{{}, count};
    for (int n = 0; n < Op::kInputs; ++n) {
      row.values[n] = buffers[n].read({pass.in[n], pass.in_dtype}, at[n], pass.strides[n], count);
    }
    return op.of(row, index);
  };
  // Interleaved lines take turns, while their part of memory is in the cache.
  const bool in_turns = !is_adjacent(pass);
  const kernels::Divider inner(in_turns ? pass.lines.count : pass.tiles());
  parallel_ranges(
      pass.lines.count * pass.tiles(), pass.tile_length, [&](int64_t begin, int64_t end) {
        Buffers buffers;  // NOLINT(*-member-init)
        with_simd([&] {
          for (int64_t task = begin; task < end; ++task) {
            int64_t line = task;
            int64_t tile = inner.divmod(line);
            if (in_turns) std::swap(line, tile);
            const auto at = pass.locate(line, tile);
            const typename Op::Value total = reduce_tile(at, pass.length_of(tile), buffers);
            store(pass, op, at[ReducePass::kOut], &total, 1);
          }
        });
      });
}

// Reduces a tile of neighbouring lines, a few rows at a time. The inner loop runs across the lines.
template <class Op>
class Columns {  // NOLINT(*-member-init): only what is read has been written
 public:
  void reduce(const ReducePass& pass, const Op& op, ReducePass::Offsets at, int length,
              int64_t count) {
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
    store(pass, op, at[ReducePass::kOut], totals_.data(), count);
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
          rows[n][k] = static_cast<const A*>(pass.in[n]) + at[n];
        } else {
          rows[n][k] = buffers_[n][k].read({pass.in[n], pass.in_dtype}, at[n], steps[n], count);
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
                       columns.reduce(pass, op, pass.locate(line, tile), pass.length_of(tile),
                                      count);
                     });
      }
    };
    if constexpr (kernels::reduce::kMerges<Op>) {
      loop();
    } else {
      with_simd(loop);
    }
  });
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  // Torch widens too, and float32 would be less accurate than that.
  template <class A>
  using Moments = std::conditional_t<sizeof(A) == 4, WidenedMoments, kernels::reduce::Moments<A>>;

  template <class Op>
  static int64_t tile_length(const ReducePass& pass) {
    // An extreme does not round, so only a buffer would limit its tile.
    constexpr bool kExact = std::is_same_v<Op, kernels::reduce::MinMax<float>> ||
                            std::is_same_v<Op, kernels::reduce::ArgMax<float>>;
    const bool in_place = pass.in_dtype == DType::kFloat32 && pass.strides[ReducePass::kIn] == 1;
    const int64_t row_tile = kExact && in_place ? 4 * kRowTile : kRowTile;
    return std::min(pass.length, takes_rows(pass) ? row_tile : kColumnTile);
  }

  template <class Op>
  void run(const ReducePass& pass, const Op& op) const {
    if (pass.merges) return reduce_columns(pass, kernels::reduce::Merging<Op>{op});
    takes_rows(pass) ? reduce_rows(pass, op) : reduce_columns(pass, Branchless<Op>{op});
  }

  void run(const ReducePass& pass, const kernels::reduce::MinMax<float>& both) const {
    if (pass.results[0] == nullptr) return run(pass, OneEnd<float, true>{});
    if (pass.results[1] == nullptr) return run(pass, OneEnd<float, false>{});
    run<kernels::reduce::MinMax<float>>(pass, both);
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Reductions<Cpu>)
CUDACOURSE_BIND(Meta, Reductions<Cpu>)

}  // namespace cudacourse::ops
