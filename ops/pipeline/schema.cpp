// The public functions, and the class through which Python runs the same loop.
#include <c10/core/GradMode.h>
#include <torch/custom_class.h>

#include "ops/common/library.h"
#include "ops/pipeline/mapped.h"
#include "ops/pipeline/pipeline.h"

namespace cudacourse {
namespace ops {
namespace {

// The members of each HostArray.
using Described = std::vector<std::tuple<Tensor, Tensor, std::vector<int64_t>>>;

HostArrays to_arrays(const Described& described) {
  HostArrays arrays;
  for (const auto& [model, stored, flipped] : described) arrays.push_back({model, stored, flipped});
  return arrays;
}

// Python closes it, since a traceback may keep it alive.
struct Run : torch::CustomClassHolder {
  Run(const Described& inputs, const Described& outs, bool reduces, int64_t halo, bool circular,
      int64_t chunk_bytes, int64_t streams, std::vector<at::Device> devices)
      : pipeline(std::in_place, to_arrays(inputs), to_arrays(outs),
                 PipelineOptions{.halo = halo,
                                 .chunk_bytes = chunk_bytes,
                                 .streams = streams,
                                 .devices = std::move(devices),
                                 .circular = circular},
                 reduces) {}

  Pipeline& open() {
    if (!pipeline) C10_THROW_ERROR(Error, "cudacourse::pipeline: this one is closed");
    return *pipeline;
  }

  std::optional<Pipeline> pipeline;
};

using Self = c10::intrusive_ptr<Run>;

}  // namespace

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  m.class_<Run>("_Pipeline")
      .def(torch::init<Described, Described, bool, int64_t, bool, int64_t, int64_t,
                       std::vector<at::Device>>())
      .def("chunks", [](const Self& run) { return run->open().chunks(); })
      .def("next", [](const Self& run) { return run->open().next(); })
      .def("submit",
           [](const Self& run, const Tensors& results) { return run->open().submit(results); })
      .def("joined", [](const Self& run) { return run->open().joined(); })
      .def("close", [](const Self& run) { run->pipeline.reset(); });
  m.def("_mapped(Tensor pinned) -> Tensor", cudacourse::mapped);
}

}  // namespace ops

Tensors pipeline(const std::function<Tensors(const Tensors&)>& fn, at::TensorList inputs,
                 const PipelineOptions& options) {
  const bool reduces = static_cast<bool>(options.reduce);
  ops::Pipeline run(ops::HostArray::of(inputs), ops::HostArray::of(options.out), options, reduces);
  Tensors total;
  int64_t done = 0;
  for (int64_t i = 0; i < run.chunks(); ++i) {
    for (const Tensors& results : run.submit(fn(run.next()))) {
      if (reduces) total = done == 0 ? results : options.reduce(total, results);
      ++done;
      if (options.progress) options.progress(done, run.chunks());
    }
  }
  return reduces ? total : run.joined();
}

at::Tensor mapped(const at::Tensor& pinned) {
  constexpr ops::Check check("mapped");
  check.that(pinned.is_cpu(), "pinned_tensor must be on the CPU, but is on ", pinned.device());
  check.that(!pinned.requires_grad() || !c10::GradMode::is_enabled(),
             "pinned_tensor must not require a gradient, since the view has none. Detach it");
  check.that(pinned.numel() == 0 || pinned.is_pinned(),
             "pinned_tensor must be in pinned memory, but is pageable. Call pin_memory() on it");
#ifdef CUDACOURSE_WITH_CUDA
  return ops::map_to_device(pinned);
#else
  C10_THROW_ERROR(Error, "cudacourse::mapped: this build has only the CPU kernels");
#endif
}

}  // namespace cudacourse
