// The segment reductions that look for an extreme.
#include "kernels/segment/reduce.cuh"

namespace cudacourse::kernels::segment {

template struct GpuSegmentReduction<reduce::MinMax<float>, Stored<float>>;
template struct GpuSegmentReduction<reduce::MinMax<double>, Stored<double>>;
template struct GpuSegmentReduction<reduce::MinMax<int64_t>, Stored<int64_t>>;
template struct GpuSegmentReduction<reduce::ArgMax<float>, Stored<float>>;
template struct GpuSegmentReduction<reduce::ArgMax<double>, Stored<double>>;
template struct GpuSegmentReduction<reduce::ArgMax<int64_t>, Stored<int64_t>>;
template struct GpuSegmentReduction<reduce::TiedMinMax<float>, Stored<float>>;
template struct GpuSegmentReduction<reduce::TiedMinMax<double>, Stored<double>>;
template struct GpuSegmentReduction<reduce::LogSumExp<float>, Stored<float>>;
template struct GpuSegmentReduction<reduce::LogSumExp<double>, Stored<double>>;

}  // namespace cudacourse::kernels::segment
