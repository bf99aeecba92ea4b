// Reductions on the CPU. Short tiles make the passes a cascade, which keeps rounding errors small.
#include "ops/common/cpu.h"

#include "ops/common/convert.h"
#include "ops/common/simd.h"
#include "ops/reduce/cpu_branchless.h"
#include "ops/reduce/cpu_columns.h"
#include "ops/reduce/cpu_moments.h"
#include "ops/reduce/cpu_shortcuts.h"
#include "ops/reduce/run.h"

namespace cudacourse::ops {
namespace {

constexpr int64_t kRowTile = kRun;
constexpr int64_t kColumnTile = 128;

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
    if (pass.results[i].data == nullptr) continue;
    write_run(numbers[i].data(), count, pass.results[i].data, pass.results[i].dtype, offset, step);
  }
}

template <class Op>
void reduce_rows(const ReducePass& pass, const Op& op) {
  using A = typename Op::Element;
  using Buffers = std::array<Converted<A>, Op::kInputs>;
  const bool has_shortcuts = has_avx2() && pass.strides[ReducePass::kIn] == 1;
  const auto reduce_tile = [&](const ReducePass::Offsets& at, int count, Buffers& buffers) {
    if (!op.wants(pass.in[1], at[ReducePass::kOther])) return Op::identity();
    const auto index = index_from(pass, at[ReducePass::kIndex]);
    if (has_shortcuts && count >= kLanes) {
      const RowTile tile{pass.in[0], at[ReducePass::kIn], count};
      if (const auto total = shortcut(op, tile, index)) return *total;
    }
    Row<A> row{{}, count};
    for (int n = 0; n < Op::kInputs; ++n) {
      row.values[n] = buffers[n].read(pass.in[n], at[n], pass.strides[n], count);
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
                       const auto at = pass.locate(line, tile);
                       store(pass, op, at[ReducePass::kOut],
                             columns.reduce(pass, op, at, pass.length_of(tile), count), count);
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
    const bool in_place = pass.in[0].dtype == DType::kFloat32 && pass.strides[ReducePass::kIn] == 1;
    const int64_t row_tile = kExact && in_place ? 4 * kRowTile : kRowTile;
    return std::min(pass.length, takes_rows(pass) ? row_tile : kColumnTile);
  }

  template <class Op>
  void run(const ReducePass& pass, const Op& op) const {
    if (pass.merges) return reduce_columns(pass, kernels::reduce::Merging<Op>{op});
    takes_rows(pass) ? reduce_rows(pass, op) : reduce_columns(pass, Branchless<Op>{op});
  }

  void run(const ReducePass& pass, const kernels::reduce::MinMax<float>& both) const {
    if (pass.results[0].data == nullptr) return run(pass, OneEnd<float, true>{});
    if (pass.results[1].data == nullptr) return run(pass, OneEnd<float, false>{});
    run<kernels::reduce::MinMax<float>>(pass, both);
  }

  template <class A>
  static void run(const kernels::reduce::TargetPick<A>& pick) {
    constexpr int64_t kCost = 32;
    parallel_tasks(pick.rows.count, kCost, [&](int64_t row) { pick.template finish<Types>(row); });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Reductions<Cpu>)
CUDACOURSE_BIND(Meta, Reductions<Cpu>)

}  // namespace cudacourse::ops
