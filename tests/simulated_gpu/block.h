// A block of threads on one thread of the CPU. Each is a coroutine with a stack of its own.
//
// The lanes of a warp take turns from one point where they meet to the next, and a warp runs on
// until the block's barrier. So a missing barrier shows at once.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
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
    running = this;
    for (warp = 0; warp < warps; ++warp) {
      for (lane = 0; lane < kLanes; ++lane) start_thread();
    }
  }

  void run(Kernel kernel, const void* arguments, unsigned number) {
    index = number;
    std::fill(memory_.begin(), memory_.end(), -1);  // which is NaN
    kernel_ = kernel;
    arguments_ = arguments;
    for (Thread& thread : threads_) thread.shuffles = 0;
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
    switch_over(thread(lane).place, scheduler_);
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
    std::jmp_buf place{};  // where it resumes
    std::unique_ptr<char[]> stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
    std::array<int64_t, 2> words{};
    int shuffles = 0;
  };

  // Unlike swapcontext, this makes no system call.
  static void switch_over(std::jmp_buf from, std::jmp_buf to) {
    if (_setjmp(from) == 0) _longjmp(to, 1);
  }

  // A thread's whole life: it waits for a block, runs the kernel, and waits for the next.
  static void serve_blocks() {
    while (true) {
      running->wait(Stop::kEnd);
      running->kernel_(*running, running->arguments_);
    }
  }

  void start_thread() {
    ucontext_t context{};
    getcontext(&context);
    context.uc_stack = {thread(lane).stack.get(), 0, kStackBytes};
    makecontext(&context, serve_blocks, 0);
    if (_setjmp(scheduler_) == 0) setcontext(&context);
  }

  Thread& thread(int of_lane) { return threads_[warp * kLanes + of_lane]; }

  Stop advance_warp() {
    for (lane = 0; lane < kLanes; ++lane) {
      const Stop before = stop_;
      switch_over(scheduler_, thread(lane).place);
      if (lane > 0 && stop_ != before) throw std::logic_error("the lanes of a warp diverged");
    }
    return stop_;
  }

  static inline thread_local Block* running = nullptr;
  std::vector<char> memory_;
  std::vector<Thread> threads_;
  std::jmp_buf scheduler_{};
  Kernel kernel_ = nullptr;
  const void* arguments_ = nullptr;
  Stop stop_{};
  bool any_ = false;
};

}  // namespace simulated
