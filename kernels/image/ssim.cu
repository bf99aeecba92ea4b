// SSIM in one pass: each image is read once, and only a sum for each warp is written.
//
// A block walks down a strip, as ssim_strip.cuh says. The limit is the arithmetic of four blurs,
// about 180 instructions for each pixel.
//
// For example, with 11 taps a map that is 512 wide has three strips of up to 171 columns, and a
// block has 192 threads. In the second strip, thread 20 loads column 186. It blurs columns 181 to
// 191, which threads 15 to 25 loaded. Row 100 then completes its window around row 95, whose score
// it adds to its total. Threads 0 to 4 and 176 to 180 only supply the halo.
#include "kernels/common/block.cuh"
#include "kernels/image/ssim_strip.cuh"

namespace cudacourse::kernels::image {
namespace {

constexpr int kRows = 4;  // loaded in each round
constexpr int kResidentBlocks = 3;
constexpr int kMeanThreads = 256;

// For a column in which some variance has cancelled: measures each window alone. It is rare, so it
// stays out of line.
template <class A>
__device__ __noinline__ double sum_column_carefully(const Ssim& s, const Strips& strips) {
  const Strip strip(strips);
  const PlanePair<Types, A> plane{s, strip.image, strip.channel};
  const Similarity<A> similarity(s.data_range.as<A>());
  double total = 0;
  for (int row = 0; row < strip.rows; ++row)
    total += similarity.value(plane.measure({strip.first_row + row, strip.column}, {}));
  return total;
}

template <class A, int kMostRadius>
__global__ void __launch_bounds__(SsimTuning::kThreads, sizeof(A) == 4 ? kResidentBlocks : 1)
    sum_strips(const __grid_constant__ Ssim s, const __grid_constant__ Strips strips,
               const __grid_constant__ Gaussian<A, kMostRadius> window, double* sums) {
  const Strip strip(strips);
  PlaneConstants<A>::find(s, strip);
  const int lag = 2 * window.radius(), rows = strip.rows + lag;
  const ColumnReader<A, SsimTuning::kMostRows + 2 * (kMostRadius + kRows)> reader(
      s, strip, window.radius(), rows);
  WindowMoments<A, kMostRadius, kRows> moments;
  double total = 0;
  bool is_trusted = true;
  auto ahead = reader.template load<kRows>(s, 0);
#pragma unroll 1
  for (int row = 0; row < rows; row += kRows) {
    moments.stage(window, ahead);
    __syncthreads();
    ahead = reader.template load<kRows>(s, row + kRows);
    A of_round = 0;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const auto [similarity, pivot] = PlaneConstants<A>::get().of_windows;
      const WindowStatistics<A> statistics(moments.next(window, k), pivot);
      const A value = similarity.value(statistics);
      if (static_cast<unsigned>(row + k - lag) < strip.rows) {
        of_round += value;
        is_trusted &= similarity.can_trust(statistics);
      }
    }
    total += of_round;
    __syncthreads();
  }
  if (strip.in_core && !is_trusted) total = sum_column_carefully<A>(s, strips);
  total = warp_reduce(strip.in_core ? total : 0, Sum<double>{});
  if (lane_id() == 0) sums[global_thread() / kWarpSize] = total;
}

// A block for each image.
template <class A>
__global__ void take_means(const double* sums, int64_t parts, double count, A* out) {
  double total = 0;
  for (int64_t i = threadIdx.x; i < parts; i += kMeanThreads) total += sums[blockIdx.x * parts + i];
  total = block_reduce(total, Sum<double>{}, kMeanThreads);
  if (threadIdx.x == 0) out[blockIdx.x] = total / count;
}

Strips plan(const Ssim& s) {
  const PerAxis<int64_t> margins{s.margin(s.boundary.y), s.margin(s.boundary.x)};
  return {s, margins, s.map_size(), std::max(s.radius, +SsimTuning::kUsualRadius), kResidentBlocks};
}

// The sums that make up one image's mean: one from each warp.
int64_t parts(const Strips& strips) {
  return strips.per_image() * strips.threads() / kWarpSize;
}

}  // namespace

size_t ssim_scratch_bytes(const Ssim& s) {
  return s.x.count * parts(plan(s)) * sizeof(double);
}

cudaError_t ssim(const Ssim& s, void* out, void* scratch, cudaStream_t stream) {
  const Strips strips = plan(s);
  auto* sums = static_cast<double*>(scratch);
  return with_gaussian(s, [&]<class A, int kMostRadius>(const Gaussian<A, kMostRadius>& window) {
    CUDACOURSE_TRY(launch(sum_strips<A, kMostRadius>,
                          {s.x.count * strips.per_image(), strips.threads()}, stream, s, strips,
                          window, sums));
    return launch(take_means<A>, {s.x.count, kMeanThreads}, stream, sums, parts(strips),
                  s.map_count(), static_cast<A*>(out));
  });
}

}  // namespace cudacourse::kernels::image
