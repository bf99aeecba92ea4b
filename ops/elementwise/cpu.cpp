// Elementwise operators on the CPU.
#include "ops/common/cpu.h"

#include "kernels/common/unit.h"
#include "ops/common/convert.h"
#include "ops/common/halves.h"
#include "ops/common/simd.h"
#include "ops/elementwise/run.h"

namespace cudacourse::ops {
namespace {

// Whether each input repeats along a row, or runs along it in the result's dtype.
template <int N>
bool has_plain_rows(const Map<N>& map) {
  for (int n = 0; n < N; ++n) {
    const int64_t stride = map.layout.strides[0][n];
    if (stride != 0 && (stride != 1 || map.inputs[n].dtype != map.dtype)) return false;
  }
  return true;
}

template <class A>
A read_one(const Operand& input, int64_t offset) {
  return input.data == nullptr ? input.constant.as<A>()
                               : Types::load<A>(input.data, input.dtype, offset);
}

// Calls use(read), where read(i) is element i of a plain row.
template <class T, class Use>
void with_row(const Operand& input, int64_t offset, int64_t stride, const Use& use) {
  using A = Acc<T>;
  if (stride == 0) {
    use([value = read_one<A>(input, offset)](int64_t /*i*/) { return value; });
  } else {
    use([row = static_cast<const T*>(input.data) + offset](int64_t i) { return cast<A>(row[i]); });
  }
}

#ifdef __x86_64__

template <class Op>
CUDACOURSE_F16C void map_halves(Op op, const c10::Half* a, const c10::Half* b, int64_t length,
                                c10::Half* out) {
  const auto of = [op](float x, float y) { return op.template of<float>(std::array{x, y})[0]; };
  int64_t i = 0;
  for (; i + kEight <= length; i += kEight) {
    const __m256 x = load_eight(a + i), y = load_eight(b + i);
    store_eight(__m256{of(x[0], y[0]), of(x[1], y[1]), of(x[2], y[2]), of(x[3], y[3]),
                       of(x[4], y[4]), of(x[5], y[5]), of(x[6], y[6]), of(x[7], y[7])},
                out + i);
  }
  for (; i < length; ++i) out[i] = of(a[i], b[i]);
}

template <class Op>
void map_half_rows(const Map<2>& map, Op op, int64_t begin, int64_t end) {
  using T = c10::Half;
  for_each_run(map.layout, begin, end, [&](int64_t index, auto offsets, int64_t length) {
    map_halves(op, static_cast<const T*>(map.inputs[0].data) + offsets[0],
               static_cast<const T*>(map.inputs[1].data) + offsets[1], length,
               static_cast<T*>(map.outs[0].data) + index);
  });
}

#endif

template <class T, class Op>
void map_plain_rows(const Map<2>& map, Op op, int64_t begin, int64_t end) {
  const auto strides = map.layout.strides[0];
  for_each_run(map.layout, begin, end, [&](int64_t index, auto offsets, int64_t length) {
    T* out = static_cast<T*>(map.outs[0].data) + index;
    with_row<T>(map.inputs[0], offsets[0], strides[0], [&](auto a) {
      with_row<T>(map.inputs[1], offsets[1], strides[1], [&](auto b) {
        for (int64_t i = 0; i < length; ++i)
          out[i] = cast<T>(op.template of<T>(std::array{a(i), b(i)})[0]);
      });
    });
  });
}

// For plain rows. Returns whether it could.
template <class T, class Op>
bool map_plainly(const Map<2>& map, Op op, int64_t begin, int64_t end) {
  if constexpr (!kWantsBuffer<T>) {
    with_simd([&] { map_plain_rows<T>(map, op, begin, end); });
    return true;
  }
#ifdef __x86_64__
  if (has_avx2() && map.layout.strides[0] == std::array<int64_t, 2>{1, 1}) {
    map_half_rows(map, op, begin, end);
    return true;
  }
#endif
  return false;
}

// Other inputs are widened into buffers this long, so that the arithmetic is still one loop.
constexpr int64_t kBuffer = 1024;

template <class A>
void widen(const Operand& input, int64_t offset, int64_t stride, int64_t count, A* to) {
  if (stride == 0) {
    std::fill_n(to, count, read_one<A>(input, offset));
    return;
  }
  Types::all(input.dtype, [&]<class T>() {
    convert_strided(static_cast<const T*>(input.data) + offset, stride, count, to);
  });
}

template <class A>
using Buffer = std::array<A, kBuffer>;

// Where `count` elements of each input lie side by side: in place if they can, else in its buffer.
// This is apart from the formula, so that it is compiled once.
template <class A, int N>
[[gnu::noinline]] std::array<const A*, N> gather(const Map<N>& map, int64_t first, int64_t count,
                                                 Buffer<A>* buffers) {
  std::array<const A*, N> runs{};
  with_simd([&] {
    for_each_run(
        map.layout, first, first + count, [&](int64_t index, auto offsets, int64_t length) {
          for (int n = 0; n < N; ++n) {
            const Operand& input = map.inputs[n];
            const int64_t stride = map.layout.strides[0][n];
            const bool in_place = length == count && stride == 1 && input.dtype == kDtypeOf<A>;
            runs[n] = in_place ? static_cast<const A*>(input.data) + offsets[n] : buffers[n].data();
            if (!in_place) widen(input, offsets[n], stride, length, &buffers[n][index - first]);
          }
        });
  });
  return runs;
}

template <class Op, class A, class Runs>
void map_runs(const Op& op, Runs runs, std::array<A*, size_t{Op::kResults}> outs, int64_t count) {
  with_simd([&] {
    kernels::elementwise::specialise(op, [runs, outs, count](const Op formula) {
#pragma GCC ivdep
      for (int64_t i = 0; i < count; ++i) {
        std::array<A, Op::kInputs> values{};
        for (int n = 0; n < Op::kInputs; ++n) values[n] = runs[n][i];
        const auto results = formula.template of<A>(values);
        for (int r = 0; r < Op::kResults; ++r) outs[r][i] = results[r];
      }
    });
  });
}

template <class A, class Op>
void map_buffered(const Map<Op::kInputs>& map, const Op& op, int64_t begin, int64_t end) {
  // NOLINTNEXTLINE(*-member-init): written before it is read
  alignas(kSimdBytes) std::array<Buffer<A>, Op::kInputs> buffers;
  const auto in_place = [&](int r) { return map.outs[r].dtype == kDtypeOf<A>; };
  for (int64_t first = begin; first < end; first += kBuffer) {
    const int64_t count = std::min(kBuffer, end - first);
    const auto runs = gather(map, first, count, buffers.data());
    std::array<A*, Op::kResults> outs{};
    for (int r = 0; r < Op::kResults; ++r) {
      outs[r] = in_place(r) ? static_cast<A*>(map.outs[r].data) + first : buffers[r].data();
    }
    map_runs(op, runs, outs, count);
    for (int r = 0; r < Op::kResults; ++r) {
      const auto [data, dtype] = map.outs[r];
      if (data != nullptr && !in_place(r)) write_run(outs[r], count, data, dtype, first, 1);
    }
  }
}

template <class Op>
void map_range(const Map<Op::kInputs>& map, const Op& op, int64_t begin, int64_t end) {
  Types::all(map.dtype, [&]<class T>() {
    // For a sum or a product, the trip through the buffers would be most of the work.
    constexpr bool kCheap = std::is_same_v<Op, kernels::elementwise::Add> ||
                            std::is_same_v<Op, kernels::elementwise::Mul>;
    if constexpr (kCheap) {
      if (has_plain_rows(map) && map_plainly<T>(map, op, begin, end)) return;
    }
    if constexpr (Op::template kGives<T>) map_buffered<Acc<T>>(map, op, begin, end);
  });
}

// A side of a box: its length, and its strides in the input and the output.
struct Side {
  int64_t length, from, to;
};

template <class T>
void copy_box(const T* from, T* to, Side outer, Side middle, Side inner) {
  // The inner side has neighbouring stores, but a very short loop costs more than those save.
  constexpr int64_t kShortLoop = 8;
  if (Side& other = outer.length > middle.length ? outer : middle;
      inner.length < std::min(kShortLoop, other.length))
    std::swap(inner, other);
  for (int64_t i = 0; i < outer.length; ++i) {
    for (int64_t j = 0; j < middle.length; ++j) {
      const T* source = from + i * outer.from + j * middle.from;
      T* target = to + i * outer.to + j * middle.to;
#pragma GCC unroll 4
      for (int64_t k = 0; k < inner.length; ++k) target[k * inner.to] = source[k * inner.from];
    }
  }
}

// A task is a box of a stack of matrices, small enough to stay in L1.
template <class T>
void transpose_boxes(const kernels::transpose::Transpose& t) {
  constexpr int64_t kVolume = 1024;
  constexpr int64_t kSide = 32;
  const int64_t narrow = std::min(t.columns, kSide);
  const int64_t depth = std::min(t.layers, kVolume / (std::min(t.rows, kSide) * narrow));
  const int64_t height = std::min(t.rows, kVolume / (depth * narrow));
  const int64_t width = kVolume / (depth * height);
  const int64_t deep = ceil_div(t.layers, depth);
  const int64_t down = ceil_div(t.rows, height);
  const int64_t across = ceil_div(t.columns, width);
  parallel_tasks(t.batch.count * deep * down * across, kVolume, [&](int64_t task) {
    const int64_t front = task % deep * depth;
    const int64_t top = task / deep % down * height;
    const int64_t left = task / deep / down % across * width;
    const auto offsets = t.batch.offsets(task / deep / down / across);
    copy_box(static_cast<const T*>(t.in) + offsets[0] + top * t.row_stride +
                 front * t.layer_stride + left * t.column_stride,
             static_cast<T*>(t.out) + offsets[1] + left * t.out_pitch + front * t.rows + top,
             {std::min(width, t.columns - left), t.column_stride, t.out_pitch},
             {std::min(depth, t.layers - front), t.layer_stride, t.rows},
             {std::min(height, t.rows - top), t.row_stride, 1});
  });
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  template <class Op>
  static void run(const Map<Op::kInputs>& map, const Op& op) {
    at::parallel_for(0, map.layout.count, kGrain,
                     [&](int64_t begin, int64_t end) { map_range(map, op, begin, end); });
  }

  static void run(const kernels::transpose::Transpose& problem) {
    kernels::with_element(problem.element_bytes, [&]<class T>() { transpose_boxes<T>(problem); });
  }
};

}  // namespace

CUDACOURSE_BIND(CPU, Elementwise<Cpu>)
CUDACOURSE_BIND(Meta, Elementwise<Cpu>)

}  // namespace cudacourse::ops
