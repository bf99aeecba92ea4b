// The way between the host and one device: its streams, events and pinned buffers. All go through
// c10's device interface. With the CPU as the device, each copy simply happens at once.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <optional>

namespace cudacourse::ops {

// A point in a stream. One that was never marked has passed.
class Mark {
 public:
  void set(c10::Stream stream) {
    if (stream.device().is_cpu()) return;
    if (!event_) event_.emplace(stream.device_type());
    event_->record(stream);
  }

  void await_on(c10::Stream stream) const {
    if (event_) event_->block(stream);
  }

  void await_on_host() const {
    if (event_) event_->synchronize();
  }

 private:
  std::optional<c10::Event> event_;
};

class Link {
 public:
  // Computing happens on the caller's stream. Copies get up to two more.
  Link(at::Device device, int64_t streams)
      : compute(c10::impl::VirtualGuardImpl(device.type()).getStream(device)),
        upload(streams > 1 ? beside(compute) : compute),
        download(streams > 2 ? beside(compute) : upload) {}

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  // No copy may outlive its memory.
  ~Link() {
    for (const c10::Stream& stream : {upload, compute, download}) {
      try {
        stream.synchronize();
      } catch (const std::exception& error) {
        TORCH_WARN("cudacourse::pipeline: could not drain ", stream, ": ", error.what());
      }
    }
  }

  // The allocator may hand out memory that earlier computing still uses, so a copy to or from this
  // tensor must come after follow_compute().
  at::Tensor empty_like(const at::Tensor& other) const {
    const c10::StreamGuard guard(compute);
    return at::empty(other.sizes(), at::dtype(other.dtype()).device(compute.device()));
  }

  void follow_compute(c10::Stream stream) {
    computed_.set(compute);
    computed_.await_on(stream);
  }

  // Whether the device can copy to or from this host tensor by itself.
  bool reaches(const at::Tensor& host) const {
    return compute.device().is_cpu() || host.numel() == 0 ||
           (host.is_contiguous() && !host.is_conj() && !host.is_neg() && host.is_pinned());
  }

  static void copy(c10::Stream stream, const at::Tensor& from, const at::Tensor& to) {
    const c10::StreamGuard guard(stream);
    to.copy_(from, /*non_blocking=*/true);
  }

  const c10::Stream compute, upload, download;

 private:
  static c10::Stream beside(c10::Stream stream) {
    if (stream.device().is_cpu()) return stream;
    return c10::impl::VirtualGuardImpl(stream.device_type())
        .getStreamFromGlobalPool(stream.device());
  }

  Mark computed_;
};

// Pinned memory that one chunk after another passes through.
class Staging {
 public:
  at::Tensor like(const at::Tensor& other) {
    const auto bytes = static_cast<int64_t>(other.nbytes());
    if (!bytes_.defined() || bytes_.numel() < bytes) {
      bytes_ = at::empty({bytes}, at::dtype(at::kByte).pinned_memory(true));
    }
    return bytes_.narrow(0, 0, bytes).view(other.scalar_type()).view(other.sizes());
  }

 private:
  at::Tensor bytes_;
};

}  // namespace cudacourse::ops
