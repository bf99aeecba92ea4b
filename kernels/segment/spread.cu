// Works out each element of a segment's rows from that element and a few numbers for the segment.
//
// A block takes the tiles of a span in turn (plan.h). It puts what the formula keeps of each
// segment in that segment's slot, and labels the entries. The rows then stream through registers,
// each thread keeping to its column, so the limit is memory bandwidth.
#include "kernels/segment/terms.h"
#include "kernels/segment/tile.cuh"

#ifndef SK
#define SK 16
#endif
#ifndef SR
#define SR 5
#endif

namespace cudacourse::kernels::segment {
namespace {

// This thread's elements of the entries first, first + parts, first + 2 * parts and so on. Of a
// whole batch, all of those exist.
template <int kBatch, bool kWhole, class Formula>
__device__ void spread_batch(const Formula& formula, const Problem& problem, const Plan& plan,
                             const Share& share, const Tile& tile, int first) {
  using A = typename Formula::Element;
  const int64_t row = tile.first.entry + first;
  const auto exists = [&](int k) { return kWhole || first + k * plan.parts < tile.entries; };
  std::array<A, Formula::kInputs> inputs[kBatch];
  if constexpr (Formula::kInputs > 0) {
    Types::all(problem.in[0].dtype, [&]<class T>() {
      std::array<T, Formula::kInputs> stored[kBatch];
#pragma unroll
      for (int n = 0; n < Formula::kInputs; ++n) {
        const T* from = problem.element<T>(n, row, share.offsets);
        const int64_t step = plan.parts * problem.row_strides[n];
#pragma unroll
        for (int k = 0; k < kBatch; ++k, from += step) stored[k][n] = exists(k) ? *from : T{};
      }
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
#pragma unroll
        for (int n = 0; n < Formula::kInputs; ++n) inputs[k][n] = cast<A>(stored[k][n]);
      }
    });
  }
  const auto* lines = dynamic_shared<typename Formula::Line>() + share.column;
  A results[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const int slot = exists(k) ? tile.labels()[first + k * plan.parts].slot : 0;
    results[k] = formula.at(lines[slot * plan.chunks.width], inputs[k], 0);
  }
  const auto store = [&]<class T>() {
    const int64_t stride = problem.row_strides[Problem::kOut];
    T* to = static_cast<T*>(problem.out[0].data) + row * stride + share.offsets[Problem::kOut];
#pragma unroll
    for (int k = 0; k < kBatch; ++k, to += plan.parts * stride) {
      if (exists(k)) *to = cast<T>(results[k]);
    }
  };
  if constexpr (kIsFloat<A>) {
    Types::floats(problem.out[0].dtype, store);
  } else {
    store.template operator()<A>();
  }
}

template <class Formula>
__global__ void __launch_bounds__(kThreads, resident_blocks(SR, kThreads))
    spread_spans(const __grid_constant__ Problem problem, const __grid_constant__ Plan plan,
                 const Formula formula) {
  constexpr int kBatch = SK * 4 / sizeof(typename Formula::Element) / std::max(Formula::kInputs, 1);
  const Share share(problem, plan);
  auto* lines = dynamic_shared<typename Formula::Line>() + share.column;
  await_earlier_kernels();
  for_each_tile(problem, plan, share.span, [&](const Tile& tile) {
    for (int e = threadIdx.x; e < tile.entries; e += kThreads) tile.labels()[e] = {};
    const int slots = least(tile.ends + 1, problem.segments.count() - tile.first.segment);
    for (int slot = share.part; share.has_work && slot < slots; slot += plan.parts) {
      lines[slot * plan.chunks.width] =
          problem.line<Types>(formula, tile.first.segment + slot, share.offsets);
    }
    __syncthreads();
    label_entries(problem.segments, tile);
    __syncthreads();
    if (!share.has_work) return;
    int e = share.part;
    for (; e + (kBatch - 1) * plan.parts < tile.entries; e += kBatch * plan.parts) {
      spread_batch<kBatch, true>(formula, problem, plan, share, tile, e);
    }
    if (e < tile.entries) spread_batch<kBatch, false>(formula, problem, plan, share, tile, e);
  });
}

}  // namespace

template <class Formula>
cudaError_t spread_segments(const Problem& problem, const Formula& formula, cudaStream_t stream) {
  const Plan plan = plan_spread(problem, sizeof(typename Formula::Line));
  return launch(spread_spans<Formula>, plan.grid, stream, problem, plan, formula);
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
