// The head of a line, if a block can sort it: find a bound, gather the codes up to it, and sort
// them.
//
// For a short head the threads' minima give the bound, and only the few threads that pass it read
// their elements again. So memory is read about once, and is the limit. Otherwise the bound comes
// from a descent, and the sort takes the most time.
//
// If there are few lines, several blocks each find the head of a part, and a second launch finds
// the head of those. A short line is its own head, which also serves any other ranks.
#include "kernels/selection/descent.cuh"
#include "kernels/selection/minima.cuh"
#include "kernels/selection/sort.cuh"
// After the standard headers.
#include "kernels/selection/results.cuh"

namespace cudacourse::kernels::selection {
namespace {

// Puts the first k codes and some more at the start of shared memory, and returns how many.
template <class Source>
__device__ int gather_head(Source& source, const Stage& stage, int k, bool is_all) {
  using Code = Source::Code;
  Code bound = ~Code{0};
  Code own = 0;
  bool needs_descent = !is_all && !suits_minima(k);
  if (!is_all && !needs_descent) {
    own = least_of_thread(source);
    bound = bound_from_minima(own, k);
  }
  for (;; needs_descent = true) {
    if (Team alone; needs_descent) {
      const int surplus = min(stage.room - k, k / 16 + 16);
      bound = bound_of_head<Count<Code>>(source, stage, alone, k, surplus);
      own = 0;
    }
    const unsigned count =
        source.gather(shared_at<Code>(0), stage.room, up_to(bound), own <= bound);
    if (count <= stage.room) return count;
  }
}

template <class Stored, class Code>
__global__ void __launch_bounds__(kMostThreads)
    sort_heads(const __grid_constant__ Selection selection, const __grid_constant__ Stage stage,
               Code* of_parts) {
  await_earlier_kernels();
  const Coding& coding = selection.coding;
  const auto k =
      static_cast<int>(selection.kind == Kind::kHead ? selection.results : selection.length());
  Source<Stored, Code> source(selection, stage,
                              [&](int64_t task) { return selection.lines.offsets(task)[0]; });
  if (stage.given > 0) source.hold(of_parts + stage.task() * stage.given, stage.given);
  const int count = gather_head(source, stage, k, k == selection.length());
  const Code* sorted = block_sort(shared_at<Code>(0), source.list(), count);

  const auto line = selection.lines.offsets(stage.task());
  if (stage.blocks > 1) {
    for (int i = threadIdx.x; i < k; i += blockDim.x)
      of_parts[int64_t{blockIdx.x} * k + i] = sorted[i];
  } else if (selection.kind == Kind::kHead) {
    for (int i = threadIdx.x; i < k; i += blockDim.x)
      selection.write_element<Stored>(line, i, coding.index_of(sorted[i]));
  } else {
    const int numbers = count_while(
        sorted, k, [&](Code code) { return key_of(code) <= coding.last_number<Stored>(); });
    for (int64_t result = threadIdx.x; result < selection.results; result += blockDim.x) {
      write_result<Stored>(selection, line, result, k - numbers,
                           [&](int rank) { return coding.index_of(sorted[rank]); });
    }
  }
}

}  // namespace

cudaError_t select_by_sorting(const Selection& selection, const Plan& plan, void* scratch,
                              cudaStream_t stream) {
  return selection.coding.with_types([&]<class Stored, class Code>() {
    const auto run = [&](const Stage& stage) {
      return launch_stage(sort_heads<Stored, Code>, selection, stage, stream,
                          static_cast<Code*>(scratch));
    };
    CUDACOURSE_TRY(run(plan.stage));
    return plan.method == Method::kParts ? run(plan.joining) : cudaSuccess;
  });
}

}  // namespace cudacourse::kernels::selection
