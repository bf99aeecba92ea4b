// Single ranks: a k-th value, a median, or the two neighbours of each quantile. A block or a team
// descends until the buckets of the ranks hold few codes, and then sorts those.
#include "kernels/selection/descent.cuh"
// After the standard headers.
#include "kernels/selection/results.cuh"

namespace cudacourse::kernels::selection {
namespace {

template <class Stored, class Code>
__global__ void __launch_bounds__(kMostThreads)
    follow_ranks(const __grid_constant__ Selection selection, const __grid_constant__ Stage stage,
                 Divider batches, void* scratch) {
  await_earlier_kernels();
  Team team(stage, scratch);
  const int each = ranks_of_result(selection.kind);
  const bool is_upper = (threadIdx.x & (each - 1)) != 0;
  Source<Stored, Code> source(selection, stage, [&](int64_t task) {
    batches.divmod(task);
    return selection.lines.offsets(task)[0];
  });
  Descent<decltype(source), Counter<Count<Code>>, false> descent(source, stage, team);

  int64_t number = stage.task();
  const int64_t batch = batches.divmod(number);
  // Spare slots follow the last result too.
  const int64_t result = (batch * stage.slots + threadIdx.x) >> (each - 1);
  Between between;
  if (threadIdx.x < stage.slots)
    between = checked_ranks(selection, least(result, selection.results - 1), descent.nans());
  between.lower = selection.coding.index_of(descent.find(is_upper ? between.upper : between.lower));
  between.upper = shuffle_down(between.lower, each - 1);
  if (stage.part() == 0 && threadIdx.x < stage.slots && !is_upper && result < selection.results)
    selection.write<Types, Stored>(selection.lines.offsets(number), result, between);
}

}  // namespace

cudaError_t select(const Selection& selection, const Plan& plan, void* scratch,
                   cudaStream_t stream) {
  if (plan.team_bytes > 0) CUDACOURSE_TRY(cudaMemsetAsync(scratch, 0, plan.team_bytes / 3, stream));
  if (plan.method == Method::kShort) return select_in_threads(selection, stream);
  if (plan.method == Method::kWarp) return select_in_warps(selection, stream);
  if (plan.method == Method::kLongHead) return select_long_heads(selection, plan, scratch, stream);
  if (plan.method != Method::kRanks) return select_by_sorting(selection, plan, scratch, stream);
  return selection.coding.with_types([&]<class Stored, class Code>() {
    return launch_stage(follow_ranks<Stored, Code>, selection, plan.stage, stream,
                        Divider(plan.stage.tasks / selection.lines.count), scratch);
  });
}

}  // namespace cudacourse::kernels::selection
