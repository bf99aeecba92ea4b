// The kernels of linear_scan, and of the gradients of the scans.
#include "kernels/scan/engine.cuh"

namespace cudacourse::kernels::scan {

template struct GpuScan<Recurrence<float>>;
template struct GpuScan<Recurrence<double>>;
template struct GpuScan<DerivativeRecurrence<float>>;
template struct GpuScan<DerivativeRecurrence<double>>;
template struct GpuScan<RecurrenceGradient<float>>;
template struct GpuScan<RecurrenceGradient<double>>;
template struct GpuScan<ProductGradient<float>>;
template struct GpuScan<ProductGradient<double>>;
template struct GpuScan<LogSumExpGradient<float>>;
template struct GpuScan<LogSumExpGradient<double>>;
template struct GpuScan<ExtremeGradient<float>>;
template struct GpuScan<ExtremeGradient<double>>;

}  // namespace cudacourse::kernels::scan
