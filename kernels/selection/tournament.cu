// The first 32 or fewer of a line of up to 1,024, by a tournament in one warp. The line lies in
// shared memory in rows of 32, and each lane holds the least code of its column. In a round, the
// least of those wins. Then the lanes read the winner's column, one code each, to find who is next
// there.
//
// A round is two minima across the warp, however long the line. Those are the limit.
#include "kernels/common/opaque.cuh"
#include "kernels/selection/minima.cuh"
// After the standard headers.
#include "kernels/selection/results.cuh"

namespace cudacourse::kernels::selection {
namespace {

constexpr int kWarps = 4;
constexpr int kAhead = 8;              // rows, whose loads are in flight together
constexpr int kPitch = kWarpSize + 1;  // so that a column has a key in each bank

template <class Stored, class Code>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    play_tournaments(const __grid_constant__ Selection selection, int rows) {
  const int64_t number = int64_t{blockIdx.x} * kWarps + threadIdx.y;
  if (number >= selection.lines.count) return;
  const Coding& coding = selection.coding;
  const auto line = selection.lines.offsets(number);
  const auto stride_bytes = static_cast<unsigned>(selection.along.strides[0][0] * sizeof(Stored));
  const auto k = static_cast<int>(selection.results);
  const unsigned lane = threadIdx.x;
  const auto length = static_cast<unsigned>(selection.length());
  auto* keys = dynamic_shared<Count<Code>>() + threadIdx.y * rows * kPitch;

  // Indices are not shifted within these codes, as no digits are taken of them.
  const auto code_of = [](Count<Code> key, unsigned i) { return Code{key} << kHalfBits<Code> | i; };
  const char* data = static_cast<const char*>(selection.x.data) + line[0] * sizeof(Stored);
  Count<Code> least = ~Count<Code>{0};
  unsigned least_at = lane;
#pragma unroll 1
  for (int first = 0; first < rows; first += kAhead) {
    Stored elements[kAhead];
#pragma unroll
    for (int j = 0; j < kAhead; ++j) {
      const uint64_t i = min((first + j) * kWarpSize + lane, length - 1);
      elements[j] = __ldg(reinterpret_cast<const Stored*>(data + i * stride_bytes));
    }
    // The places past the end have the last key, and lose every tie.
#pragma unroll
    for (int j = 0; j < kAhead; ++j) {
      const unsigned i = (first + j) * kWarpSize + lane;
      const Count<Code> key = i < length ? coding.key(elements[j]) : ~Count<Code>{0};
      keys[(first + j) * kPitch + lane] = key;
      least_at = key < least ? i : least_at;
      least = min(key, least);
    }
  }
  __syncwarp();

  const bool has_row = lane < rows;
  const auto* row = opaque_shared(keys, min(lane, rows - 1) * kPitch);
  Code own = code_of(least, least_at);
  unsigned result = 0;
  for (int round = 0;;) {
    const Code winner = warp_least(own);
    if (lane == round) result = static_cast<unsigned>(winner);
    if (++round == k) break;
    const unsigned column = static_cast<unsigned>(winner) % kWarpSize;
    const Code rival = code_of(row[column], lane * kWarpSize + column);
    const Code best = warp_least(has_row && rival > winner ? rival : ~Code{0});
    if (lane == column) own = best;
  }
  if (lane < k) selection.write_element<Stored>(line, lane, result % kWarpLine);
}

}  // namespace

cudaError_t select_in_warps(const Selection& selection, cudaStream_t stream) {
  return with_unsigned(size_of(selection.x.dtype), [&]<class Stored>() {
    using Code = std::conditional_t<sizeof(Stored) == 8, WideCode,
                                    std::conditional_t<sizeof(Stored) == 4, uint64_t, uint32_t>>;
    const auto rows = static_cast<int>(round_up(ceil_div(selection.length(), kWarpSize), kAhead));
    const Grid grid{ceil_div(selection.lines.count, kWarps),
                    {kWarpSize, kWarps},
                    kWarps * rows * kPitch * sizeof(Count<Code>)};
    return launch(play_tournaments<Stored, Code>, grid, stream, selection, rows);
  });
}

}  // namespace cudacourse::kernels::selection
