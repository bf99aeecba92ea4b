// Passes totals from tile to tile within one launch, in an order that timing cannot change.
//
// The tiles of a line are the leaves of a tree. Each posts its total for its later siblings. The
// last child of a node combines their totals with its own, and posts the node's. What precedes a
// tile is then the total of the earlier siblings at each level. No tile waits for another's prefix,
// so delays do not add up along the line, and the rounding error grows only with the depth.
//
// With many lines side by side, a tile's predecessor is done by the time it is needed. Then
// the tiles may relay one total along the line instead, which needs a single post for the line.
//
// A tile waits for earlier tiles alone, and blocks take their tiles from a counter once they run.
// So the earliest unfinished tile is always running, however few blocks the GPU has room for.
#pragma once

#include <cuda/atomic>
#include <utility>

#include "kernels/common/warp.cuh"
#include "kernels/scan/plan.h"

namespace cudacourse::kernels::scan {

// The total of some positions since the last segment start among them, if there is one.
template <class Op, bool kHasSegments = !Op::kMayFail>
struct Carry {
  typename Op::Value value;
  std::conditional_t<alignof(typename Op::Value) == 4, uint32_t, uint64_t> restarted;
};

// A functor that may fail forgets the past by itself, so there is a word less to shuffle. An
// infinity or NaN before a cut then counts as a failure, and the line is taken again.
template <class Op>
struct Carry<Op, false> {
  Carry() = default;
  __device__ Carry(typename Op::Value total, bool) : value(total) {}

  typename Op::Value value;
  static constexpr bool restarted = false;
};

template <class Op>
struct Segmented {
  using Value = Carry<Op>;

  static __device__ Value identity() { return {Op::identity(), false}; }
  __device__ Value operator()(Value first, Value then) const {
    return then.restarted ? then : Value{Op{}(first.value, then.value), first.restarted};
  }
};

// A posted Value and a flag, which start as zeros. Each word holds 32 bits of the Value and the
// stamp that its reader waits for, so no fence is needed. Words move in pairs only for speed: a
// pair need not be atomic.
template <class Value>
class Post {
 public:
  __device__ void write(Value value, bool flag, uint32_t stamp = 1) {
    const auto parts = std::bit_cast<Parts>(value);
    const uint64_t state = uint64_t{stamp << 1 | (flag ? 1 : 0)} << 32;
    if constexpr (kParts == 1) {
      first_word().store(state | parts[0], cuda::memory_order_relaxed);
    } else {
      for (int i = 0; i < kParts; i += 2) {
        asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(&words_[i]),
                     "l"(state | parts[i]), "l"(state | parts[i + 1])
                     : "memory");
      }
    }
  }

  // While stamps that count up are still far off, asking again would only hold up their writers.
  template <bool kCounts = false>
  __device__ std::pair<Value, bool> await(uint32_t stamp = 1) {
    constexpr uint32_t kNanosecondsForEach = 256;
    for (;;) {
      const Words seen = read();
      Parts parts;
      uint32_t differences = 0;
      for (int i = 0; i < kParts; ++i) {
        parts[i] = static_cast<uint32_t>(seen[i]);
        differences |= static_cast<uint32_t>(seen[i] >> 32) ^ stamp << 1;
      }
      if (differences <= 1) return {std::bit_cast<Value>(parts), differences == 1};
      if (const uint32_t left = stamp - (seen[0] >> 33); kCounts && left > 1)
        __nanosleep(kNanosecondsForEach * (left - 1));
    }
  }

 private:
  static constexpr int kParts = sizeof(Value) / sizeof(uint32_t);
  static_assert(kParts == 1 || kParts % 2 == 0);
  using Parts = std::array<uint32_t, kParts>;
  using Words = std::array<uint64_t, kParts>;

  __device__ auto first_word() {
    return cuda::atomic_ref<uint64_t, cuda::thread_scope_device>(words_[0]);
  }

  __device__ Words read() {
    Words seen;
    if constexpr (kParts == 1) {
      seen[0] = first_word().load(cuda::memory_order_relaxed);
    } else {
      for (int i = 0; i < kParts; i += 2) {
        asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(seen[i]), "=l"(seen[i + 1])
                     : "l"(&words_[i])
                     : "memory");
      }
    }
    return seen;
  }

  alignas(kParts == 1 ? 8 : 16) Words words_;
};

// All threads of the block must call this.
__device__ inline unsigned take_ticket(unsigned* counter) {
  __shared__ unsigned ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1);
  __syncthreads();
  return ticket;
}

// Returns the total of the tiles before `tile`. A whole warp calls this, with one lane for each
// sibling. `posts` is the line's own first post, and `total` the tile's.
template <class Op, class Value = Carry<Op>>
__device__ Value look_back(const ScanPlan& plan, Post<typename Op::Value>* posts, unsigned tile,
                           Value total) {
  const Segmented<Op> op;
  const int radix = 1 << plan.radix_bits;
  const int sibling = lane_id() & (radix - 1);
  const int64_t pitch = plan.padded_lines();
  Value before = op.identity();
  bool ends_node = true;
  for (unsigned last = plan.tiles - 1; last > 0; last >>= plan.radix_bits) {
    const int place = tile & (radix - 1);
    const unsigned own = plan.posts_before(tile);
    if (ends_node && sibling == 0 && place < radix - 1)
      posts[own * pitch].write(total.value, total.restarted);
    Value earlier = op.identity();
    if (sibling < place) {
      const auto [value, restarted] = posts[(own - place + sibling) * pitch].await();
      earlier = {value, restarted};
    }
    earlier = warp_scan(earlier, op, radix).total;
    before = op(earlier, before);
    total = op(earlier, total);
    ends_node &= place == radix - 1;
    posts += plan.posts_before(last + 1) * pitch;
    tile >>= plan.radix_bits;
  }
  return before;
}

// What a relay hands on. A recurrence needs only its State, which is the first part of its Value.
template <class Op>
struct Baton {
  using Type = typename Op::Value;
  static __device__ Type of(Type total) { return total; }
};

template <class Op>
  requires Op::kMayFail
struct Baton<Op> {
  using Type = typename Op::State;
  static __device__ Type of(typename Op::Value total) { return Op::resume(total); }
};

template <class Op>
using RelayPost = Post<typename Baton<Op>::Type>;

// The same by a relay, for one thread. The stamp is the number of the tile that a total is for.
template <class Op>
__device__ Carry<Op> relay(RelayPost<Op>& post, unsigned tile, Carry<Op> total) {
  Carry<Op> before = Segmented<Op>::identity();
  if (tile > 0)
    before = {typename Op::Value{post.template await</*kCounts=*/true>(tile).first}, false};
  post.write(Baton<Op>::of(Segmented<Op>{}(before, total).value), false, tile + 1);
  return before;
}

}  // namespace cudacourse::kernels::scan
