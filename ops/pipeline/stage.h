// An NVTX range, for Nsight Systems.
#pragma once

#if defined(CUDACOURSE_WITH_CUDA) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace cudacourse::ops {

class Stage {
 public:
#ifdef NVTX_VERSION
  explicit Stage(const char* name) { nvtxRangePushA(name); }
  ~Stage() { nvtxRangePop(); }
#else
  explicit Stage(const char* /*name*/) {}
#endif
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
};

}  // namespace cudacourse::ops
