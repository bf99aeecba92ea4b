#include "ops/common/modes.h"

#include <algorithm>

namespace cudacourse::ops {
namespace {

using kernels::Boundary;

constexpr std::array<std::string_view, 6> kModes = {"constant",  "replicate", "reflect",
                                                    "symmetric", "circular",  "valid"};

}  // namespace

Boundaries parse_mode(const Check& check, const char* argument, std::string_view mode,
                      size_t axes) {
  Boundaries boundaries;
  for (size_t first = 0; first <= mode.size();) {
    std::string_view name = mode.substr(first, mode.find(',', first) - first);
    first += name.size() + 1;
    while (name.starts_with(' ')) name.remove_prefix(1);
    while (name.ends_with(' ')) name.remove_suffix(1);
    const auto* found = std::find(kModes.begin(), kModes.end(), name);
    check.that(found != kModes.end(),
               "mode must be constant, replicate, reflect, symmetric, circular or valid, but is '",
               name, "'");
    boundaries.push_back(static_cast<Boundary>(found - kModes.begin()));
  }
  check.that(boundaries.size() == 1 || boundaries.size() == axes,
             "mode must be one name, or one for each of the ", axes, " axes of ", argument,
             ", but is '", mode, "'");
  boundaries.resize(axes, Boundary{boundaries.front()});
  return boundaries;
}

std::string_view mode_name(Boundary boundary) {
  return kModes[static_cast<size_t>(boundary)];
}

}  // namespace cudacourse::ops
