// Moves chunks through a ring of slots, each of which belongs to a device. While the caller
// computes on one chunk, the next ones go up and the last ones come down.
//
//   for each chunk: submit(fn(next()));
//
// The caller runs that loop, so that C++ never calls into Python. To destroy a pipeline, at any
// point, drains its streams and then frees its buffers.
#pragma once

#include <deque>

#include "ops/pipeline/chunks.h"
#include "ops/pipeline/joiner.h"
#include "ops/pipeline/link.h"
#include "ops/pipeline/stage.h"

namespace cudacourse::ops {

class Pipeline {
 public:
  // With `reduces`, results are handed back chunk by chunk, and not joined. `outs` stand for
  // `options.out`.
  Pipeline(HostArrays inputs, const HostArrays& outs, const PipelineOptions& options, bool reduces);

  int64_t chunks() const { return chunks_.count(); }

  // The next chunk of each input. Its device is current until submit().
  Tensors next();

  // Returns an entry for each chunk that has now reached the host, in order: its results if they
  // reduction, and else nothing. The last call waits for all.
  std::vector<Tensors> submit(const Tensors& results);

  // After the last chunk.
  Tensors joined();

 private:
  struct Result {
    Tensor on_device;
    Staging staging;
    Tensor staged;  // undefined if the device writes straight to `out`
    int64_t first_row = 0;
  };

  struct Slot {
    Link* link = nullptr;
    Tensors inputs;
    std::vector<Staging> staging;
    std::vector<Result> results;
    Mark uploaded, downloaded;
  };

  Slot& slot_of(int64_t chunk) { return slots_[chunk % std::ssize(slots_)]; }
  void upload(int64_t chunk);
  Tensors keep(const Tensors& results);
  void download(const Tensors& results);
  Tensors receive();

  Chunks chunks_;
  HostArrays inputs_;
  bool reduces_;
  std::vector<Joiner> joiners_;  // one for each result, even if they are reduced
  int64_t submitted_ = 0, received_ = 0;
  std::vector<Slot> slots_;
  std::deque<Link> links_;  // after all memory, so that they drain before it is freed
  std::optional<c10::StreamGuard> computing_on_;
  std::optional<Stage> computing_;
};

}  // namespace cudacourse::ops
