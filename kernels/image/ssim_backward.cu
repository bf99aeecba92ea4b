// Both gradients of SSIM in one pass, with nothing kept from the forward one.
//
// A block walks down a strip, and works out the moments again. Their slopes go through shared
// memory into a second blur, which gathers what each pixel owes to the windows over it. The limit
// is the arithmetic of those eight blurs.
//
// The second blur is the transpose of the first, and the window is symmetric. So:
//   circular, symmetric  it is the same blur, of slopes that continue past the ends;
//   reflect              likewise, but an end pixel counts double going in and half coming out;
//   constant, valid      the slopes beyond the map are zero;
//   replicate            likewise, and an end pixel also collects what falls beyond it.
#include "kernels/image/ssim_strip.cuh"

namespace cudacourse::kernels {
namespace {

constexpr int kRows = 2;  // in a turn
constexpr int kResidentBlocks = 2;

// What the slopes of the window at position `i` count for.
__device__ float share_of(const Ssim& s, int64_t i, int64_t size, Boundary boundary) {
  if (boundary == Boundary::kCircular || boundary == Boundary::kSymmetric) return 1;
  if (boundary != Boundary::kReflect)
    return within(i - s.margin(boundary), size - 2 * s.margin(boundary));
  const int64_t own = resolve(i, size, boundary);
  return own == 0 || own == size - 1 ? 2 : 1;
}

template <class A>
__device__ void add_scaled(Moments<A>& sums, A weight, const Moments<A>& cell) {
#pragma unroll
  for (int i = 0; i < 4; ++i) sums.values[i] = multiply_add(weight, cell.values[i], sums.values[i]);
}

// Adds the taps that fall beyond an end. `inwards` is 1 at the first column, and -1 at the last.
template <class A, class Window>
__device__ void add_overhang(const Window& window, const Moments<A>* own, int inwards,
                             Moments<A>& sums) {
  A tail = 0;
#pragma unroll 1
  for (int distance = window.radius() - 1; distance >= 0; --distance) {
    tail += window.weights[window.radius() + distance + 1];
    add_scaled(sums, tail, own[inwards * distance]);
  }
}

// Writes this thread's column of the gradients. Rows beyond an end are added to the one at it.
template <class A>
class ColumnWriter {
 public:
  __device__ ColumnWriter(const Ssim& s, const Strip& strip)
      : offset_(((strip.image * s.x.channels + strip.channel) * s.x.size.y + strip.first_row) *
                    s.x.size.x +
                strip.column) {}

  __device__ void write(const Ssim& s, const std::array<void*, 2>& outs, std::array<A, 2> values,
                        A scale) {
    const auto store = [&](void* out, DType dtype, A value) {
      if (out == nullptr) return;
      Types::floats(dtype, [&]<class T>() {
        if constexpr (sizeof(T) <= sizeof(A)) static_cast<T*>(out)[offset_] = cast<T>(value);
      });
    };
    store(outs[0], s.x.dtype, scale * values[0]);
    store(outs[1], s.y.dtype, scale * values[1]);
    offset_ += s.x.size.x;
  }

 private:
  int64_t offset_;
};

// For each row that a block loads: the share of the slopes that are ready with it, and the scale
// of the gradients that are. That is 0 if they go to no row, and negative if they wait for a later
// one.
struct RowRole {
  float share;
  float scale;
};

__device__ RowRole role_of(const Ssim& s, const Strip& strip, int radius, int i) {
  const int64_t height = s.x.size.y, row = strip.first_row + i - 4 * radius;
  const int64_t last = strip.first_row + strip.rows - 1;
  const float share = share_of(s, row + radius, height, s.boundary.y);
  if (row < strip.first_row || row > last) return {share, 0};
  if (row < 0 || (row >= height - 1 && row < last)) return {share, -1};
  const bool halved = s.boundary.y == Boundary::kReflect && (row == 0 || row == height - 1);
  return {share, halved ? 0.5F : 1};
}

template <class A, int kMostRadius>
__global__ void __launch_bounds__(SsimTuning::kThreads, sizeof(A) == 4 ? kResidentBlocks : 1)
    blur_slopes(const __grid_constant__ Ssim s, Strips strips,
                const __grid_constant__ Gaussian<A, kMostRadius> window, Similarity<A> similarity,
                const A* gradient, double count, std::array<void*, 2> outs) {
  using Window = Gaussian<A, kMostRadius>;
  constexpr int kMostRows = SsimTuning::kMostRows + 6 * kMostRadius + 2 * kRows;
  __shared__ Moments<A> slopes[kRows][Window::kPitch];
  __shared__ RowRole roles[kMostRows];
  const int radius = window.radius();

  Strip strip(strips);
  ColumnWriter<A> writer(s, strip);
  if (s.boundary.y == Boundary::kReplicate) {
    if (strip.first_row + strip.rows == s.x.size.y) strip.rows += radius;
    if (strip.first_row == 0) strip.first_row -= radius, strip.rows += radius;
  }
  const int rows = strip.rows + 4 * radius;
  for (int i = threadIdx.x; i < rows + kRows; i += blockDim.x)
    roles[i] = role_of(s, strip, radius, i);
  const ColumnReader<A, kMostRows> reader(s, strip, 2 * radius, rows);

  const A share = share_of(s, strip.column, s.x.size.x, s.boundary.x);
  const A scale = gradient[strip.image] / count / max(share, A{1});
  const bool overhangs_left = s.boundary.x == Boundary::kReplicate && strip.column == 0;
  const bool overhangs_right =
      s.boundary.x == Boundary::kReplicate && strip.column == s.x.size.x - 1;
  WindowMoments<A, kMostRadius, kRows> moments;
  ColumnSums<Moments<A>, Window::kMostTaps> columns;
  std::array<A, 2> waiting{};

  auto ahead = reader.template load<kRows>(s, 0);
#pragma unroll 1
  for (int row = 0; row < rows; row += kRows) {
    moments.share(window, ahead);
    __syncthreads();
    const auto behind = reader.template load<kRows>(s, max(row - 2 * radius, 0));
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      slopes[k][threadIdx.x + radius] =
          similarity.slopes(moments.next(window, k), share * roles[row + k].share);
    }
    __syncthreads();
    ahead = reader.template load<kRows>(s, row + kRows);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const Moments<A>* cells = slopes[k] + threadIdx.x;
      Moments<A> sums{};
#pragma unroll
      for (int t = 0; t < window.taps(); ++t) add_scaled(sums, window.weights[t], cells[t]);
      if (overhangs_left) add_overhang(window, cells + radius, 1, sums);
      if (overhangs_right) add_overhang(window, cells + radius, -1, sums);
      sums = columns.add_row(sums, window.weights, window.taps());

      const A role = roles[row + k].scale;
      if (role == 0 || !strip.in_core) continue;
      const auto [x, y] = pixel_gradients(sums, behind.x[k], behind.y[k]);
      waiting = {waiting[0] + x, waiting[1] + y};
      if (role > 0) writer.write(s, outs, std::exchange(waiting, {}), role * scale);
    }
  }
}

}  // namespace

cudaError_t ssim_gradients(const Ssim& s, const void* gradient, std::array<void*, 2> outs,
                           cudaStream_t stream) {
  return with_gaussian(s, [&]<class A, int kMostRadius>(const Gaussian<A, kMostRadius>& window) {
    const Strips strips(s, {}, s.x.size, 2 * window.radius(), kResidentBlocks);
    return launch(blur_slopes<A, kMostRadius>, {s.x.count * strips.per_image(), strips.threads()},
                  stream, s, strips, window, s.similarity<A>(), static_cast<const A*>(gradient),
                  s.map_count(), outs);
  });
}

}  // namespace cudacourse::kernels
