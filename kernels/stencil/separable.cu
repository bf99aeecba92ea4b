// A separable 2D window in one pass over memory.
//
// A block is one warp, which walks down a tall tile while the next rows load into a ring in
// shared memory. A lane correlates its pack of each row with the row of weights, and adds the
// result to the sums of every output row whose window covers it; those wait in registers. Memory
// bandwidth is the limit for short windows, and the multiply-adds for long ones.
//
// With float32 and 5 taps each way, a tile is 128 outputs wide, and lane 3 has outputs 12 to 15.
// From row 7 it reads cells 10 to 17 and makes four sums across. Those start output row 9, add to
// rows 8, 7 and 6, and complete row 5.
#include "kernels/common/column_sums.cuh"
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/planes.cuh"

namespace cudacourse::kernels::stencil {
namespace {

template <class A, class W, int kRadius>
struct Separable {
  static constexpr int kTaps = 2 * kRadius + 1;
  static constexpr int kMargin = round_up(kRadius, kPackSize<A>);
  static constexpr int kPitch = kWarpSize * kPackSize<A> + 2 * kMargin;
  using Row = Line1<kRadius>;

  W across[kTaps];
  W down[kTaps];
  ColumnSums<Pack<A>, kTaps> columns;

  // Adds a row to the sums that it reaches, and returns those that are now complete.
  __device__ Pack<A> add_row(const A* cells) {
    Strip<A, 1> row{};
    Row::add_line(Row::read_line(cells), 0, 0, across, row);
    return columns.add_row(row[0], down);
  }
};

// Loads a warp's rows, kRows at a time. A lane has one share of each, and up to kSides cells beside
// it.
template <class A, int kRows, int kPitch, int kSides>
class RowLoader {
 public:
  // No load touches the columns that hold the fill value, so they are written once.
  __device__ RowLoader(const Stencil& s, const Tiling& tiling, const Tile& tile, A* ring,
                       int turns) {
    if (tile[kX].fills) fill_cells(s, ring, turns * kRows * kPitch);
    const Columns<A> columns(s, tiling, tile);
    packed_ = columns.packed;
    x_ = columns.body.lo + lane_id() * (packed_ ? kPackSize<A> : 1);
    room_ = columns.body.hi - x_;
    column_ = tile[kX].corner + x_;
#pragma unroll
    for (int k = 0, i = lane_id(); k < kSides; ++k, i += kWarpSize) {
      side_x_[k] = columns.side(i);
      const int64_t column =
          i < columns.beside ? tile[kX].offset(s.axes[kX], side_x_[k], 1) : kNoOffset;
      side_columns_[k] = column < 0 ? -1 : column;
    }
  }

  __device__ void start(const Stencil& s, const Tiling& tiling, int first, A* cells) const {
    int64_t rows[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k) rows[k] = row_table(tiling, Stencil::kInput)[first + k];
    const Field& input = s.fields[Stencil::kInput];
    with_stored_type<A>(input.dtype, [&]<class T>() {
      const T* data = static_cast<const T*>(input.data);
      const auto end_sides = start_copies<A, T, false, kRows * kSides>([&](auto visit) {
#pragma unroll
        for (int n = 0; n < kRows * kSides; ++n) {
          const int k = n / kSides, i = n % kSides;
          visit(n, rows[k] >= 0 && side_columns_[i] >= 0, data + side_columns_[i] + rows[k],
                cells + k * kPitch + side_x_[i]);
        }
      });
      if (room_ > 0)
        copy_body<kRows>(packed_, room_, opaque(data + column_), rows, cells + x_, kPitch);
      end_sides();
    });
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      if (rows[k] < 0) fill_cells(s, cells + k * kPitch, kPitch);
    }
  }

 private:
  bool packed_;
  int x_;
  int room_;
  int column_;
  int side_x_[kSides];
  int side_columns_[kSides];
};

template <class A, class W, int kRadius>
__global__ void __launch_bounds__(kWarpSize)
    walk_down(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
              const __grid_constant__ HostWeights<A> host_weights) {
  using Window = Separable<A, W, kRadius>;
  constexpr int kRows = SeparableTuning::kRows, kRing = SeparableTuning::kRing;
  constexpr int kTurn = kRows * Window::kPitch;
  const Tile& tile = block_tile<A>(s, tiling, blockIdx.x, false);
  A* ring = first_cell<A>(tiling, tile);
  A* scratch = ring + kRing * kTurn;
  host_weights.stage(s, scratch);
  __syncwarp();
  Window window;
#pragma unroll
  for (int k = 0; k < Window::kTaps; ++k)
    window.across[k] = {scratch[k]}, window.down[k] = {scratch[Window::kTaps + k]};

  const int x = Window::kMargin + lane_id() * kPackSize<A>;
  const RowLoader<A, kRows, Window::kPitch, (4 * kRadius + kWarpSize - 1) / kWarpSize> loader(
      s, tiling, tile, ring, kRing);
  const StripWriter<A, kRows> writer(s, tiling, tile, -kRadius, x);
  const int turns = (tile[kY].loaded.hi + kRows - 1) / kRows;

#pragma unroll 1
  for (int turn = 1 - kRing; turn < turns; ++turn) {
    __pipeline_wait_prior(kRing - 2);
    __syncwarp();
    if (const unsigned next = turn + kRing - 1; next < turns)
      loader.start(s, tiling, next * kRows, ring + next % kRing * kTurn);
    __pipeline_commit();

    // The first turns only fill the ring, and what they add up is never written.
    const A* cells = ring + (turn + kRing + 0U) % kRing * kTurn + x;
    Strip<A, kRows> sums;
#pragma unroll
    for (int row = 0; row < kRows; ++row) sums[row] = window.add_row(cells + row * Window::kPitch);
    writer.write(s, sums, 0, turn * kRows, scratch);
  }
}

template <class A, class W, int... kIndex>
auto kernel_for(int radius, std::integer_sequence<int, kIndex...>) {
  return std::array{walk_down<A, W, kIndex + 1>...}[radius - 1];
}

}  // namespace

cudaError_t launch_separable(const Stencil& s, const Schedule& schedule, const Launch& plan,
                             cudaStream_t stream) {
  return with_float_type(s, [&]<class A>() {
    const auto kernel = with_weight_type<A>(schedule.pattern, [&]<class W>() {
      return kernel_for<A, W>(s.column.count / 2,
                              std::make_integer_sequence<int, SeparableTuning::kLargestRadius>());
    });
    return launch(kernel, plan.grid, stream, s, plan.tiling, HostWeights<A>(s, {}));
  });
}

}  // namespace cudacourse::kernels::stencil
