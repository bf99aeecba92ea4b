// Converts neighbouring elements on the CPU.
#pragma once

#include <algorithm>

#include "ops/common/dtype.h"
#include "ops/common/simd.h"

namespace cudacourse::ops {

template <class From, class To>
void convert(const From* from, int64_t count, To* to) {
  if constexpr (std::is_same_v<From, To> && std::is_floating_point_v<To>) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = cast<To>(from[i]);
  }
}

// A plain loop over float16 is slow, so kernels convert it through a buffer, and other types as
// they go.
void convert(const c10::Half* from, int64_t count, float* to);
void convert(const float* from, int64_t count, c10::Half* to);

template <class T>
constexpr bool kWantsBuffer = std::is_same_v<T, c10::Half>;

template <class From, class To>
void convert_strided(const From* from, int64_t stride, int64_t count, To* to) {
  if (stride == 1) return convert(from, count, to);
  const auto gather = [=](int64_t step) {
    for (int64_t i = 0; i < count; ++i) to[i] = cast<To>(from[i * step]);
  };
  // With a constant stride, one of a few channels comes by vector loads and shuffles.
  if constexpr (std::is_same_v<From, float>) {
    if (stride == 2) return gather(2);
    if (stride == 3) return gather(3);
    if (stride == 4) return gather(4);
  }
  gather(stride);
}

// The dtype that is stored as the accumulator type A.
template <class A>
constexpr auto kDtypeOf = std::is_same_v<A, float>     ? std::optional(DType::kFloat32)
                          : std::is_same_v<A, double>  ? std::optional(DType::kFloat64)
                          : std::is_same_v<A, int64_t> ? std::optional(DType::kInt64)
                                                       : std::nullopt;

// Stores `count` values as elements of any dtype, from `offset` on.
template <class A>
void write_run(const A* values, int64_t count, void* out, DType dtype, int64_t offset,
               int64_t stride);

// Up to kRun elements of any dtype and stride, side by side as A. They are copied only if need be.
constexpr int64_t kRun = 1024;

template <class A>
class Converted {  // NOLINT(*-member-init): only what is read has been written
 public:
  const A* read(kernels::Input in, int64_t offset, int64_t stride, int64_t count) {
    if (stride == 1 && in.dtype == kDtypeOf<A>) return static_cast<const A*>(in.data) + offset;
    copy(in, offset, stride, count);
    return buffer_.data();
  }

 private:
  void copy(kernels::Input in, int64_t offset, int64_t stride, int64_t count);

  alignas(kSimdBytes) std::array<A, kRun> buffer_;
};

}  // namespace cudacourse::ops
