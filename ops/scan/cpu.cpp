// Scans on the CPU. Threads divide the lines, and go along each in order. Floats accumulate in
// float64, since the error of such a scan grows with its length.
#include "ops/common/cpu.h"

#include <vector>

#include "kernels/scan/exact_product.h"
#include "ops/common/convert.h"
#include "ops/scan/run.h"

namespace cudacourse::ops {
namespace {

using kernels::scan::Scan;
using kernels::scan::Segments;

constexpr int64_t kFewestColumns = 8;  // fewer are better gathered one by one
constexpr int64_t kShortestRow = 16;   // shorter ones are better taken side by side
constexpr int64_t kColumns = 256;      // side by side

template <class A>
using Wide = std::conditional_t<std::is_integral_v<A>, A, double>;

// The bits of the Segments. Empty without offsets.
std::vector<uint32_t> mark_segments(const Check& check, const Scan& scan) {
  std::vector<uint32_t> starts(scan.offsets.count > 0 ? ceil_div(scan.length, 32) : 0);
  check.ascending("offsets", scan.offsets);
  for (int64_t i = 0; i < scan.offsets.count; ++i) {
    const int64_t position = scan.boundary(i);
    if (kernels::within(position, scan.length)) starts[position / 32] |= 1U << position % 32;
  }
  return starts;
}

template <class Op>
auto start_of(typename Op::Element initial) {
  if constexpr (kernels::scan::kIsStepper<Op>) {
    return kernels::scan::first_state<Op>(initial);
  } else {
    return Op::identity();
  }
}

// One thread's buffers. They hold a stretch of one line, or one position of several.
template <class Op>
class Scanner {
 public:
  // NOLINTNEXTLINE(*-member-init): only what is read has been written
  Scanner(const Scan& scan, Segments segments) : scan_(scan), segments_(segments) {}

  void scan_row(int64_t index, Scan::Offsets at) {
    Line line = begin(at[Scan::kInitial]);
    State state = start_of<Op>(line.initial);
    for (int64_t first = 0; first < scan_.length; first += kRun) {
      const int64_t count = std::min(kRun, scan_.length - first);
      read(at, scan_.strides, [&](int n) { return std::min(count, scan_.length_of(n) - first); });
      with_simd([&] {
        std::pair own{state,
                      line};  // in registers, which the calls around this loop would not allow
        const Segments segments = segments_;
        for (int64_t k = 0; k < count; ++k)
          step(own.first, own.second, k, place(segments, first + k));
        std::tie(state, line) = own;
      });
      write(at, scan_.strides, count);
      for (size_t n = 0; n < at.size(); ++n) at[n] += count * scan_.strides[n];
    }
    finish(index, line);
  }

  void scan_columns(int64_t index, Scan::Offsets at, int64_t count) {
    const Scan::Offsets& steps = scan_.lines.strides[0];
    std::array<Line, kColumns> lines;  // NOLINT(*-member-init)
    std::array<State, kColumns> states{};
    for (int64_t k = 0; k < count; ++k) {
      lines[k] = begin(at[Scan::kInitial] + k * steps[Scan::kInitial]);
      states[k] = start_of<Op>(lines[k].initial);
    }
    for (int64_t position = 0; position < scan_.length; ++position) {
      read(at, steps, [&](int n) { return position < scan_.length_of(n) ? count : 0; });
      const Place here = place(segments_, position);
      with_simd([&, here, count] {
        for (int64_t k = 0; k < count; ++k) step(states[k], lines[k], k, here);
      });
      write(at, steps, count);
      for (size_t n = 0; n < at.size(); ++n) at[n] += scan_.strides[n];
    }
    for (int64_t k = 0; k < count; ++k) finish(index + k, lines[k]);
  }

 private:
  using A = typename Op::Element;
  static constexpr bool kSteps = kernels::scan::kIsStepper<Op>;
  static constexpr bool kRedoes = kernels::scan::kIsProductGradient<Op>;

  using State = decltype(start_of<Op>(0));

  // What is kept of a line beside its State. The States lie apart, so that a loop over them
  // vectorises.
  struct Line {
    A initial;
    int64_t marked;                        // the latest such position, or -1
    std::array<A, Op::kOutputs - 1> sums;  // of the outputs after the first
  };

  struct Place {
    int64_t position;
    bool starts;  // a segment that is not the first
    bool ends;
  };

  static Place place(Segments segments, int64_t position) {
    return {position, segments.bits != nullptr && segments.starts(position),
            Op::kLooksAhead && segments.ends(position)};
  }

  Line begin(int64_t offset) const { return {scan_.initial_at<Op, Types>(offset), -1, {}}; }

  // An input that is missing counts for nothing, so the first stands in for it.
  template <class Count>
  void read(const Scan::Offsets& at, const Scan::Offsets& steps, Count count) {
    for (int n = 0; n < Op::kInputs; ++n) {
      const bool is_missing = scan_.in[n].data == nullptr;
      inputs_[n] =
          is_missing ? inputs_[0] : buffers_[n].read(scan_.in[n], at[n], steps[n], count(n));
    }
  }

  void step(State& state, Line& line, int64_t k, Place here)
    requires kSteps
  {
    std::array<A, Op::kInputs> inputs{};
    for (int n = 0; n < Op::kInputs; ++n)
      inputs[n] = n == Scan::kResult && here.ends ? line.initial : inputs_[n][k];
    if (here.starts) [[unlikely]]
      state = start_of<Op>(line.initial);
    const auto [results, is_marked] = Op::step(state, inputs);
    for (int n = 0; n < Op::kOutputs; ++n) results_[n][k] = results[n];
    for (int n = 1; n < Op::kOutputs; ++n) {
      if (n != Scan::kOfInitial || here.ends) line.sums[n - 1] += results[n];
    }
    if ((Op::kFindsPositions || kRedoes) && is_marked) line.marked = here.position;
    if (Op::kFindsPositions) positions_[k] = scan_.index_of(line.marked);
  }

  void step(State& total, Line& /*line*/, int64_t k, Place here)
    requires(!kSteps)
  {
    if (here.starts) total = Op::identity();
    const A before = Op::result(total, Op::identity());
    total = Op::extend(total, {inputs_[0][k]});
    results_[0][k] = scan_.exclusive ? before : Op::result(total, Op::identity());
    if (Op::kGroup < INT_MAX && here.position % Op::kGroup == 0)
      total = Op{}(Op::identity(), total);
  }

  void write(const Scan::Offsets& at, const Scan::Offsets& steps, int64_t count) const {
    const auto write_to = [&](int n, const auto* values) {
      const auto [data, dtype] = scan_.out[n];
      if (data == nullptr || scan_.is_summed[n]) return;
      write_run(values, count, data, dtype, at[Scan::kOut], steps[Scan::kOut]);
    };
    for (int n = 0; n < Op::kOutputs; ++n) write_to(n, results_[n].data());
    if (Op::kFindsPositions) write_to(1, positions_.data());
  }

  // Steps that are taken in turn cannot fail to combine, but a product's gradient can still fail.
  void finish(int64_t index, const Line& line) const {
    if constexpr (kSteps) {
      for (int n = 1; n < Op::kOutputs; ++n) {
        const auto [data, dtype] = scan_.out[n];
        if (scan_.is_summed[n]) Types::store(data, dtype, index, line.sums[n - 1]);
      }
      if (kRedoes && line.marked >= 0)
        kernels::scan::redo_product_gradient<Types>(scan_, segments_, index);
    }
  }

  const Scan& scan_;
  Segments segments_;
  std::array<Converted<A>, Op::kInputs> buffers_;
  std::array<const A*, Op::kInputs> inputs_{};
  std::array<std::array<A, kRun>, Op::kOutputs> results_;
  std::array<int64_t, kRun> positions_;
};

// A plain cumsum along rows waits for each addition, and has time in between to read and write.
template <class T>
void add_up_rows(const Scan& scan) {
  using A = Wide<T>;
  const auto steps = scan.lines.strides[0], strides = scan.strides;
  const auto run = [=, length = scan.length, in = static_cast<const T*>(scan.in[0].data),
                    out = static_cast<T*>(scan.out[0].data)](
                       int64_t /*line*/, const Scan::Offsets& at, int64_t count) {
    for (int64_t line = 0; line < count; ++line) {
      const T* from = in + at[Scan::kX] + line * steps[Scan::kX];
      T* to = out + at[Scan::kOut] + line * steps[Scan::kOut];
      A total = 0;
      for (int64_t k = 0; k < length; ++k) {
        total = kernels::Sum<A>{}(total, from[k * strides[Scan::kX]]);
        to[k * strides[Scan::kOut]] = static_cast<T>(total);
      }
    }
  };
  parallel_ranges(scan.lines.count, scan.length, [&](int64_t begin, int64_t end) {
    with_simd([&] { for_each_run(scan.lines, begin, end, run); });
  });
}

// Whether it turns elements of type A into the same, from the first on, without segments.
template <class A>
bool is_plain(const Scan& scan) {
  return scan.in[0].dtype == kDtypeOf<A> && scan.out[0].dtype == kDtypeOf<A> && !scan.exclusive &&
         scan.offsets.count == 0;
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <template <class> class Op, class A>
  static void run(const Check& check, const ScanProblem& problem) {
    const Scan& scan = problem.scan;
    const std::vector<uint32_t> starts = mark_segments(check, scan);
    const Segments segments{starts.empty() ? nullptr : starts.data(), scan.length};
    const bool adjacent = std::abs(scan.strides[Scan::kOut]) == 1;
    const bool rows = adjacent && scan.length >= kShortestRow;
    const bool columns = !rows && scan.lines.row_length() >= kFewestColumns;
    if (std::is_same_v<Op<A>, kernels::scan::RunningSum<A>> && is_plain<A>(scan) &&
        (adjacent || !columns))
      return add_up_rows<A>(scan);
    const int64_t width = columns ? kColumns : 1;
    const auto scan_groups = [&](int64_t begin, int64_t end) {
      Scanner<Op<std::conditional_t<Op<A>::kWidens, A, Wide<A>>>> scanner(scan, segments);
      for (int64_t first = begin * width; first < end * width; first += width) {
        for_each_run(scan.lines, first, std::min(first + width, scan.lines.count),
                     [&](int64_t line, const Scan::Offsets& at, int64_t count) {
                       columns ? scanner.scan_columns(line, at, count) : scanner.scan_row(line, at);
                     });
      }
    };
    parallel_ranges(ceil_div(scan.lines.count, width), width * scan.length, scan_groups);
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Scans<Cpu>)
CUDACOURSE_BIND(Meta, Scans<Cpu>)

}  // namespace cudacourse::ops
