#include "ops/pipeline/chunks.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

namespace cudacourse::ops {
namespace {

constexpr int64_t kMostStreams = 64;

void check_host(const char* argument, const Tensor& tensor) {
  kPipeline.that(tensor.defined(), argument, " must be tensors, but one is undefined");
  kPipeline.that(tensor.is_cpu() && tensor.layout() == at::kStrided, argument,
                 " must be dense and on the CPU, but one is ", tensor.layout(), " on ",
                 tensor.device());
  kPipeline.that(tensor.dim() > 0, argument, " must have a dimension of rows, but one is 0-dim");
  kPipeline.that(!tensor.requires_grad() || !c10::GradMode::is_enabled(), argument,
                 " must not require a gradient, since a pipeline has none. Detach it");
}

// By address, since two tensors of one array have a storage each.
bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto reaches = [](const Tensor& from, const Tensor& to) {
    const auto gap = reinterpret_cast<uintptr_t>(to.const_data_ptr()) -
                     reinterpret_cast<uintptr_t>(from.const_data_ptr());
    return gap < at::detail::computeStorageNbytes(from.sizes(), from.strides(), from.itemsize());
  };
  return a.numel() > 0 && b.numel() > 0 && (reaches(a, b) || reaches(b, a));
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.const_data_ptr() == b.const_data_ptr() && a.itemsize() == b.itemsize() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

// Returns whether `out` is one of the inputs.
bool check_out(const Tensor& out, at::TensorList inputs, int64_t halo) {
  check_host("out", out);
  kPipeline.that(at::has_internal_overlap(out) != at::MemOverlap::Yes,
                 "out must not be expanded, but has strides ", out.strides());
  bool in_place = false;
  for (const Tensor& input : inputs) {
    if (!may_overlap(out, input)) continue;
    kPipeline.that(
        same_bytes(out, input) && halo == 0,
        "out would overwrite rows that are still to be read. It may share memory with an "
        "input only if it is that very input, and halo is 0");
    in_place = true;
  }
  return in_place;
}

}  // namespace

Chunks::Chunks(at::TensorList inputs, const PipelineOptions& options) : halo_(options.halo) {
  kPipeline.that(!inputs.empty(), "inputs must have at least one tensor, but is empty");
  kPipeline.that(halo_ >= 0, "halo must be at least 0, but is ", halo_);
  kPipeline.that(options.chunk_bytes >= 1, "chunk_bytes must be at least 1, but is ",
                 options.chunk_bytes);
  kPipeline.that(1 <= options.streams && options.streams <= kMostStreams,
                 "streams must be from 1 to ", kMostStreams, ", but is ", options.streams);
  int64_t row_bytes = 0;
  for (const Tensor& input : inputs) {
    check_host("inputs", input);
    rows_ = inputs[0].size(0);
    kPipeline.that(input.size(0) == rows_, "inputs must all have ", rows_, " rows, but one has ",
                   input.size(0));
    row_bytes += c10::multiply_integers(input.sizes().slice(1)) * input.element_size();
  }
  step_ = std::max<int64_t>(1, options.chunk_bytes / std::max<int64_t>(1, row_bytes));
  for (const Tensor& out : options.out) in_place_ |= check_out(out, inputs, halo_);
}

Tensor Chunks::trimmed(const Tensor& result, const Chunk& chunk) const {
  kPipeline.that(result.defined() && result.layout() == at::kStrided,
                 "fn must return dense tensors");
  if (halo_ == 0 && !in_place_) return result.detach();
  kPipeline.that(result.dim() > 0 && result.size(0) == chunk.rows_with_halo(),
                 in_place_ ? "when out is an input" : "with a halo", ", fn must return the ",
                 chunk.rows_with_halo(), " rows that it gets, but returned shape ", result.sizes());
  return result.detach().narrow(0, chunk.before, chunk.rows());
}

std::vector<at::Device> choose_devices(std::vector<at::Device> wanted) {
  if (wanted.empty())
    wanted.emplace_back(built_with_cuda() && at::hasCUDA() ? at::kCUDA : at::kCPU);
  for (at::Device& device : wanted) {
    kPipeline.that(!device.is_meta(), "devices must be GPUs or the CPU, but one is meta");
    try {
      device = at::empty({0}, device).device();
    } catch (const c10::Error& error) {
      kPipeline.that(false, "devices must be available, but ", device,
                     " is not: ", error.what_without_backtrace());
    }
  }
  return wanted;
}

}  // namespace cudacourse::ops
