// The first step of compaction: marks the elements, and finds where each tile's output starts.
//
// A block takes one tile of 8,192 elements. Each thread tests 64 neighbouring bytes, and a block
// scan of their counts gives the tile's total. A second, tiny kernel scans the tiles' totals. The
// input is read once, at read bandwidth.
//
// For example, with floats a block has 512 threads, and thread 3 tests elements 48 to 63 of the
// tile. If it keeps 49 and 60, its 16 bits are 0x1002, which it writes as the upper half of word 1.
// If the tile is stashed and threads 0 to 2 keep five elements, it puts its two at stash[5] and
// stash[6] instead.
#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/compact/compact.h"

namespace cudacourse::kernels::compact {
namespace {

template <class T>
struct MarkTuning {
  static constexpr int kPacks = 4;
  static constexpr int kRun = kPacks * kPackSize<T>;  // elements for each thread
  static constexpr int kThreads = Marks::kTile / kRun;
  static constexpr int kResidentBlocks = resident_blocks(1536 / kThreads, kThreads);
  static constexpr int kStridedBatch = 4;  // loads in flight
};

// How a tile is read: in aligned packs, in misaligned ones, or element by element.
enum class Access : uint8_t { kAligned, kMisaligned, kStrided };

constexpr int kScanThreads = 1024;
constexpr int kMostScanBlocks = 128;

// A thread's run of the elements at `x`, of which `left` exist.
template <class T, bool kAligned, size_t kPacks>
__device__ void load_run(const T* x, int left, Pack<T> (&packs)[kPacks]) {
  // A misaligned pack reaches into the one after it.
  if (left >= (kAligned ? kPacks : kPacks + 1) * kPackSize<T>) {
    Fetch<T, kAligned> fetches[kPacks];
#pragma unroll
    for (int k = 0; k < kPacks; ++k) fetches[k].start(x + k * kPackSize<T>);
#pragma unroll
    for (int k = 0; k < kPacks; ++k) packs[k] = fetches[k].get();
  } else {
#pragma unroll
    for (int k = 0, i = 0; k < kPacks; ++k, i += kPackSize<T>) {
      if (i < left) packs[k] = load_part(x + i, left - i);
    }
  }
}

// Bit i of the result says whether element i is inside the criterion's range.
template <class T>
__device__ uint32_t inside_bits(const Pack<T>& pack, const Criterion& criterion) {
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < kPackSize<T>; ++i) bits |= uint32_t{criterion.is_inside(pack[i])} << i;
  return bits;
}

// Bytes are tested four at a time.
__device__ uint32_t inside_bits(const Pack<uint8_t>& pack, const Criterion& criterion) {
  const uint32_t low = static_cast<uint8_t>(criterion.low) * 0x01010101U;
  const uint32_t span = static_cast<uint8_t>(criterion.span) * 0x01010101U;
  const auto words = same_bits<Pack<uint32_t>>(pack);
  uint32_t bits = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    // The product lines the four answers up in bits 28 to 31.
    bits |= (__vsetleu4(__vsub4(words[i], low), span) * 0x10204080U) >> 28 << 4 * i;
  }
  return bits;
}

// Packs the kept elements together in shared memory, and writes them out in whole sectors.
template <class T, size_t kPacks>
__device__ void stash_kept(const Pack<T> (&packs)[kPacks], uint64_t bits, Prefix<int> ranks,
                           T* stash) {
  T* kept = dynamic_shared<T>();
  T* next = kept + ranks.before;
#pragma unroll
  for (int i = 0; i < MarkTuning<T>::kRun; ++i) {
    if (bits >> i & 1) *next++ = packs[i / kPackSize<T>][i % kPackSize<T>];
  }
  __syncthreads();
  const int end = round_up(ranks.total, 4 * kPackSize<T>);
#pragma unroll 1
  for (int i = threadIdx.x * kPackSize<T>; i < end; i += MarkTuning<T>::kThreads * kPackSize<T>) {
    store_pack(stash + i, load_shared_pack(kept + i));
  }
}

// A tile of contiguous elements. Returns its count.
template <class T, bool kAligned>
__device__ int mark_packs(const T* x, const Criterion& criterion, const Marks& marks,
                          int64_t tile) {
  using Tuning = MarkTuning<T>;
  using RunBits = std::conditional_t<Tuning::kRun == 64, uint64_t, Bits<Tuning::kRun / 8>>;
  const int64_t first = tile * Marks::kTile + threadIdx.x * Tuning::kRun;
  const int left = max(least(marks.elements - first, Marks::kTile), int64_t{0});
  Pack<T> packs[Tuning::kPacks] = {};
  load_run<T, kAligned>(x + first, left, packs);

  RunBits bits = 0;
#pragma unroll
  for (int k = 0; k < Tuning::kPacks; ++k) {
    bits |= static_cast<RunBits>(inside_bits(packs[k], criterion)) << k * kPackSize<T>;
  }
  if (criterion.outside) bits = ~bits;
  if (left < Tuning::kRun) bits &= (RunBits{1} << left) - 1;

  const Prefix<int> ranks = block_scan(__popcll(bits), Sum<int>{}, Tuning::kThreads);
  if (marks.is_stashed(ranks.total)) {
    stash_kept(packs, bits, ranks, static_cast<T*>(marks.stash) + tile * Marks::kStashed);
  } else {
    reinterpret_cast<RunBits*>(marks.words + tile * Marks::kWordsPerTile)[threadIdx.x] = bits;
  }
  return ranks.total;
}

// A tile whose rows each repeat one element, as a mask of whole rows does: a thread makes a word
// from the few rows that it covers. Returns the tile's count.
template <class T>
__device__ int mark_repeats(const Elements& x, const Criterion& criterion, const Marks& marks,
                            int64_t tile) {
  int count = 0;
#pragma unroll 1
  for (int w = threadIdx.x; w < Marks::kWordsPerTile; w += MarkTuning<T>::kThreads) {
    const int64_t first = tile * Marks::kTile + w * kWarpSize;
    const int length = max(least(marks.elements - first, kWarpSize), int64_t{0});
    uint32_t word = 0;
    for (int begin = 0, end; begin < length; begin = end) {
      const auto [offsets, column] = x.layout.locate(first + begin);
      end = least(begin + x.layout.row_length() - column, length);
      if (criterion.keeps(x.as<T>()[offsets[0]])) word |= first_bits(end) & ~first_bits(begin);
    }
    marks.words[tile * Marks::kWordsPerTile + w] = word;
    count += __popc(word);
  }
  return block_reduce(count, Sum<int>{}, MarkTuning<T>::kThreads);
}

// A tile in any other layout: each ballot makes one word. Returns its count.
template <class T>
__device__ int mark_elements(const Elements& x, const Criterion& criterion, const Marks& marks,
                             int64_t tile) {
  using Tuning = MarkTuning<T>;
  if (x.layout.strides[0][0] == 0) return mark_repeats<T>(x, criterion, marks, tile);
  constexpr int kBatch = Tuning::kStridedBatch;
  const int64_t first = tile * Marks::kTile;
  const int length = least(marks.elements - first, Marks::kTile);
  uint32_t* words = marks.words + tile * Marks::kWordsPerTile;
  int count = 0;
#pragma unroll 1
  for (int at = threadIdx.x; at < Marks::kTile; at += kBatch * Tuning::kThreads) {
    T values[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int i = at + k * Tuning::kThreads;
      if (i < length) values[k] = x.at<T, false>(first + i);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int i = at + k * Tuning::kThreads;
      const bool kept = i < length && criterion.keeps(values[k]);
      const uint32_t word = __ballot_sync(kAllLanes, kept);
      if (lane_id() == 0) words[i / kWarpSize] = word;
      count += kept;
    }
  }
  return block_reduce(count, Sum<int>{}, Tuning::kThreads);
}

__device__ void write_total(const Marks& marks, int64_t count, int64_t* total) {
  marks.starts[marks.tiles] = count;
  if (total != nullptr) *total = count;
}

// With kStored, the criterion is read from global memory. Otherwise it stays among the kernel's
// parameters, where it takes no registers.
template <class T, Access kAccess, bool kStored>
__global__ void __launch_bounds__(MarkTuning<T>::kThreads, MarkTuning<T>::kResidentBlocks)
    mark_tiles(const __grid_constant__ Elements x, AnyCriterion either, Marks marks,
               int64_t* total) {
  await_earlier_kernels();
  const Criterion criterion = kStored ? *either.stored : either.given;
  // Backwards, so that the second step starts on what is still in L2.
  const int64_t tile = marks.tiles - 1 - blockIdx.x;
  constexpr bool kAligned = kAccess == Access::kAligned;
  const int count = kAccess == Access::kStrided
                        ? mark_elements<T>(x, criterion, marks, tile)
                        : mark_packs<T, kAligned>(x.as<T>(), criterion, marks, tile);
  if (threadIdx.x != 0) return;
  marks.counts[tile] = count;
  if (marks.tiles > 1) return;
  marks.starts[0] = 0;
  write_total(marks, count, total);
}

// Each block scans a share of the counts. They are so few that it adds up the earlier shares
// itself, and waits for no other block.
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_counts(Marks marks, int64_t share, int64_t* total) {
  await_earlier_kernels();
  const int64_t begin = blockIdx.x * share;
  const int64_t end = least(begin + share, marks.tiles);
  int64_t earlier = 0;
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < begin / kPackSize<uint16_t>; i += kScanThreads) {
    const uint4 pack = reinterpret_cast<const uint4*>(marks.counts)[i];
    const uint32_t pairs = pack.x + pack.y + pack.z + pack.w;  // four tiles' counts fit 16 bits
    earlier += (pairs & 0xffffU) + (pairs >> 16);
  }
  earlier = block_scan(earlier, Sum<int64_t>{}, kScanThreads).total;

  for (int64_t round = begin; round < end; round += kScanThreads) {
    const int64_t tile = round + threadIdx.x;
    const int count = tile < end ? marks.counts[tile] : 0;
    const Prefix<int> ranks = block_scan(count, Sum<int>{}, kScanThreads);
    if (tile < end) marks.starts[tile] = earlier + ranks.before;
    earlier += ranks.total;
    __syncthreads();
  }
  if (end == marks.tiles && threadIdx.x == 0) write_total(marks, earlier, total);
}

__global__ void work_out_criterion(DType dtype, Comparison cmp, Input value, Criterion* out) {
  *out = to_criterion<Types>(dtype, cmp, Exact::load<Types>(value, 0));
}

template <class T, bool kStored>
auto marking_kernel(const Elements& tested) {
  return !tested.layout.is_contiguous(0)  ? mark_tiles<T, Access::kStrided, kStored>
         : misalignment(tested.data) == 0 ? mark_tiles<T, Access::kAligned, kStored>
                                          : mark_tiles<T, Access::kMisaligned, kStored>;
}

}  // namespace

Marks::Marks(const Elements& tested, Stash stashes, void* scratch)
    : elements(tested.layout.count), tiles(std::max<int64_t>(ceil_div(elements, kTile), 1)) {
  const auto carve = [&](int64_t bytes) -> void* {
    const size_t start = std::exchange(scratch_bytes, scratch_bytes + round_up(bytes, kPackBytes));
    return scratch == nullptr ? nullptr : static_cast<char*>(scratch) + start;
  };
  if (stashes == Stash::kYes && tested.layout.is_contiguous(0))
    stash = carve(tiles * kStashed * tested.bytes);
  words = static_cast<uint32_t*>(carve(tiles * kWordsPerTile * sizeof(*words)));
  counts = static_cast<uint16_t*>(carve(tiles * sizeof(*counts)));
  starts = static_cast<int64_t*>(carve((tiles + 1) * sizeof(*starts)));
}

cudaError_t store_criterion(DType dtype, Comparison cmp, Input value, Criterion* out,
                            cudaStream_t stream) {
  return launch(work_out_criterion, {1, 1}, stream, dtype, cmp, value, out);
}

cudaError_t mark(const Elements& tested, const AnyCriterion& criterion, const Marks& marks,
                 int64_t* total, cudaStream_t stream) {
  const size_t stash_bytes = marks.stash != nullptr ? Marks::kStashed * tested.bytes : 0;
  CUDACOURSE_TRY(with_unsigned(tested.bytes, [&]<class T>() {
    const auto kernel = criterion.stored != nullptr ? marking_kernel<T, true>(tested)
                                                    : marking_kernel<T, false>(tested);
    return launch(kernel, {marks.tiles, MarkTuning<T>::kThreads, stash_bytes}, stream, tested,
                  criterion, marks, total);
  }));
  if (marks.tiles == 1) return cudaSuccess;
  const int64_t share = round_up(ceil_div(marks.tiles, kMostScanBlocks), kScanThreads);
  return launch(scan_counts, dependent_launch(ceil_div(marks.tiles, share), kScanThreads), stream,
                marks, share, total);
}

}  // namespace cudacourse::kernels::compact
