// How the parts of a program are written in CUDA.
#pragma once

#include <functional>
#include <sstream>

#include "kernels/evolve/gpu/plan.h"

namespace cudacourse::kernels::evolve {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  ((stream << std::boolalpha) << ... << parts);
  return stream.str();
}

// {item(0), item(1), ...}
template <class Item>
std::string braced(int count, const Item& item) {
  std::string list;
  for (int i = 0; i < count; ++i) list += text(i == 0 ? "" : ", ", item(i));
  return "{" + list + "}";
}

inline std::string braced(const Offsets& offsets) {
  return braced(kAxes, [&](int axis) { return offsets[axis]; });
}

inline const char* type_of(DType dtype) {
  constexpr std::array kTypes = {"bool",     "unsigned char", "signed char", "unsigned short",
                                 "short",    "int",           "long",        "Float16",
                                 "BFloat16", "float",         "double"};
  return kTypes[static_cast<int>(dtype)];
}

// Any byte but 0 is true, which the built-in bool does not promise.
inline const char* stored_type_of(const Array& array) {
  return type_of(array.dtype == DType::kBool ? DType::kUInt8 : array.dtype);
}

inline const char* axis_name(int axis) {
  return std::array{"kZ", "kY", "kX"}[axis];
}

// Spells the values of a turn. A thread holds one for each of its points, or masks in place of some
// bools (device/arithmetic.cuh), or pairs in place of everything (device/pairs.cuh).
class Spelling {
 public:
  Spelling(const Turn& turn, const Patch& patch) : turn_(turn), patch_(patch) {}

  const char* type(int n) const;
  std::string from_lane(int lanes, const std::string& value) const;

  // The p-th value that a thread holds of node n, given its points, and the other way round.
  std::string held(int n, int p, const std::function<std::string(int)>& point) const;
  std::string point(int n, int p, const std::function<std::string(int)>& held) const;

  std::string leaf(int n, int p, const std::string& plane) const;  // a kNumber or a kInside
  std::string operation(int n, const std::vector<std::string>& operands) const;

 private:
  std::string of_points(const Node& node, const std::string& operands) const;
  std::string of_pairs(const Node& node, const std::string& operands) const;

  const Turn& turn_;
  const Patch& patch_;
};

// Whether a joined program can be spelled in pairs.
bool suits_pairs(const Program& program);

// The statements of a function that runs one tile.
std::string write_tile(const Kernel& kernel, const Turn& turn, bool is_inner);

}  // namespace cudacourse::kernels::evolve
