// What both SSIM kernels do: walk down a strip of one plane, and give the moments of each window.
//
// A strip is a rectangle, its core, with a halo around it. A thread has one column, and loads it a
// few rows ahead into registers. The horizontal blur reads the neighbours' pixels from shared
// memory. The vertical blur keeps running sums in registers (common/column_sums.cuh).
#pragma once

#include "kernels/common/column_sums.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/layout.h"
#include "kernels/common/types.cuh"
#include "kernels/image/ssim.h"

namespace cudacourse::kernels::image {

struct SsimTuning {
  static constexpr int kThreads = 256;  // at most
  static constexpr int kMostRows = 384;
  // Windows up to this radius are padded to it, and keep their sums in registers.
  static constexpr int kUsualRadius = 5;
  static constexpr int kWidestRadius = Ssim::kMostTaps / 2;
};

template <class A, int kMostRadius>
struct Gaussian {
  static constexpr int kMostTaps = 2 * kMostRadius + 1;
  static constexpr int kPitch = SsimTuning::kThreads + 2 * kMostRadius;  // of a row of cells

  A weights[kMostTaps]{};
  int given_radius;

  explicit Gaussian(const Ssim& s) : given_radius(s.radius) {
    for (int k = 0; k <= 2 * s.radius; ++k) weights[radius() - s.radius + k] = s.weights[k];
  }

  CUDACOURSE_HOST_DEVICE int radius() const {
    return kMostRadius == SsimTuning::kUsualRadius ? kMostRadius : given_radius;
  }
  __device__ int taps() const { return 2 * radius() + 1; }
};

// Calls f(gaussian), in the type that the images compute in.
template <class F>
cudaError_t with_gaussian(const Ssim& s, F f) {
  return with_float_accumulator(s.compute(), [&]<class A>() {
    return s.radius <= SsimTuning::kUsualRadius ? f(Gaussian<A, SsimTuning::kUsualRadius>(s))
                                                : f(Gaussian<A, SsimTuning::kWidestRadius>(s));
  });
}

// Cuts a rectangle of `size` pixels at `origin`, in every plane, into strips. Channels are
// neighbours in the grid, since they may be so in memory.
struct Strips {
  PerAxis<int64_t> origin;
  PerAxis<int64_t> size;
  PerAxis<int> core;
  int halo;
  Divider channels;
  Divider across;
  Divider down;

  Strips(const Ssim& s, PerAxis<int64_t> first, PerAxis<int64_t> extent, int border, int resident)
      : origin(first),
        size(extent),
        halo(border),
        channels(s.x.channels),
        across(ceil_div(size.x, SsimTuning::kThreads - 2 * halo)) {
    core.x = ceil_div(size.x, across.divisor());
    // The height that finishes soonest, if blocks run in waves of `resident` on each
    // multiprocessor. A block's fixed costs count as 8 rows.
    const int64_t columns = s.x.count * s.x.channels * across.divisor();
    const int64_t wave = resident * current_card().multiprocessors;
    const auto cost = [&](int rows) {
      return ceil_div(columns * ceil_div(size.y, rows), wave) * (rows + 2 * halo + 8);
    };
    core.y = least(size.y, SsimTuning::kMostRows);
    for (int rows = core.y - 1; rows >= 8; rows -= 1 + rows / 32) {
      if (cost(rows) < cost(core.y)) core.y = rows;
    }
    down = Divider(ceil_div(size.y, core.y));
  }

  int64_t per_image() const { return channels.divisor() * across.divisor() * down.divisor(); }
  unsigned threads() const { return round_up(core.x + 2 * halo, kWarpSize); }
};

// This block's strip, and this thread's column of it.
struct Strip {
  int64_t image = blockIdx.x;
  int64_t channel;
  int64_t column;
  bool in_core;
  int64_t first_row;  // of the core
  int rows;

  __device__ explicit Strip(const Strips& strips) {
    channel = strips.channels.divmod(image);
    const int own = threadIdx.x - strips.halo;
    const int64_t x = strips.across.divmod(image) * strips.core.x + own;
    const int64_t y = strips.down.divmod(image) * strips.core.y;
    column = strips.origin.x + x;
    in_core = within(own, strips.core.x) && x < strips.size.x;
    first_row = strips.origin.y + y;
    rows = least(strips.size.y - y, strips.core.y);
  }
};

template <class A, int kRows>
struct PixelRows {
  A x[kRows];
  A y[kRows];
};

// Loads this thread's column of both images. Its rows count from `halo` above the core.
template <class A, int kMostRows>
class ColumnReader {
 public:
  // All threads of the block must call this. Rows from `rows` on read as zero.
  __device__ ColumnReader(const Ssim& s, const Strip& strip, int halo, int rows) {
    const int64_t column = resolve(strip.column, s.x.size.x, s.boundary.x);
    exists_ = column >= 0;
    x_ = static_cast<const char*>(s.x.data) +
         s.x.offset(strip.image, strip.channel, {0, column}) * bytes(s.x);
    y_ = static_cast<const char*>(s.y.data) +
         s.y.offset(strip.image, strip.channel, {0, column}) * bytes(s.y);
    for (int i = threadIdx.x; i < kMostRows; i += blockDim.x) {
      const int64_t row =
          i < rows ? resolve(strip.first_row - halo + i, s.x.size.y, s.boundary.y) : kOutside;
      table()[i] = {row < 0 ? kOutside : row * s.x.stride.y * bytes(s.x),
                    row * s.y.stride.y * bytes(s.y)};
    }
    __syncthreads();
  }

  template <int kRows>
  __device__ PixelRows<A, kRows> load(const Ssim& s, int first) const {
    Offsets rows[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k) rows[k] = table()[first + k];
    const auto column = [&](DType dtype, const char* data, int64_t Offsets::* row, A* values) {
      Types::floats(dtype, [&]<class T>() {
        if constexpr (sizeof(T) <= sizeof(A)) {
#pragma unroll
          for (int k = 0; k < kRows; ++k) {
            const auto* pixel = reinterpret_cast<const T*>(data + rows[k].*row);
            values[k] = exists_ && rows[k].x >= 0 ? cast<A>(__ldg(pixel)) : 0;
          }
        }
      });
    };
    PixelRows<A, kRows> pixels;
    column(s.x.dtype, x_, &Offsets::x, pixels.x);
    column(s.y.dtype, y_, &Offsets::y, pixels.y);
    return pixels;
  }

 private:
  struct alignas(16) Offsets {
    int64_t x;  // in bytes; negative for a row of zeros
    int64_t y;
  };

  static __device__ Offsets* table() {
    __shared__ Offsets offsets[kMostRows];
    return offsets;
  }

  static __device__ int bytes(const Images& images) {
    return Types::floats(images.dtype, [&]<class T>() { return sizeof(T); });
  }

  const char* x_;
  const char* y_;
  bool exists_;
};

// What is the same for all of a block's windows. It is read from shared memory at each use, since
// the kernels have no registers to spare.
template <class A>
struct PlaneConstants {
  struct alignas(16) OfWindows {
    Similarity<A> similarity;
    std::array<A, 2> pivot;  // as u and v
  };

  OfWindows of_windows;
  PixelPair<A> pivot;

  static __device__ PlaneConstants& get() {
    __shared__ PlaneConstants values;
    return values;
  }

  // They are ready after the next barrier.
  static __device__ void find(const Ssim& s, const Strip& strip) {
    if (threadIdx.x != 0) return;
    const PixelPair<A> pixels = PlanePair<Types, A>{s, strip.image, strip.channel}.pivot();
    get() = {{Similarity<A>(s.data_range.as<A>()), pixels.uv()}, pixels};
  }
};

// Takes rows of pixels, and gives the moments of the windows that end in them, about the pivot.
template <class A, int kMostRadius, int kRows>
class WindowMoments {
 public:
  using Window = Gaussian<A, kMostRadius>;

  // Puts rows in shared memory. A barrier must come between this and `next`, and again before the
  // next call.
  __device__ void stage(const Window& window, const PixelRows<A, kRows>& pixels) {
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const auto [u, v] =
          (PixelPair<A>{pixels.x[k], pixels.y[k]} - PlaneConstants<A>::get().pivot).uv();
      cells(k)[window.radius()] = {u, v};
    }
  }

  // Blurs staged row k, and returns the moments of the window that it completes.
  __device__ Moments<A> next(const Window& window, int k) {
    Moments<A> row{};
    auto& [u, v, uu, vv] = row.values;
#pragma unroll
    for (int t = 0; t < window.taps(); ++t) {
      const Cell cell = cells(k)[t];
      const A weight = window.weights[t];
      u = multiply_add(weight, cell.u, u);
      v = multiply_add(weight, cell.v, v);
      uu = multiply_add(weight * cell.u, cell.u, uu);
      vv = multiply_add(weight * cell.v, cell.v, vv);
    }
    return columns_.add_row(row, window.weights, window.taps());
  }

 private:
  struct alignas(2 * sizeof(A)) Cell {
    A u;
    A v;
  };

  // The first cell of this thread's window. Threads in the halo read some that no one wrote.
  static __device__ Cell* cells(int k) {
    __shared__ Cell rows[kRows][Window::kPitch];
    return rows[k] + threadIdx.x;
  }

  ColumnSums<Moments<A>, Window::kMostTaps> columns_;
};

}  // namespace cudacourse::kernels::image
