// Both gradients of SSIM in one pass, with nothing kept from the forward one.
//
// A block walks down a strip, and works out each window's moments again, and from them its slopes
// (see ssim.h). The slopes go through shared memory into a second blur, which sums for each pixel
// those of the windows that cover it. The limit is the arithmetic of those eight blurs. With 11
// taps, loading row 100 completes the slopes of row 95, and they complete the gradients of row 90.
//
// The second blur is the transpose of the first, and the window is symmetric. So, by boundary:
//   circular, symmetric  it is the same blur, of slopes that continue past the ends;
//   reflect              likewise, but an end pixel's slopes are doubled, and its gradient halved;
//   constant, valid      the slopes beyond the map are zero;
//   replicate            likewise, and an end pixel also collects what falls beyond it.
#include "kernels/image/ssim_strip.cuh"

namespace cudacourse::kernels::image {
namespace {

constexpr int kRows = 2;  // loaded in each round
constexpr int kResidentBlocks = 2;

// How many times the slopes of the window at position `i` count: 0, 1 or 2.
__device__ float multiplicity(const Ssim& s, int64_t i, int64_t size, Boundary boundary) {
  if (boundary == Boundary::kCircular || boundary == Boundary::kSymmetric) return 1;
  if (boundary != Boundary::kReflect)
    return within(i - s.margin(boundary), size - 2 * s.margin(boundary));
  const int64_t own = resolve(i, size, boundary);
  return own == 0 || own == size - 1 ? 2 : 1;
}

// For replicate: adds the taps that fall beyond an end. `inwards` is 1 at the first column, and -1
// at the last.
template <class A, class Window>
__device__ void add_overhang(const Window& window, const Moments<A>* own, int inwards,
                             Moments<A>& sums) {
  A tail = 0;
#pragma unroll 1
  for (int distance = window.radius() - 1; distance >= 0; --distance) {
    tail += window.weights[window.radius() + distance + 1];
    sums.add(tail, own[inwards * distance]);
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
    // A gradient of 0 gives 0, even for an image with a NaN.
    store(outs[0], s.x.dtype, scale == 0 ? 0 : scale * values[0]);
    store(outs[1], s.y.dtype, scale == 0 ? 0 : scale * values[1]);
    offset_ += s.x.size.x;
  }

 private:
  int64_t offset_;
};

// Each row that a block loads completes a row of slopes and a row of gradients. `times` is the
// multiplicity of those slopes, and `scale` multiplies those gradients. It is 0 if they lie outside
// the strip, and negative if they are to be added to a later row's.
struct RowRole {
  float times;
  float scale;
};

__device__ RowRole role_of(const Ssim& s, const Strip& strip, int radius, int i) {
  const int64_t height = s.x.size.y, row = strip.first_row + i - 4 * radius;
  const int64_t last = strip.first_row + strip.rows - 1;
  const bool is_whole = within(i - 2 * radius, strip.rows + 2 * radius);
  const float times = is_whole ? multiplicity(s, row + radius, height, s.boundary.y) : 0;
  if (row < strip.first_row || row > last) return {times, 0};
  if (row < 0 || (row >= height - 1 && row < last)) return {times, -1};
  const bool halved = s.boundary.y == Boundary::kReflect && (row == 0 || row == height - 1);
  return {times, halved ? 0.5F : 1};
}

// A first launch notes in `needs_redo` which blocks met a window whose variance had cancelled. A
// second one, with kCareful, does those blocks again, and measures such windows alone.
template <class A, int kMostRadius, bool kCareful>
__global__ void __launch_bounds__(SsimTuning::kThreads, sizeof(A) == 4 ? kResidentBlocks : 1)
    blur_slopes(const __grid_constant__ Ssim s, Strips strips,
                const __grid_constant__ Gaussian<A, kMostRadius> window, const A* gradient,
                double count, std::array<void*, 2> outs, bool* needs_redo) {
  if (kCareful && !needs_redo[blockIdx.x]) return;
  using Window = Gaussian<A, kMostRadius>;
  constexpr int kMostRows = SsimTuning::kMostRows + 6 * kMostRadius + 2 * kRows;
  __shared__ Moments<A> slopes[kRows][Window::kPitch];
  __shared__ RowRole roles[kMostRows];
  const int radius = window.radius();

  Strip strip(strips);
  PlaneConstants<A>::find(s, strip);
  ColumnWriter<A> writer(s, strip);
  if (s.boundary.y == Boundary::kReplicate) {
    if (strip.first_row + strip.rows == s.x.size.y) strip.rows += radius;
    if (strip.first_row == 0) strip.first_row -= radius, strip.rows += radius;
  }
  const int rows = strip.rows + 4 * radius;
  for (int i = threadIdx.x; i < rows + kRows; i += blockDim.x)
    roles[i] = role_of(s, strip, radius, i);
  const ColumnReader<A, kMostRows> reader(s, strip, 2 * radius, rows);

  const A times = multiplicity(s, strip.column, s.x.size.x, s.boundary.x);
  const A scale = gradient[strip.image] / count / max(times, A{1});
  const bool overhangs_left = s.boundary.x == Boundary::kReplicate && strip.column == 0;
  const bool overhangs_right =
      s.boundary.x == Boundary::kReplicate && strip.column == s.x.size.x - 1;
  // Threads further out in the halo only load.
  const bool has_windows =
      times != 0 && within(static_cast<int>(threadIdx.x) - radius, strips.core.x + 2 * radius);
  WindowMoments<A, kMostRadius, kRows> moments;
  ColumnSums<Moments<A>, Window::kMostTaps> columns;
  std::array<A, 2> waiting{};
  bool is_trusted = true;

  auto ahead = reader.template load<kRows>(s, 0);
#pragma unroll 1
  for (int row = 0; row < rows; row += kRows) {
    moments.stage(window, ahead);
    __syncthreads();
    const auto behind = reader.template load<kRows>(s, max(row - 2 * radius, 0));
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const auto [similarity, pivot] = PlaneConstants<A>::get().of_windows;
      WindowStatistics<A> statistics(moments.next(window, k), pivot);
      const A row_times = roles[row + k].times;
      const bool is_doubtful = row_times != 0 && !similarity.can_trust(statistics);
      is_trusted &= !is_doubtful;
      if (kCareful && has_windows && is_doubtful) {
        const PerAxis<int64_t> centre{strip.first_row + row + k - 3 * radius, strip.column};
        statistics = PlanePair<Types, A>{s, strip.image, strip.channel}.measure(
            centre, PlaneConstants<A>::get().pivot);
      }
      slopes[k][threadIdx.x + radius] = similarity.slopes(statistics, times * row_times);
    }
    __syncthreads();
    ahead = reader.template load<kRows>(s, row + kRows);
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const Moments<A>* cells = slopes[k] + threadIdx.x;
      Moments<A> sums{};
#pragma unroll
      for (int t = 0; t < window.taps(); ++t) sums.add(window.weights[t], cells[t]);
      if (overhangs_left) add_overhang(window, cells + radius, 1, sums);
      if (overhangs_right) add_overhang(window, cells + radius, -1, sums);
      sums = columns.add_row(sums, window.weights, window.taps());

      const A role = roles[row + k].scale;
      if (role == 0 || !strip.in_core) continue;
      const auto [x, y] = pixel_gradients(
          sums, PixelPair<A>{behind.x[k], behind.y[k]} - PlaneConstants<A>::get().pivot);
      waiting = {waiting[0] + x, waiting[1] + y};
      if (role > 0) writer.write(s, outs, std::exchange(waiting, {}), role * scale);
    }
  }
  if constexpr (!kCareful) {
    const bool any = __syncthreads_or(has_windows && !is_trusted);
    if (threadIdx.x == 0) needs_redo[blockIdx.x] = any;
  }
}

Strips plan(const Ssim& s) {
  return {s, {}, s.x.size, 2 * std::max(s.radius, +SsimTuning::kUsualRadius), kResidentBlocks};
}

}  // namespace

size_t ssim_gradients_scratch_bytes(const Ssim& s) {
  return s.x.count * plan(s).per_image() * sizeof(bool);
}

cudaError_t ssim_gradients(const Ssim& s, const void* gradient, std::array<void*, 2> outs,
                           void* scratch, cudaStream_t stream) {
  const Strips strips = plan(s);
  return with_gaussian(s, [&]<class A, int kMostRadius>(const Gaussian<A, kMostRadius>& window) {
    const auto run = [&](auto kernel) {
      return launch(kernel, {s.x.count * strips.per_image(), strips.threads()}, stream, s, strips,
                    window, static_cast<const A*>(gradient), s.map_count(), outs,
                    static_cast<bool*>(scratch));
    };
    CUDACOURSE_TRY(run(blur_slopes<A, kMostRadius, false>));
    return run(blur_slopes<A, kMostRadius, true>);
  });
}

}  // namespace cudacourse::kernels::image
