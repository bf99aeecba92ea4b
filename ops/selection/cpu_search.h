// Finds ranks of a line on the CPU. As on the GPU, histograms of one digit after another narrow
// each down to a bucket. Once those hold few codes, std::nth_element does the rest.
#pragma once

#include <numeric>

#include "ops/selection/cpu_line.h"

namespace cudacourse::ops {

template <class Stored, class Code>
class CpuSearch {
  using Line = CpuLine<Stored, Code>;
  using Key = Line::Key;
  static constexpr int kHalf = kernels::selection::kHalfBits<Code>;
  static constexpr int64_t kFewest = 32;  // of a head that is not kept in order all along

 public:
  explicit CpuSearch(Line& line) : line_(line) {}

  int64_t count_nans() {
    const Key last = line_.coding().template last_number<Stored>();
    int64_t nans = 0;
    for (int64_t first = 0; first < line_.length(); first += Line::kRun) {
      with_simd([&, keys = line_.run(first)] {
        nans += std::transform_reduce(keys.begin(), keys.end(), 0, std::plus(),
                                      [=](Key key) { return int{key > last}; });
      });
    }
    return nans;
  }

  // The codes of those ranks, which ascend.
  std::span<const Code> find(std::span<const int64_t> ranks) {
    ranks_.assign(ranks.begin(), ranks.end());
    start();
    for (int64_t left = line_.length();
         left > std::max<int64_t>(48, line_.length() / 32) && open_bits() > 0;)
      left = count_next_digit();
    codes_.clear();
    for_each_left([&](Code code, size_t /*slot*/) { codes_.push_back(code); });
    settle(ranks_, 0, std::ssize(codes_));
    lows_.clear();
    for (const int64_t rank : ranks_) lows_.push_back(codes_[rank]);
    return lows_;
  }

  // The first k codes, in order.
  std::span<const Code> head(int64_t k) {
    if (k <= kFewest) return short_head(k);
    Code bound = ~Code{0};
    if (k > line_.length() / 32 && k < line_.length()) bound = find(std::array{k - 1})[0];
    // Whenever there are twice too many, the worse half goes, and the bound gets tighter.
    Key high = line_.key_of(bound);
    codes_.clear();
    const auto trim = [&] {
      std::ranges::nth_element(codes_, codes_.begin() + k - 1);
      codes_.resize(k);
      high = line_.key_of(bound = codes_.back());
    };
    line_.for_each_within(0, high, [&](Code code) {
      if (code <= bound) codes_.push_back(code);
      if (std::ssize(codes_) == 2 * k + 8) trim();
    });
    if (std::ssize(codes_) > k) trim();
    std::ranges::sort(codes_);
    return codes_;
  }

 private:
  // An insertion sort, of the codes that beat the last.
  std::span<const Code> short_head(int64_t k) {
    codes_.assign(k, ~Code{0});
    Code* const codes = codes_.data();
    auto high = ~Key{0};
    line_.for_each_within(0, high, [&](Code code) {
      int64_t place = k - 1;
      if (code > codes[place]) return;
      for (; place > 0 && codes[place - 1] > code; --place) codes[place] = codes[place - 1];
      codes[place] = code;
      high = line_.key_of(codes[k - 1]);
    });
    return codes_;
  }

  // With one bucket, of the first bits that all the codes share.
  void start() {
    const Key example = line_.run(0)[0];
    Key differences = 0;
    for (int64_t first = 0; first < line_.length(); first += Line::kRun) {
      with_simd([&, keys = line_.run(first)] {
        differences = std::transform_reduce(keys.begin(), keys.end(), differences, std::bit_or(),
                                            [=](Key key) { return key ^ example; });
      });
    }
    open_ = kernels::selection::width_of(differences) + kHalf;
    lows_.assign(1, line_.code(example, 0) & ~span());
    is_whole_ = true;
  }

  int open_bits() const { return open_ - line_.coding().template spare_bits<Code>(); }
  Code span() const { return open_ == 0 ? 0 : ~Code{0} >> (8 * sizeof(Code) - open_); }

  // Calls visit(code, slot) for each code in a bucket. A few buckets are sought one by one.
  template <class Visit>
  void for_each_left(const Visit& visit) {
    const Code width = span();
    const size_t group = lows_.size() <= 4 ? 1 : lows_.size();
    for (size_t first = 0; first < lows_.size(); first += group) {
      const Key high = line_.key_of(lows_[first + group - 1] + width);
      line_.for_each_within(line_.key_of(lows_[first]), high, [&](Code code) {
        size_t slot = first;
        for (size_t rest = group; rest > 1; rest -= rest / 2)
          slot += lows_[slot + rest / 2] <= code ? rest / 2 : 0;
        if (code - lows_[slot] <= width) visit(code, slot);
      });
    }
  }

  // Returns how many codes are left. The ranks become those among them.
  int64_t count_next_digit() {
    const int most = std::clamp(kernels::selection::width_of<uint64_t>(line_.length()) - 2, 8, 16);
    const int bits =
        std::min(open_bits(), std::max(most - kernels::selection::width_of(lows_.size() - 1), 4));
    const int shift = open_ - bits;
    counts_.assign(lows_.size() << bits, 0);
    if (std::exchange(is_whole_, false)) {
      count_all(shift, (size_t{1} << bits) - 1);
    } else {
      for_each_left([&](Code code, size_t slot) {
        ++counts_[(slot << bits) + static_cast<size_t>((code - lows_[slot]) >> shift)];
      });
    }
    open_ = shift;
    std::swap(lows_, codes_);
    lows_.clear();
    int64_t left = 0;
    int64_t before = 0;
    auto rank = ranks_.begin();
    for (size_t i = 0; rank != ranks_.end(); before += counts_[i++]) {
      if (*rank >= before + counts_[i]) continue;
      lows_.push_back(codes_[i >> bits] + (Code(i & ((size_t{1} << bits) - 1)) << shift));
      for (; rank != ranks_.end() && *rank < before + counts_[i]; ++rank) *rank += left - before;
      left += counts_[i];
    }
    return left;
  }

  void count_all(int shift, size_t mask) {
    int64_t* const counts = counts_.data();
    for (int64_t first = 0; first < line_.length(); first += Line::kRun) {
      const std::span<const Key> keys = line_.run(first);
      if (shift >= kHalf) {
        for (const Key key : keys) ++counts[key >> (shift - kHalf) & mask];
      } else {
        for (int64_t index = first; const Key key : keys)
          ++counts[static_cast<size_t>(line_.code(key, index++) >> shift) & mask];
      }
    }
  }

  // Puts the codes of those ranks in their places.
  void settle(std::span<const int64_t> ranks, int64_t begin, int64_t end) {
    if (ranks.empty() || begin >= end) return;
    const size_t half = ranks.size() / 2;
    const int64_t middle = std::clamp(ranks[half], begin, end - 1);
    std::nth_element(codes_.begin() + begin, codes_.begin() + middle, codes_.begin() + end);
    settle(ranks.first(half), begin, middle);
    settle(ranks.subspan(half + 1), middle + 1, end);
  }

  Line& line_;
  std::vector<int64_t> ranks_;
  std::vector<Code> lows_;  // of the buckets, in order
  int open_ = 0;            // the last bits of a code, which no digit has settled yet
  bool is_whole_ = true;    // whether the one bucket has every code
  std::vector<int64_t> counts_;
  std::vector<Code> codes_;
};

}  // namespace cudacourse::ops
