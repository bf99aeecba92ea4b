// Puts the overrides in torch's dispatcher while any cudacourse::Accelerate wants them.
//
// All guards share one registration for each device. So they may end in any order, and a call
// passes through one override however deeply they nest.
#include <ATen/Context.h>
#include <cudacourse/cudacourse.h>
#include <torch/custom_class.h>

#include <atomic>
#include <mutex>

#include "ops/accelerate/overrides.h"
#include "ops/common/checks.h"

namespace cudacourse {
namespace ops {
namespace {

// What the overrides of one device share. It lives as long as a call that is using it.
struct Tally {
  struct Calls {
    std::atomic<int64_t> taken;
    std::atomic<int64_t> declined;
  };
  std::vector<Calls> calls = std::vector<Calls>(overrides().size());
  std::atomic<int> guards_for_all_sizes;
};

class Kernel : public c10::OperatorKernel {
 public:
  Kernel(size_t index, std::shared_ptr<Tally> tally, c10::SafeKernelFunction earlier)
      : index_(index), tally_(std::move(tally)), earlier_(std::move(earlier)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    // Another thread may end the last guard during this call.
    const auto alive = c10::intrusive_ptr<Kernel>::reclaim_copy(this);
    const Sizes sizes = tally_->guards_for_all_sizes > 0 ? Sizes::kAll : Sizes::kWhereFaster;
    Tally::Calls& calls = tally_->calls[index_];
    if (overrides()[index_].attempt(sizes, *stack)) {
      ++calls.taken;
    } else {
      ++calls.declined;
      earlier_.callBoxed(op, keys, stack);
    }
  }

 private:
  size_t index_;
  std::shared_ptr<Tally> tally_;
  c10::SafeKernelFunction earlier_;
};

// Torch warns of the first override in a process. This hides ours, and saves that warning for one
// that may be a mistake.
class NoWarnings : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard handler_{this};
  c10::WarningUtils::WarnAlways always_{true};
};

struct Registration {
  std::shared_ptr<Tally> tally = std::make_shared<Tally>();
  torch::Library library{torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__};

  explicit Registration(at::DeviceType device) {
    const NoWarnings quiet;
    const c10::DispatchKey backend = c10::computeDispatchKey({}, {}, at::Device(device));
    for (size_t i = 0; i < overrides().size(); ++i) {
      const Override& each = overrides()[i];
      const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(
          c10::str("aten::", each.name).c_str(), each.overload);
      const auto put_at = [&](c10::DispatchKey key) {
        auto kernel = std::make_unique<Kernel>(i, tally, op.getComputedKernelForDispatchKey(key));
        library.impl(
            c10::toString(op.operator_name()).c_str(),
            torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
      };
      // This comes first: once a device has a kernel, torch withdraws the composite from autograd.
      if (each.is_composite)
        put_at(c10::getAutogradKeyFromBackend(c10::toBackendComponent(backend)));
      put_at(backend);
    }
  }
};

// Guards the registrations and every guard's state. It is never destroyed, since a guard may be.
struct Registry {
  std::mutex mutex;
  std::map<at::DeviceType, std::weak_ptr<Registration>> registrations;
};

Registry& registry() {
  static Registry& all = *new Registry;
  return all;
}

}  // namespace
}  // namespace ops

struct Accelerate::State {
  std::vector<std::shared_ptr<ops::Registration>> registrations;
  int all_sizes = 0;  // 1 or 0
  Counts offset;      // what to add to the registrations' tallies

  Counts with_tallies(int64_t sign) const {
    Counts counts = offset;
    for (size_t i = 0; i < ops::overrides().size(); ++i) {
      auto& [taken, declined] = counts[ops::overrides()[i].name];
      for (const auto& each : registrations) {
        taken += sign * each->tally->calls[i].taken;
        declined += sign * each->tally->calls[i].declined;
      }
    }
    return counts;
  }
};

Accelerate::Accelerate(const std::set<at::DeviceType>& devices, bool all_sizes)
    : state_(std::make_unique<State>()) {
  constexpr ops::Check check("accelerate");
  for (const at::DeviceType device : devices) {
    check.that(device == at::kCUDA || device == at::kCPU, "devices must be cuda or cpu, but has ",
               device);
    check.that(device == at::kCPU || built_with_cuda() || !at::hasCUDA(),
               "this build has only the CPU kernels. Rebuild cudacourse beside a CUDA build of "
               "torch, without CUDACOURSE_CUDA=OFF");
  }
  const std::scoped_lock lock(ops::registry().mutex);
  for (const at::DeviceType device : devices) {
    if (device == at::kCUDA && !built_with_cuda()) continue;  // there is no GPU to speed up
    std::weak_ptr<ops::Registration>& known = ops::registry().registrations[device];
    known = state_->registrations.emplace_back(
        known.expired() ? std::make_shared<ops::Registration>(device) : known.lock());
  }
  state_->all_sizes = all_sizes ? 1 : 0;
  for (const auto& each : state_->registrations)
    each->tally->guards_for_all_sizes += state_->all_sizes;
  state_->offset = state_->with_tallies(-1);
}

Accelerate::~Accelerate() {
  undo();
}

void Accelerate::undo() {
  const std::scoped_lock lock(ops::registry().mutex);
  state_->offset = state_->with_tallies(1);
  for (const auto& each : state_->registrations)
    each->tally->guards_for_all_sizes -= state_->all_sizes;
  state_->registrations.clear();
}

Accelerate::Counts Accelerate::counts() const {
  const std::scoped_lock lock(ops::registry().mutex);
  return state_->with_tallies(1);
}

// The guard as torch.classes.cudacourse._Accelerate, for the Python function.
TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  struct Held : torch::CustomClassHolder, Accelerate {
    using Accelerate::Accelerate;
  };
  using Pointer = c10::intrusive_ptr<Held>;
  m.class_<Held>("_Accelerate")
      .def(torch::init([](const std::vector<at::Device>& devices, bool all_sizes) {
        std::set<at::DeviceType> types;
        for (const at::Device& device : devices) types.insert(device.type());
        return c10::make_intrusive<Held>(types, all_sizes);
      }))
      .def("undo", [](const Pointer& guard) { guard->undo(); })
      .def("counts", [](const Pointer& guard) {
        std::vector<std::tuple<std::string, int64_t, int64_t>> rows;
        for (const auto& [name, calls] : guard->counts())
          rows.emplace_back(name, calls.taken, calls.declined);
        return rows;
      });
}

}  // namespace cudacourse
