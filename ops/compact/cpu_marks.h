// The first step of compaction on the CPU: a bit for each element, and a count for each piece.
#pragma once

#include <bit>
#include <vector>

#include "ops/common/cpu.h"
#include "ops/compact/views.h"

namespace cudacourse::ops {

class CpuMarks {
 public:
  CpuMarks(const RowMajor& tested, const kernels::compact::Criterion& criterion);

  int64_t total() const { return starts_.back(); }

  // Calls move(index, rank) on each mark, from several threads.
  template <class Move>
  void for_each(const Move& move) const {
    parallel_tasks(std::ssize(starts_) - 1, kPiece, [&](int64_t piece) {
      int64_t rank = starts_[piece];
      for (int64_t w = piece * kWordsPerPiece; rank < starts_[piece + 1]; ++w) {
        for (uint64_t bits = words_[w]; bits != 0; bits &= bits - 1) {
          move(w * kWord + std::countr_zero(bits), rank++);
        }
      }
    });
  }

 private:
  static constexpr int64_t kWord = 64;
  static constexpr int64_t kWordsPerPiece = 32;
  static constexpr int64_t kPiece = kWord * kWordsPerPiece;

  template <class T>
  int64_t mark_piece(const RowMajor& tested, kernels::compact::Criterion criterion, int64_t piece);

  std::vector<uint64_t> words_;
  std::vector<int64_t> starts_;  // how many marks come before each piece
};

}  // namespace cudacourse::ops
