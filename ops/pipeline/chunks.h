// The arguments of a pipeline, and how its rows are cut into chunks.
#pragma once

#include <cudacourse/cudacourse.h>

#include <algorithm>

#include "ops/common/checks.h"
#include "ops/pipeline/host_array.h"

namespace cudacourse::ops {

constexpr Check kPipeline("pipeline");

using HostArrays = std::vector<HostArray>;

// Rows [begin, end), and how many more on each side `fn` gets.
struct Chunk {
  int64_t begin, end, before, after;

  int64_t rows() const { return end - begin; }
  int64_t rows_with_halo() const { return before + rows() + after; }
  Tensor of(const HostArray& input) const { return input.read(begin - before, end + after); }
};

class Chunks {
 public:
  // Checks the arguments.
  Chunks(const HostArrays& inputs, const HostArrays& outs, const PipelineOptions& options);

  // An input without rows is one empty chunk, which tells the shape of the results.
  int64_t count() const { return rows_ == 0 ? 1 : (rows_ - 1) / step_ + 1; }

  Chunk operator[](int64_t i) const {
    const int64_t begin = i * step_, end = begin + std::min(step_, rows_ - begin);
    if (circular_ && rows_ > 0) return {begin, end, halo_, halo_};
    return {begin, end, std::min(halo_, begin), std::min(halo_, rows_ - end)};
  }

  // Checks a result of `fn`, and returns it without the halo.
  Tensor trimmed(const Tensor& result, const Chunk& chunk) const;

 private:
  int64_t rows_ = 0, step_ = 1, halo_;
  bool circular_, in_place_ = false;
};

// `wanted` with each index filled in; if there are none, the current GPU, or else the CPU.
std::vector<at::Device> choose_devices(std::vector<at::Device> wanted);

}  // namespace cudacourse::ops
