#include "ops/common/autograd.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros.h>
#include <cudacourse/cudacourse.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>
#include <torch/version.h>

#include <mutex>

#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

namespace autograd = torch::autograd;
namespace compiled = torch::dynamo::autograd;

class BackwardNode : public autograd::Node {
 public:
  BackwardNode(const char* name, detail::BoxedBackward backward)
      : name_(name), backward_(backward) {}

  // The outputs must already have this node as their history. A saved output does not own the node,
  // or neither would ever be freed.
  void save(std::vector<c10::IValue> values, c10::ArrayRef<Tensor> outs) {
    constants_ = std::move(values);
    for (size_t i = 0; i < constants_.size(); ++i) {
      if (!constants_[i].isTensor()) continue;
      const Tensor tensor = std::exchange(constants_[i], {}).toTensor();
      if (!tensor.defined()) continue;
      const bool is_output =
          std::ranges::any_of(outs, [&](const Tensor& out) { return out.is_same(tensor); });
      tensors_.emplace_back(tensor, is_output);
      tensor_slots_.push_back(i);
    }
  }

  std::string name() const override { return name_; }

  autograd::variable_list apply(autograd::variable_list&& gradients) override {
    const std::lock_guard lock(mutex_);
    return functional()(gradients, arguments());
  }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (auto& tensor : tensors_) tensor.reset_data();
  }

  // Compiled autograd keys its cache on what this collects...
  void compiled_args(compiled::CompiledNodeArgs& args) const override {
    args.collect(name());
    args.collect(tensors_, /*is_output=*/true);  // which makes no difference to an input
    for (const size_t slot : tensor_slots_) args.collect(static_cast<uint64_t>(slot));
    for (const auto& constant : constants_) args.collect(constant, /*nested=*/true);
  }

  // ...and traces the node as a call of a function that has no state.
  autograd::variable_list apply_with_saved(const autograd::variable_list& gradients,
                                           compiled::SwapSavedVariables& saved) override {
    saved.before(tensors_);
    const auto values = arguments();
    std::vector<at::TypePtr> schema;
    schema.reserve(values.size());
    for (const auto& value : values) {
      schema.push_back(value.isTensor() ? at::TensorType::get() : value.type());
    }
    const auto metadata =
        compiled::IValuePacker<std::vector<std::optional<autograd::InputMetadata>>>::pack(
            compiled::get_input_metadata(next_edges()));
    const auto& compiler = compiled::getPyCompilerInterface();
    const auto function = compiler->bind_function(saved.get_py_compiler(), name(), functional(),
                                                  schema, /*is_custom_function=*/true);
    auto results = compiler->call_function(saved.get_py_compiler(), "apply_functional", function,
                                           gradients, values, metadata);
    saved.after(tensors_);
    return results;
  }

 private:
  // What was saved, then which gradients are needed.
  std::vector<c10::IValue> arguments() {
    auto values = constants_;
    for (size_t i = 0; i < tensors_.size(); ++i)
      values[tensor_slots_[i]] = tensors_[i].unpack(getptr());
    Needs needs;
    for (size_t i = 0; i < num_outputs(); ++i) needs[i] = task_should_compute_output(i);
    values.emplace_back(static_cast<int64_t>(needs.to_ulong()));
    return values;
  }

  autograd::functional_apply_t functional() const {
    return [backward = backward_, outputs = num_outputs()](const autograd::variable_list& gradients,
                                                           const std::vector<c10::IValue>& values) {
      if (std::ranges::none_of(gradients, &Tensor::defined)) return Gradients(outputs);
      return backward(gradients, values.back().toInt(), values);
    };
  }

  const char* name_;
  detail::BoxedBackward backward_;
  std::vector<c10::IValue> constants_;  // None in the place of each tensor
  std::vector<autograd::SavedVariable> tensors_;
  std::vector<size_t> tensor_slots_;
};

// The dtype of a sum that is the gradient of an input. A tensor subclass may add up such sums, as
// DTensor does those of its ranks, so there they stay wide.
at::ScalarType dtype_of_sum(const Tensor& gradient, at::ScalarType input) {
  const bool stays_wide = at::isTensorSubclassLike(gradient) || input == at::kDouble ||
                          gradient.scalar_type() == at::kDouble;
  return stays_wide ? accumulator_dtype(gradient.scalar_type()) : input;
}

}  // namespace

void detail::record(const char* name, BoxedBackward backward, c10::ArrayRef<Tensor> outs,
                    c10::ArrayRef<Tensor> inputs, c10::function_ref<void()> before_saving,
                    std::vector<c10::IValue> saved) {
  if (!autograd::isDifferentiableType(outs[0].scalar_type())) return;
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13
  const std::shared_ptr<BackwardNode> node(new BackwardNode(name, backward), autograd::deleteNode);
#else
  const auto node = c10::make_intrusive<BackwardNode>(name, backward);
#endif
  node->set_next_edges(autograd::collect_next_edges(inputs));
  for (const Tensor& out : outs) autograd::set_history(out, node);
  before_saving();
  node->save(std::move(saved), outs);
}

Tensor tangent(const Tensor& input) {
  if (has_tangent(input)) return input._fw_grad(0);
  return at::zeros({}, input.options()).expand_symint(input.sym_sizes());
}

void set_tangent(const Tensor& out, const Tensor& tangent) {
  if (!autograd::isDifferentiableType(out.scalar_type())) return;
  out._set_fw_grad(tangent.to(out.scalar_type()), 0, /*is_inplace_op=*/false);
}

torch::CppFunction without_derivative() {
  return autograd::autogradNotImplementedFallback();
}

at::DimVector repeated_dims(const Tensor& result, c10::SymIntArrayRef shape) {
  const int64_t rank = std::ssize(shape);
  at::DimVector dims;
  for (int64_t d = -result.dim(); d < 0; ++d) {
    if (d < -rank || (is_one(shape[rank + d]) && !is_one(result.sym_size(d)))) dims.push_back(d);
  }
  return dims;
}

Tensor sum_to(const Tensor& gradient, c10::SymIntArrayRef shape) {
  at::DimVector dims = repeated_dims(gradient, shape);
  if (dims.empty()) return gradient;
  for (int64_t& d : dims) d += gradient.dim();  // a complex number's parts are one more dimension
  const auto sum = [&](const Tensor& real) {
    return cudacourse::sum(real, at::IntArrayRef(dims), /*keepdim=*/true,
                           accumulator_dtype(real.scalar_type()));
  };
  const Tensor total = gradient.is_complex()
                           ? at::view_as_complex(sum(at::view_as_real(gradient.resolve_conj())))
                           : sum(gradient);
  return total.view_symint(shape);
}

Tensor sum_to(const Tensor& gradient, const Like& input) {
  const at::DimVector dims = repeated_dims(gradient, input.shape);
  if (dims.empty()) return gradient;
  return cudacourse::sum(gradient, at::IntArrayRef(dims), /*keepdim=*/true,
                         dtype_of_sum(gradient, input.dtype))
      .view_symint(input.shape);
}

Tensor chain_to(const Tensor& gradient, const Tensor& slope, const Like& input,
                std::optional<std::string_view> act) {
  const at::DimVector dims = repeated_dims(gradient, input.shape);
  // A number on the CPU can only join an elementwise operator.
  if (!act && (dims.empty() || slope.device() != gradient.device()))
    return chain_rule(ops::sum_to(gradient, input.shape), slope, input.dtype);
  return chain_sum(gradient, slope, dims, dtype_of_sum(gradient, input.dtype), act)
      .view_symint(input.shape);
}

}  // namespace cudacourse::ops
