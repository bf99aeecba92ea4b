// Picks the kernel for a transpose, and holds the one for small dense stacks.
//
// A block takes several whole stacks. Its stores coalesce, and its scattered loads hit in L1, so it
// needs no shared memory. Memory bandwidth is the limit for elements of four bytes or more, and
// index arithmetic for narrower ones.
//
// For example, a block takes 170 matrices of 3 x 4. Thread 7 stores elements 7, 263 and so on. The
// first is row 1 of column 2, which is element 6 of the input.
#include "kernels/common/opaque.cuh"
#include "kernels/transpose/tiles.cuh"

namespace cudacourse::kernels::transpose {
namespace {

constexpr int kBatch = 8;  // elements for each thread
constexpr int kElements = kBatch * kThreads;

// A block's stacks have `share` elements in all.
template <class T, bool kHasLayers>
__global__ void __launch_bounds__(kThreads)
    transpose_small(const T* in, T* out, int64_t count, int share, SmallDivider rows,
                    SmallDivider layers, SmallDivider columns) {
  const int64_t first = int64_t{blockIdx.x} * share;
  const unsigned length = least(count - first, share);
  in += first;
  out += first;
  T values[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [line, row] = rows.divide(umin(k * kThreads + threadIdx.x, length - 1));
    const auto [plane, layer] = kHasLayers ? layers.divide(line) : std::pair{line, 0};
    const auto [stack, column] = columns.divide(plane);
    const unsigned source =
        (stack * rows.divisor + row) * (kHasLayers ? layers.divisor : 1) + layer;
    values[k] = in[opaque(source * columns.divisor + column)];
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    if (k * kThreads + threadIdx.x < length) out[k * kThreads + threadIdx.x] = values[k];
  }
}

cudaError_t launch_small(const Transpose& t, cudaStream_t stream) {
  const int share = kElements / t.volume() * t.volume();
  const int64_t count = t.batch.count * t.volume();
  return with_element(t.element_bytes, [&]<class Element>() {
    using T = Bits<sizeof(Element)>;
    return launch(t.layers > 1 ? transpose_small<T, true> : transpose_small<T, false>,
                  {ceil_div(count, share), kThreads}, stream, static_cast<const T*>(t.in),
                  static_cast<T*>(t.out), count, share, SmallDivider(t.rows),
                  SmallDivider(t.layers), SmallDivider(t.columns));
  });
}

}  // namespace

cudaError_t transpose(const Transpose& t, cudaStream_t stream) {
  if (t.is_dense() && t.volume() <= kElements) return launch_small(t, stream);
  if (is_wide(t)) return transpose_wide(t, stream);
  if (is_skinny(t)) return transpose_skinny(t, stream);
  return transpose_by_element(t, stream);
}

}  // namespace cudacourse::kernels::transpose
