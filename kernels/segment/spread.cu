// Works out each element of a segment's rows from that element and a few numbers for the segment.
//
// A block takes the tiles of a span in turn (plan.h). It puts what the formula keeps of each
// segment in that segment's slot, and labels the entries. The rows then stream through registers,
// each thread keeping to its column, so the limit is memory bandwidth.
#include "kernels/segment/spread.cuh"

namespace cudacourse::kernels::segment {
namespace {

// Fills the slots from the given numbers, a few at a time so that their loads overlap.
template <class Given, class Formula>
__device__ void fill_slots(const Formula& formula, const Problem& problem, const Plan& plan,
                           const Share& share, const Tile& tile) {
  constexpr int kBatch = 4;
  using Line = typename Formula::Line;
  const int slots = least(tile.ends + 1, problem.segments.count() - tile.first.segment);
  for (int first = share.part; share.has_work && first < slots; first += kBatch * plan.parts) {
    Line batch[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int slot = min(first + k * plan.parts, slots - 1);
      batch[k] = given_line<Given>(formula, problem, share, tile.first.segment + slot);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int slot = first + k * plan.parts;
      if (slot < slots) tile.slot<Line>(plan, slot)[share.column] = batch[k];
    }
  }
}

// The inputs are stored as In. If there are none, the given numbers are.
template <class Formula, class In>
__global__ void __launch_bounds__(kThreads, resident_blocks(4, kThreads))
    spread_spans(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                 const Formula formula) {
  using A = typename Formula::Element;
  using Line = typename Formula::Line;
  constexpr int kBatch = 64 / sizeof(A) / std::max(Formula::kInputs, 1);
  const Share share(problem, plan);
  await_earlier_kernels();
  for_each_tile(problem, plan, share.span, [&](const Tile& tile) {
    tile.prepare(problem.segments);
    fill_slots<std::conditional_t<Formula::kInputs == 0, In, A>>(formula, problem, plan, share,
                                                                 tile);
    __syncthreads();
    tile.label_ends<Line>(plan);
    __syncthreads();
    fill_labels(tile);
    __syncthreads();
    const InputRows<In, Formula::kInputs> rows(problem, share, tile.first.entry);
    spread_rows<kBatch>(formula, problem, plan, share, rows, 0, tile.entries,
                        [&](int e) { return labelled_line<Line>(share, tile, e); });
  });
}

}  // namespace

template <class Formula>
cudaError_t spread_segments(const Problem& problem, const Formula& formula, cudaStream_t stream) {
  const Plan plan = plan_spread(problem, sizeof(typename Formula::Line));
  using A = typename Formula::Element;
  auto* kernel = spread_spans<Formula, A>;
  if constexpr (kIsFloat<A>) {
    const DType dtype = (Formula::kInputs > 0 ? problem.in[0] : problem.given[0]).dtype;
    with_stored_type<Types, A>(dtype, [&]<class T>() { kernel = spread_spans<Formula, T>; });
  }
  return launch(kernel, plan.grid, stream, problem, plan, formula);
}

#define CUDACOURSE_SPREAD(Formula) \
  template cudaError_t spread_segments(const Problem&, const Formula&, cudaStream_t)
CUDACOURSE_SPREAD(Repeat<float>);
CUDACOURSE_SPREAD(Repeat<double>);
CUDACOURSE_SPREAD(Repeat<int64_t>);
CUDACOURSE_SPREAD(spread::Softmax<float>);
CUDACOURSE_SPREAD(spread::Softmax<double>);
CUDACOURSE_SPREAD(spread::SoftmaxGradient<float>);
CUDACOURSE_SPREAD(spread::SoftmaxGradient<double>);

}  // namespace cudacourse::kernels::segment
