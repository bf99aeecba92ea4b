#include "ops/common/runtime.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <unistd.h>

#include <chrono>

#ifdef CUDACOURSE_WITH_CUDA
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#endif

namespace cudacourse::ops {

bool is_capturing([[maybe_unused]] c10::Device device) {
#ifdef CUDACOURSE_WITH_CUDA
  // A trace can name a GPU that the machine lacks.
  if (device.is_cuda() && device.index() < c10::cuda::device_count()) {
    const c10::cuda::CUDAGuard guard(device);
    return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
  }
#endif
  return false;
}

// Python handles a signal when its main thread next runs Python code. The package defines an
// operator that is just that.
void allow_interrupt() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kInterval(50);
  thread_local const bool is_main_thread = gettid() == getpid();
  thread_local Clock::time_point last;
  if (!is_main_thread || Clock::now() - last < kInterval) return;
  last = Clock::now();
  if (const auto op =
          c10::Dispatcher::singleton().findSchema({"cudacourse_python::handle_signals", ""})) {
    torch::jit::Stack no_arguments;
    op->redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &no_arguments);
  }
}

}  // namespace cudacourse::ops
