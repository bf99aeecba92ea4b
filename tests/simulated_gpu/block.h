// A block of threads on one thread of the CPU. Each is a coroutine with a stack of its own.
//
// The lanes of a warp take turns from one point where they meet to the next, and a warp runs on
// until the block's barrier. So a missing barrier shows at once.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

#include "tests/simulated_gpu/calls.h"

namespace simulated {

class Block : Calls {
 public:
  using Kernel = void (*)(Calls&, const void* arguments);
  enum class Stop : uint8_t { kWarp, kBlock, kEnd };

  Block(int warps, size_t shared_bytes)
      : memory_(shared_bytes), threads_(static_cast<size_t>(warps) * kLanes) {
    shared = memory_.data();
  }

  void run(Kernel kernel, const void* arguments, unsigned number) {
    index = number;
    std::fill(memory_.begin(), memory_.end(), -1);  // which is NaN
    running = this;
    kernel_ = kernel;
    arguments_ = arguments;
    for (Thread& thread : threads_) {
      getcontext(&thread.context);
      thread.context.uc_stack = {thread.stack.get(), 0, kStackBytes};
      makecontext(&thread.context, start, 0);
      thread.shuffles = 0;
    }
    const int warps = static_cast<int>(threads_.size()) / kLanes;
    for (Stop all = Stop::kBlock; all != Stop::kEnd;) {
      for (int i = 0; i < warps; ++i) {
        warp = number % 2 == 0 ? i : warps - 1 - i;
        Stop stop = Stop::kWarp;
        while (stop == Stop::kWarp) stop = advance_warp();
        if (i > 0 && stop != all) throw std::logic_error("a warp missed a barrier");
        all = stop;
      }
    }
  }

 private:
  void sync_warp() override { wait(Stop::kWarp); }
  void sync_block() override { wait(Stop::kBlock); }

  void wait(Stop stop) {
    stop_ = stop;
    swapcontext(&thread(lane).context, &scheduler_);
  }

  int64_t shuffle(int64_t word, int offset) override {
    const int side = thread(lane).shuffles++ % 2;
    thread(lane).words[side] = word;
    wait(Stop::kWarp);
    return lane + offset < 0 || lane + offset >= kLanes ? word : thread(lane + offset).words[side];
  }

  bool any_in_warp(bool condition) override {
    shuffle(condition, 0);
    const int side = (thread(lane).shuffles - 1) % 2;
    return std::any_of(&thread(0), &thread(0) + kLanes,
                       [&](const Thread& t) { return t.words[side] != 0; });
  }

  bool any_in_block(bool condition) override {
    any_ = false;
    wait(Stop::kBlock);
    any_ = any_ || condition;
    wait(Stop::kBlock);
    const bool result = any_;
    wait(Stop::kBlock);
    return result;
  }

  static constexpr int kLanes = 32;
  static constexpr size_t kStackBytes = 1 << 18;

  struct Thread {
    ucontext_t context{};
    std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
    std::array<int64_t, 2> words{};
    int shuffles = 0;
  };

  static void start() {
    running->kernel_(*running, running->arguments_);
    running->wait(Stop::kEnd);
  }

  Thread& thread(int of_lane) { return threads_[warp * kLanes + of_lane]; }

  Stop advance_warp() {
    for (lane = 0; lane < kLanes; ++lane) {
      const Stop before = stop_;
      swapcontext(&scheduler_, &thread(lane).context);
      if (lane > 0 && stop_ != before) throw std::logic_error("the lanes of a warp diverged");
    }
    return stop_;
  }

  static inline thread_local Block* running = nullptr;
  std::vector<char> memory_;
  std::vector<Thread> threads_;
  ucontext_t scheduler_{};
  Kernel kernel_ = nullptr;
  const void* arguments_ = nullptr;
  Stop stop_{};
  bool any_ = false;
};

}  // namespace simulated
