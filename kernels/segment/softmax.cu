// The softmax of segments of narrow rows, which reads most rows once.
//
// A block reduces a tile as in narrow.cuh. The rows are then still in shared memory, so it spreads
// over the segments that have ended, and reads again only what the first of them had in earlier
// tiles. That leaves the segments that run through several spans: at most a head and a tail in
// each. Once leftovers.cuh has their totals, a last kernel spreads over those.
//
// For example, a span of two tiles holds [a a b b c | c c d e e]. The first tile finishes b, and
// the second c and d. The head a and the tail e are left. The limit is instructions.
#include "kernels/segment/narrow.cuh"
#include "kernels/segment/spread.cuh"

namespace cudacourse::kernels::segment {
namespace {

template <class T>
using Softmax = spread::Softmax<Acc<T>>;

template <class T>
__global__ void __launch_bounds__(kThreads, resident_blocks(sizeof(T) > 4 ? 3 : 5, kThreads))
    normalise_spans(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                    const Softmax<T> formula,
                    Leftovers<typename Softmax<T>::Reduction::Value> left) {
  using Line = typename Softmax<T>::Line;
  constexpr int kBatch = 8;
  const Share share(problem, plan);
  const auto keep_line = [&](const Tile& tile, int slot, auto total) {
    static_assert(sizeof(total) == sizeof(Line));
    tile.slot<Line>(plan, slot)[share.column] = formula.line_of(total);
  };
  const auto spread_ended = [&](const Tile& tile, bool has_head) {
    if (tile.ends == 0) return;
    fill_labels(tile);
    __syncthreads();
    InputRows<T, 1> rows(problem, share, tile.first.entry);
    rows.cells = {copied_rows<T>(problem, plan, share, tile) + share.column};
    spread_rows<kBatch>(formula, problem, plan, share, rows, tile.starts()[has_head],
                        tile.starts()[tile.ends],
                        [&](int e) { return labelled_line<Line>(share, tile, e); });
    if (has_head) return;
    const InputRows<T, 1> earlier(problem, share, tile.first.entry - tile.earlier);
    const Line line = tile.slot<Line>(plan, 0)[share.column];
    spread_rows<kBatch>(formula, problem, plan, share, earlier, 0, tile.earlier,
                        [=](int /*e*/) { return line; });
  };
  reduce_span<Stored<Acc<T>>, T>(formula.reduction(), problem, plan, share, left, keep_line,
                                 spread_ended);
}

template <class T>
__global__ void __launch_bounds__(kThreads, resident_blocks(4, kThreads))
    normalise_leftovers(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                        const Softmax<T> formula) {
  const Share share(problem, plan);
  const Segments& segments = problem.segments;
  await_earlier_kernels();
  const auto [first, last] = locate_span(plan, segments, share.span, 0);
#pragma unroll 1
  for (const bool is_head : {true, false}) {
    const int64_t s = is_head ? first.segment : last.segment;
    if (is_head ? share.span == 0 || s == last.segment : s == segments.count()) continue;
    const int64_t begin = max(segments.start(s), first.entry);
    const int64_t end = least(segments.start(s + 1), last.entry);
    const auto line = given_line<Acc<T>>(formula, problem, share, s);
    spread_rows<64 / sizeof(Acc<T>)>(formula, problem, plan, share,
                                     InputRows<T, 1>(problem, share, begin), 0, end - begin,
                                     [=](int /*e*/) { return line; });
  }
}

template <class A>
Plan plan_softmax(const Problem& spread) {
  return plan_reduction(spread, {sizeof(A), sizeof(typename reduce::LogSumExp<A>::Value),
                                 /*has_wide=*/false, /*has_copied=*/true});
}

}  // namespace

template <class A>
bool GpuSegmentSoftmax<A>::takes(const Problem& spread) {
  return plan_softmax<A>(spread).method == Method::kCopied;
}

template <class A>
size_t GpuSegmentSoftmax<A>::scratch_bytes(const Problem& spread) {
  return Leftovers<typename reduce::LogSumExp<A>::Value>::bytes(spread, plan_softmax<A>(spread));
}

template <class A>
cudaError_t GpuSegmentSoftmax<A>::run(const Problem& reduction, const Problem& spread, bool is_log,
                                      void* scratch, cudaStream_t stream) {
  const Plan plan = plan_softmax<A>(spread);
  const Softmax<A> formula{{}, is_log};
  const Leftovers<typename reduce::LogSumExp<A>::Value> left(spread, plan, scratch);
  auto kernels = std::pair(&normalise_spans<A>, &normalise_leftovers<A>);
  with_stored_type<Types, A>(spread.in[0].dtype, [&]<class T>() {
    kernels = {normalise_spans<T>, normalise_leftovers<T>};
  });
  CUDACOURSE_TRY(launch(kernels.first, plan.grid, stream, spread, plan, formula, left));
  if (plan.spans == 1) return cudaSuccess;
  CUDACOURSE_TRY(launch_finish_heads(reduction, plan, formula.reduction(), left, stream));
  return launch(kernels.second, dependent_launch(plan.grid.blocks, kThreads), stream, spread, plan,
                formula);
}

template struct GpuSegmentSoftmax<float>;
template struct GpuSegmentSoftmax<double>;

}  // namespace cudacourse::kernels::segment
