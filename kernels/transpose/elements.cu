// Transposes element by element, with any strides, in a tile that is shaped to fit the matrices.
//
// On each side, the threads cover a slab of the tile in the order of memory. They all then step
// along one axis to the next slab, so a thread's addresses are evenly spaced. Memory bandwidth is
// the limit for elements of four bytes or more, and the number of loads in flight for narrower
// ones.
//
// For example, a 12,800 x 3 matrix of floats has tiles of 1,280 x 3. The input's slab is 85 x 3, so
// thread 7 loads column 1 of rows 2, 87, 172 and so on. The output's slab is 80 rows of each
// column, so it stores column 0 of rows 7, 87, 167 and so on.
#include "kernels/common/opaque.cuh"
#include "kernels/transpose/tiles.cuh"

namespace cudacourse::kernels::transpose {
namespace {

// Cuts across a stretch of memory are at multiples of this many elements, to split few sectors.
constexpr int kUnit = 16;

template <class T>
using Cell = std::conditional_t<sizeof(T) < 4, uint32_t, T>;  // fills a bank, at least

template <class T>
constexpr int kVolume = 16384 / sizeof(Cell<T>);  // the most elements in a tile

// A slab keeps at least half of the threads busy, unless the tile ends first.
template <class T>
constexpr int kMostSlabs = 2 * kVolume<T> / kThreads;

// Something for each axis of a tile, from the outermost in memory to the innermost. That is rows,
// layers and columns for the input, and the reverse for the output.
template <class I>
using Axes = std::array<I, 3>;

// How the threads go through a tile on one side.
class Route {
 public:
  // It steps along the outermost axis that leaves a slab for the threads.
  Route(Axes<int> sides, Axes<int64_t> strides, Axes<int> pitches)
      : strides_(strides), pitches_(pitches) {
    const int volume = sides[0] * sides[1] * sides[2];
    while (volume / sides[axis_] > kThreads) ++axis_;
    thickness_ = kThreads / (volume / sides[axis_]);
    if (axis_ == 2 && thickness_ > kUnit) thickness_ = thickness_ / kUnit * kUnit;
    step_ = thickness_ * strides[axis_];
    cell_step_ = thickness_ * pitches[axis_];
    sides[axis_] = thickness_;
    outer_ = sides[0];
    middle_ = SmallDivider(sides[1]);
    inner_ = SmallDivider(sides[2]);
  }

  // Calls visit(k, element, cell) for this thread's element of each slab, within those sides.
  template <int kSlabs, class T, class Cell, class Visit>
  __device__ void for_each(Axes<int> sides, T* element, Cell* cell, Visit visit) const {
    const auto [line, last] = inner_.divide(threadIdx.x);
    const auto [first, middle] = middle_.divide(line);
    const Axes<int> own{first, middle, last};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      element += static_cast<unsigned>(own[a]) * strides_[a];
      cell += own[a] * pitches_[a];
      sides[a] -= own[a];
    }
    if (first >= outer_ || min(min(sides[0], sides[1]), sides[2]) <= 0) return;
    const int left = axis_ == 0 ? sides[0] : axis_ == 1 ? sides[1] : sides[2];
#pragma unroll
    for (int k = 0; k < kSlabs; ++k) {
      visit(k, *element, *cell);
      if ((k + 1) * thickness_ >= left) return;
      element = opaque_global(element + step_);
      cell = opaque_shared(cell, cell_step_);
    }
  }

 private:
  Axes<int64_t> strides_;  // in global memory
  Axes<int> pitches_;      // in shared memory
  int outer_;              // the sides of a slab
  SmallDivider middle_, inner_;
  int axis_ = 0;   // that the slabs lie along
  int thickness_;  // of a slab, on that axis
  int64_t step_;
  int cell_step_;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    transpose_elements(const __grid_constant__ Transpose t, Tiles tiles,
                       const __grid_constant__ Route in, const __grid_constant__ Route out) {
  constexpr int kSlabs = kMostSlabs<T>;
  Cell<T>* cells = dynamic_shared<Cell<T>>();
  const Tile<T> tile(t, tiles);
  const int height = min(tile.rows_left, tiles.rows);
  const int depth = min(tile.layers_left, tiles.layers);
  const int width = min(tile.columns_left, tiles.columns);
  T values[kSlabs];
  in.for_each<kSlabs>({height, depth, width}, tile.in, cells,
                      [&](int k, const T& element, Cell<T>&) { values[k] = element; });
  in.for_each<kSlabs>({height, depth, width}, tile.in, cells,
                      [&](int k, const T&, Cell<T>& cell) { cell = values[k]; });
  __syncthreads();
  out.for_each<kSlabs>({width, depth, height}, tile.out, cells,
                       [](int, T& element, Cell<T>& cell) { element = static_cast<T>(cell); });
}

// The length of even pieces of at most `most`, which is whole units if there are several.
int piece(int64_t length, int most) {
  if (length <= most) return length;
  return round_up(ceil_div(length, ceil_div(length, most / kUnit * kUnit)), kUnit);
}

// A tile spans the matrix's short side if it can. Layers fill it, and then the long side does.
// Both stop where a slab would become too thin to fill sectors: it must hold two of the three
// sides, or else a unit of the long one.
Tiles cut(const Transpose& t, int volume) {
  const auto [shortest, longest] = std::minmax(t.rows, t.columns);
  const int shorter = shortest <= 2 * kWarpSize ? shortest : kWarpSize;
  const int some = piece(longest, kWarpSize);
  int layers = std::clamp<int64_t>(volume / (shorter * some), 1, t.layers);
  if (shorter * some > kThreads) layers = std::min(layers, kThreads / some);
  int room = volume / (shorter * layers);
  if (shorter * layers * kUnit > kThreads)
    room = std::min(room, kThreads / std::min(shorter, layers));
  const int longer = piece(longest, room);
  return t.rows < t.columns ? Tiles(t, shorter, longer, /*lead=*/0, layers)
                            : Tiles(t, longer, shorter, /*lead=*/0, layers);
}

template <class T>
cudaError_t launch_elements(const Transpose& t, cudaStream_t stream) {
  const Tiles tiles = cut(t, kVolume<T>);
  const int rows = tiles.rows, layers = tiles.layers, columns = tiles.columns;

  // A warp reads 32 / rows layers or columns at once, so rows lie that many of those apart.
  const int layer_pitch = columns | 1, width = layers * layer_pitch;
  const int apart = ceil_div(kWarpSize, rows) * (layers > 1 ? layer_pitch : 1);
  const int row_pitch =
      rows < kWarpSize ? round_up(width, kWarpSize) + apart % kWarpSize : width | 1;
  const Route in({rows, layers, columns}, {t.row_stride, t.layer_stride, t.column_stride},
                 {row_pitch, layer_pitch, 1});
  const Route out({columns, layers, rows}, {t.out_pitch, t.rows, 1}, {1, layer_pitch, row_pitch});

  return launch(transpose_elements<T>,
                {tiles.count(t), kThreads, rows * row_pitch * sizeof(Cell<T>)}, stream, t, tiles,
                in, out);
}

}  // namespace

cudaError_t transpose_by_element(const Transpose& t, cudaStream_t stream) {
  return with_element(t.element_bytes, [&]<class Element>() {
    return launch_elements<Bits<sizeof(Element)>>(t, stream);
  });
}

}  // namespace cudacourse::kernels::transpose
