// Launches the stencil kernels.
#pragma once

#include "kernels/common/stream.h"
#include "kernels/stencil/plan/kernels.h"
#include "kernels/stencil/slide.h"

namespace cudacourse::kernels::stencil {

// One pass. The stencil has at most `schedule.depth` steps.
cudaError_t correlate(const Stencil& stencil, const Schedule& schedule, cudaStream_t stream);

// For one step. stencil.out takes [chunks][taps] partial sums, in the type that it computes in.
cudaError_t correlate_weight_gradient(const Stencil& stencil, int64_t chunks, cudaStream_t stream);

// For the transposed steps of a gradient, whose weights are on the device. If one of those is not
// finite and they would multiply nothing but zeros, this sets them all to zero.
cudaError_t clear_unused_weights(const Stencil& stencil, cudaStream_t stream);

// A sliding window along one axis, or along both if schedule_runs finds tiles and no window skips
// its middle.
size_t slide_scratch_bytes(const Stencil& stencil, Combine combine);
cudaError_t slide(const Stencil& stencil, Combine combine, void* scratch, cudaStream_t stream);

// The rest are each kernel's own.
cudaError_t launch_points(const Stencil& s, cudaStream_t stream);
cudaError_t launch_runs(const Stencil& s, const Schedule& schedule, cudaStream_t stream);
cudaError_t launch_weight_gradient_points(const Stencil& s, int64_t chunks, cudaStream_t stream);
cudaError_t launch_arms(const Stencil& s, Pattern pattern, int a, cudaStream_t stream);

using TiledLauncher = cudaError_t(const Stencil&, const Schedule&, const Launch&, cudaStream_t);
TiledLauncher launch_resident, launch_march, launch_cascade, launch_separable;
template <class A, class W>
cudaError_t launch_sweep(const Stencil& s, Pattern pattern, const Launch& plan,
                         cudaStream_t stream);

}  // namespace cudacourse::kernels::stencil
