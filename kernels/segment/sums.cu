// The segment reductions that add.
#include "kernels/segment/reduce.cuh"

namespace cudacourse::kernels::segment {

using reduce::Mean;
using reduce::Summation;

template struct GpuSegmentReduction<Summation<float>, Stored<float>>;
template struct GpuSegmentReduction<Summation<double>, Stored<double>>;
template struct GpuSegmentReduction<Summation<int64_t>, Stored<int64_t>>;
template struct GpuSegmentReduction<Mean<float>, Stored<float>>;
template struct GpuSegmentReduction<Mean<double>, Stored<double>>;

// For gradients.
template struct GpuSegmentReduction<Summation<float>, Product<float>>;
template struct GpuSegmentReduction<Summation<double>, Product<double>>;
template struct GpuSegmentReduction<Summation<float>, SentBack<spread::ExtremesGradient<float>>>;
template struct GpuSegmentReduction<Summation<double>, SentBack<spread::ExtremesGradient<double>>>;
template struct GpuSegmentReduction<Summation<float>, SentBack<spread::LogSumExpGradient<float>>>;
template struct GpuSegmentReduction<Summation<double>, SentBack<spread::LogSumExpGradient<double>>>;

}  // namespace cudacourse::kernels::segment
