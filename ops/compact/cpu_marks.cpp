#include "ops/compact/cpu_marks.h"

#include <cstring>
#include <numeric>

#include "ops/common/simd.h"

namespace cudacourse::ops {

// A byte for each answer first, since that loop vectorises.
template <class T>
int64_t CpuMarks::mark_piece(const RowMajor& tested, kernels::compact::Criterion criterion,
                             int64_t piece) {
  const auto& layout = tested.layout;
  const int64_t step = layout.strides[0][0];
  const int64_t begin = piece * kPiece;
  std::array<uint8_t, kPiece> kept{};
  for_each_run(layout, begin, std::min(begin + kPiece, layout.count),
               [&, criterion](int64_t index, auto offsets, int64_t length) {
                 const T* from = tested.as<T>() + offsets[0];
                 uint8_t* __restrict to = kept.data() + (index - begin);
                 if (step == 1) {
                   for (int64_t i = 0; i < length; ++i) to[i] = criterion.keeps(from[i]);
                 } else {
                   for (int64_t i = 0; i < length; ++i) to[i] = criterion.keeps(from[i * step]);
                 }
               });

  static_assert(std::endian::native == std::endian::little);
  int64_t count = 0;
  for (int64_t w = 0; w < kWordsPerPiece; ++w) {
    uint64_t word = 0;
    for (unsigned bit = 0; bit < kWord; bit += 8) {
      uint64_t answers = 0;
      std::memcpy(&answers, &kept[w * kWord + bit], sizeof(answers));
      // The product lines the eight answers up in the top byte.
      word |= (answers * 0x0102040810204080U) >> 56U << bit;
    }
    words_[piece * kWordsPerPiece + w] = word;
    count += std::popcount(word);
  }
  return count;
}

CpuMarks::CpuMarks(const RowMajor& tested, const kernels::compact::Criterion& criterion) {
  const int64_t pieces = ceil_div(tested.layout.count, kPiece);
  words_.resize(pieces * kWordsPerPiece);
  starts_.resize(pieces + 1);
  kernels::with_unsigned(tested.bytes, [&]<class T>() {
    parallel_tasks(pieces, kPiece, [&](int64_t piece) {
      with_simd([&] { starts_[piece + 1] = mark_piece<T>(tested, criterion, piece); });
    });
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

}  // namespace cudacourse::ops
