// What a kernel on the CPU may ask of its block. It has no standard header, which would double the
// time to compile each kernel.
#pragma once

namespace simulated {

struct Calls {
  virtual void sync_warp() = 0;
  virtual void sync_block() = 0;
  virtual bool any_in_warp(bool condition) = 0;
  virtual bool any_in_block(bool condition) = 0;
  // Every lane gives a word, and gets that of the lane `offset` further on.
  virtual long shuffle(long word, int offset) = 0;
  virtual ~Calls() = default;

  unsigned index = 0;
  int warp = 0;
  int lane = 0;
  char* shared = nullptr;
};

}  // namespace simulated
