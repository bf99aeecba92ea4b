#include "device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <algorithm>
#include <deque>
#include <map>

namespace simulated {
namespace {

struct Queue {
  std::deque<std::function<void()>> work;
  size_t finished = 0;

  size_t issued() const { return finished + work.size(); }

  void run_until(size_t count) {
    while (finished < count) {
      work.front()();
      work.pop_front();
      ++finished;
    }
  }
};

struct Gpu {
  std::array<Queue, kStreams> queues;
  c10::StreamId current = 0, pooled = 0;
};

std::array<Gpu, 2> gpus;
c10::DeviceIndex current_gpu = 0;

Queue& queue_of(c10::Stream stream) {
  return gpus.at(stream.device_index()).queues.at(stream.id());
}

void enqueue(c10::Stream stream, std::function<void()> work) {
  Queue& queue = queue_of(stream);
  queue.work.push_back(std::move(work));
  if (eager_streams()[stream.id()]) queue.run_until(queue.issued());
}

struct Event {
  Queue* queue;
  size_t count;

  void await() const { queue->run_until(count); }
};

struct Guard : c10::impl::DeviceGuardImplInterface {
  static c10::Stream stream(at::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, device, id);
  }

  at::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return gpus.size(); }
  at::Device getDevice() const override { return {kType, current_gpu}; }
  void setDevice(at::Device device) const override { current_gpu = device.index(); }
  void uncheckedSetDevice(at::Device to) const noexcept override { current_gpu = to.index(); }
  at::Device exchangeDevice(at::Device device) const override {
    return {kType, std::exchange(current_gpu, device.index())};
  }

  c10::Stream getStream(at::Device device) const override {
    return stream(device, gpus.at(device.index()).current);
  }
  c10::Stream exchangeStream(c10::Stream to) const override {
    return stream(to.device(), std::exchange(gpus.at(to.device_index()).current, to.id()));
  }
  c10::Stream getStreamFromGlobalPool(at::Device device, bool /*urgent*/) const override {
    return stream(device, 1 + gpus.at(device.index()).pooled++ % (kStreams - 1));
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    queue_of(stream).run_until(queue_of(stream).issued());
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, device);
    *event = new Event{&queue_of(stream), queue_of(stream).issued()};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    enqueue(stream, [seen = *static_cast<Event*>(event)] { seen.await(); });
  }
  void synchronizeEvent(void* event) const override { static_cast<Event*>(event)->await(); }
};

// Like torch's, it hands out freed device memory again at once. Freed pinned memory is spoilt.
struct Pool : c10::Allocator {
  struct Block {
    std::vector<char> bytes;
    Pool* pool;
    at::Device device;
    bool used = false;
  };

  explicit Pool(bool pinned) : pinned(pinned) {}

  c10::DataPtr allocate(size_t bytes) override {
    TORCH_CHECK_WITH(OutOfMemoryError, usage.now + bytes <= usage.limit, "out of memory");
    const at::Device device = pinned ? at::Device(at::kCPU) : Guard().getDevice();
    auto found = std::ranges::find_if(blocks, [&](const Block& block) {
      return !block.used && block.bytes.size() == bytes && block.device == device;
    });
    Block& block = found != blocks.end()
                       ? *found
                       : blocks.emplace_back(Block{std::vector<char>(bytes, -1), this, device});
    block.used = true;
    usage.most = std::max(usage.most, usage.now += bytes);
    return {block.bytes.data(), &block, release, device};
  }

  static void release(void* context) {
    Block& block = *static_cast<Block*>(context);
    block.used = false;
    block.pool->usage.now -= block.bytes.size();
    if (block.pool->pinned) std::ranges::fill(block.bytes, -1);
  }

  bool holds(const void* address) const {
    return std::ranges::any_of(blocks, [&](const Block& block) {
      return block.used && block.bytes.data() <= address &&
             address < block.bytes.data() + block.bytes.size();
    });
  }

  void copy_data(void* to, const void* from, size_t count) const override {
    default_copy_data(to, from, count);
  }

  bool pinned;
  std::deque<Block> blocks;
  Usage usage;
};

Pool device_pool(false), pinned_pool(true);

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_pool; }
  bool isPinnedPtr(const void* address) const override { return pinned_pool.holds(address); }
};

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  TORCH_CHECK(gpus.at(current_gpu).current == 0, "memory is pooled for the default stream alone");
  return at::detail::empty_generic(sizes, &device_pool,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   dtype.value_or(at::kFloat), format);
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const at::Tensor host = from.is_cpu() ? from : to;
  const bool crosses = host.is_cpu() && host.numel() > 0;
  TORCH_CHECK(!crosses || non_blocking, "a blocking copy overlaps nothing");
  const c10::DeviceGuard guard(from.is_cpu() ? to.device() : from.device());
  launch([crosses, address = host.const_data_ptr(), from = alias(from), to = alias(to)] {
    TORCH_CHECK(!crosses || pinned_pool.holds(address), "a copy met pageable or freed memory");
    to.copy_(from);
  });
  return to;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", empty);
  m.impl("_copy_from", copy_from);
  m.impl("as_strided", at::native::as_strided_tensorimpl);
}

void install() {
  static const Guard guard;
  static Hooks hooks;
  c10::register_privateuse1_backend("simulated");
  c10::impl::DeviceGuardImplRegistrar(kType,
                                      &guard);  // NOLINT(*-unused-raii): it has no destructor
  at::RegisterPrivateUse1HooksInterface(&hooks);
}

std::bitset<kStreams>& eager_streams() {
  static std::bitset<kStreams> eager;
  return eager;
}

Usage& device_memory() {
  return device_pool.usage;
}

Usage& pinned_memory() {
  return pinned_pool.usage;
}

at::Tensor alias(const at::Tensor& tensor) {
  return at::from_blob(tensor.mutable_data_ptr(), tensor.sizes(), tensor.strides(), tensor.dtype());
}

void launch(std::function<void()> work) {
  enqueue(Guard().getStream(Guard().getDevice()), std::move(work));
}

size_t unfinished_work() {
  size_t count = 0;
  for (const Gpu& gpu : gpus) {
    for (const Queue& queue : gpu.queues) count += queue.work.size();
  }
  return count;
}

}  // namespace simulated
