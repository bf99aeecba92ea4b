// The elementwise kernels: outs = op(inputs...), for any formula.
//
// The output is dense, and each thread takes one aligned 16-byte pack of it. Along a row, an input
// either advances with the output (stride 1), and is loaded in packs whatever its alignment or
// dtype, or is broadcast (stride 0). Memory bandwidth is the only limit, so each thread starts all
// its loads before it uses one. Other strides and very short rows go to map_batches instead, or
// to map_elements if they are huge or mix dtypes.
//
// For example, to multiply a 1,000 x 1,022 matrix of floats by a scale for each row, thread 254
// loads elements 1,016 to 1,019 and scale 0, and stores one pack. Thread 255 has elements 1,020 to
// 1,023, which span two rows. It leaves them to the first four lanes of its warp, which take one
// each.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/elementwise/formulas.h"
#include "kernels/elementwise/pack_input.cuh"

namespace cudacourse::kernels::elementwise {

struct MapTuning {
  static constexpr int kThreads = 256;
  static constexpr int kElements = 4;  // for each thread of map_elements
  template <class T>
  static constexpr int kBatch = sizeof(T) < 8 ? 8 : 4;  // and of map_batches
  static constexpr int64_t kPrefetchBytes = 32 << 10;   // for each multiprocessor
  // The share of its packs that map_packs can leave over, for each element of a pack.
  static constexpr double kMostLeftOver = 1.0 / 128;
};

// Stores neighbouring results of type T, which are still in Acc<T>.
template <class T, bool kMayDiffer, class Values>
__device__ void store_results(Output out, int64_t index, const Values& values) {
  if constexpr (kMayDiffer) {
    if (out.data == nullptr) return;
    Types::floats(out.dtype, [&]<class Stored>() {
      if constexpr (std::is_same_v<Stored, T> || sizeof(Stored) < sizeof(T))
        store_as(static_cast<Stored*>(out.data) + index, values);
    });
  } else {
    store_as(static_cast<T*>(out.data) + index, values);
  }
}

template <class T, class Op, int N>
__device__ void map_element(const Map<N>& map, const Op& op, int64_t index) {
  const auto offsets = map.layout.offsets(index);
  std::array<Acc<T>, N> values;
#pragma unroll
  for (int n = 0; n < N; ++n) values[n] = read<Acc<T>>(map.inputs[n], offsets[n]);
  const auto results = op.template of<T>(values);
#pragma unroll
  for (int r = 0; r < Op::kResults; ++r)
    store_results<T, Op::kIsGradient>(map.outs[r], index, std::array{results[r]});
}

template <class T, class Op, int N>
__global__ void __launch_bounds__(MapTuning::kThreads)
    map_elements(const __grid_constant__ Map<N> map, Op op) {
  int64_t index = int64_t{blockIdx.x} * MapTuning::kThreads * MapTuning::kElements + threadIdx.x;
#pragma unroll 1
  for (int k = 0; k < MapTuning::kElements && index < map.layout.count; ++k) {
    map_element<T>(map, op, index);
    index += MapTuning::kThreads;
  }
}

// For inputs of type T whose offsets fit in 31 bits. A thread finds all its offsets together, one
// dimension at a time, and has all its loads in flight at once. Index arithmetic is the limit.
template <class T, class Op, int N>
__global__ void __launch_bounds__(MapTuning::kThreads)
    map_batches(const __grid_constant__ Map<N> map, Op op) {
  constexpr int kBatch = MapTuning::kBatch<T>;
  const Layout<N>& layout = map.layout;
  const uint32_t first = blockIdx.x * MapTuning::kThreads * kBatch + threadIdx.x,
                 last = layout.count - 1;
  uint32_t rest[kBatch], offsets[kBatch][N] = {};
#pragma unroll
  for (int k = 0; k < kBatch; ++k) rest[k] = min(first + k * MapTuning::kThreads, last);
  const auto advance = [&](int d, int k, uint32_t steps) {
#pragma unroll
    for (int n = 0; n < N; ++n)
      offsets[k][n] += steps * static_cast<uint32_t>(layout.strides[d][n]);
  };
#pragma unroll 1
  for (int d = 0; d < layout.rank - 1; ++d) {
#pragma unroll
    for (int k = 0; k < kBatch; ++k) advance(d, k, layout.sizes[d].divmod(rest[k]));
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) advance(layout.rank - 1, k, rest[k]);

  T stored[kBatch][N];
#pragma unroll
  for (int n = 0; n < N; ++n) {
    const T* data = static_cast<const T*>(map.inputs[n].data);
#pragma unroll
    for (int k = 0; k < kBatch; ++k) stored[k][n] = data != nullptr ? data[offsets[k][n]] : T{};
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    std::array<Acc<T>, N> values;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Operand& input = map.inputs[n];
      values[n] = input.data != nullptr ? cast<Acc<T>>(stored[k][n]) : input.constant.as<Acc<T>>();
    }
    const auto results = op.template of<T>(values);
    if (first + k * MapTuning::kThreads > last) return;
#pragma unroll
    for (int r = 0; r < Op::kResults; ++r) {
      store_results<T, Op::kIsGradient>(map.outs[r], int64_t{first} + k * MapTuning::kThreads,
                                        std::array{results[r]});
    }
  }
}

// Computes the pack that starts at `index`. Returns false, having done nothing, if it spans two
// rows or if its loads would pass the end of an input.
template <class T, bool kAligned, bool kMixed, class Op, int N>
__device__ bool map_pack(const Map<N>& map, const InputPlan* plans, bool is_small_matrix,
                         const Op& op, int64_t index) {
  const auto advances = [&](int n) { return map.layout.strides[0][n] != 0; };
  const auto [offsets, column] = map.layout.locate(index, is_small_matrix);
  bool whole = column + kPackSize<T> <= map.layout.row_length();
#pragma unroll
  for (int n = 0; n < N; ++n) {
    if (!kAligned && advances(n)) whole &= offsets[n] <= plans[n].last_fetch;
  }
  if (!whole) return false;

  PackInput<T, kAligned, kMixed> inputs[N];
#pragma unroll
  for (int n = 0; n < N; ++n) inputs[n].start(map.inputs[n], plans[n], advances(n), offsets[n]);
  // A thread waits less for L2, which leaves it time for its index arithmetic.
#pragma unroll
  for (int n = 0; n < N; ++n) {
    const int64_t later = offsets[n] + plans[n].ahead;
    if (!kMixed && plans[n].ahead > 0 && later <= plans[n].last_fetch)
      asm volatile(
          "prefetch.global.L2 [%0];" ::"l"(static_cast<const T*>(map.inputs[n].data) + later));
  }
  std::array<Acc<T>, N> values[kPackSize<T>];
#pragma unroll
  for (int n = 0; n < N; ++n) {
    const auto loaded = inputs[n].get(map.inputs[n], advances(n));
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) values[i][n] = loaded[i];
  }

  specialise(op, [&](const Op& formula) {
    std::array<Acc<T>, kPackSize<T>> packs[Op::kResults];
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      const auto results = formula.template of<T>(values[i]);
#pragma unroll
      for (int r = 0; r < Op::kResults; ++r) packs[r][i] = results[r];
    }
#pragma unroll
    for (int r = 0; r < Op::kResults; ++r)
      store_results<T, Op::kIsGradient>(map.outs[r], index, packs[r]);
  });
  return true;
}

// With one pack for each thread, memory stays busy only at full occupancy, which allows a thread 32
// registers. These are the cases that fit in so few.
template <class T, bool kAligned, bool kMixed, int N>
constexpr bool kFitsFewRegisters =
    kIsFloat<T> && kAligned &&
    ((sizeof(T) == 4 && N <= 3) || (sizeof(T) == 2 && N <= 2 && !kMixed));

template <class T, bool kAligned, bool kMixed, class Op, int N>
__global__ void __launch_bounds__(MapTuning::kThreads, kFitsFewRegisters<T, kAligned, kMixed, N>
                                                           ? resident_blocks(8, MapTuning::kThreads)
                                                           : 0)
    map_packs(const __grid_constant__ Map<N> map, std::array<InputPlan, size_t{N}> plans,
              bool is_small_matrix, Op op) {
  const int64_t index = global_thread() * kPackSize<T>;
  const bool left_over =
      index < map.layout.count &&
      !map_pack<T, kAligned, kMixed>(map, plans.data(), is_small_matrix, op, index);

  // The warp takes each pack that was left over in turn, with one element for each lane.
  for (unsigned owners = __ballot_sync(kAllLanes, left_over); owners != 0; owners &= owners - 1) {
    const int64_t element = index + (__ffs(owners) - 1 - lane_id()) * kPackSize<T> + lane_id();
    if (lane_id() < kPackSize<T> && element < map.layout.count) map_element<T>(map, op, element);
  }
}

// Inputs that are read once, in the order of memory, share the distance. With gaps between rows, it
// is whole rows.
template <int N>
void plan_prefetches(const Layout<N>& layout, std::array<InputPlan, size_t{N}>& plans) {
  std::array<bool, N> streams;
  for (int n = 0; n < N; ++n) {
    streams[n] = 2 * plans[n].last_fetch > layout.count;
    for (int d = 1; d < layout.rank; ++d)
      streams[n] &= layout.strides[d][n] >= layout.strides[d - 1][n];
  }
  const int64_t sharers = std::ranges::count(streams, true);
  for (int n = 0; n < N; ++n) {
    if (!streams[n]) continue;
    const int64_t ahead = MapTuning::kPrefetchBytes * current_card().multiprocessors /
                          (sharers * plans[n].element_bytes);
    plans[n].ahead =
        layout.row_length() > ahead ? ahead : ahead / layout.row_length() * layout.strides[1][n];
  }
}

// `packed`: map_packs can do it. `aligned`: every pack of every input is aligned too. `mixed`: some
// input has another dtype than the result.
template <class T, class Op, int N>
cudaError_t launch_map(const Map<N>& map, const Op& op, cudaStream_t stream) {
  const Layout<N>& layout = map.layout;
  const bool rows_hold_whole_packs = layout.rank == 1 || layout.row_length() % kPackSize<T> == 0;
  bool packed = true;
  // How much is left over at the inputs' ends, where no misaligned pack can be fetched.
  double at_ends = 0;
  bool aligned = rows_hold_whole_packs;
  bool mixed = false;
  std::array<InputPlan, N> plans{};
  for (int n = 0; n < N; ++n) {
    const Operand& input = map.inputs[n];
    plans[n].has_result_dtype = input.dtype == map.dtype;
    mixed |= input.data != nullptr && !plans[n].has_result_dtype;
    const int64_t extent = layout.extent(n);
    if (layout.strides[0][n] == 0) continue;
    const int bytes = size_of(input.dtype);
    packed &= layout.strides[0][n] == 1 && bytes <= size_of(map.dtype);
    aligned &= misalignment(input.data) == 0 && layout.strides_divide(n, kPackSize<T>, 1);
    plans[n].last_fetch = extent - 2 * kPackBytes / bytes;
    plans[n].element_bytes = bytes;

    at_ends += 2.0 / extent;
  }
  const double across_rows = rows_hold_whole_packs ? 0 : 1.0 / layout.row_length();
  // map_elements is several times slower than map_batches, so it is worth more to avoid.
  packed &= aligned ||
            across_rows + at_ends <= MapTuning::kMostLeftOver * (mixed || layout.is_huge() ? 8 : 1);

  plan_prefetches(layout, plans);

  const auto grid_for = [&](int per_thread) {
    return Grid{ceil_div(layout.count, MapTuning::kThreads * per_thread), MapTuning::kThreads};
  };
  if (!packed && (mixed || layout.is_huge()))
    return launch(map_elements<T, Op, N>, grid_for(MapTuning::kElements), stream, map, op);
  if (!packed)
    return launch(map_batches<T, Op, N>, grid_for(MapTuning::kBatch<T>), stream, map, op);
  const Grid grid = grid_for(kPackSize<T>);
  const auto run = [&]<bool kMixed>() {
    return launch(aligned ? map_packs<T, true, kMixed, Op, N> : map_packs<T, false, kMixed, Op, N>,
                  grid, stream, map, plans, layout.is_small_matrix(), op);
  };
  return mixed ? run.template operator()<(N > 1)>() : run.template operator()<false>();
}

template <class Op>
cudaError_t GpuMap<Op>::run(const Map<Op::kInputs>& map, const Op& op, cudaStream_t stream) {
  return Types::all(map.dtype, [&]<class T>() {
    if constexpr (Op::template kGives<T>) {
      return launch_map<T>(map, op, stream);
    } else {
      return cudaErrorInvalidValue;
    }
  });
}

}  // namespace cudacourse::kernels::elementwise
