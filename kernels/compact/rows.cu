// Gathers rows of any width, at memory bandwidth. A scatter inverts its index, and then gathers.
//
// The output is one long run of units (see Rows), which the threads divide with no regard to where
// rows end. So lanes are full and accesses coalesce for rows of one byte as for rows of a megabyte.
// A thread loads a batch of row numbers, then a batch of units, and then stores them.
#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/compact/rows.h"

namespace cudacourse::kernels::compact {
namespace {

struct Tuning {
  static constexpr int kThreads = 256;
  static constexpr int kBatch = 4;  // loads in flight
  static constexpr int kStridedBatch = 2;
  static constexpr int kShiftedBatch = 2;
  static constexpr int kShiftedRowBytes = 96;  // misaligned rows go by packs from this width on
  static constexpr int kInvertThreads = 1024;
  static constexpr int kMostCleared = 16 * kInvertThreads;  // by one block, in place of a memset
};

// The k-th of the items that this thread takes.
template <int kBatch>
__device__ int64_t own_item(int k) {
  return (int64_t{blockIdx.x} * kBatch + k) * Tuning::kThreads + threadIdx.x;
}

template <int kBatch>
Grid grid_for(int64_t items) {
  return dependent_launch(ceil_div(items, kBatch * Tuning::kThreads), Tuning::kThreads);
}

// Where a unit of the output comes from. Past the last unit, `row` is -1.
struct Place {
  int64_t row;
  int64_t column;
};

__device__ Place look_up(const Rows& rows, const Indices& index, int64_t unit) {
  const int64_t column = rows.width.divmod(unit);
  return {unit < index.count ? index[unit] : -1, column};
}

template <class T, bool kContiguous>
__device__ T unit_or_zero(const Rows& rows, Place place) {
  return within(place.row, rows.count) ? rows.unit<T, kContiguous>(place.row, place.column) : T{};
}

template <class T, bool kContiguous, int kBatch>
__global__ void __launch_bounds__(Tuning::kThreads)
    take_units(const __grid_constant__ Rows rows, Indices index, int64_t units, T* out) {
  await_earlier_kernels();
  Place places[kBatch];
  T values[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) places[k] = look_up(rows, index, own_item<kBatch>(k));
#pragma unroll
  for (int k = 0; k < kBatch; ++k) values[k] = unit_or_zero<T, kContiguous>(rows, places[k]);
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    if (own_item<kBatch>(k) < units) out[own_item<kBatch>(k)] = values[k];
  }
}

// For wide contiguous rows that are not aligned. Each aligned pack of the output comes from a
// misaligned Fetch of the input, unless it starts within two packs of a row's end. Those are copied
// unit by unit.
template <class T>
__global__ void __launch_bounds__(Tuning::kThreads)
    take_shifted_packs(const __grid_constant__ Rows rows, Indices index, int64_t units, T* out) {
  constexpr int kBatch = Tuning::kShiftedBatch;
  constexpr int kPack = kPackSize<T>;
  const int64_t width = rows.width.divisor();
  await_earlier_kernels();
  Place places[kBatch];
  Fetch<T, false> fetches[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) places[k] = look_up(rows, index, own_item<kBatch>(k) * kPack);
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [row, column] = places[k];
    if (within(row, rows.count) && column + 2 * kPack <= width) {
      fetches[k].start(static_cast<const T*>(rows.data) + row * rows.pitch + column);
    }
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const int64_t unit = own_item<kBatch>(k) * kPack;
    if (unit < units && places[k].column + 2 * kPack <= width) {
      store_pack(out + unit, fetches[k].get());
    }
  }

  // The two packs at the end of each row that ends in this block's share.
  constexpr int kShare = kBatch * Tuning::kThreads * kPack;
  const int64_t begin = int64_t{blockIdx.x} * kShare;
  int64_t quotient = begin;
  const int64_t first_end = begin + width - rows.width.divmod(quotient);
  for (int i = threadIdx.x;; i += Tuning::kThreads) {
    const int64_t row_end = first_end + i / (2 * kPack) * width;
    if (row_end > least(begin + kShare, units)) break;
    const int64_t unit = round_up(row_end, kPack) - 2 * kPack + i % (2 * kPack);
    if (unit < units) out[unit] = unit_or_zero<T, true>(rows, look_up(rows, index, unit));
  }
}

// Where an entry repeats, the greatest position wins, in whatever order the threads arrive.
template <class I>
__global__ void __launch_bounds__(Tuning::kInvertThreads)
    invert(Indices index, int64_t size, I* inverse, bool clears) {
  if (clears) {
    for (int row = threadIdx.x; row < size; row += blockDim.x) inverse[row] = -1;
    __syncthreads();
  }
  const int64_t i = global_thread();
  if (i < index.count && within(index[i], size)) atomicMax(inverse + index[i], static_cast<I>(i));
}

// For each of `size` rows, the last position of `index` that names it, or -1.
template <class I>
cudaError_t find_inverse(const Indices& index, int64_t size, void* inverse, cudaStream_t stream) {
  const int64_t blocks = ceil_div(std::max<int64_t>(index.count, 1), Tuning::kInvertThreads);
  const bool clears = blocks == 1 && size <= Tuning::kMostCleared;
  if (!clears) CUDACOURSE_TRY(cudaMemsetAsync(inverse, -1, size * sizeof(I), stream));
  return launch(invert<I>, {blocks, Tuning::kInvertThreads}, stream, index, size,
                static_cast<I*>(inverse), clears);
}

}  // namespace

cudaError_t take_rows(const Rows& rows, const Indices& index, void* out, cudaStream_t stream) {
  const int64_t units = index.count * rows.layout.count;
  return with_element(rows.unit_bytes, [&]<class Element>() {
    using T = Bits<sizeof(Element)>;
    const auto start = [&](auto kernel, const Grid& grid) {
      return launch(kernel, grid, stream, rows, index, units, static_cast<T*>(out));
    };
    if (!rows.layout.is_contiguous(0)) {
      return start(take_units<T, false, Tuning::kStridedBatch>,
                   grid_for<Tuning::kStridedBatch>(units));
    }
    if constexpr (sizeof(T) < kPackBytes) {
      if (rows.row_bytes() >= Tuning::kShiftedRowBytes) {
        return start(take_shifted_packs<T>,
                     grid_for<Tuning::kShiftedBatch>(ceil_div(units, kPackSize<T>)));
      }
    }
    return start(take_units<T, true, Tuning::kBatch>, grid_for<Tuning::kBatch>(units));
  });
}

size_t put_rows_scratch_bytes(const Rows& rows, int64_t size) {
  return size * (rows.count <= INT_MAX ? sizeof(int32_t) : sizeof(int64_t));
}

cudaError_t put_rows(const Rows& rows, const Indices& index, int64_t size, void* out, void* scratch,
                     cudaStream_t stream) {
  const Indices inverse{scratch, rows.count <= INT_MAX, size};
  const auto find = inverse.is_int32 ? find_inverse<int> : find_inverse<long long>;
  CUDACOURSE_TRY(find(index, size, scratch, stream));
  return take_rows(rows, inverse, out, stream);
}

}  // namespace cudacourse::kernels::compact
