// Scans on the CPU. Threads divide the lines, and go along each in order. Floats accumulate in
// float64, since the error of such a scan grows with its length.
#include "ops/common/cpu.h"

#include <vector>

#include "ops/common/convert.h"
#include "ops/scan/run.h"

namespace cudacourse::ops {
namespace {

using kernels::scan::Scan;

constexpr int64_t kFewestColumns = 8;  // fewer are better gathered one by one
constexpr int64_t kShortestRow = 16;   // shorter ones are better taken side by side
constexpr int64_t kColumns = 256;      // side by side

template <class A>
using Wide = std::conditional_t<std::is_integral_v<A>, A, double>;

// A byte for each position, which says whether a segment starts there. Empty without offsets.
std::vector<uint8_t> mark_segments(const Check& check, const Scan& scan) {
  std::vector<uint8_t> starts(scan.offsets.count > 0 ? scan.length : 0);
  for (int64_t i = 0; i < scan.offsets.count; ++i) {
    if (i > 0 && scan.offsets[i] < scan.offsets[i - 1]) {
      check.that(false, "offsets must ascend, but entry ", i, " is ", scan.offsets[i], " after ",
                 scan.offsets[i - 1]);
    }
    if (kernels::within(scan.boundary(i), scan.length)) starts[scan.boundary(i)] = 1;
  }
  return starts;
}

// One thread's buffers. They hold a stretch of one line, or one position of several.
template <class Op>
class Scanner {  // NOLINT(*-member-init): only what is read has been written
 public:
  Scanner(const Scan& scan, const std::vector<uint8_t>& starts) : scan_(scan), starts_(starts) {}

  void scan_row(Scan::Offsets at) {
    State state = initial(at[Scan::kInitial]);
    for (int64_t first = 0; first < scan_.length; first += kRun) {
      const int64_t count = std::min(kRun, scan_.length - first);
      read(at, scan_.strides, count);
      with_simd([&] {
        State own = state;  // in registers, which the calls around this loop would not allow
        for (int64_t k = 0; k < count; ++k) step(own, k, first + k, restarts(first + k));
        state = own;
      });
      write(at, scan_.strides, count);
      for (int n = 0; n < 4; ++n) at[n] += count * scan_.strides[n];
    }
  }

  void scan_columns(Scan::Offsets at, int64_t count) {
    const Scan::Offsets& steps = scan_.lines.strides[0];
    std::array<State, kColumns> states{};
    for (int64_t k = 0; k < count; ++k) {
      states[k] = initial(at[Scan::kInitial] + k * steps[Scan::kInitial]);
    }
    for (int64_t position = 0; position < scan_.length; ++position) {
      read(at, steps, count);
      const bool restart = restarts(position);
      for (int64_t k = 0; k < count; ++k) step(states[k], k, position, restart);
      write(at, steps, count);
      for (int n = 0; n < 4; ++n) at[n] += scan_.strides[n];
    }
  }

 private:
  using A = typename Op::Element;
  static constexpr bool kRecurs = kernels::scan::kIsRecurrence<Op>;
  using State = std::conditional_t<kRecurs, A, typename Op::Value>;

  State initial(int64_t offset) const {
    const auto [data, dtype] = scan_.initial;
    if constexpr (kRecurs) {
      return data == nullptr ? 0 : Types::load<A>(data, dtype, offset);
    } else {
      return Op::identity();
    }
  }

  bool restarts(int64_t position) const { return !starts_.empty() && starts_[position] != 0; }

  void read(const Scan::Offsets& at, const Scan::Offsets& steps, int64_t count) {
    for (int n = 0; n < Op::kInputs; ++n) {
      inputs_[n] = buffers_[n].read(scan_.in[n], at[n], steps[n], count);
    }
  }

  void step(State& state, int64_t k, int64_t position, bool restart) {
    std::array<A, Op::kInputs> inputs{};
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = inputs_[n][k];
    if constexpr (kRecurs) {
      results_[k] = state = Op::next(state, inputs);
    } else {
      if (restart) state = Op::identity();
      const A before = Op::result(state, Op::identity());
      state = Op::extend(state, inputs);
      results_[k] = scan_.exclusive ? before : Op::result(state, Op::identity());
      if (Op::kGroup < INT_MAX && position % Op::kGroup == 0) state = Op{}(Op::identity(), state);
    }
  }

  void write(const Scan::Offsets& at, const Scan::Offsets& steps, int64_t count) const {
    write_run(results_.data(), count, scan_.out, scan_.out_dtype, at[Scan::kOut],
              steps[Scan::kOut]);
  }

  const Scan& scan_;
  const std::vector<uint8_t>& starts_;
  std::array<Converted<A>, Op::kInputs> buffers_;
  std::array<const A*, Op::kInputs> inputs_{};
  std::array<A, kRun> results_;
};

// A plain cumsum along rows waits for each addition, and has time in between to read and write.
template <class T>
void add_up_rows(const Scan& scan) {
  using A = Wide<T>;
  const auto steps = scan.lines.strides[0], strides = scan.strides;
  const auto run = [=, length = scan.length, in = static_cast<const T*>(scan.in[0].data),
                    out = static_cast<T*>(scan.out)](int64_t /*line*/, const Scan::Offsets& at,
                                                     int64_t count) {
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
  return scan.in[0].dtype == kDtypeOf<A> && scan.out_dtype == kDtypeOf<A> && !scan.exclusive &&
         scan.offsets.count == 0;
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <template <class> class Op, class A>
  static void run(const Check& check, const Scan& scan) {
    const std::vector<uint8_t> starts = mark_segments(check, scan);
    const bool adjacent = std::abs(scan.strides[Scan::kOut]) == 1;
    const bool rows = adjacent && scan.length >= kShortestRow;
    const bool columns = !rows && scan.lines.row_length() >= kFewestColumns;
    if (std::is_same_v<Op<A>, kernels::scan::RunningSum<A>> && is_plain<A>(scan) &&
        (adjacent || !columns))
      return add_up_rows<A>(scan);
    const int64_t width = columns ? kColumns : 1;
    const auto scan_groups = [&](int64_t begin, int64_t end) {
      // A functor that works in groups has float64 in its Value already.
      Scanner<Op<std::conditional_t<(Op<A>::kGroup < INT_MAX), A, Wide<A>>>> scanner(scan, starts);
      for (int64_t first = begin * width; first < end * width; first += width) {
        for_each_run(scan.lines, first, std::min(first + width, scan.lines.count),
                     [&](int64_t /*line*/, const Scan::Offsets& at, int64_t count) {
                       columns ? scanner.scan_columns(at, count) : scanner.scan_row(at);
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
