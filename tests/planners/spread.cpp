// A spread's threads take each element once, and a line that is reduced stays within one cluster.
#include "kernels/spread/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::spread;
using planners::Trial;

Spread make_spread(DType in, DType out, int64_t lines, int64_t length, bool of_rows, bool reduces) {
  Spread spread;
  spread.in = {{{nullptr, in}, {nullptr, in}}};
  spread.out.dtype = out;
  spread.reduces = reduces;
  spread.lines.count = lines;
  spread.length = length;
  spread.strides.fill(of_rows ? 1 : lines + 1);
  return spread;
}

// `part_of(index)` gives the parts of one line in turn.
template <class PartOf>
void check_line(const Trial& trial, const Spread& spread, const Plan& plan, int64_t line,
                int64_t index, PartOf part_of) {
  const int64_t parts = ceil_div(spread.length, plan.part_length);
  const Part part = part_of(index % parts), last = part_of(parts - 1);
  trial.check(
      part.line == line && part.first == index % parts * plan.part_length && part.length > 0,
      "a line's parts follow each other");
  trial.check(last.first + last.length == spread.length, "the last part ends the line");
  trial.check(!spread.reduces || parts == plan.grid.cluster,
              "a cluster holds a line that it reduces");
}

void check_rows(Trial& trial, const Spread& spread, Traits op, const Plan& plan) {
  const int64_t group = 1 << plan.group_bits, threads = plan.grid.threads.x;
  const int64_t line = trial.uniform(0, spread.lines.count - 1), parts = plan.parts.divisor();
  check_line(trial, spread, plan, line, trial.uniform(0, parts - 1), [&](int64_t index) {
    return plan.row_part(spread, (line * parts + index + 1) * group - 1);
  });
  trial.check(plan.grid.blocks == ceil_div(spread.lines.count * parts * group, threads),
              "the grid has a group for each part");
  trial.check(plan.row_part(spread, spread.lines.count * parts * group).length == 0,
              "a spare thread has no part");
  trial.check((plan.words - plan.slack) * int64_t{kPackBytes} >=
                      plan.part_length * size_of(spread.in[0].dtype) + kPackBytes &&
                  std::cmp_equal(plan.grid.shared_bytes,
                                 threads / group * op.inputs * plan.words * kPackBytes),
              "each part has room at any alignment");
  trial.check(plan.grid.cluster == 1 ||
                  (trial.card.has_clusters && group == threads && plan.grid.cluster <= kMostParts),
              "the card can launch the cluster");
  Trial::reached(plan.grid.cluster > 1 ? "rows in a cluster"
                 : parts > 1           ? "rows in parts"
                                       : "rows");
}

void check_columns(Trial& trial, const Spread& spread, Traits op, const Plan& plan) {
  const int64_t line = trial.uniform(0, spread.lines.count - 1), width = plan.grid.threads.x;
  const int64_t across = plan.blocks_across.divisor();
  check_line(trial, spread, plan, line, trial.uniform(0, spread.length), [&](int64_t index) {
    return plan.column_part(spread, index * across + line / width, line % width);
  });
  trial.check(plan.grid.blocks == across * ceil_div(spread.length, plan.part_length),
              "the grid has a block for each part");
  trial.check(std::has_single_bit(plan.grid.threads.y) &&
                  std::cmp_equal(plan.part_length, plan.grid.threads.y * plan.depth) &&
                  (plan.depth == kShallow || plan.depth == depth_of(op)),
              "the threads along y hold a part");
  Trial::reached("columns");
}

void test(Trial& trial) {
  const DType in = trial.pick({DType::kBFloat16, DType::kFloat32, DType::kFloat64});
  const DType out = trial.one_in(3) ? trial.pick({DType::kFloat16, DType::kFloat32}) : in;
  const Traits op{trial.pick({1, 2}), in == DType::kFloat64 ? 8 : 4, !trial.one_in(3)};
  const bool reduces = op.can_reduce && !trial.one_in(3), of_rows = trial.one_in(2);
  const int64_t length = trial.size(int64_t{1} << trial.pick({8, 20, 34}));
  const Spread spread =
      make_spread(in, out, trial.size((int64_t{1} << 34) / length), length, of_rows, reduces);
  const std::optional<Plan> plan = make_plan(spread, op, trial.card);
  const std::optional<Plan> alone =
      make_plan(make_spread(in, out, 1, length, of_rows, reduces), op, trial.card);
  trial.check(plan.has_value() == alone.has_value(), "the batch does not decide what is held");
  if (!plan || !alone) {
    trial.check(reduces && length > 256, "only long lines cannot be reduced");
    return Trial::reached("too long");
  }
  trial.check_fits(plan->grid);
  trial.check(plan->grid.threads.x * plan->grid.threads.y <=
                  (plan->takes_rows ? kMostRowThreads : kMostColumnThreads),
              "the kernel takes the block");
  trial.check(!reduces || (alone->part_length == plan->part_length &&
                           alone->group_bits == plan->group_bits),
              "a line is added in the same order in any batch");
  (plan->takes_rows ? check_rows : check_columns)(trial, spread, op, *plan);
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
