#include "ops/evolve/cpu_rows.h"

#include <cstring>

#include "ops/common/convert.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::evolve;

// Loops over bool do not vectorise, and those over its bytes do.
template <class T>
using InMemory = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// The loop of a `function` without captures, from that many operands of type T.
template <class T, int kOperands, class Function>
RowLoop loop_of(Function /*function*/) {
  return [](void* out, const void* a, const void* b, const void* /*c*/, int64_t count) {
    using Out = InMemory<std::invoke_result_t<Function, T, T>>;
    with_simd([=] {
      const auto* x = static_cast<const InMemory<T>*>(a);
      const auto* y = static_cast<const InMemory<T>*>(kOperands == 2 ? b : a);
      auto* __restrict to = static_cast<Out*>(out);
      const int64_t n = count;  // which a store of bytes cannot change
      for (int64_t i = 0; i < n; ++i)
        to[i] = Function{}(static_cast<T>(x[i]), static_cast<T>(y[i]));
    });
  };
}

template <class T>
void choose(void* out, const void* condition, const void* a, const void* b, int64_t count) {
  with_simd([=] {
    const auto* which = static_cast<const uint8_t*>(condition);
    const auto* x = static_cast<const T*>(a);
    const auto* y = static_cast<const T*>(b);
    auto* __restrict to = static_cast<T*>(out);
    const int64_t n = count;
    for (int64_t i = 0; i < n; ++i) {
      const T first = x[i];
      const T second = y[i];
      to[i] = which[i] != 0 ? first : second;
    }
  });
}

template <class T>
RowLoop function_loop(Function function) {
  constexpr DType kKind = std::is_same_v<T, bool>       ? DType::kBool
                          : std::is_floating_point_v<T> ? DType::kFloat32
                                                        : DType::kInt32;
#define CUDACOURSE_OPERANDS_1 a
#define CUDACOURSE_OPERANDS_2 a, b
#define CUDACOURSE_LOOP(word, name, operands, takes, ...)         \
  if constexpr (accepts(Takes::takes, kKind)) {                   \
    if (function == Function::k_##name) {                         \
      return loop_of<T, operands>([](T a, [[maybe_unused]] T b) { \
        return functions::name(CUDACOURSE_OPERANDS_##operands);   \
      });                                                         \
    }                                                             \
  }
  CUDACOURSE_EVOLVE_ARITHMETIC(CUDACOURSE_LOOP)
  CUDACOURSE_EVOLVE_COMPARISONS(CUDACOURSE_LOOP)
  return nullptr;
}

template <class From>
RowLoop cast_loop(DType to) {
  return Types::all(to, []<class To>() {
    return loop_of<From, 1>([](From a, From /*same*/) {
      if constexpr (std::is_same_v<To, kernels::Bool>) {
        return a != 0;
      } else if constexpr (std::is_arithmetic_v<To>) {
        return functions::convert<To>(a);
      } else {
        return static_cast<float>(cast<To>(a));
      }
    });
  });
}

template <class From, class To>
void copy(void* out, const void* in, const void* /*b*/, const void* /*c*/, int64_t count) {
  with_simd([=] { convert(static_cast<const From*>(in), count, static_cast<To*>(out)); });
}

}  // namespace

RowLoop row_loop(const Node& node, DType of_operand) {
  return with_value_type(of_operand, [&]<class T>() -> RowLoop {
    if (node.op == Op::kWhere) return choose<InMemory<T>>;
    return node.op == Op::kCast ? cast_loop<T>(node.through) : function_loop<T>(node.function);
  });
}

RowLoop copying_loop(DType from, DType to) {
  const bool reads = to == value_dtype(from);
  return Types::all(reads ? from : to, [&]<class Stored>() -> RowLoop {
    if constexpr (std::is_arithmetic_v<Stored> || std::is_enum_v<Stored>) {
      return copy<Stored, Stored>;
    } else {
      return reads ? copy<Stored, float> : copy<float, Stored>;
    }
  });
}

}  // namespace cudacourse::ops
