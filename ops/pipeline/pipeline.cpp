#include "ops/pipeline/pipeline.h"

#include <ATen/detail/CUDAHooksInterface.h>

namespace cudacourse::ops {
namespace {

// The current GPU may not be among the pipeline's. If it was never used, it is left that way.
void await_current_gpu() {
  const at::CUDAHooksInterface& hooks = at::detail::getCUDAHooks();
  if (!hooks.hasCUDA()) return;
  const c10::impl::VirtualGuardImpl cuda(at::kCUDA);
  const at::Device current = cuda.getDevice();
  if (hooks.hasPrimaryContext(current.index())) cuda.getStream(current).synchronize();
}

}  // namespace

Pipeline::Pipeline(HostArrays inputs, const HostArrays& outs, const PipelineOptions& options,
                   bool reduces)
    : chunks_(inputs, outs, options),
      inputs_(std::move(inputs)),
      reduces_(reduces),
      joiners_(outs.begin(), outs.end()) {
  kPipeline.that(!reduces || outs.empty(), "out and reduce exclude each other, but both came");
  // The caller's streams may still be writing to an input, which the host is about to read.
  await_current_gpu();
  for (const at::Device device : choose_devices(options.devices)) {
    links_.emplace_back(device, options.streams).compute.synchronize();
  }
  slots_.resize(std::min(chunks(), options.streams * std::ssize(links_)));
  for (int64_t i = 0; i < std::ssize(slots_); ++i) {
    slots_[i].link = &links_[i % std::ssize(links_)];
    slots_[i].staging.resize(inputs_.size());
    upload(i);
  }
}

// Each chunk gets new device memory, which `fn` may then change or keep.
void Pipeline::upload(int64_t chunk) {
  const Stage stage("cudacourse upload");
  Slot& slot = slot_of(chunk);
  Link& link = *slot.link;
  for (size_t k = 0; k < inputs_.size(); ++k) {
    Tensor rows = chunks_[chunk].of(inputs_[k]);
    if (!link.reaches(rows)) {
      slot.uploaded.await_on_host();
      rows = slot.staging[k].like(rows).copy_(rows);  // on all of torch's threads
    }
    slot.inputs.push_back(link.empty_like(rows));
    link.follow_compute(link.upload);
    Link::copy(link.upload, rows, slot.inputs.back());
  }
  slot.uploaded.set(link.upload);
}

Tensors Pipeline::next() {
  TORCH_INTERNAL_ASSERT(!computing_ && submitted_ < chunks());
  Slot& slot = slot_of(submitted_);
  computing_.emplace("cudacourse compute");
  computing_on_.emplace(slot.link->compute);
  slot.uploaded.await_on(slot.link->compute);
  return std::exchange(slot.inputs, {});
}

// Dense copies, since the next call of `fn` may overwrite what this one returned.
Tensors Pipeline::keep(const Tensors& results) {
  kPipeline.that(!results.empty(), "fn must return at least one tensor, but returned none");
  if (joiners_.empty()) joiners_.resize(results.size());
  kPipeline.that(results.size() == joiners_.size(), "fn must return as many tensors as ",
                 submitted_ == 0 ? "out has, " : "at first, ", joiners_.size(), ", but returned ",
                 results.size());
  Tensors kept;
  for (const Tensor& result : results) {
    const Tensor rows = chunks_.trimmed(result, chunks_[submitted_]);
    kept.push_back(slot_of(submitted_).link->empty_like(rows).copy_(rows));
  }
  return kept;
}

void Pipeline::download(const Tensors& results) {
  const Stage stage("cudacourse download");
  Slot& slot = slot_of(submitted_);
  Link& link = *slot.link;
  link.follow_compute(link.download);
  slot.results.resize(results.size());
  for (size_t k = 0; k < results.size(); ++k) {
    auto& [on_device, staging, staged, first_row] = slot.results[k];
    on_device = results[k];
    if (!reduces_) first_row = joiners_[k].reserve(on_device);
    const Tensor place = reduces_ ? Tensor() : joiners_[k].place(first_row, on_device.size(0));
    const bool direct = place.defined() && link.reaches(place);
    staged = direct ? Tensor() : on_device.is_cpu() ? on_device : staging.like(on_device);
    Link::copy(link.download, on_device, direct ? place : staged);
  }
  slot.downloaded.set(link.download);
}

// Waits for the oldest chunk in flight.
Tensors Pipeline::receive() {
  const Stage stage("cudacourse receive");
  Slot& slot = slot_of(received_++);
  slot.downloaded.await_on_host();
  Tensors arrived;
  for (size_t k = 0; k < slot.results.size(); ++k) {
    slot.results[k].on_device.reset();
    const Tensor staged = std::move(slot.results[k].staged);
    if (reduces_) {
      arrived.push_back(at::empty(staged.sizes(), staged.dtype()).copy_(staged));
    } else if (staged.defined()) {
      joiners_[k].write(slot.results[k].first_row, staged);
    }
  }
  return arrived;
}

std::vector<Tensors> Pipeline::submit(const Tensors& results) {
  TORCH_INTERNAL_ASSERT(computing_);
  const Tensors kept = keep(results);
  computing_on_.reset();
  computing_.reset();

  const auto ring = std::ssize(slots_);
  std::vector<Tensors> arrived;
  if (submitted_ >= ring) arrived.push_back(receive());
  download(kept);
  if (submitted_ + ring < chunks()) upload(submitted_ + ring);
  ++submitted_;
  while (submitted_ == chunks() && received_ < submitted_) arrived.push_back(receive());
  return arrived;
}

Tensors Pipeline::joined() {
  TORCH_INTERNAL_ASSERT(!reduces_ && received_ == chunks());
  Tensors results;
  for (Joiner& joiner : joiners_) results.push_back(joiner.joined());
  return results;
}

}  // namespace cudacourse::ops
