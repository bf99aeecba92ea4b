#include "ops/common/checks.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <c10/util/ScopeExit.h>
#include <cudacourse/cudacourse.h>

#include <algorithm>

#include "ops/common/dtype.h"
#include "ops/common/numeric.h"
#include "ops/common/runtime.h"

namespace cudacourse::ops {
namespace {

thread_local bool is_asking = false;
struct Refusal {};

bool is_accepted(at::ScalarType dtype, Accepts accepts) {
  const auto known = find_dtype(dtype);
  if (!known) return false;
  switch (accepts) {
    case Accepts::kBool:
      return dtype == at::kBool;
    case Accepts::kIndices:
      return dtype == at::kInt || dtype == at::kLong;
    case Accepts::kIntegers:
      return !kernels::is_float(*known);
    case Accepts::kFloats:
      return kernels::is_float(*known);
    default:
      return true;
  }
}

const char* spell_out(Accepts accepts) {
  switch (accepts) {
    case Accepts::kBool:
      return "bool";
    case Accepts::kIndices:
      return "int32 or int64";
    case Accepts::kIntegers:
      return "bool, uint8, int8, uint16, int16, int32 or int64";
    case Accepts::kFloats:
      return "float16, bfloat16, float32 or float64";
    default:
      return "bool, uint8, int8, uint16, int16, int32, int64, float16, bfloat16, float32 or "
             "float64";
  }
}

}  // namespace

bool only_checks(const Tensor& input) {
  return input.is_meta() || is_asking;
}

at::TensorOptions for_result(const at::TensorOptions& options) {
  return is_asking ? options.device(at::kMeta) : options;
}

Tensor empty_result(c10::SymIntArrayRef shape, const at::TensorOptions& options) {
  return at::empty_symint(shape, for_result(options));
}

Tensor empty_rows(const Tensor& x, c10::SymInt count, OptionalDtype dtype) {
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape[0] = std::move(count);
  return empty_result(shape, x.options().dtype(dtype.value_or(x.scalar_type())));
}

Tensor or_stand_in(Tensor result, const Tensor& gradient) {
  if (result.defined()) return result;
  return gradient.new_empty({}).expand_symint(gradient.sym_sizes());
}

void Check::refuse_if_asked() {
  if (is_asking) throw Refusal{};
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

void Check::dtype(const char* argument, at::ScalarType dtype, Accepts accepts) const {
  if (is_accepted(dtype, accepts)) return;
  that(false, argument, " must be ", spell_out(accepts), ", but is ", dtype_name(dtype));
}

void Check::same_device(const char* argument, const Tensor& tensor, const char* other_argument,
                        const Tensor& other) const {
  that(tensor.device() == other.device(), argument, " must be on the device of ", other_argument,
       ", ", other.device(), ", but is on ", tensor.device());
}

void Check::host_or_same_device(const char* argument, const Tensor& tensor,
                                const char* other_argument, const Tensor& other) const {
  if (tensor.device() == other.device()) return;
  that(tensor.is_cpu(), argument, " must be on the CPU or the device of ", other_argument, ", ",
       other.device(), ", but is on ", tensor.device());
  that(!tensor.requires_grad() || !is_capturing(other.device()), argument,
       " is on the CPU and requires a gradient, but a CUDA graph would replay the values that it "
       "has now. Move it to ",
       other.device());
}

void Check::number_or_same_device(const char* argument, const Tensor& tensor,
                                  const char* other_argument, const Tensor& other) const {
  if (is_host_number(tensor)) return host_or_same_device(argument, tensor, other_argument, other);
  same_device(argument, tensor, other_argument, other);
}

void Check::indices(const char* argument, const Tensor& tensor) const {
  that(tensor.dim() == 1, argument, " must have 1 dimension, but has ", tensor.dim());
  dtype(argument, tensor.scalar_type(), Accepts::kIndices);
}

void Check::indices_beside(const char* argument, const OptionalTensor& tensor,
                           const char* other_argument, const Tensor& other) const {
  if (const Tensor given = or_undefined(tensor); given.defined()) {
    indices(argument, given);
    same_device(argument, given, other_argument, other);
  }
}

void Check::ascending(const char* argument, const kernels::Indices& positions) const {
  for (int64_t i = 1; i < positions.count; ++i) {
    if (positions[i - 1] <= positions[i]) continue;
    that(false, argument, " must ascend, but entry ", i, " is ", positions[i], " after ",
         positions[i - 1]);
  }
}

void Check::row_for_each(const std::string& argument, const Tensor& rows,
                         const char* vector_argument, const Tensor& vector) const {
  same_device(vector_argument, vector, argument.c_str(), rows);
  sizes(rows.dim() > 0 ? rows.sym_size(0).sym_eq(vector.sym_size(0)) : c10::SymBool(false),
        argument, " must have a row for each of the ", vector.sym_size(0), " entries of ",
        vector_argument, ", but has shape ", rows.sym_sizes());
}

void Check::same_shape(const char* argument, const Tensor& tensor, const char* other_argument,
                       c10::SymIntArrayRef shape) const {
  const auto actual = tensor.sym_sizes();
  c10::SymBool same = actual.size() == shape.size();
  for (size_t d = 0; d < std::min(actual.size(), shape.size()); ++d) {
    same = same & actual[d].sym_eq(shape[d]);
  }
  sizes(same, argument, " must have the shape of ", other_argument, ", ", shape, ", but has ",
        actual);
}

int64_t Check::dim(int64_t dim, int64_t rank) const {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (-count <= dim && dim < count) return dim < 0 ? dim + count : dim;
  refuse_if_asked();
  TORCH_CHECK_INDEX(false, "cudacourse::", name_, ": dim must be from ", -count, " to ", count - 1,
                    ", but is ", dim);
}

c10::SymDimVector Check::broadcast(const char* argument, const Tensor& tensor,
                                   const char* other_argument, const Tensor& other) const {
  return broadcast(argument, tensor.sym_sizes(), other_argument, other.sym_sizes());
}

c10::SymDimVector Check::broadcast(const char* argument, c10::SymIntArrayRef given,
                                   const char* other_argument, c10::SymIntArrayRef other) const {
  auto longer = given;
  auto shorter = other;
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  c10::SymDimVector shape(longer.begin(), longer.end());
  for (size_t d = 0; d < shorter.size(); ++d) {
    c10::SymInt& size = shape[longer.size() - shorter.size() + d];
    if (is_one(size)) {
      size = shorter[d];
    } else if (!is_one(shorter[d])) {
      sizes(size.sym_eq(shorter[d]), argument, " and ", other_argument,
            " must broadcast together, but have shapes ", given, " and ", other);
    }
  }
  return shape;
}

void Check::broadcasts_to(const char* argument, const Tensor& tensor, const char* other_argument,
                          c10::SymIntArrayRef shape) const {
  const auto actual = tensor.sym_sizes();
  c10::SymBool fits = actual.size() <= shape.size();
  for (size_t back = 1; back <= std::min(actual.size(), shape.size()); ++back) {
    const c10::SymInt& size = actual[actual.size() - back];
    if (!is_one(size)) fits = fits & size.sym_eq(shape[shape.size() - back]);
  }
  sizes(fits, argument, " must broadcast to the shape of ", other_argument, ", ", shape,
        ", but has shape ", actual);
}

}  // namespace cudacourse::ops

bool cudacourse::accepts(const std::function<void()>& call) {
  const at::AutoDispatchBelowADInplaceOrView without_gradients;
  const auto restore =
      c10::make_scope_exit([was = std::exchange(ops::is_asking, true)] { ops::is_asking = was; });
  try {
    call();
    return true;
  } catch (const ops::Refusal&) {
    return false;
  }
}
