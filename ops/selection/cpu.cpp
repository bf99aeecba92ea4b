// Selections on the CPU, with the lines shared among the threads.
#include "ops/common/cpu.h"

#include "ops/selection/cpu_sample.h"
#include "ops/selection/cpu_search.h"
#include "ops/selection/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::selection;

constexpr int kShortLine = 96;

using Offsets = Layout<2>::Offsets;

template <class Stored, class IndexOf>
void write_results(const Selection& selection, const Offsets& line, int64_t nans,
                   const IndexOf& index_of) {
  for (int64_t result = 0; result < selection.results; ++result) {
    const auto [lower, upper, weight] = selection.ranks<Types>(result, nans);
    const auto index = static_cast<int64_t>(index_of(lower));
    const int64_t other = weight > 0 ? static_cast<int64_t>(index_of(upper)) : index;
    selection.write<Types, Stored>(line, result, {index, other, weight});
  }
}

// Eight elements at a time count those that come before them.
template <class Key>
C10_ALWAYS_INLINE void sort_short_line(const std::array<Key, kShortLine>& keys, int length,
                                       std::array<int, kShortLine>& order) {
  constexpr int kLanes = 8;
  const auto is_before = [&](int j, int i) {
    return int{keys[j] < keys[i]} | (int{keys[j] == keys[i]} & int{j < i});
  };
  for (int first = 0; first < length; first += kLanes) {
    std::array<int, kLanes> ranks{};
    if (length <= 4) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j) ranks[i] += is_before(j, i) & int{j < length};
      }
    } else {
      for (int j = 0; j < length; ++j) {
#pragma omp simd
        for (int i = 0; i < kLanes; ++i) ranks[i] += is_before(j, first + i);
      }
    }
    for (int i = 0; i < std::min(kLanes, length - first); ++i) order[ranks[i]] = first + i;
  }
}

// It takes a copy of the selection, which no store of a result can change.
template <class Stored>
void select_short_lines(const Selection selection, int64_t begin, int64_t end) {
  using Key = Coding::Key<Stored>;
  const auto length = static_cast<int>(selection.length());
  const Key last_number = selection.coding.last_number<Stored>();
  std::array<int64_t, kShortLine> offsets{};
  for (int i = 0; i < length; ++i) offsets[i] = selection.along.offsets(i)[0];
  std::array<Key, kShortLine> keys{};
  std::array<int, kShortLine> order{};
  for (int64_t number = begin; number < end; ++number) {
    const Offsets line = selection.lines.offsets(number);
    int nans = 0;
    for (int i = 0; i < length; ++i) {
      keys[i] =
          selection.coding.key(static_cast<const Stored*>(selection.x.data)[line[0] + offsets[i]]);
      nans += keys[i] > last_number;
    }
    sort_short_line(keys, length, order);
    write_results<Stored>(selection, line, nans, [&](int64_t rank) { return order[rank]; });
  }
}

template <class Stored, class Code>
class LineSelector {
 public:
  explicit LineSelector(const Selection& selection)
      : selection_(selection), line_(selection), search_(line_) {}

  void select(const Offsets& line) {
    line_.move_to(line[0]);
    nans_ = selection_.kind >= Kind::kMedian ? search_.count_nans() : 0;
    if (selection_.kind == Kind::kHead) {
      const auto head = search_.head(selection_.results);
      write_results<Stored>(selection_, line, nans_,
                            [&](int64_t rank) { return selection_.coding.index_of(head[rank]); });
    } else {
      list_ranks();
      const auto codes = search_.find(ranks_);
      write_results<Stored>(selection_, line, nans_, [&](int64_t rank) {
        return selection_.coding.index_of(
            codes[std::ranges::lower_bound(ranks_, rank) - ranks_.begin()]);
      });
    }
  }

 private:
  void list_ranks() {
    ranks_.clear();
    for (int64_t result = 0; result < selection_.results; ++result) {
      const Between between = selection_.ranks<Types>(result, nans_);
      ranks_.insert(ranks_.end(), {between.lower, between.upper});
    }
    std::ranges::sort(ranks_);
    ranks_.erase(std::ranges::unique(ranks_).begin(), ranks_.end());
  }

  const Selection& selection_;
  CpuLine<Stored, Code> line_;
  CpuSearch<Stored, Code> search_;
  int64_t nans_ = 0;
  std::vector<int64_t> ranks_;
};

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static void run(const Selection& selection) {
    selection.coding.with_types([&]<class Stored, class Code>() {
      const int64_t cost = 4 * (selection.length() + selection.results);
      parallel_ranges(selection.lines.count, cost, [&](int64_t begin, int64_t end) {
        if (selection.length() <= kShortLine)
          return with_simd([&] { select_short_lines<Stored>(selection, begin, end); });
        LineSelector<Stored, Code> selector(selection);
        for (int64_t line = begin; line < end; ++line)
          selector.select(selection.lines.offsets(line));
      });
    });
  }

  static void run(const Sampling& sampling) { sample_on_cpu(sampling); }
};

}  // namespace

CUDACOURSE_BIND(CPU, Selections<Cpu>)
CUDACOURSE_BIND(Meta, Selections<Cpu>)

}  // namespace cudacourse::ops
