// Spreads on the CPU. A softmax reads its lines twice, the second time from the cache.
#include "ops/common/cpu.h"

#include "ops/reduce/cpu_branchless.h"
#include "ops/reduce/cpu_columns.h"
#include "ops/reduce/cpu_row.h"
#include "ops/spread/run.h"

namespace cudacourse::ops {
namespace {

using kernels::spread::kCanReduce;
using kernels::spread::Spread;

// The longest lines that one task takes. Their totals are added up in turn.
constexpr int64_t kLongestRow = 64 * kRun;
constexpr int64_t kLongestColumn = 256;
constexpr int64_t kShortestRow = 16;  // shorter ones are better taken side by side
constexpr int64_t kSideBySide = kColumns;

bool takes_rows(const Spread& spread) {
  if (spread.strides[Spread::kOut] == 1) return spread.length >= kShortestRow;
  return spread.length > 1 && spread.lines.row_length() < kFew;
}

int64_t longest_part(const Spread& spread) {
  return takes_rows(spread) ? kLongestRow : kLongestColumn;
}

// The numbers of the line that lies `column` after the one at `at`.
template <class A>
struct Given {
  const Spread* spread = nullptr;
  const Spread::Offsets* at = nullptr;
  int64_t first = 0;  // the position at which the part starts
  int64_t column = 0;

  template <class T = A>
  T operator()(int n) const {
    const auto [data, dtype] = spread->given[n];
    const int place = Spread::kGiven + n;
    if (data == nullptr) return 0;
    return Types::load<T>(data, dtype, (*at)[place] + column * spread->lines.strides[0][place]);
  }
  int position(int n) const {
    return kernels::spread::position_in_part(operator()<int64_t>(n), first);
  }
};

// One thread's buffers. They hold a stretch of one line, or one position of several.
template <class Op>
class Spreader {  // NOLINT(*-member-init): only what is read has been written
 public:
  Spreader(const Spread& spread, const Op& op) : spread_(spread), op_(op) {}

  // These take the positions from `first` up to `end`.
  void take_row(const Spread::Offsets& at, int64_t first, int64_t end) {
    const Given<A> given{&spread_, &at, first};
    const bool is_wanted = op_.wants(given);
    const Line line = spread_.reduces ? reduce_row(at) : op_.line(given);
    for (int done = 0; first + done < end; done += kRun) {
      const int64_t count = std::min(kRun, end - first - done);
      if (is_wanted) {
        compute(read(at, first + done, spread_.strides.data(), count),
                [=](Op op, Inputs inputs, int k) { return op.at(line, inputs, done + k); });
      } else {
        results_.fill(0);
      }
      write(at, first + done, spread_.strides.data(), count);
    }
  }

  void take_columns(const Spread::Offsets& at, int64_t count, int64_t first, int64_t end) {
    std::array<Line, kSideBySide> lines;  // NOLINT(*-member-init)
    std::array<bool, kSideBySide> is_wanted{};
    for (int64_t k = 0; k < count; ++k) {
      const Given<A> given{&spread_, &at, first, k};
      is_wanted[k] = op_.wants(given);
      if (!spread_.reduces) lines[k] = op_.line(given);
    }
    if (spread_.reduces) reduce_columns(at, count, lines.data());
    const int64_t* steps = spread_.lines.strides[0].data();
    for (int64_t position = first; position < end; ++position) {
      compute(read(at, position, steps, count), [&](Op op, Inputs inputs, int k) {
        return op.at(lines[k], inputs, static_cast<int>(position - first));
      });
      for (int64_t k = 0; k < count; ++k) results_[k] = is_wanted[k] ? results_[k] : 0;
      write(at, position, steps, count);
    }
  }

 private:
  using A = typename Op::Element;
  using Line = typename Op::Line;
  using Inputs = std::array<A, Op::kInputs>;

  Line reduce_row(const Spread::Offsets& at) {
    if constexpr (kCanReduce<Op>) {
      const auto reduction = op_.reduction();
      auto total = reduction.identity();
      for (int64_t first = 0; first < spread_.length; first += kRun) {
        const Row<A> row =
            read(at, first, spread_.strides.data(), std::min(kRun, spread_.length - first));
        with_simd([&] { total = reduction(total, reduction.of(row, nullptr)); });
      }
      return op_.line_of(total);
    }
    return {};
  }

  void reduce_columns(const Spread::Offsets& at, int64_t count, Line* lines) const {
    if constexpr (kCanReduce<Op>) {
      using Reduction = Branchless<typename Op::Reduction>;
      ReducePass pass;
      pass.in = spread_.in;
      pass.strides = {spread_.strides[0], spread_.strides[1]};
      pass.lines.strides[0] = {spread_.lines.strides[0][0], spread_.lines.strides[0][1]};
      Columns<Reduction> columns;  // NOLINT(*-member-init)
      with_simd([&] {
        const auto* totals = columns.reduce(pass, Reduction{op_.reduction()}, {at[0], at[1]},
                                            static_cast<int>(spread_.length), count);
        for (int64_t k = 0; k < count; ++k) lines[k] = op_.line_of(totals[k]);
      });
    }
  }

  // `count` elements from that position on, `steps` apart in each tensor.
  Row<A> read(const Spread::Offsets& at, int64_t position, const int64_t* steps, int64_t count) {
    Row<A> row{{}, static_cast<int>(count)};
    for (int n = 0; n < Op::kInputs; ++n) {
      row.values[n] =
          buffers_[n].read(spread_.in[n], at[n] + position * spread_.strides[n], steps[n], count);
    }
    return row;
  }

  template <class Result>
  void compute(Row<A> row, const Result& result) {
    const auto loop = [row, result, results = results_.data()](const Op op) {
#pragma GCC ivdep
      for (int k = 0; k < row.count; ++k) {
        Inputs inputs{};
        for (int n = 0; n < Op::kInputs; ++n) inputs[n] = row.values[n][k];
        results[k] = result(op, inputs, k);
      }
    };
    with_simd([loop, op = op_] {
      // The loop vectorises only if the kind of softmax is a constant.
      if constexpr (kCanReduce<Op>) {
        op.is_log ? loop(Op{{}, true}) : loop(Op{{}, false});
      } else {
        loop(op);
      }
    });
  }

  void write(const Spread::Offsets& at, int64_t position, const int64_t* steps,
             int64_t count) const {
    write_run(results_.data(), count, spread_.out.data, spread_.out.dtype,
              at[Spread::kOut] + position * spread_.strides[Spread::kOut], steps[Spread::kOut]);
  }

  const Spread& spread_;
  Op op_;
  std::array<Converted<A>, Op::kInputs> buffers_;
  alignas(kSimdBytes) std::array<A, kRun> results_;
};

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <class Op>
  static bool holds_lines(const Spread& spread) {
    return spread.length <= longest_part(spread);
  }

  template <class Op>
  static void run(const Spread& spread, const Op& op) {
    const bool rows = takes_rows(spread);
    const int64_t width = rows ? 1 : kSideBySide,
                  part = std::min(spread.length, longest_part(spread));
    const int64_t parts = ceil_div(spread.length, part);
    const auto take = [&](int64_t begin, int64_t end) {
      Spreader<Op> spreader(spread, op);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t line = task / parts * width, first = task % parts * part;
        const int64_t last = std::min(first + part, spread.length);
        for_each_run(spread.lines, line, std::min(line + width, spread.lines.count),
                     [&](int64_t /*line*/, const Spread::Offsets& at, int64_t count) {
                       rows ? spreader.take_row(at, first, last)
                            : spreader.take_columns(at, count, first, last);
                     });
      }
    };
    parallel_ranges(ceil_div(spread.lines.count, width) * parts, width * part, take);
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Spreads<Cpu>)
CUDACOURSE_BIND(Meta, Spreads<Cpu>)

}  // namespace cudacourse::ops
