#include "ops/common/library.h"

#include <cudacourse/cudacourse.h>

#include <string>
#include <utility>

namespace cudacourse {

bool built_with_cuda() {
#ifdef CUDACOURSE_WITH_CUDA
  return true;
#else
  return false;
#endif
}

namespace ops {
namespace {

void refuse_cuda(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK(false, op.schema().name(),
              ": got a CUDA tensor, but this build has only the CPU kernels. Rebuild cudacourse "
              "beside a CUDA build of torch, without CUDACOURSE_CUDA=OFF");
}

void widen_dtype(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::IValue& x = *(stack->end() - std::ssize(op.schema().arguments()));
  if (stack->back().isNone() && c10::isReducedFloatingType(x.toTensor().scalar_type()))
    stack->back() = at::kFloat;
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  op.callBoxed(stack);
}

}  // namespace

torch::CppFunction autocast_to_float32() {
  return torch::CppFunction::makeFromBoxedFunction<&widen_dtype>();
}

void define(torch::Library& library, const char* schema, std::vector<at::Tag> tags) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def(torch::schema(schema), std::as_const(tags));
  if (built_with_cuda()) return;
  const std::string name(schema, std::string_view(schema).find('('));
  library.impl(name.c_str(),
               torch::dispatch(c10::DispatchKey::CUDA,
                               torch::CppFunction::makeFromBoxedFunction<&refuse_cuda>()));
}

c10::OperatorHandle find_operator(std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string overload(name.substr(std::min(dot + 1, name.size())));
  return c10::Dispatcher::singleton().findSchemaOrThrow(
      c10::str("cudacourse::", name.substr(0, dot)).c_str(), overload.c_str());
}

}  // namespace ops
}  // namespace cudacourse
