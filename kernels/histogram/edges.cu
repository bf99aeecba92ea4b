// Histograms between given edges, with the kernel of scatter.cuh. A first kernel makes the tables
// of edge_table.h, with a thread for each entry.
#include "kernels/common/assert.cuh"
#include "kernels/histogram/gather.cuh"
#include "kernels/histogram/sums.cuh"

namespace cudacourse::kernels::histogram {
namespace {

template <class Key>
__global__ void fill_tables(const __grid_constant__ Edges edges) {
  const int64_t i = global_thread();
  for (int axis = 0; axis < edges.axes; ++axis) {
    const Edges::List& list = edges.lists[axis];
    const bool in_order = i >= list.bins || list.at<Types>(i) <= list.at<Types>(i + 1);
    if (edges.of_points) assert(in_order && "cudacourse::histogramdd: edges must ascend");
    assert(in_order && "cudacourse::histogram: edges must ascend");
  }
  EdgeTable<Key>::template fill<Types>(edges, i);
}

// Makes the tables, then returns use(edges).
template <class Key, class Use>
cudaError_t with_tables(Edges edges, cudaStream_t stream, Use use) {
  const int64_t entries = EdgeTable<Key>::lay_out(edges);
  CUDACOURSE_TRY(launch(fill_tables<Key>, thread_for_each(entries), stream, edges));
  return use(edges);
}

}  // namespace

cudaError_t histogram(const Binning& binning, const Edges& rule, Output out, cudaStream_t stream) {
  if (rule.axes > 1 || !counts_in_packs(current_card(), binning)) {
    return with_wide_key(binning.x.dtype, [&]<class Key>() {
      return with_tables<Key>(rule, stream, [&](const Edges& edges) {
        return sum_batches<EdgeFinder<Key>>(binning, edges, out, stream);
      });
    });
  }
  return Types::all(binning.x.dtype, [&]<class T>() {
    return with_tables<KeyOf<T>>(rule, stream, [&](const Edges& edges) {
      return scatter<WalkPacks<T>, EdgeFinder<KeyOf<T>>>(binning, edges, Count{}, out.cells,
                                                         stream);
    });
  });
}

cudaError_t label(const Binning& binning, const Edges& rule, int32_t* out, cudaStream_t stream) {
  return with_wide_key(binning.x.dtype, [&]<class Key>() {
    return with_tables<Key>(rule, stream, [&](const Edges& edges) {
      return gather<EdgeFinder<Key>>(binning, edges, TakeBin{}, out, stream);
    });
  });
}

}  // namespace cudacourse::kernels::histogram
