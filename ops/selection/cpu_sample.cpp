#include "ops/selection/cpu_sample.h"

#include "ops/selection/cpu_search.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::selection;

template <class Float, class Stored, class Code>
class RowSampler {
  using Line = CpuLine<Stored, Code>;

 public:
  explicit RowSampler(const Sampling& sampling)
      : sampling_(sampling), line_(sampling), search_(line_) {}

  int64_t sample(const Sampling::Rows::Offsets& row) {
    const auto setting = [&](Setting which) { return sampling_.setting<Types>(which, row); };
    line_.move_to(row[kSettings]);
    const Masses<Float, Stored> masses(sampling_.coding, line_.key_of(search_.head(1)[0]),
                                       setting(kTemperature));
    if (!masses.exist()) return -1;

    bound_ = ~Code{0};
    if (const int64_t k = sampling_.kept(setting(kTemperature), setting(kTopK)); k < line_.length())
      bound_ = k <= Line::kRun ? search_.head(k).back() : search_.find(std::array{k - 1})[0];
    if (setting(kTopP) < 1) bound_ = end_of_nucleus(masses, setting(kTopP));
    return draw(masses, masses.least(setting(kMinP)), setting(kUniform));
  }

 private:
  // A histogram of the masses for each digit of the code.
  Code end_of_nucleus(const auto& masses, double top_p) {
    const int most = std::clamp(width_of<uint64_t>(line_.length()), 6, 12);
    const int spare = sampling_.coding.spare_bits<Code>();
    Code low = 0;
    Code high = bound_;
    std::optional<uint64_t> rank;
    for (int open = sampling_.coding.key_bits + kHalfBits<Code>; open > spare;) {
      open = std::max(open - most, spare);
      sums_.assign(size_t{1} << most, 0);
      line_.for_each_within(line_.key_of(low), line_.key_of(high), [&](Code code) {
        if (low <= code && code <= high) sums_[(code - low) >> open] += masses(line_.key_of(code));
      });
      rank = rank ? *rank : last_of_nucleus(top_p, total());
      low += Code{bucket_of(*rank)} << open;
      high = std::min(high, low + ((Code{1} << open) - 1));
    }
    return low;
  }

  // The sum of each run says which one to go through again.
  int64_t draw(const auto& masses, uint64_t least, double uniform) {
    const auto kept = [&](Code code) {
      const uint64_t mass = code <= bound_ ? masses(line_.key_of(code)) : 0;
      return mass >= least ? mass : 0;
    };
    sums_.assign(ceil_div(line_.length(), Line::kRun), 0);
    line_.for_each_within(0, line_.key_of(bound_), [&](Code code) {
      sums_[sampling_.coding.index_of(code) / Line::kRun] += kept(code);
    });
    uint64_t rank = drawn(uniform, total());
    const auto first = static_cast<int64_t>(bucket_of(rank)) * Line::kRun;
    sums_.clear();
    for (int64_t index = first; const auto key : line_.run(first))
      sums_.push_back(kept(line_.code(key, index++)));
    return first + static_cast<int64_t>(bucket_of(rank));
  }

  uint64_t total() const { return std::reduce(sums_.begin(), sums_.end()); }

  // It leaves the rank within that.
  size_t bucket_of(uint64_t& rank) const {
    size_t bucket = 0;
    while (sums_[bucket] <= rank) rank -= sums_[bucket++];
    return bucket;
  }

  const Sampling& sampling_;
  Line line_;
  CpuSearch<Stored, Code> search_;
  Code bound_ = 0;  // the last code that is kept
  std::vector<uint64_t> sums_;
};

}  // namespace

void sample_on_cpu(const Sampling& sampling) {
  with_logits<Types>(sampling.x.dtype, [&]<class Float, class Stored, class Code>() {
    parallel_ranges(sampling.rows.count, 8 * sampling.length(), [&](int64_t begin, int64_t end) {
      RowSampler<Float, Stored, Code> sampler(sampling);
      for (int64_t row = begin; row < end; ++row)
        sampling.tokens[row] = sampler.sample(sampling.rows.offsets(row));
    });
  });
}

}  // namespace cudacourse::ops
