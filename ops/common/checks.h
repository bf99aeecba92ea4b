// Argument checks. Each error names the operator, the argument, what came and what is accepted.
#pragma once

#include <ATen/core/Formatting.h>
#include <ATen/core/Tensor.h>

#include <string>

#include "kernels/common/indices.h"

namespace cudacourse::ops {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using OptionalDtype = std::optional<at::ScalarType>;
using TensorPair = std::tuple<Tensor, Tensor>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

enum class Accepts : uint8_t { kBool, kIndices, kIntegers, kFloats, kReals };

// As Python spells it, such as "float32".
std::string dtype_name(at::ScalarType dtype);

// The tensor, or an undefined one.
inline Tensor or_undefined(const OptionalTensor& tensor) {
  return tensor.value_or(Tensor());
}

inline OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

// Whether an operator must return once it has checked its arguments, with results that have only
// their shapes. That is so for an input on the meta device, and within cudacourse::accepts.
bool only_checks(const Tensor& input);

// The options for a result. Within cudacourse::accepts, it takes no memory.
at::TensorOptions for_result(const at::TensorOptions& options);
Tensor empty_result(c10::SymIntArrayRef shape, const at::TensorOptions& options);

// A result with `count` rows like those of `x`.
Tensor empty_rows(const Tensor& x, c10::SymInt count, OptionalDtype dtype = std::nullopt);

// `result`, or if that was not wanted a stand-in like `gradient`, with no values and one element of
// memory. A list of only those that are wanted could not pass through `is_grads_batched`.
Tensor or_stand_in(Tensor result, const Tensor& gradient);

class Check {
 public:
  constexpr explicit Check(const char* name) : name_(name) {}

  template <class... Message>
  void that(bool condition, const Message&... message) const {
    if (condition) [[likely]]
      return;
    refuse_if_asked();
    TORCH_CHECK(false, "cudacourse::", name_, ": ", message...);
  }

  // For a condition on sizes, which a trace may only be able to assert at run time.
  template <class... Message>
  void sizes(const c10::SymBool& condition, const Message&... message) const {
    that(condition.expect_true(__FILE__, __LINE__), message...);
  }

  void dtype(const char* argument, at::ScalarType dtype, Accepts accepts) const;
  void same_device(const char* argument, const Tensor& tensor, const char* other_argument,
                   const Tensor& other) const;
  // For an argument that may stay on the CPU, where it is read at the call.
  void host_or_same_device(const char* argument, const Tensor& tensor, const char* other_argument,
                           const Tensor& other) const;
  // For one that may stay there only if it has no dimension.
  void number_or_same_device(const char* argument, const Tensor& tensor, const char* other_argument,
                             const Tensor& other) const;
  void indices(const char* argument, const Tensor& tensor) const;  // 1-D, int32 or int64
  // Likewise for one that may be absent, and must be on the device of `other`.
  void indices_beside(const char* argument, const OptionalTensor& tensor,
                      const char* other_argument, const Tensor& other) const;
  // On the CPU, where the values can be read.
  void ascending(const char* argument, const kernels::Indices& positions) const;
  // `rows` must have one for each entry of the 1-D `vector`, and be on its device.
  void row_for_each(const std::string& argument, const Tensor& rows, const char* vector_argument,
                    const Tensor& vector) const;
  void same_shape(const char* argument, const Tensor& tensor, const char* other_argument,
                  c10::SymIntArrayRef shape) const;

  // Returns `dim` counted from the front. A 0-dim tensor counts as having one dimension.
  int64_t dim(int64_t dim, int64_t rank) const;

  // Returns the shape that the two broadcast to.
  c10::SymDimVector broadcast(const char* argument, const Tensor& tensor,
                              const char* other_argument, const Tensor& other) const;
  c10::SymDimVector broadcast(const char* argument, c10::SymIntArrayRef given,
                              const char* other_argument, c10::SymIntArrayRef other) const;
  void broadcasts_to(const char* argument, const Tensor& tensor, const char* other_argument,
                     c10::SymIntArrayRef shape) const;

 private:
  // Within cudacourse::accepts, this ends the call without the cost of a message and a backtrace.
  static void refuse_if_asked();

  const char* name_;
};

// A dimension that has been checked, as a negative number. That stays right under vmap, and for
// tensors that broadcast.
inline int64_t from_the_end(int64_t dim, int64_t rank) {
  return dim < 0 ? dim : dim - std::max<int64_t>(rank, 1);
}

// Whether a size is known to be 1. A size that depends on data is taken not to be.
inline bool is_one(const c10::SymInt& size) {
  return TORCH_GUARD_OR_FALSE(size.sym_eq(1));
}

}  // namespace cudacourse::ops
