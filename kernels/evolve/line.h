// Reads the words of one line of a program's text.
#pragma once

#include <charconv>
#include <optional>
#include <sstream>

#include "kernels/evolve/program.h"

namespace cudacourse::kernels::evolve {

// In the order of DType, and of Axis.
inline constexpr std::array<std::string_view, 11> kDtypeNames = {
    "bool",  "uint8",   "int8",     "uint16",  "int16",  "int32",
    "int64", "float16", "bfloat16", "float32", "float64"};
inline constexpr std::array<std::string_view, 4> kAxisNames = {"z", "y", "x", "batch"};

inline std::string_view name_of(DType dtype) {
  return kDtypeNames[static_cast<int>(dtype)];
}

// Empty unless the whole word is such a number.
template <class T>
std::optional<T> read_number(std::string_view word) {
  T value{};
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  return error == std::errc{} && end == word.end() ? std::optional(value) : std::nullopt;
}

class Line {
 public:
  Line(std::string_view text, int number) : rest_(text.substr(0, text.find('#'))), number_(number) {
    skip_spaces();
  }

  template <class... Message>
  void require(bool condition, const Message&... message) const {
    if (!condition) fail(message...);
  }

  template <class... Message>
  [[noreturn]] void fail(const Message&... message) const {
    std::ostringstream text;
    ((text << "line " << number_ << " of the program: ") << ... << message);
    throw BadProgram(text.str());
  }

  bool is_done() const { return rest_.empty(); }
  std::string_view peek() const { return rest_.substr(0, rest_.find_first_of(kSpaces)); }

  // `wanted` says what is missing if the line has ended.
  std::string_view word(std::string_view wanted) {
    require(!is_done(), "it ends where ", wanted, " should follow");
    const std::string_view first = peek();
    rest_.remove_prefix(first.size());
    skip_spaces();
    return first;
  }

  // Takes the next word only if it is that one.
  bool take(std::string_view expected) { return peek() == expected && !word(expected).empty(); }

  int64_t integer(std::string_view word, int64_t least, int64_t most) const {
    const auto value = read_number<int64_t>(word);
    if (!value || *value < least || *value > most)
      fail("'", word, "' must be an integer from ", least, " to ", most);
    return *value;
  }

  DType dtype() {
    const std::string_view name = word("a dtype");
    const auto* found = std::ranges::find(kDtypeNames, name);
    require(found != kDtypeNames.end() && name != "uint16", "'", name,
            "' is no dtype of a program");
    return static_cast<DType>(found - kDtypeNames.begin());
  }

  // Takes the next word only if it is the size of that axis, such as y or y-1, and gives the
  // offset.
  std::optional<int64_t> take_size(int axis, int64_t most) {
    const std::string_view next = peek();
    if (!next.starts_with(kAxisNames[axis])) return std::nullopt;
    if (next.size() > 1 && next[1] != '+' && next[1] != '-') return std::nullopt;
    word("a size");
    return next.size() == 1 ? 0 : integer(next.substr(1), -most, most);
  }

 private:
  static constexpr std::string_view kSpaces = " \t\r";

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
  }

  std::string_view rest_;
  int number_;
};

}  // namespace cudacourse::kernels::evolve
