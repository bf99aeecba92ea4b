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

}  // namespace

void define(torch::Library& library, const char* schema, std::vector<at::Tag> tags) {
  tags.push_back(at::Tag::pt2_compliant_tag);
  library.def(torch::schema(schema), std::as_const(tags));
  if (built_with_cuda()) return;
  const std::string name(schema, std::string_view(schema).find('('));
  library.impl(name.c_str(),
               torch::dispatch(c10::DispatchKey::CUDA,
                               torch::CppFunction::makeFromBoxedFunction<&refuse_cuda>()));
}

}  // namespace ops
}  // namespace cudacourse
