// Segments on the CPU. A task is a stretch of the merge path for one chunk of columns, as a span is
// on the GPU, and a second step finishes the segments that run through several.
#include "ops/common/cpu.h"

#include "kernels/segment/path.h"
#include "ops/common/convert.h"
#include "ops/segment/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::segment;

constexpr int kMostColumns = 256;
constexpr int kPiece = 64;  // entries that are combined in sequence
constexpr int64_t kStretch = int64_t{kPiece} * kPiece;

// The columns of a task.
struct Columns {
  Columns(const Problem& problem, const Chunks::Chunk& chunk)
      : first(chunk.first),
        width(chunk.width),
        start(problem.columns.offsets(first)),
        strides(problem.columns.strides[0]) {}

  Problem::Offsets at(int64_t c) const {
    return {start[0] + c * strides[0], start[1] + c * strides[1], start[2] + c * strides[2],
            start[3] + c * strides[3]};
  }

  int64_t first;
  int64_t width;
  Problem::Offsets start;
  Problem::Offsets strides;
};

struct Tasks {
  explicit Tasks(const Problem& described)
      : problem(described),
        chunks(problem, kMostColumns, 1),
        stretches(ceil_div(Path{}.most_cost(problem.segments), kStretch)) {}

  // Calls task(stretch, columns) for each.
  template <class Task>
  void for_each(const Task& task) const {
    parallel_tasks(stretches * chunks.count, kStretch * chunks.width, [&](int64_t i) {
      task(i / chunks.count, Columns(problem, chunks.at(problem, i % chunks.count)));
    });
  }

  Place start(int64_t stretch) const { return Path{}.locate(problem.segments, stretch * kStretch); }

  // Calls part(segment, begin, end, ends) for the entries that each segment has in a stretch, where
  // `ends` says whether it ends there.
  template <class Part>
  void for_each_part(int64_t stretch, const Part& part) const {
    const Place first = start(stretch), last = start(stretch + 1);
    int64_t begin = first.entry;
    for (int64_t s = first.segment; s < last.segment; ++s) {
      const int64_t end = problem.segments.start(s + 1);
      part(s, std::exchange(begin, end), end, true);
    }
    if (begin < last.entry) part(last.segment, begin, last.entry, false);
  }

  const Problem& problem;
  Chunks chunks;
  int64_t stretches;
};

// Cuts `count` rows of an array's columns into lines with one stride. It calls
// line(index, row, stride, length), where `index` counts elements in row-major order.
template <class Line>
void for_each_line(const Problem& p, const Columns& columns, int array, int64_t count,
                   const Line& line) {
  const int64_t stride = columns.width == 1 ? p.row_strides[array] : columns.strides[array];
  if (p.row_strides[array] == columns.width * stride)
    return line(0, 0, stride, count * columns.width);
  for (int64_t row = 0; row < count; ++row) line(row * columns.width, row, stride, columns.width);
}

void check_structure(const Check& check, const Problem& problem) {
  const Segments& segments = problem.segments;
  check.ascending("offsets", segments.offsets);
  if (!problem.has_order() || problem.is_gradient) return;
  for (int64_t e = segments.start(0), end = segments.start(segments.count()); e < end; ++e) {
    if (kernels::within(problem.order[e], problem.rows)) continue;
    check.that(false, "order must name one of the ", problem.rows, " rows of x, but entry ", e,
               " is ", problem.order[e]);
  }
}

// Writes the terms of `count` entries, a row after another.
template <class Term, class A>
void compute_terms(const Problem& p, const Columns& columns, int64_t first, int64_t count,
                   A* terms) {
  with_stored_type<Types, A>(p.in[0].dtype, [&]<class T>() {
    with_simd([&] {
      for (int64_t e = first; e < first + count; ++e, terms += columns.width) {
        const int64_t row = p.has_order() ? p.order[e] : e;
        if (p.has_order() && !kernels::within(row, p.rows)) {
          std::fill_n(terms, columns.width, 0);
          continue;
        }
        const auto term = Term::template along<T>(p, row, e, {columns.start, columns.strides});
        for (int64_t c = 0; c < columns.width; ++c) terms[c] = term(c, true);
      }
    });
  });
}

template <class A>
void apply_weights(const Problem& p, int64_t width, int64_t first, int64_t count, A* terms) {
  for (int64_t e = first; e < first + count; ++e, terms += width) {
    const A weight = weight_of<Types, A>(p, e);
    const bool is_gradient = p.is_gradient;
    for (int64_t c = 0; c < width; ++c) terms[c] = weighted(terms[c], weight, is_gradient);
  }
}

template <class Op, class Term>
class Reduction {
 public:
  Reduction(const Problem& problem, const Op& op)
      : p_(problem),
        op_(op),
        tasks_(problem),
        heads_(tasks_.stretches > 1 ? tasks_.stretches * p_.columns.count : 0),
        tails_(heads_.size(), Op::identity()) {}

  void run() {
    tasks_.for_each([&](int64_t stretch, const Columns& c) { reduce_stretch(stretch, c); });
    tasks_.for_each([&](int64_t stretch, const Columns& c) { finish_head(stretch, c); });
  }

 private:
  using A = typename Op::Element;
  using Value = typename Op::Value;

  void reduce_stretch(int64_t stretch, const Columns& columns) {
    const int64_t width = columns.width, own = stretch * p_.columns.count + columns.first;
    const auto terms = std::make_unique_for_overwrite<A[]>(kPiece * width);
    std::vector<Value> total(width), piece(width);
    bool is_head = stretch > 0;
    tasks_.for_each_part(stretch, [&](int64_t s, int64_t begin, int64_t end, bool ends) {
      std::ranges::fill(total, Op::identity());
      for (int64_t first = begin; first < end; first += kPiece) {
        const int64_t count = std::min<int64_t>(kPiece, end - first);
        compute_terms<Term>(p_, columns, first, count, terms.get());
        if (p_.weights.data != nullptr) apply_weights(p_, width, first, count, terms.get());
        add_piece(terms.get(), first, count, width, piece.data(), total.data());
      }
      if (!ends) {
        std::ranges::copy(total, tails_.begin() + own);
      } else if (std::exchange(is_head, false)) {
        std::ranges::copy(total, heads_.begin() + own);
      } else {
        for (int64_t c = 0; c < width; ++c) finish(total[c], s, end - begin, columns, c);
      }
    });
  }

  void add_piece(const A* terms, int64_t first, int64_t count, int64_t width, Value* piece,
                 Value* total) const {
    with_simd([=, op = op_] {
      if (width == 1) {
        Value value = Op::identity();
        for (int64_t e = 0; e < count; ++e) value = with_term(op, value, terms[e], first + e);
        *total = op(*total, value);
        return;
      }
      std::fill_n(piece, width, Op::identity());
      for (int64_t e = 0; e < count; ++e) {
        for (int64_t c = 0; c < width; ++c) {
          piece[c] = with_term(op, piece[c], terms[e * width + c], first + e);
        }
      }
      for (int64_t c = 0; c < width; ++c) total[c] = op(total[c], piece[c]);
    });
  }

  void finish(Value value, int64_t s, int64_t length, const Columns& columns, int64_t c) const {
    p_.finish<Types, 1>(op_, {value}, s, length, columns.at(c)[Problem::kOut]);
  }

  // Of those stretches, as a balanced tree.
  Value join_tails(int64_t begin, int64_t end, int64_t column) const {  // NOLINT(*-no-recursion)
    if (end - begin == 1) return tails_[begin * p_.columns.count + column];
    const int64_t middle = (begin + end) / 2;
    return op_(join_tails(begin, middle, column), join_tails(middle, end, column));
  }

  // The first segment that ends in a stretch may have begun in an earlier one.
  void finish_head(int64_t stretch, const Columns& columns) const {
    const int64_t s = tasks_.start(stretch).segment;
    if (stretch == 0 || s == tasks_.start(stretch + 1).segment) return;
    const int64_t first = Path{}.first_stretch(p_.segments, s, kStretch);
    const int64_t length = p_.segments.start(s + 1) - p_.segments.start(s);
    for (int64_t c = 0; c < columns.width; ++c) {
      const int64_t column = columns.first + c;
      const Value head = heads_[stretch * p_.columns.count + column];
      finish(op_(join_tails(first, stretch, column), head), s, length, columns, c);
    }
  }

  const Problem& p_;
  Op op_;
  Tasks tasks_;
  std::vector<Value> heads_;  // by stretch and column, as on the GPU
  std::vector<Value> tails_;
};

// Replaces the first of the inputs, which have `count` rows, with the formula's results.
template <class Formula, class A>
void apply(Formula formula, const std::vector<typename Formula::Line>& lines, int64_t count,
           std::array<A*, 2> inputs) {
  const auto one = [=](auto line, int64_t i) {
    std::array<A, Formula::kInputs> elements{};
    for (size_t n = 0; n < elements.size(); ++n) elements[n] = inputs[n][i];
    inputs[0][i] = formula.at(line, elements, 0);
  };
  with_simd([=, line = lines.data(), width = std::ssize(lines)] {
    for (int64_t e = 0; e < count && width == 1; ++e) one(*line, e);
    for (int64_t e = 0; e < count && width > 1; ++e) {
      for (int64_t c = 0; c < width; ++c) one(line[c], e * width + c);
    }
  });
}

template <class Formula>
void spread_stretch(const Tasks& tasks, const Formula& formula, int64_t stretch,
                    const Columns& columns) {
  using A = typename Formula::Element;
  const Problem& p = tasks.problem;
  const int64_t width = columns.width;
  std::vector<typename Formula::Line> lines(width);
  const auto memory = std::make_unique_for_overwrite<A[]>(2 * width * kPiece);
  const std::array<A*, 2> inputs{memory.get(), memory.get() + kPiece * width};
  tasks.for_each_part(stretch, [&](int64_t s, int64_t begin, int64_t end, bool /*ends*/) {
    if (begin == end) return;
    for (int64_t c = 0; c < width; ++c) {
      lines[c] = p.line(formula, s, columns.at(c), [&](kernels::Input given, int64_t offset) {
        return Types::load<typename Formula::Element>(given.data, given.dtype, offset);
      });
    }
    for (int64_t first = begin; first < end; first += kPiece) {
      const int64_t count = std::min<int64_t>(kPiece, end - first);
      for (int n = 0; n < Formula::kInputs; ++n) {
        with_stored_type<Types, A>(p.in[n].dtype, [&]<class T>() {
          for_each_line(p, columns, n, count,
                        [&](int64_t i, int64_t e, int64_t stride, int64_t length) {
                          convert_strided(p.element<T>(n, first + e, columns.start), stride, length,
                                          inputs[n] + i);
                        });
        });
      }
      apply(formula, lines, count, inputs);
      for_each_line(p, columns, Problem::kOut, count,
                    [&](int64_t i, int64_t e, int64_t stride, int64_t length) {
                      const int64_t offset =
                          (first + e) * p.row_strides[Problem::kOut] + columns.start[Problem::kOut];
                      write_run(inputs[0] + i, length, p.out[0].data, p.out[0].dtype, offset,
                                stride);
                    });
    }
  });
}

// Eight sums run side by side, so that the loop vectorises. They are float64, so they need no tree.
template <class T>
double dot_pair(const RowDots& dots, int64_t e) {
  constexpr int64_t kSums = 8;
  const auto at = dots.locate(e);
  if (at[0] < 0) return 0;
  std::array<double, kSums> sums{};
  const auto [first_stride, second_stride] = dots.columns.strides[0];
  for_each_run(dots.columns, 0, dots.columns.count,
               [&](int64_t, const auto& offsets, int64_t length) {
                 const T* first = static_cast<const T*>(dots.in[0]) + at[0] + offsets[0];
                 const T* second = static_cast<const T*>(dots.in[1]) + at[1] + offsets[1];
                 for (int64_t c = 0; c < length; c += kSums) {
                   for (int64_t k = 0; k < std::min(kSums, length - c); ++k) {
                     sums[k] += kernels::chained(cast<double>(first[(c + k) * first_stride]),
                                                 cast<double>(second[(c + k) * second_stride]));
                   }
                 }
               });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <class Term, class Op>
  static void reduce(const Check& check, const Problem& problem, const Op& op) {
    check_structure(check, problem);
    Reduction<Op, Term>(problem, op).run();
  }

  template <class Formula>
  static void spread(const Check& check, const Problem& problem, const Formula& formula) {
    check_structure(check, problem);
    const Tasks tasks(problem);
    tasks.for_each([&](int64_t stretch, const Columns& columns) {
      spread_stretch(tasks, formula, stretch, columns);
    });
  }

  template <class A>
  static bool try_fused_softmax(const Problem& /*reduction*/, const Problem& /*spread*/,
                                bool /*is_log*/) {
    return false;
  }

  static void dot_rows(const RowDots& dots) {
    Types::floats(dots.dtype, [&]<class T>() {
      parallel_tasks(dots.index[0].count, dots.columns.count, [&](int64_t e) {
        static_cast<Acc<T>*>(dots.out)[e] = static_cast<Acc<T>>(dot_pair<T>(dots, e));
      });
    });
  }
};

}  // namespace

void softmax_segments(const OnCpu& /*device*/, const SegmentSoftmax& call) {
  Segmented<Cpu>::softmax(call);
}

CUDACOURSE_BIND(CPU, Segmented<Cpu>)
CUDACOURSE_BIND(Meta, Segmented<Cpu>)

}  // namespace cudacourse::ops
