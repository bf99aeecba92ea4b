// What the tests of the planners share. Each is a program that takes a seed and a count of
// problems.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <initializer_list>
#include <iostream>
#include <map>
#include <random>
#include <source_location>
#include <string>

#include "kernels/common/card.h"

namespace planners {

using namespace cudacourse::kernels;

struct DescribedCard {
  const char* name;
  int multiprocessors;
  int shared_kib;  // that a block may opt in to
  bool has_clusters = false;

  Card card() const {
    return {multiprocessors, shared_kib * 1024 - kStaticSharedBytes, has_clusters};
  }
};

constexpr std::array<DescribedCard, 9> kCards = {{{"T4 (7.5)", 40, 64},
                                                  {"A100 (8.0)", 108, 163},
                                                  {"RTX 3090 (8.6)", 82, 99},
                                                  {"Orin Nano (8.7)", 4, 163},
                                                  {"L4 (8.9)", 58, 99},
                                                  {"H100 (9.0)", 132, 227, true},
                                                  {"a seventh of an H100 (9.0)", 16, 227, true},
                                                  {"B200 (10.0)", 148, 227, true},
                                                  {"RTX 5090 (12.0)", 170, 99, true}}};

// One random problem on one card.
class Trial {
 public:
  Trial(const DescribedCard& described, uint64_t seed)
      : card(described.card()), name_(described.name), seed_(seed), random_(seed) {}

  // Both ends are included.
  int64_t uniform(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool one_in(int64_t count) { return uniform(1, count) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[uniform(0, std::ssize(choices) - 1)];
  }

  // From 1 to `most`, as often small as large, and half the time next to a power of two.
  int64_t size(int64_t most) {
    const int64_t power = int64_t{1} << uniform(0, std::ilogb(most));
    return std::clamp<int64_t>(power + (one_in(2) ? uniform(-1, 1) : uniform(0, power)), 1, most);
  }

  void check(bool holds, const char* claim,
             std::source_location at = std::source_location::current()) const {
    if (holds) return;
    std::cout << at.file_name() << ":" << at.line() << ": false that " << claim << ", on " << name_
              << " with seed " << seed_ << "\n";
    std::exit(1);
  }

  void check_fits(const Grid& grid,
                  std::source_location at = std::source_location::current()) const {
    check(0 < grid.blocks && grid.blocks <= INT32_MAX, "the grid fits the card", at);
    const unsigned threads = grid.threads.x * grid.threads.y;
    check(0 < threads && threads <= 1024, "the block fits the card", at);
    check(grid.shared_bytes <= static_cast<size_t>(card.shared_bytes_per_block),
          "the shared memory fits the card", at);
  }

  // Counts a kind of plan, so that the caller can see that the problems reach each.
  static void reached(const std::string& kind) { ++kinds[kind]; }

  Card card;
  static inline std::map<std::string, int> kinds;

 private:
  const char* name_;
  uint64_t seed_;
  std::mt19937_64 random_;
};

// Calls test(trial) for each problem on each card, and prints the kinds of plan that came up.
template <class Test>
int run(int argc, char** argv, Test test) {
  if (argc != 3) return 2;
  const uint64_t first = std::strtoull(argv[1], nullptr, 10);
  const uint64_t count = std::strtoull(argv[2], nullptr, 10);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    for (const DescribedCard& card : kCards) {
      Trial trial(card, seed);
      test(trial);
    }
  }
  for (const auto& [kind, times] : Trial::kinds) std::cout << kind << ": " << times << "\n";
  return 0;
}

}  // namespace planners
