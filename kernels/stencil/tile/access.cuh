// Moves cells between a block and tensors of any type: it reads strips of a field, and writes
// strips or whole tiles to the output. A strip is one thread's work: one pack wide and a few rows
// high.
#pragma once

#include "kernels/common/types.cuh"
#include "kernels/stencil/tile/rows.cuh"

namespace cudacourse::kernels::stencil {

template <class A, size_t kRows>
using Strip = std::array<Pack<A>, kRows>;

// The first `rows` of a strip, to and from shared memory.
template <class A, size_t kRows>
__device__ void store_strip(const Strip<A, kRows>& strip, A* cells, int pitch, int rows = kRows) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row < rows) store_shared_pack(cells + row * pitch, strip[row]);
  }
}

template <size_t kRows, class A>
__device__ Strip<A, kRows> load_strip(const A* cells, int pitch, int rows = kRows) {
  Strip<A, kRows> strip{};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (row < rows) strip[row] = load_shared_pack(cells + row * pitch);
  }
  return strip;
}

template <class A>
__device__ Pack<A> repeat(A value) {
  Pack<A> pack;
#pragma unroll
  for (A& cell : pack.values) cell = value;
  return pack;
}

// A pack of cells as a tensor of type T stores it.
template <class A, class T>
using PackWord = Bits<kPackSize<A> * sizeof(T)>;

template <class A, class T>
__device__ Pack<A> widen(PackWord<A, T> word) {
  const auto stored = same_bits<std::array<T, kPackSize<A>>>(word);
  Pack<A> pack;
#pragma unroll
  for (int i = 0; i < kPackSize<A>; ++i) pack[i] = cast<A>(stored[i]);
  return pack;
}

template <class T, class A>
__device__ void write_pack(T* out, const Pack<A>& pack) {
  T stored[kPackSize<A>];
#pragma unroll
  for (int i = 0; i < kPackSize<A>; ++i) stored[i] = cast<T>(pack[i]);
  __stwb(reinterpret_cast<PackWord<A, T>*>(out), same_bits<PackWord<A, T>>(stored));
}

template <class T, class A>
__device__ void write_cell(T* out, A cell) {
  __stwb(reinterpret_cast<Bits<sizeof(T)>*>(out), same_bits<Bits<sizeof(T)>>(cast<T>(cell)));
}

// Calls `f.operator()<T>()` with the type of a tensor whose stencil computes in A.
// Without kConverts, that must be A.
template <class A, bool kConverts = true, class F>
__device__ void with_stored_type(DType dtype, F f) {
  if constexpr (!kConverts) {
    f.template operator()<A>();
  } else if (std::is_same_v<A, double> || dtype == DType::kFloat32) {
    f.template operator()<A>();
  } else if constexpr (std::is_same_v<A, float>) {
    dtype == DType::kFloat16 ? f.template operator()<__half>()
                             : f.template operator()<__nv_bfloat16>();
  }
}

// Calls `f(out)` with the output as its own type. Only a float32 stencil has a narrower one.
template <class A, bool kConverts = true, class F>
__device__ void with_output(const Stencil& s, F f) {
  with_stored_type<A, kConverts && std::is_same_v<A, float>>(
      s.out_dtype, [&]<class T>() { f(static_cast<T*>(s.out)); });
}

// Where a strip lies in its tile. A tile that streams its planes has z in `plane`, not in `row`.
struct Place {
  int row;   // in the row tables of tile.cuh
  int rows;  // that exist from there on
  int x;
  int plane = -1;
};

// A field's values under a strip. They are 0 outside `columns`, and where the field has none.
template <class A, size_t kRows, class T>
__device__ Strip<A, kRows> read_strip(const Stencil& s, const Tiling& tiling, const Tile& tile,
                                      int field, Place place, Range columns) {
  constexpr int kPack = kPackSize<A>;
  const T* data = static_cast<const T*>(s.fields[field].data);
  const Extent& across = tile[kX];
  const int64_t plane = place.plane < 0 ? 0 : field_plane(s, tile, field, place.plane);
  const auto start = [&](int row) {
    return row < place.rows ? row_table(tiling, field)[place.row + row] + plane : kNoOffset;
  };
  const Range inside = columns.clipped(across.grid);
  if (place.x + kPack <= columns.lo || place.x >= columns.hi) return {};

  Strip<A, kRows> strip;
  if (tiling.is_packed(field) && inside.lo <= place.x && place.x + kPack <= inside.hi) {
    PackWord<A, T> words[kRows]{};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int64_t at = start(row);
      if (at >= 0)
        words[row] =
            __ldg(reinterpret_cast<const PackWord<A, T>*>(data + across.corner + place.x + at));
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) strip[row] = widen<A, T>(words[row]);
    return strip;
  }
  int64_t offsets[kPack];
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    offsets[i] = columns.has(place.x + i)
                     ? across.offset(s.axes[kX], place.x + i, s.fields[field].strides[kX])
                     : kNoOffset;
  }
  T stored[kRows][kPack]{};
#pragma unroll
  for (int cell = 0; cell < kRows * kPack; ++cell) {
    const int64_t at = start(cell / kPack) + offsets[cell % kPack];
    if (at >= 0) stored[cell / kPack][cell % kPack] = data[at];
  }
#pragma unroll
  for (int cell = 0; cell < kRows * kPack; ++cell)
    strip[cell / kPack][cell % kPack] = cast<A>(stored[cell / kPack][cell % kPack]);
  return strip;
}

template <class A, size_t kRows, bool kConverts = true>
__device__ Strip<A, kRows> read_values(const Stencil& s, const Tiling& tiling, const Tile& tile,
                                       int field, Place place, Range columns) {
  Strip<A, kRows> strip;
  with_stored_type<A, kConverts>(s.fields[field].dtype, [&]<class T>() {
    strip = read_strip<A, kRows, T>(s, tiling, tile, field, place, columns);
  });
  return strip;
}

constexpr unsigned kAllCells = ~0U;

// Sets each cell of a strip whose bit is set to value(row, i).
template <class A, size_t kRows, class Value>
__device__ void replace(Strip<A, kRows>& strip, unsigned bits, Value value) {
  constexpr int kPack = kPackSize<A>;
#pragma unroll
  for (int i = 0; i < kRows * kPack; ++i) {
    if (bits >> i & 1) strip[i / kPack][i % kPack] = value(i / kPack, i % kPack);
  }
}

template <class A, size_t kRows>
__device__ void add_where(Strip<A, kRows>& strip, unsigned bits, const Strip<A, kRows>& more) {
  replace(strip, bits, [&](int row, int i) { return strip[row][i] + more[row][i]; });
}

// Whether strips can go from registers straight to the output.
template <class A>
__device__ bool writes_packs(const Tiling& tiling, const Tile& tile) {
  return tiling.is_packed(Tiling::kOutput) && tile[kX].core.hi % kPackSize<A> == 0;
}

// Writes those rows of a strip that are in the core. `first` is where it starts in a row of the
// output.
template <class A, size_t kRows>
__device__ void write_strip(const Stencil& s, const Tiling& tiling, const Strip<A, kRows>& strip,
                            int row, int rows, int64_t first) {
  const int64_t* table = row_table(tiling, Tiling::kOutput) + row;
  with_output<A>(s, [&](auto* out) {
    out = opaque(out + first);
    int64_t offsets[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k) offsets[k] = k < rows ? table[k] : kNoOffset;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      if (offsets[k] >= 0) write_pack(out + offsets[k], strip[k]);
    }
  });
}

// Writes a thread's share of a row of cells, unless the row's offset is negative.
template <class A, class T, class Share>
__device__ void write_share(Share share, const A* cells, T* out, int64_t offset) {
  if constexpr (Share::kAccess == Access::kPack) {
    if (offset >= 0) write_pack(out + offset, load_shared_pack(cells + share.x));
  } else {
#pragma unroll
    for (int i = 0; i < Share::kCells; ++i) {
      if (offset >= 0 && share.has(i))
        write_cell(out + offset + i * Share::kGap, cells[share.x + i * Share::kGap]);
    }
  }
}

// Writes the core of a tile. All threads must call.
template <class A>
__device__ void store(const Stencil& s, const Tiling& tiling, const Tile& tile, Rows rows,
                      const A* cells) {
  constexpr int kBatch = 4;
  Team team(rows.packs, rows.threads);
  team.first_row += tiling.row({tile[kZ].core.lo, tile[kY].core.lo});
  rows.count = tiling.row({tile[kZ].core.hi - 1, tile[kY].core.hi});
  with_output<A>(s, [&](auto* out) {
    for_each_share<A>(team, tile[kX].core, writes_packs<A>(tiling, tile), true, [&](auto share) {
      auto* column = opaque(out + tile[kX].out + share.x);
      for_each_batch<kBatch>(
          team, rows, row_table(tiling, Tiling::kOutput), [&](int first, const auto& offsets) {
#pragma unroll
            for (int k = 0; k < kBatch; ++k)
              write_share(share, cells + (first + k * team.row_step) * rows.pitch, column,
                          offsets[k]);
          });
    });
  });
}

}  // namespace cudacourse::kernels::stencil
