// Sliding windows on the CPU, along one axis.
#include "kernels/stencil/slide.h"
#include "ops/common/convert.h"
#include "ops/common/cpu.h"
#include "ops/stencil/cpu.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::stencil;

// A task's outputs, unless its windows are long. Their buffers then stay in the cache.
constexpr int64_t kTaskCells = 1 << 14;
// Of a row, when the window runs down columns.
constexpr int64_t kNarrowestPiece = 64;
constexpr int64_t kWidestPiece = 256;
constexpr int64_t kSpareCells = 4;  // that `halve` may touch beyond its inputs and outputs

// Makes `count` outputs of `window` cells each, where a cell is `lanes` values side by side.
//
// Outputs 2j and 2j + 1 share most of their cells, and those come in pairs. So what they share is a
// sliding window of half the length over the pairs, and all the levels together cost a constant.
template <class Op, class A, class Lanes>
void halve(const A* in, int64_t count, int64_t window, Lanes lanes, A* out,  // NOLINT(*-recursion)
           A* scratch) {
  const Op op;
  const auto for_each = [&](int64_t cells, const auto& step) {
    with_simd([=] {
      for (int64_t j = 0; j < cells; ++j) {
        for (int64_t c = 0; c < lanes; ++c) step(j * lanes + c, 2 * j * lanes + c);
      }
    });
  };
  if (window <= 3) {
    if (window == 1) std::copy_n(in, count * lanes, out);
    if (window > 1) for_each(count, [=](int64_t i, int64_t) { out[i] = op(in[i], in[i + lanes]); });
    if (window > 2)
      for_each(count, [=](int64_t i, int64_t) { out[i] = op(out[i], in[i + 2 * lanes]); });
    return;
  }
  const int64_t twins = ceil_div(count, 2), inner = (window - 1) / 2, pairs = twins + inner - 1;
  A* paired = scratch;
  A* shared = paired + (pairs + kSpareCells) * lanes;
  for_each(pairs, [=](int64_t j, int64_t i) { paired[j] = op(in[i + lanes], in[i + 2 * lanes]); });
  halve<Op>(paired, twins, inner, lanes, shared, shared + (twins + kSpareCells) * lanes);
  const A* last = in + (window - 1) * lanes;
  if (window % 2 == 0)
    for_each(twins, [=](int64_t j, int64_t i) { shared[j] = op(shared[j], last[i]); });
  for_each(twins, [=](int64_t j, int64_t i) {
    out[i] = op(in[i], shared[j]);
    out[i + lanes] = op(shared[j], last[i + lanes]);
  });
}

template <class Op>
class Slider {
 public:
  explicit Slider(const Stencil& s)
      : s_(s),
        down_(s.axes[kY].window > 1),
        window_(std::max(s.axes[kY].window, s.axes[kX].window)),
        width_(std::min(s.axes[kX].out,
                        down_ ? std::clamp(kTaskCells / window_, kNarrowestPiece, kWidestPiece)
                              : std::max(kTaskCells, 2 * window_))),
        height_(down_ ? std::min(s.axes[kY].out, std::max(kTaskCells / width_, 2 * window_)) : 1) {}

  void run() const {
    const int64_t across = ceil_div(s_.axes[kX].out, width_),
                  down = ceil_div(s_.axes[kY].out, height_);
    parallel_ranges(
        s_.batch.count * down * across, width_ * height_, [&](int64_t task, int64_t end) {
          // For the inputs, the outputs, and twice as much scratch. Each of the fewer than 32
          // levels of `halve` also takes some spare cells.
          const int64_t lanes = down_ ? width_ : 1;
          const int64_t cells = ((down_ ? height_ : width_) + window_ + kSpareCells) * lanes;
          std::vector<A> buffer(4 * cells + 96 * kSpareCells * lanes);
          for (; task < end; ++task) {
            take(task / across / down, task / across % down * height_, task % across * width_,
                 buffer.data(), cells);
          }
        });
  }

 private:
  using A = typename Op::Value;

  void take(int64_t plane, int64_t y, int64_t x, A* in, int64_t cells) const {
    const int64_t rows = std::min(height_, s_.axes[kY].out - y);
    const int64_t columns = std::min(width_, s_.axes[kX].out - x);
    const int64_t start = s_.batch.offsets(plane)[Stencil::kInput];
    A* out = in + cells;
    for (int64_t k = 0; k < rows + s_.axes[kY].window - 1; ++k) {
      load_line(s_, start, {0, y + k, x}, columns + s_.axes[kX].window - 1, in + k * columns);
    }
    if (down_) {
      halve<Op>(in, rows, window_, columns, out, out + cells);
    } else {
      halve<Op>(in, columns, window_, std::integral_constant<int64_t, 1>{}, out, out + cells);
    }
    with_stored_cells<Types, A>(s_.out_dtype, [&]<class T>() {
      T* to = static_cast<T*>(s_.out) + (plane * s_.axes[kY].out + y) * s_.out_pitch + x;
      for (int64_t k = 0; k < rows; ++k) convert(out + k * columns, columns, to + k * s_.out_pitch);
    });
  }

  const Stencil& s_;
  bool down_;
  int64_t window_;
  int64_t width_;  // of a task
  int64_t height_;
};

}  // namespace

void slide_on_cpu(const Stencil& s, Combine combine) {
  with_combiner(s, combine, [&]<class Op>(Op /*op*/) { Slider<Op>(s).run(); });
}

}  // namespace cudacourse::ops
