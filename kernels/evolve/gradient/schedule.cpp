#include "kernels/evolve/gradient/schedule.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernels/common/portable.h"

namespace cudacourse::kernels::evolve {
namespace {

constexpr int64_t kWholePasses = 12;  // steps, which most depths of a pass divide

// The least whose power of `levels` is at least `segments`.
int64_t fan_for(int64_t segments, int levels) {
  auto fan = static_cast<int64_t>(std::pow(segments, 1.0 / levels));
  while (std::pow(fan, levels) < static_cast<double>(segments)) ++fan;
  return fan;
}

}  // namespace

Schedule choose_schedule(int64_t steps, const Footprint& footprint, std::optional<int64_t> budget) {
  const auto [working, checkpoint, frame, row] = footprint;
  if (frame + row == 0) return {steps, 1, 1, steps, working};

  // Time counts in forward runs. Short segments cost more, as their passes cannot be deep.
  const auto rank = [&](const Schedule& s) {
    const bool fits = s.bytes <= budget.value_or(INT64_MAX);
    const double time = s.levels + 8.0 / static_cast<double>(least(s.segment, kWholePasses));
    return std::tuple(!fits, fits ? time : 0, s.bytes);
  };
  std::optional<Schedule> best;
  for (int64_t length = 1;; length += length < kWholePasses ? 1 : kWholePasses) {
    Schedule s{least(length, steps), 0, 0, steps};
    const int64_t segments = ceil_div(steps, s.segment);
    const int64_t of_segment = working + s.segment * (frame + row);
    if (best && length > kWholePasses && of_segment > std::max(best->bytes, budget.value_or(0)))
      break;
    do {
      s.fan = fan_for(segments, ++s.levels);
      s.bytes = of_segment + (frame > 0 ? s.levels * (s.fan - 1) * checkpoint : 0);
      if (!best || rank(s) < rank(*best)) best = s;
    } while (s.fan > 2);
    if (length >= steps) break;
  }

  // What is left of a budget spares the last segments their second run.
  if (budget && frame > 0 && *budget > best->bytes) {
    const int64_t frames = least((*budget - best->bytes) / frame, steps);
    best->framed_from = least(round_up(steps - frames, best->segment), steps);
    best->bytes += (steps - best->framed_from) * frame;
  }
  return *best;
}

}  // namespace cudacourse::kernels::evolve
