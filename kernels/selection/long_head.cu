// The head of a line that is too long for one block to find, or to sort. A team descends to the
// last code of the head, and its blocks copy theirs to global memory. Blocks then sort tiles of
// those, and each further launch merges pairs of runs. The last writes the results.
#include "kernels/selection/descent.cuh"
#include "kernels/selection/sort.cuh"
// After the standard headers.
#include "kernels/selection/results.cuh"

namespace cudacourse::kernels::selection {
namespace {

template <class Stored, class Code>
__global__ void __launch_bounds__(kMostThreads)
    gather_heads(const __grid_constant__ Selection selection, const __grid_constant__ Stage stage,
                 void* scratch, Code* heads) {
  __shared__ int64_t start;
  await_earlier_kernels();
  Team team(stage, scratch);
  const int64_t k = selection.results;
  Source<Stored, Code> source(selection, stage,
                              [&](int64_t task) { return selection.lines.offsets(task)[0]; });
  const Code bound = bound_of_head<Count<Code>>(source, stage, team, k, 0);
  int64_t own = 0;
  if (stage.blocks > 1) {
    source.for_each([&](Code code) { own += code <= bound; });
    own = block_reduce(own, Sum<int64_t>{}, blockDim.x);
  }
  // A block that only pads the last cluster repeats the last line, and must not write its head.
  if (stage.first_task + blockIdx.x >= stage.tasks * stage.blocks) return;
  if (threadIdx.x == 0) start = team.reserve(own);
  __syncthreads();
  source.gather(heads + stage.task() * k + start, ~0U, up_to(bound));
}

// Puts a code at its place in a run of that length, which may be all of the head.
template <class Stored, class Code>
__device__ void put(const Selection& selection, int64_t task, int64_t place, int64_t run, Code code,
                    Code* heads) {
  if (run < selection.results) {
    heads[task * selection.results + place] = code;
    return;
  }
  selection.write_element<Stored>(selection.lines.offsets(task), place,
                                  selection.coding.index_of(code));
}

template <class Stored, class Code>
__global__ void __launch_bounds__(kSortTile)
    sort_tiles(const __grid_constant__ Selection selection, Divider tiles, Code* heads) {
  alignas(kPackBytes) __shared__ Code codes[2][kSortTile];
  int64_t task = blockIdx.x;
  const int64_t first = tiles.divmod(task) * kSortTile;
  const int count = least(kSortTile, selection.results - first);
  const int i = threadIdx.x;
  if (i < count) codes[0][i] = heads[task * selection.results + first + i];
  __syncthreads();
  const Code* sorted = block_sort(codes[0], codes[1], count);
  if (i < count) put<Stored>(selection, task, first + i, kSortTile, sorted[i], heads);
}

template <class Stored, class Code>
__global__ void merge_runs(const __grid_constant__ Selection selection, Divider pieces, int64_t run,
                           const Code* runs, Code* merged) {
  int64_t task = global_thread();
  const int64_t first = pieces.divmod(task) * kPiece;
  if (task >= selection.lines.count) return;
  const auto piece = merged_piece(runs + task * selection.results, first, run, selection.results);
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    if (first + i < selection.results)
      put<Stored>(selection, task, first + i, 2 * run, piece[i], merged);
  }
}

}  // namespace

cudaError_t select_long_heads(const Selection& selection, const Plan& plan, void* scratch,
                              cudaStream_t stream) {
  return selection.coding.with_types([&]<class Stored, class Code>() {
    const int64_t k = selection.results;
    const int64_t lines = selection.lines.count;
    const int64_t tiles = ceil_div(k, kSortTile);
    const int64_t pieces = ceil_div(k, kPiece);
    auto* heads = reinterpret_cast<Code*>(static_cast<char*>(scratch) + plan.team_bytes);
    Code* spare = heads + lines * k;
    CUDACOURSE_TRY(
        launch_stage(gather_heads<Stored, Code>, selection, plan.stage, stream, scratch, heads));
    CUDACOURSE_TRY(launch(sort_tiles<Stored, Code>, {lines * tiles, kSortTile}, stream, selection,
                          Divider(tiles), heads));
    for (int64_t run = kSortTile; run < k; run *= 2) {
      CUDACOURSE_TRY(launch(merge_runs<Stored, Code>, thread_for_each(lines * pieces), stream,
                            selection, Divider(pieces), run, heads, spare));
      std::swap(heads, spare);
    }
    return cudaSuccess;
  });
}

}  // namespace cudacourse::kernels::selection
