// The kernels of cumsum, cumprod, cummax, cummin and logcumsumexp.
#include "kernels/scan/engine.cuh"

namespace cudacourse::kernels::scan {

template struct GpuScan<RunningSum<int64_t>>;
template struct GpuScan<RunningSum<float>>;
template struct GpuScan<RunningSum<double>>;
template struct GpuScan<RunningProduct<int64_t>>;
template struct GpuScan<RunningProduct<float>>;
template struct GpuScan<RunningProduct<double>>;
template struct GpuScan<RunningMax<int64_t>>;
template struct GpuScan<RunningMax<float>>;
template struct GpuScan<RunningMax<double>>;
template struct GpuScan<RunningMin<int64_t>>;
template struct GpuScan<RunningMin<float>>;
template struct GpuScan<RunningMin<double>>;
template struct GpuScan<RunningLogSumExp<float>>;
template struct GpuScan<RunningLogSumExp<double>>;

}  // namespace cudacourse::kernels::scan
