// Brings the rows of a tile into shared memory, for a reduction.
#pragma once

#include "kernels/common/pack.cuh"
#include "kernels/segment/terms.h"
#include "kernels/segment/tile.cuh"

namespace cudacourse::kernels::segment {

// Starts to copy an aligned pack. Only its first `bytes` are read, and the rest become zeros.
__device__ inline void copy_pack(char* to, const char* from, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from), "r"(bytes)
               : "memory");
#else
  if (bytes == kPackBytes) {
    *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
  } else {
    for (int i = 0; i < kPackBytes; ++i) to[i] = i < bytes ? from[i] : 0;
  }
#endif
}

__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Packs are copied whole, so a staged row lies as far into its first pack as it does in global
// memory. Its label says where it starts, and nothing else depends on the alignment.
class Stage {
 public:
  __device__ Stage(const Problem& problem, const Plan& plan, const Share& share)
      : problem_(problem), plan_(plan), share_(share) {
    const int64_t column = problem.columns.offsets(share.chunk.first)[Problem::kIn];
    chunk_ = static_cast<const char*>(problem.in[0].data) + column * plan_.element_bytes;
  }

  // Reads the order and the weights, and says where each row will lie. A barrier must follow.
  template <class A>
  __device__ void list_entries(const Tile& tile) const {
    const Problem& p = problem_;
    const int run_start = plan_.staging == Staging::kRun ? misalignment(row(tile.first.entry)) : 0;
    if (!p.has_order() && plan_.staging != Staging::kRows && plan_.weight_bytes == 0) {
      for (int e = threadIdx.x; e < tile.entries; e += kThreads) {
        tile.labels()[e] = {static_cast<uint16_t>(run_start + e * plan_.pitch), 0};
      }
      return;
    }
    for (int e = threadIdx.x; e < tile.entries; e += kThreads) {
      const int64_t entry = tile.first.entry + e;
      int64_t source = p.has_order() ? p.order[entry] : entry;
      if (plan_.weight_bytes > 0) {
        tile.array<A>(tile.memory.weights)[e] =
            Types::load<A>(p.weights.data, p.weights.dtype, entry * p.weight_stride);
      }
      if (p.has_order()) {
        const bool in_range = within(source, p.rows);
        assert((in_range || p.is_gradient) &&
               "cudacourse::segment_reduce: order must name rows of x");
        tile.array<int64_t>(tile.memory.rows)[e] = source = in_range ? source : -1;
      }
      const int start = plan_.staging == Staging::kRows ? misalignment(row(source)) : run_start;
      tile.labels()[e] = {static_cast<uint16_t>(start + e * plan_.pitch), 0};
    }
  }

  __device__ void start_run(const Tile& tile) const {
    if (tile.entries == 0) return;
    const char* first = row(tile.first.entry);
    const int shift = misalignment(first), bytes = shift + tile.entries * plan_.pitch;
    char* staged = tile.array<char>(tile.memory.staged);
    for (int at = threadIdx.x * kPackBytes; at < bytes; at += kThreads * kPackBytes) {
      copy_pack(staged + at, first - shift + at, min(bytes - at, kPackBytes));
    }
  }

  // Neighbouring threads take the packs of one row.
  __device__ void start_rows(const Tile& tile) const {
    const int packs = plan_.pitch / kPackBytes, rows_at_once = kThreads / packs;
    const int at = threadIdx.x % packs * kPackBytes, first = threadIdx.x / packs;
    if (first >= rows_at_once) return;
    char* staged = tile.array<char>(tile.memory.staged) + at;
    const int left = share_.chunk.width * plan_.element_bytes - at;
    for (int e = first; e < tile.entries; e += rows_at_once) {
      const int64_t source = source_of(tile, e);
      const char* from = row(source);
      const int shift = misalignment(from), bytes = min(left + shift, kPackBytes);
      if (bytes <= 0) continue;
      if (source < 0) {
        *reinterpret_cast<uint4*>(staged + e * plan_.pitch) = {};
      } else {
        copy_pack(staged + e * plan_.pitch, from - shift + at, bytes);
      }
    }
  }

  // The entries must have their labels.
  template <class Term, class A>
  __device__ void compute_terms(const Tile& tile) const {
    constexpr int kBatch = 4;
    if (!share_.has_work) return;
    A* staged = tile.array<A>(tile.memory.staged) + share_.column;
    Term::template with_type<Types>(problem_.in[0].dtype, [&]<class T>() {
      for (int first = share_.part; first < tile.entries; first += kBatch * plan_.parts) {
        A terms[kBatch];
#pragma unroll
        for (int k = 0; k < kBatch; ++k) {
          const int e = min(first + k * plan_.parts, tile.entries - 1);
          const int64_t source = source_of(tile, e);
          const int64_t segment = tile.first.segment + tile.labels()[e].slot;
          // Row 0 stands in for one that is out of range, so that no load is behind a branch.
          const A term =
              Term::template at<T>(problem_, max(source, int64_t{0}), segment, share_.offsets);
          terms[k] = source < 0 ? 0 : term;
        }
#pragma unroll
        for (int k = 0; k < kBatch; ++k) {
          const int e = first + k * plan_.parts;
          if (e < tile.entries) staged[e * plan_.chunks.width] = terms[k];
        }
      }
    });
  }

 private:
  // Where this block's chunk of a row starts.
  __device__ const char* row(int64_t source) const {
    return chunk_ + source * (problem_.row_strides[Problem::kIn] * plan_.element_bytes);
  }

  // -1 if it is out of range.
  __device__ int64_t source_of(const Tile& tile, int e) const {
    return problem_.has_order() ? tile.array<int64_t>(tile.memory.rows)[e] : tile.first.entry + e;
  }

  const Problem& problem_;
  const Plan& plan_;
  const Share& share_;
  const char* chunk_;
};

}  // namespace cudacourse::kernels::segment
