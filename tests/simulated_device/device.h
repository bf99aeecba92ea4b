// A device for torch whose streams run in the worst orders that their events allow. Its memory is
// the host's. Each stream is lazy, and runs only when something waits for it, or else eager.
#pragma once

#include <ATen/core/Tensor.h>

#include <bitset>
#include <functional>

namespace simulated {

constexpr auto kType = at::kPrivateUse1;
constexpr int kStreams = 3;  // of each device: the default one, then a pool

struct Usage {
  size_t now = 0, most = 0, limit = SIZE_MAX;
};

// Call this first.
void install();

std::bitset<kStreams>& eager_streams();
Usage& device_memory();
Usage& pinned_memory();

// The same elements as a CPU tensor, which does not keep them alive.
at::Tensor alias(const at::Tensor& tensor);

// Queues work on the current stream of the current device.
void launch(std::function<void()> work);

size_t unfinished_work();

}  // namespace simulated
