// Gathers and scatters rows of any width, at memory bandwidth.
//
// The dense side is one long run of units, which the threads divide with no regard to where rows
// end. So lanes are full and accesses coalesce for rows of one byte as for rows of a megabyte. A
// thread loads a batch of row numbers, then a batch of units, and then stores them.
#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/compact/rows.h"

namespace cudacourse::kernels {
namespace {

struct RowTuning {
  static constexpr int kThreads = 256;
  static constexpr int kBatch = 4;  // loads in flight
  static constexpr int kStridedBatch = 2;
  static constexpr int kShiftedBatch = 2;
  static constexpr int kShiftedRowBytes = 96;  // misaligned rows go by packs from this width on
  static constexpr int kInverseBytes = 48;  // what an inverse index costs for each row, as traffic
};

// The k-th of the items that this thread takes.
template <int kBatch>
__device__ int64_t own_item(int k) {
  return (int64_t{blockIdx.x} * kBatch + k) * RowTuning::kThreads + threadIdx.x;
}

template <int kBatch>
Grid grid_for(int64_t items) {
  return early(ceil_div(items, kBatch * RowTuning::kThreads), RowTuning::kThreads);
}

// Where a unit of the dense side lies on the indexed side. Past the last unit, `row` is -1.
struct Place {
  int64_t row;
  int64_t column;
};

__device__ Place look_up(const Rows& rows, const RowIndex& index, int64_t unit) {
  const int64_t column = rows.width.peel(unit);
  return {unit < index.count ? index[unit] : -1, column};
}

template <class T, bool kContiguous>
__device__ T unit_or_zero(const Rows& rows, Place place) {
  return within(place.row, rows.count) ? rows.unit<T, kContiguous>(place.row, place.column) : T{};
}

template <class T, bool kContiguous, int kBatch>
__global__ void __launch_bounds__(RowTuning::kThreads)
    take_units(const __grid_constant__ Rows rows, RowIndex index, int64_t units, T* out) {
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

// For wide contiguous rows that are not aligned. An aligned pack of the output comes from a shifted
// one of the input, unless it starts within two packs of a row's end. Those go unit by unit.
template <class T>
__global__ void __launch_bounds__(RowTuning::kThreads)
    take_shifted_packs(const __grid_constant__ Rows rows, RowIndex index, int64_t units, T* out) {
  constexpr int kBatch = RowTuning::kShiftedBatch;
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
  constexpr int kShare = kBatch * RowTuning::kThreads * kPack;
  const int64_t begin = int64_t{blockIdx.x} * kShare;
  int64_t quotient = begin;
  const int64_t first_end = begin + width - rows.width.peel(quotient);
  for (int i = threadIdx.x;; i += RowTuning::kThreads) {
    const int64_t row_end = first_end + i / (2 * kPack) * width;
    if (row_end > least(begin + kShare, units)) break;
    const int64_t unit = round_up(row_end, kPack) - 2 * kPack + i % (2 * kPack);
    if (unit < units) out[unit] = unit_or_zero<T, true>(rows, look_up(rows, index, unit));
  }
}

template <class T, bool kContiguous, int kBatch>
__global__ void __launch_bounds__(RowTuning::kThreads)
    put_units(const __grid_constant__ Rows rows, RowIndex index, int64_t size, T* out) {
  await_earlier_kernels();
  Place places[kBatch];
  T values[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    int64_t row = own_item<kBatch>(k);
    const int64_t column = rows.width.peel(row);
    places[k] = {row < rows.count ? index[row] : -1, column};
    values[k] = unit_or_zero<T, kContiguous>(rows, {row, column});
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [row, column] = places[k];
    if (within(row, size)) out[row * rows.width.divisor() + column] = values[k];
  }
}

__global__ void invert(RowIndex index, int64_t size, int64_t* inverse) {
  const int64_t i = global_thread();
  if (i < index.count && within(index[i], size)) inverse[index[i]] = i;
}

// To zero the output and then scatter writes rows twice. Where that is the greater cost, we invert
// the index and gather.
bool is_worth_inverting(const Rows& rows, int64_t size) {
  return rows.count * rows.row_bytes() / RowTuning::kInverseBytes > size;
}

// Calls `f.operator()<T, kContiguous, kBatch>()` with the unit, layout and batch for these rows.
template <class F>
cudaError_t with_units(const Rows& rows, F f) {
  return with_element(rows.unit_bytes, [&]<class Element>() {
    using T = Bits<sizeof(Element)>;
    if (!rows.layout.is_contiguous(0))
      return f.template operator()<T, false, RowTuning::kStridedBatch>();
    return f.template operator()<T, true, RowTuning::kBatch>();
  });
}

}  // namespace

cudaError_t take_rows(const Rows& rows, const RowIndex& index, void* out, cudaStream_t stream) {
  const int64_t units = index.count * rows.layout.count;
  return with_units(rows, [&]<class T, bool kContiguous, int kBatch>() {
    if constexpr (kContiguous && sizeof(T) < kPackBytes) {
      if (rows.row_bytes() >= RowTuning::kShiftedRowBytes) {
        return launch(take_shifted_packs<T>,
                      grid_for<RowTuning::kShiftedBatch>(ceil_div(units, kPackSize<T>)), stream,
                      rows, index, units, static_cast<T*>(out));
      }
    }
    return launch(take_units<T, kContiguous, kBatch>, grid_for<kBatch>(units), stream, rows, index,
                  units, static_cast<T*>(out));
  });
}

size_t put_rows_scratch_bytes(const Rows& rows, int64_t size) {
  return is_worth_inverting(rows, size) ? size * sizeof(int64_t) : 0;
}

cudaError_t put_rows(const Rows& rows, const RowIndex& index, int64_t size, void* out,
                     void* scratch, cudaStream_t stream) {
  if (is_worth_inverting(rows, size)) {
    auto* inverse = static_cast<int64_t*>(scratch);
    CUDACOURSE_TRY(cudaMemsetAsync(inverse, -1, size * sizeof(*inverse), stream));
    CUDACOURSE_TRY(launch(invert, thread_for_each(index.count), stream, index, size, inverse));
    return take_rows(rows, {inverse, size}, out, stream);
  }
  CUDACOURSE_TRY(cudaMemsetAsync(out, 0, size * rows.row_bytes(), stream));
  if (rows.count == 0) return cudaSuccess;
  return with_units(rows, [&]<class T, bool kContiguous, int kBatch>() {
    return launch(put_units<T, kContiguous, kBatch>,
                  grid_for<kBatch>(rows.count * rows.layout.count), stream, rows, index, size,
                  static_cast<T*>(out));
  });
}

}  // namespace cudacourse::kernels
