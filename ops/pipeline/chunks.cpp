#include "ops/pipeline/chunks.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include "ops/pipeline/overlap.h"

namespace cudacourse::ops {
namespace {

constexpr int64_t kMostStreams = 64;
constexpr int64_t kMostWrappedHalo = int64_t{1} << 60;

void check_host(const char* argument, const HostArray& array) {
  const Tensor& tensor = array.stored;
  kPipeline.that(tensor.defined(), argument, " must be tensors, but one is undefined");
  kPipeline.that(tensor.is_cpu() && tensor.layout() == at::kStrided, argument,
                 " must be dense and on the CPU, but one is ", tensor.layout(), " on ",
                 tensor.device());
  kPipeline.that(array.model.dim() > 0, argument,
                 " must have a dimension of rows, but one is 0-dim");
  kPipeline.that(!tensor.requires_grad() || !c10::GradMode::is_enabled(), argument,
                 " must not require a gradient, since a pipeline has none. Detach it");
}

// Returns whether an `out` is one of the inputs.
bool check_outs(const HostArrays& outs, const HostArrays& inputs, int64_t halo) {
  for (const HostArray& out : outs) check_host("out", out);
  bool in_place = false;
  for (const HostArray& out : outs) {
    kPipeline.that(!overlaps_itself(out.stored),
                   "out must not be expanded or overlap itself, but has strides ",
                   out.stored.strides());
    for (const HostArray& other : outs) {
      kPipeline.that(&other == &out || overlap(out.stored, other.stored) == Overlap::kNone,
                     "out must be tensors with memory of their own, but two share some");
    }
    for (const HostArray& input : inputs) {
      const Overlap found = overlap(out.stored, input.stored);
      if (found == Overlap::kNone) continue;
      kPipeline.that(found == Overlap::kSameElements && out.flipped == input.flipped && halo == 0,
                     "out would overwrite rows that are still to be read. It may share memory or "
                     "a file with an input only if it is that very input, and halo is 0");
      in_place = true;
    }
  }
  return in_place;
}

}  // namespace

Chunks::Chunks(const HostArrays& inputs, const HostArrays& outs, const PipelineOptions& options)
    : halo_(options.halo), circular_(options.circular) {
  kPipeline.that(!inputs.empty(), "inputs must have at least one tensor, but is empty");
  kPipeline.that(halo_ >= 0, "halo must be at least 0, but is ", halo_);
  kPipeline.that(!circular_ || halo_ <= kMostWrappedHalo,
                 "halo must be at most 2^60 when circular, but is ", halo_);
  kPipeline.that(options.chunk_bytes >= 1, "chunk_bytes must be at least 1, but is ",
                 options.chunk_bytes);
  kPipeline.that(1 <= options.streams && options.streams <= kMostStreams,
                 "streams must be from 1 to ", kMostStreams, ", but is ", options.streams);
  int64_t row_bytes = 0;
  for (const HostArray& input : inputs) {
    check_host("inputs", input);
    rows_ = inputs[0].rows();
    kPipeline.that(input.rows() == rows_, "inputs must all have ", rows_, " rows, but one has ",
                   input.rows());
    row_bytes += c10::multiply_integers(input.model.sizes().slice(1)) * input.model.element_size();
  }
  step_ = std::max<int64_t>(1, options.chunk_bytes / std::max<int64_t>(1, row_bytes));
  in_place_ = check_outs(outs, inputs, halo_);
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
