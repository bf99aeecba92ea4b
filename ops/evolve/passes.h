// Runs an evolution as passes of generated kernels. The Device picks a design, and loads and
// launches kernels: cuda.cpp on a GPU, and the tests' stand-in on the CPU.
#pragma once

#include <future>

#include "kernels/evolve/gpu/plan.h"
#include "ops/common/runtime.h"
#include "ops/evolve/memo.h"
#include "ops/evolve/problem.h"

namespace cudacourse::ops {

struct LoadedKernel {
  void* function = nullptr;
  int64_t resident_blocks = 0;  // on the whole card
};

template <class Device>
class Passes {
  using Design = kernels::evolve::Design;
  using Operand = kernels::evolve::Operand;
  using Pass = kernels::evolve::Pass;
  using Role = kernels::evolve::Role;
  using Problem =
      std::tuple<std::shared_ptr<const kernels::evolve::Program>, kernels::evolve::Sizes, int>;

 public:
  static std::shared_ptr<const Design> find_design(const Device& device, const Problem& problem) {
    static Memo<Problem, Design> designs(256);
    try {
      return designs.find(
          problem, [&] { return device.design(*std::get<0>(problem), std::get<1>(problem)); });
    } catch (const kernels::evolve::TooLarge& error) {
      raise_too_large(error);
    }
  }

  Passes(const Device& device, Evolution& evolution)
      : device_(device),
        evolution_(evolution),
        arrays_(evolution.program->arrays),
        problem_(evolution.program, evolution.sizes, device.index()),
        design_(find_design(device, problem_)),
        operands_(arrays_.size()) {}

  void run() {
    static Memo<std::pair<Problem, int64_t>, std::vector<Launch>> known(256);
    const int64_t rest = evolution_.steps % design_->depth;
    const int64_t alike =
        std::min(evolution_.steps, design_->depth + rest);  // in its kinds of pass
    const auto launches = known.find(std::pair(problem_, alike), [&] { return prepare(alike); });
    index_points();
    int64_t done = 0;
    for (const Launch& launch : *launches) {
      for (; evolution_.steps - done >= launch.pass.steps; done += launch.pass.steps) {
        allow_interrupt();
        run_pass(launch, done);
      }
    }
  }

 private:
  struct Launch {
    Pass pass{};
    void* function = nullptr;
    kernels::Grid grid;
    std::vector<int> unchanged;
  };

  // The kinds of pass, deepest first. Their kernels are compiled side by side.
  std::vector<Launch> prepare(int64_t steps) const {
    using namespace kernels::evolve;
    std::vector<Kernel> kernels;
    std::vector<std::shared_future<LoadedKernel>> loading;
    while (steps > 0) {
      int depth = static_cast<int>(std::min<int64_t>(steps, design_->depth));
      if (design_->marches()) depth = *(std::ranges::upper_bound(kDepths, depth) - 1);
      steps %= depth;
      const Kernel& kernel = kernels.emplace_back(*design_, depth);
      // One that does not march takes its steps as an argument.
      loading.push_back(!design_->marches() && !loading.empty()
                            ? loading[0]
                            : std::async(std::launch::async, [this, kernel] {
                                return device_.load(kernel);
                              }).share());
    }
    std::vector<Launch> launches;
    for (const Kernel& kernel : kernels) {
      const LoadedKernel& loaded = loading[launches.size()].get();
      const Pass pass = kernel.pass(loaded.resident_blocks);
      const kernels::Block threads(kernels::kWarpSize, kernel.patch.warps);
      launches.push_back(
          {pass,
           loaded.function,
           {kernel.blocks(pass), threads, static_cast<size_t>(kernel.shared_bytes())},
           kernel.fusion->unchanged});
    }
    return launches;
  }

  void index_points() {
    using namespace kernels::evolve;
    const auto [depth, height, width] = domain(design_->step->program, design_->step->sizes);
    const int64_t of_batch = depth * height * width;
    for (int a = 0; a < std::ssize(arrays_); ++a) {
      if (arrays_[a].points >= 0) operands_[a] = operands_[arrays_[a].points];
      if (arrays_[a].role != Role::kPoints) continue;
      const auto [keys, order] = device_.sort(point_keys(
          evolution_, a, {1, design_->step->y_is_z ? 1 : width * depth, depth, of_batch}));
      const Tensor starts = device_.starts(keys, depth, evolution_.sizes.batch * height * width);
      operands_[a] = {.keys = keys.template const_data_ptr<int64_t>(),
                      .order = order.template const_data_ptr<int64_t>(),
                      .starts = starts.const_data_ptr<int64_t>(),
                      .points = keys.numel()};
      indexes_.insert(indexes_.end(), {keys, order, starts});
    }
  }

  void run_pass(const Launch& launch, int64_t first_step) {
    std::vector<Tensor> next = evolution_.tensors;
    for (size_t a = 0; a < arrays_.size(); ++a) {
      const Tensor& tensor = evolution_.tensors[a];
      if (!tensor.defined()) continue;
      Operand& operand = operands_[a];
      const Role role = arrays_[a].role;
      const int64_t stride = role >= Role::kPerStep ? tensor.stride(0) : 0;
      const int64_t offset = evolution_.row(a, first_step) * stride * tensor.element_size();
      operand.frame_stride = evolution_.is_reversed ? -stride : stride;
      if (role == Role::kOutput) {
        operand.out = static_cast<char*>(tensor.mutable_data_ptr()) + offset;
        operand.first_frame =
            static_cast<int>(std::min<int64_t>(evolution_.steps_to_frame(a, first_step), INT_MAX));
        operand.every = static_cast<int>(std::min<int64_t>(evolution_.every[a], INT_MAX));
      } else {
        operand.in = static_cast<const char*>(tensor.const_data_ptr()) + offset;
      }
      if (role != Role::kState) continue;
      if (const int source = launch.unchanged[a]; source >= 0) {
        next[a] = evolution_.tensors[source];
      } else {
        next[a] = device_.empty(tensor.sizes(), tensor.scalar_type());
        operand.out = next[a].mutable_data_ptr();
      }
    }
    arguments_.clear();
    append(&launch.pass, 1);
    append(operands_.data(), operands_.size());
    append(design_->step->numbers.data(), design_->step->numbers.size());
    arguments_.resize(arguments_.size() + sizeof(int64_t));  // the array of numbers has a spare
    device_.start(launch.function, launch.grid, arguments_.data());
    evolution_.tensors = std::move(next);
  }

  template <class T>
  void append(const T* items, size_t count) {
    arguments_.append(reinterpret_cast<const char*>(items), count * sizeof(T));
  }

  const Device& device_;
  Evolution& evolution_;
  const std::vector<kernels::evolve::Array>& arrays_;
  Problem problem_;
  std::shared_ptr<const Design> design_;
  std::vector<Operand> operands_;
  std::vector<Tensor> indexes_;  // which those point into
  std::string arguments_;
};

}  // namespace cudacourse::ops
