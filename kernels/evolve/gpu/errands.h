// Writes the code that fills and empties a turn's trays, as device/points.cuh describes them.
#pragma once

#include "kernels/evolve/gpu/spelling.h"

namespace cudacourse::kernels::evolve {

class Errands {
 public:
  // `call` is what follows the list of points, up to its last two arguments.
  void add(int points, const std::string& call, int place, int channel, int step, int lag) {
    List& list = lists_.try_emplace(points, List{lag, lag, {}}).first->second;
    list.least_lag = std::min(list.least_lag, lag);
    list.most_lag = std::max(list.most_lag, lag);
    list.calls[call] += text("{", place, ", ", channel, ", ", step, ", ", lag, "}, ");
  }

  bool empty() const { return lists_.empty(); }

  // A condition: whether a thread may meet a point in the turns from `first` to `end`.
  std::string meets_points() const {
    std::string any = "false";
    for (const auto& [points, list] : lists_)
      any += text(" || points", points, ".is_within(first - ", list.most_lag, ", end - ",
                  list.least_lag, ")");
    return any;
  }

  std::string write(const char* turn) const {
    std::string source;
    for (const auto& [points, list] : lists_) {
      for (const auto& [call, errands] : list.calls) {
        source +=
            text("        {\n          static constexpr Errand kErrands[] = {", errands,
                 "};\n          points", points, call, ", ", turn, ", kErrands);\n        }\n");
      }
    }
    return source;
  }

 private:
  struct List {
    int least_lag, most_lag;
    std::map<std::string, std::string> calls;
  };

  std::map<int, List> lists_;
};

}  // namespace cudacourse::kernels::evolve
