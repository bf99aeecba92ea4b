// From a program's text to its nodes. All that can be wrong with a text is found here.
#include <cctype>
#include <limits>
#include <map>
#include <set>

#include "kernels/evolve/line.h"

namespace cudacourse::kernels::evolve {
namespace {

constexpr int64_t kMostExcess = 1 << 20;
constexpr int64_t kMostBound = int64_t{1} << 60;

// In the order of Role.
constexpr std::array<std::string_view, 5> kRoles = {"state", "constant", "points", "per_step",
                                                    "output"};

bool is_number(std::string_view word) {
  return word == "true" || word == "false" || read_number<double>(word).has_value();
}

// Splits f[3] into f and 3.
std::pair<std::string_view, std::optional<std::string_view>> split_index(std::string_view word) {
  const size_t open = word.find('[');
  if (open == std::string_view::npos || !word.ends_with(']')) return {word, std::nullopt};
  return {word.substr(0, open), word.substr(open + 1, word.size() - open - 2)};
}

class Parser {
 public:
  explicit Parser(bool with_surrogates) : with_surrogates_(with_surrogates) {}

  Program parse(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // a byte order mark
    int statements = 0;
    for (int number = 1; !text.empty(); ++number) {
      const size_t comment = text.substr(0, text.find_first_of(";\n")).find('#');
      const size_t end = text.find_first_of(comment == std::string_view::npos ? ";\n" : "\n");
      line_ = Line(text.substr(0, end), number);
      text.remove_prefix(std::min(end, text.size() - 1) + 1);
      if (line_.is_done()) continue;
      statement(statements++);
      line_.require(line_.is_done(), "'", line_.peek(), "' was not expected");
    }
    check_whole();
    return std::move(program_);
  }

 private:
  void statement(int index) {
    if (index == 0) {
      line_.require(line_.take("evolve"), "a program starts with 'evolve 1'");
      const std::string_view version = line_.word("a version");
      line_.require(version == "1", "this release reads version 1, not ", version);
      return;
    }
    if (index == 1) return grid();
    const std::string_view first = line_.word("a statement");
    if (line_.take("=")) {
      const int node = value(line_.word("an operation"));
      values_[fresh(first)] = node;
    } else if (first == "set") {
      set();
    } else if (first == "no_gradient") {
      program_.has_gradient = false;
    } else if (first == "periodic" && index == 2) {
      while (!line_.is_done()) program_.periodic |= 1 << axis();
    } else {
      const auto* role = std::ranges::find(kRoles, first);
      line_.require(role != kRoles.end(), "no statement here starts with '", first, "'");
      declare(static_cast<Role>(role - kRoles.begin()));
    }
  }

  void grid() {
    const bool is_grid = line_.take("grid");
    for (const int axis : {kZ, kY, kX}) program_.axes |= line_.take(kAxisNames[axis]) << axis;
    const bool ends_in_x = program_.axes == 0b100 || program_.axes >= 0b110;
    line_.require(is_grid && ends_in_x, "it must be 'grid x', 'grid y x' or 'grid z y x'");
  }

  int axis() {
    for (const int axis : {kZ, kY, kX}) {
      if (has(program_.axes, axis) && line_.take(kAxisNames[axis])) return axis;
    }
    line_.fail("'", line_.peek(), "' is no axis of the grid");
  }

  std::string_view fresh(std::string_view name) const {
    const auto is_allowed = [](unsigned char c) {
      return c < 128 && (std::isalnum(c) || c == '_');
    };
    line_.require(!name.empty() && std::ranges::all_of(name, is_allowed) &&
                      !std::isdigit(name[0]) && !is_number(name),
                  "'", name, "' cannot be a name");
    line_.require(!values_.contains(name) && !arrays_.contains(name), name, " is already defined");
    return name;
  }

  void declare(Role role) {
    check_limit(program_.arrays.size() < kMostArrays, "the program has", kMostArrays, " tensors");
    const auto [name, channels] = split_index(line_.word("a name"));
    Array array{std::string(fresh(name)), role, DType::kInt64};
    if (role == Role::kPoints) {
      line_.require(!channels, "points have no channels");
    } else {
      array.dtype = line_.dtype();
      if (channels) array.channels = static_cast<int>(line_.integer(*channels, 1, kMostNodes));
      dimensions(array);
    }
    arrays_[name] = static_cast<int>(program_.arrays.size());
    program_.arrays.push_back(std::move(array));
  }

  void dimensions(Array& array) {
    const auto points = arrays_.find(line_.peek());
    if (points != arrays_.end() && program_.arrays[points->second].role == Role::kPoints) {
      line_.require(array.role != Role::kState, "a state cannot have points");
      array.points = find_array(line_.word("points"));
      return;
    }
    array.axes = line_.take("batch") << kBatch;
    program_.axes |= array.axes;
    for (const int axis : {kZ, kY, kX}) {
      const auto excess =
          has(program_.axes, axis) ? line_.take_size(axis, kMostExcess) : std::nullopt;
      if (!excess) continue;
      line_.require(*excess == 0 || !has(program_.periodic, axis), array.name,
                    " must have the grid's size along ", kAxisNames[axis], ", which is periodic");
      array.axes |= 1 << axis;
      array.excess[axis] = static_cast<int>(*excess);
    }
  }

  int find_array(std::string_view name) const {
    const auto found = arrays_.find(name);
    line_.require(found != arrays_.end(), "'", name, "' is not defined, or is not a tensor");
    return found->second;
  }

  // An array and one of its channels.
  std::pair<int, int> find_channel(std::string_view word) const {
    const auto [name, index] = split_index(word);
    const int array = find_array(name);
    const int channels = program_.arrays[array].channels;
    line_.require(index.has_value() == (channels > 0), name,
                  channels > 0 ? " needs the index of a channel" : " has no channels");
    return {array, index ? static_cast<int>(line_.integer(*index, 0, channels - 1)) : 0};
  }

  int add(const Node& node) {
    check_limit(program_.nodes.size() < kMostNodes, "the step has", kMostNodes, " values");
    return append(program_, node);
  }

  int number(std::string_view word, DType dtype) {
    Node node{.op = Op::kNumber, .dtype = dtype};
    if (is_float(dtype)) {
      const auto real = read_number<double>(word);
      line_.require(real.has_value(), "'", word, "' is no ", name_of(dtype));
      node.number.real = real.value_or(0);
      node.number.single = static_cast<float>(node.number.real);
    } else if (dtype == DType::kBool) {
      node.number.integer = word == "true" || (word != "false" && line_.integer(word, 0, 1) == 1);
    } else {
      const int64_t most = std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
      node.number.integer = dtype == DType::kUInt8 ? line_.integer(word, 0, 255)
                                                   : line_.integer(word, -most - 1, most);
    }
    return add(node);
  }

  int named(std::string_view word) {
    if (const auto found = values_.find(word); found != values_.end()) return found->second;
    line_.require(!is_number(word), "nothing gives ", word, " a dtype here. Use 'number'");
    const auto [index, channel] = find_channel(word);
    const Array& array = program_.arrays[index];
    line_.require(array.role != Role::kOutput && array.role != Role::kPoints && array.points < 0,
                  array.name, " cannot be an operand");
    const auto [found, is_new] = reads_.try_emplace({index, channel});
    if (!is_new) return found->second;
    return found->second = add({.op = Op::kRead,
                                .dtype = value_dtype(array.dtype),
                                .varies = array.axes,
                                .array = index,
                                .channel = channel});
  }

  DType dtype_of(int node) const { return program_.nodes[node].dtype; }

  int operand(std::string_view word, DType dtype) {
    const int node = is_number(word) ? number(word, dtype) : named(word);
    line_.require(dtype_of(node) == dtype, word, " must be ", name_of(dtype), ", but is ",
                  name_of(dtype_of(node)));
    return node;
  }

  // Two operands of one dtype.
  std::array<int, 2> pair() {
    const std::string_view a = line_.word("an operand");
    const std::string_view b = line_.word("an operand");
    const DType dtype = dtype_of(named(is_number(a) ? b : a));
    return {operand(a, dtype), operand(b, dtype)};
  }

  int value(std::string_view operation) {
    if (operation == "number") {
      const DType dtype = value_dtype(line_.dtype());
      return number(line_.word("a number"), dtype);
    }
    if (operation == "shift") return shift();
    if (operation == "inside") return inside();
    if (operation == "listed") return at_points(Op::kListed);
    if (operation == "last") return at_points(Op::kLast);
    if (operation == "sum") return at_points(Op::kSum);
    if (operation == "where") {
      const int condition = operand(line_.word("a condition"), DType::kBool);
      const auto [a, b] = pair();
      return add({.op = Op::kWhere, .dtype = dtype_of(a), .operands = {condition, a, b}});
    }
    if (operation == "surrogate") {
      const auto [a, b] = pair();
      if (!with_surrogates_) return a;
      return add({.op = Op::kSurrogate, .dtype = dtype_of(a), .operands = {a, b, -1}});
    }
    if (operation == "cast") {
      const DType to = line_.dtype();
      const int a = named(line_.word("an operand"));
      return add(
          {.op = Op::kCast, .dtype = value_dtype(to), .operands = {a, -1, -1}, .through = to});
    }
    return function(operation);
  }

  int function(std::string_view word) {
    const auto* facts = std::ranges::find(kFunctions, word, &FunctionFacts::word);
    line_.require(facts != kFunctions.end(), "there is no operation '", word, "'");
    const auto [a, b] =
        facts->operands == 2 ? pair() : std::array{named(line_.word("an operand")), -1};
    line_.require(accepts(facts->takes, dtype_of(a)), word, " does not take ",
                  name_of(dtype_of(a)));
    const auto function = static_cast<Function>(facts - kFunctions.begin());
    const DType dtype = function >= Function::k_eq ? DType::kBool : dtype_of(a);
    return add({.op = Op::kFunction, .dtype = dtype, .operands = {a, b, -1}, .function = function});
  }

  int shift() {
    const int a = named(line_.word("an operand"));
    Node node{.op = Op::kShift, .dtype = dtype_of(a), .operands = {a, -1, -1}};
    for (const int axis : {kZ, kY, kX}) {
      if (!has(program_.axes, axis)) continue;
      const int64_t offset = line_.integer(line_.word("an offset"), -kMostBound, kMostBound);
      if (!has(program_.nodes[a].varies, axis)) continue;
      check_limit(std::abs(offset) <= 2L * kMostReach, "the step looks", kMostReach,
                  " positions away");
      node.shift[axis] = static_cast<int>(offset);
    }
    return node.shift == Offsets{} ? a : add(node);
  }

  int inside() {
    Node node{.op = Op::kInside, .dtype = DType::kBool, .axis = axis()};
    node.varies = 1 << node.axis;
    for (Bound* bound : {&node.begin, &node.end}) {
      const auto offset = line_.take_size(node.axis, kMostBound);
      *bound = {offset ? *offset : line_.integer(line_.word("a bound"), -kMostBound, kMostBound),
                offset.has_value()};
    }
    return add(node);
  }

  int at_points(Op op) {
    const auto [index, channel] = find_channel(line_.word("a tensor"));
    const Array& array = program_.arrays[index];
    if (op == Op::kListed) {
      line_.require(array.role == Role::kPoints, array.name, " must be points");
    } else {
      line_.require(array.points >= 0 && array.role != Role::kOutput, array.name,
                    " must be an input with a value for each point");
      line_.require(op == Op::kLast || array.dtype != DType::kBool, "sum does not take bool");
    }
    const DType dtype = op == Op::kListed ? DType::kBool : value_dtype(array.dtype);
    // A later line may yet bring a batch.
    const AxisSet varies = program_.axes | 1 << kBatch;
    return add({.op = op, .dtype = dtype, .varies = varies, .array = index, .channel = channel});
  }

  void set() {
    const std::string_view target = line_.word("a state or an output");
    const auto [index, channel] = find_channel(target);
    const Array& array = program_.arrays[index];
    line_.require(array.role == Role::kState || array.role == Role::kOutput, array.name,
                  " is neither a state nor an output");
    line_.require(set_.emplace(index, channel).second, target, " is set twice");
    const int node = operand(line_.word("a value"), value_dtype(array.dtype));
    program_.results.push_back({index, channel, node});
  }

  void check_whole() {
    const auto require = [](bool holds, const std::string& message) {
      if (!holds) throw BadProgram("in the program, " + message);
    };
    AxisSet of_states = 0;
    for (const int axis : {kZ, kY, kX})
      program_.excess[axis] = has(program_.axes, axis) ? -kMostExcess : 0;
    for (int a = 0; a < std::ssize(program_.arrays); ++a) {
      const Array& array = program_.arrays[a];
      if (array.role == Role::kState) of_states |= array.axes;
      if (array.role != Role::kState && array.role != Role::kOutput) continue;
      for (const int axis : {kZ, kY, kX}) {
        if (has(array.axes, axis))
          program_.excess[axis] = std::max(program_.excess[axis], array.excess[axis]);
      }
      for (int channel = 0; channel < channels_of(array); ++channel)
        require(set_.contains({a, channel}), array.name + " or one of its channels is never set");
    }
    require(of_states != 0 && of_states == program_.axes,
            "there must be a grid, and each axis and the batch must be a dimension of some state");
    for (Node& node : program_.nodes) node.varies &= program_.axes;
    for (const Result& result : program_.results) {
      const Array& array = program_.arrays[result.array];
      require(array.points >= 0 || (program_.nodes[result.node].varies & ~array.axes) == 0,
              array.name + " is set to a value that varies along a dimension that it lacks");
    }
    prune(program_);
    check_reach(program_, "the step looks");
  }

  bool with_surrogates_;
  Line line_{"", 0};
  Program program_;
  std::map<std::string_view, int> values_;
  std::map<std::pair<int, int>, int> reads_;  // one node for each array and channel
  std::map<std::string_view, int> arrays_;
  std::set<std::pair<int, int>> set_;  // arrays and channels
};

}  // namespace

Program parse(std::string_view text, bool with_surrogates) {
  return Parser(with_surrogates).parse(text);
}

}  // namespace cudacourse::kernels::evolve
