// Where a block gets its codes from: its share of a line, until those that still matter fit a list
// in shared memory. Each block of a team decides that for itself.
//
// The threads of all the blocks take the line's packs in turn. So even if the line is sorted, the
// elements near a rank are spread over every block.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/selection/copy_line.cuh"

namespace cudacourse::kernels::selection {

template <class T>
__device__ T* shared_at(int offset) {
  return reinterpret_cast<T*>(dynamic_shared<char>() + offset);
}

// For a kernel whose first two parameters are the problem and the stage.
template <class Kernel, class... Args>
cudaError_t launch_stage(Kernel kernel, const auto& problem, Stage stage, cudaStream_t stream,
                         const Args&... args) {
  for (; stage.first_task < stage.tasks; stage.first_task += stage.grid.blocks) {
    const int64_t rest = round_up(stage.tasks - stage.first_task, stage.grid.cluster);
    stage.grid.blocks = least(stage.grid.blocks, rest * stage.blocks);
    CUDACOURSE_TRY(launch(kernel, stage.grid, stream, problem, stage, args...));
  }
  return cudaSuccess;
}

// Says which codes `gather` copies. `passes` is a quick test that lets those through, and perhaps
// others. `keeps` has the last word on each that passed, and may do more with it.
template <class Passes, class Keeps>
struct Sieve {
  Passes passes;
  Keeps keeps;
};

template <class Passes, class Keeps>
__device__ Sieve<Passes, Keeps> sieve(Passes passes, Keeps keeps) {
  return {passes, keeps};
}

template <class Code>
__device__ auto up_to(Code bound) {
  return sieve([=](Code code) { return code <= bound; }, [](Code /*code*/) { return true; });
}

// All threads must make each call, except to look up single things.
template <class StoredType, class CodeType>
class Source {
 public:
  using Stored = StoredType;
  using Code = CodeType;
  using Index = Count<Code>;

  // offset_of(task) is where the line of a task starts.
  template <class OffsetOf>
  __device__ Source(const Lines& lines, const Stage& stage, const OffsetOf& offset_of)
      : lines_(lines),
        stage_(stage),
        first_(stage.part() * blockDim.x + threadIdx.x),
        data_(static_cast<const Stored*>(lines.x.data)),
        is_dense_(stage.line_at > 0 || (lines.along.rank == 1 && lines.along.strides[0][0] == 1)) {
    if (stage.line_at == 0) {
      data_ += offset_of(stage.task());
    } else {
      data_ = copy_line(lines, stage, shared_at<Stored>(stage.line_at), offset_of);
    }
  }

  __device__ const Coding& coding() const { return lines_.coding; }
  __device__ Code at(Index i) const { return code(data_[is_dense_ ? i : lines_.offset(i)], i); }

  __device__ Code* list() const { return shared_at<Code>(stage_.list_at); }
  __device__ bool is_listed() const { return listed_ >= 0; }
  __device__ int listed() const { return listed_; }

  __device__ void forget_list() { listed_ = -1; }

  // Makes these codes the list.
  __device__ void hold(const Code* codes, int count) {
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += blockDim.x) list()[i] = codes[i];
    listed_ = count;
    __syncthreads();
  }

  // Calls visit(code) for each of the thread's.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    read(
        true, visit, [&](Code code, int /*place*/) { visit(code); },
        [](Index /*start*/, Index /*step*/) {});
  }

  // Likewise for those that pass a test. If few do, a branch for each would still be taken by some
  // lane most of the time. So a thread marks those among all that it has loaded, and then goes
  // through its marks, and reads those elements again from L1.
  template <class Test, class Visit>
  __device__ void for_each_that(const Test& passes, const Visit& visit, bool reads) const {
    unsigned marks = 0;
    read(
        reads, [&](Code code) { passes(code) ? visit(code) : void(); },
        [&](Code code, int place) { marks |= passes(code) ? 1U << place : 0; },
        [&](Index start, Index step) {
          // Without the vote, lanes with no marks would go ahead, and the warp would stay split.
          for (; __any_sync(kAllLanes, marks != 0); marks &= marks - 1) {
            const unsigned place = __ffs(marks) - 1;
            const Index i = start + place / kSize * step + place % kSize;
            if (marks != 0) visit(code(data_[i], i));
          }
        });
  }

  // Copies codes in no order, and returns how many, or more than `room` if they did not fit. It
  // starts and ends with a barrier. A thread that knows that it has none need not read.
  template <class Sieve>
  __device__ unsigned gather(Code* to, unsigned room, const Sieve& sieve, bool reads = true) const {
    unsigned& size = gathered();
    if (threadIdx.x == 0) size = 0;
    __syncthreads();
    bool has_room = room > 0;
    const auto append = [&](Code code) {
      if (!sieve.keeps(code) || !has_room) return;
      const unsigned place = atomicAdd(&size, 1);
      has_room = place < room;
      if (has_room) to[place] = code;
    };
    for_each_that(sieve.passes, append, reads);
    __syncthreads();
    return size;
  }

  // From now on only those codes matter. They become the list, if there is none and they fit.
  template <class Sieve>
  __device__ void sift(const Sieve& sieve, bool reads = true) {
    const unsigned count = gather(list(), is_listed() ? 0 : stage_.room, sieve, reads);
    if (!is_listed() && count <= stage_.room) listed_ = static_cast<int>(count);
  }

 private:
  static constexpr int kSize = kPackSize<Stored>;

  static __device__ unsigned& gathered() {
    __shared__ unsigned size;
    return size;
  }

  __device__ Code code(Stored element, Index i, int further = 0) const {
    return coding().template code<Code>(coding().key(element), i, further);
  }

  __device__ Index threads() const { return stage_.blocks * blockDim.x; }

  // A dense line goes in rounds of a few packs: in_pack(code, place in the round), and then
  // after(index of the round's first, step between its packs). Every other code goes to
  // alone(code).
  template <class Alone, class InPack, class After>
  __device__ void read(bool reads, const Alone& alone, const InPack& in_pack,
                       const After& after) const {
    if (is_listed()) {
#pragma unroll 1
      for (int i = threadIdx.x; reads && i < listed_; i += blockDim.x) alone(list()[i]);
      return;
    }
    const auto length = static_cast<Index>(lines_.length());
    if (!is_dense_) {
      return in_rounds<4>(
          first_, threads(), reads ? length : 0, [&](Index i) { return data_[lines_.offset(i)]; },
          [&](Stored element, Index i, int /*j*/) { alone(code(element, i)); }, [](Index /*i*/) {});
    }

    // The elements before the first aligned pack and after the last go one to a thread.
    const Index before = least(elements_to_alignment(data_), length);
    const Index packs = (length - before) / kSize;
    const Index loose = first_ + (first_ < before ? 0 : packs * kSize);
    const bool has_loose = reads && loose < length;
    const Stored element = has_loose ? data_[loose] : 0;
    const auto [first, step] = share_of_packs(reads, packs);
    in_rounds<least(4, 32 / kSize)>(
        first, step, packs,
        [&](Index p) { return reinterpret_cast<const uint4*>(data_ + before)[p]; },
        [&](uint4 word, Index p, int j) {
          const auto pack = same_bits<Pack<Stored>>(word);
#pragma unroll
          for (int i = 0; i < kSize; ++i)
            in_pack(code(pack[i], before + p * kSize, i), j * kSize + i);
        },
        [&, step = step](Index p) { after(before + p * kSize, step * kSize); });
    if (has_loose) alone(code(element, loose));
  }

  // The thread's first pack, and the step to its next. If few lanes of a warp need to read, the
  // others help: with 3 that do, 8 lanes take turns at the packs of each.
  __device__ std::pair<Index, Index> share_of_packs(bool reads, Index packs) const {
    const unsigned readers = __ballot_sync(kAllLanes, reads);
    if (readers == kAllLanes) return {first_, threads()};
    const int lanes = kWarpSize >> width_of<uint32_t>(max(__popc(readers), 1) - 1);
    const int reader = lane_id() >> (__ffs(lanes) - 1);
    if (reader >= __popc(readers)) return {packs, threads()};
    const Index theirs = first_ - lane_id() + __fns(readers, 0, reader + 1);
    return {theirs + (lane_id() & (lanes - 1)) * threads(), lanes * threads()};
  }

  // With the kAhead loads of a round in flight. All lanes of a warp take the same number of rounds.
  template <int kAhead, class Load, class Use, class After>
  static __device__ void in_rounds(Index first, Index step, Index count, const Load& load,
                                   const Use& use, const After& after) {
#pragma unroll 1
    for (Index start = first; __any_sync(kAllLanes, start < count); start += kAhead * step) {
      decltype(load(0)) loaded[kAhead];
#pragma unroll
      for (int j = 0; j < kAhead; ++j) {
        if (const Index i = start + j * step; i < count) loaded[j] = load(i);
      }
#pragma unroll
      for (int j = 0; j < kAhead; ++j) {
        if (const Index i = start + j * step; i < count) use(loaded[j], i, j);
      }
      after(start);
    }
  }

  const Lines& lines_;
  const Stage& stage_;
  Index first_;  // of the thread's share
  const Stored* data_;
  bool is_dense_;
  int listed_ = -1;
};

}  // namespace cudacourse::kernels::selection
