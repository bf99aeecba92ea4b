// Writes what a tile does, with one statement for each node. v7 is an array of the thread's
// values of node 7, h7 its History, and p7 its points as they come from memory.
#include <numeric>
#include <utility>

#include "kernels/evolve/gpu/errands.h"

namespace cudacourse::kernels::evolve {
namespace {

// Statements that run once, or in each turn.
struct Section {
  template <class... Parts>
  void add(const Parts&... parts) {
    source += text(indent, parts..., ";\n");
  }

  const char* indent;
  const char* turn;  // the expression for the turn's number
  std::string source{};
  int barriers = 0;  // so far
};

class TileWriter {
 public:
  TileWriter(const Kernel& kernel, const Turn& turn, bool is_inner)
      : kernel_(kernel),
        patch_(kernel.patch),
        turn_(turn),
        program_(turn.program),
        spelling_(turn, kernel.patch),
        is_inner_(is_inner) {}

  std::string write() {
    const int nodes = static_cast<int>(program_.nodes.size());
    for (int n = 0; n < nodes; ++n) {
      if (turn_.ages[n] > 0)
        once_.add("History<", spelling_.type(n), ", ", turn_.ages[n], ", ", count(n), "> h", n);
      for (int age = 1; age <= turn_.ages[n]; ++age) share({n, age});
    }
    for (const Result& result : program_.results) declare_state(result);

    std::vector<int> order(turn_.phases.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int task) {
      return std::pair(task >= nodes || turn_.repeats[task], turn_.phases[task]);
    });
    for (const int task : order)
      task < nodes ? compute(task) : store(task, program_.results[task - nodes]);
    for (int n = 0; n < nodes; ++n) {
      if (turn_.ages[n] > 0) ending_.add("h", n, ".push(v", n, ")");
    }
    const bool has_points = !each_filling_.empty() || !emptying_.empty();
    std::string loop = text(kernel_.unroll(turn_), ", ", has_points, ">(");
    loop = !turn_.marches()
               ? text("stay<", loop, "a.pass.steps")
               : text("march<", loop, "tile.size[kZ] + ", turn_.extra_turns,
                      ", [&](int first, int end) { return ", each_filling_.meets_points(), " || ",
                      emptying_.meets_points(), "; }");
    const auto at_points = [](const Errands& errands) {
      return errands.empty()
                 ? ""
                 : text("      if (meets_points) {\n", errands.write("turn"), "      }\n");
    };
    return text(first_filling_.write("0"), once_.source, "    ", loop,
                ", [&](int turn, bool meets_points) __attribute__((always_inline)) {\n",
                at_points(each_filling_), each_.source, at_points(emptying_), ending_.source,
                "    });\n", after_.source);
  }

 private:
  int count(int n) const { return patch_.count(program_.nodes[n].varies); }
  Section& section_of(int n) { return turn_.repeats[n] ? each_ : once_; }
  std::string plane_number(int task) const {
    return turn_.marches() ? text("turn - ", turn_.lags[task]) : "0";
  }

  std::string step_number(int step, const Array& array) const {
    if (array.role < Role::kPerStep) return "0";
    return turn_.marches() ? text(step) : "turn";
  }

  static std::string name(const Plane& plane) {
    return plane.age == 0 ? text("v", plane.node)
                          : text("h", plane.node, ".at[", plane.age - 1, "]");
  }

  // Puts the rows of a plane that other warps need in shared memory.
  void share(const Plane& plane) {
    Section& section = section_of(plane.node);
    const int width = patch_.width(program_.nodes[plane.node].varies);
    for (int row = 0; row < patch_.rows; ++row) {
      if (!turn_.shares_row(plane, row, patch_)) continue;
      const std::string shared =
          text("SharedRow<", spelling_.type(plane.node), ", ", width, ", ", place_, ">");
      place_ += turn_.row_bytes(plane, patch_);
      section.add(shared, "::write(", section.turn, ", ", name(plane), " + ", row * width, ")");
      shared_[{plane, row}] = {shared, section.barriers};
    }
  }

  // A variable for an expression, which is declared when it is first asked for.
  std::string variable(Section& section, const std::string& expression) {
    const auto [found, is_new] = variables_.emplace(expression, text("t", variables_.size()));
    if (is_new) section.add("const auto ", found->second, " = ", expression);
    return found->second;
  }

  // The element of a plane at a row and column from the thread's first, which may be another's.
  std::string element(const Plane& plane, int row, int column) {
    const AxisSet varies = program_.nodes[plane.node].varies;
    Section& section = section_of(plane.node);
    if (!has(varies, kY)) row = 0;
    if (!has(varies, kX)) column = 0;
    const int width = patch_.width(varies);
    const auto threads_away = [](int i, int each) { return (i - (i < 0 ? each - 1 : 0)) / each; };
    if (const int lanes = threads_away(column, width); lanes != 0) {
      const std::string theirs = element(plane, row, column - lanes * width);
      return variable(section, spelling_.from_lane(lanes, theirs));
    }
    if (const int warps = threads_away(row, patch_.rows); warps != 0) {
      const auto& [shared, barriers_before] = shared_.at({plane, row - warps * patch_.rows});
      if (barriers_before == section.barriers) {
        section.add("sync_block()");
        ++section.barriers;
      }
      return text(variable(section, text(shared, "::read(", section.turn, ", ", warps, ")")),
                  ".at[", column, "]");
    }
    return text(name(plane), "[", row * width + column, "]");
  }

  // An operand of a task, at the p-th value of a node that varies along `axes`.
  std::string operand(int task, int node, AxisSet axes, int p) {
    const Use use = use_of(program_, node);
    const int width = patch_.width(axes);
    return element(turn_.plane_of(task, use), p / width + use.shift[kY], p % width + use.shift[kX]);
  }

  std::string expression(int n, int p) {
    const Node& node = program_.nodes[n];
    if (node.op == Op::kNumber || node.op == Op::kInside)
      return spelling_.leaf(n, p, plane_number(n));
    if (node.operands[0] < 0) {
      const bool is_state = stays(program_.arrays[node.array]);
      const std::string points = is_state ? state_name(node.array, node.channel) : text("p", n);
      return spelling_.held(n, p, [&](int i) { return text(points, "[", i, "]"); });
    }
    std::vector<std::string> operands;
    for (const int from : node.operands) {
      if (from >= 0) operands.push_back(operand(n, from, node.varies, p));
    }
    return spelling_.operation(n, operands);
  }

  void compute(int n) {
    const Node& node = program_.nodes[n];
    if (node.op == Op::kShift) return;
    if (node.op == Op::kRead && stays(program_.arrays[node.array])) {
      read(n, state_name(node.array, node.channel));
    } else if (is_from_memory(node)) {
      section_of(n).add(type_of(node.dtype), " p", n, "[", patch_.points(node.varies), "] = {}");
      node.op == Op::kRead ? read(n, text("p", n)) : find_at_points(n);
    }
    const std::string values = braced(count(n), [&](int p) { return expression(n, p); });
    section_of(n).add("const ", spelling_.type(n), " v", n, "[", count(n), "] = ", values);
    share({n, 0});
  }

  // Whether it is a state that stays in registers from step to step.
  bool stays(const Array& array) const { return array.role == Role::kState && !turn_.marches(); }
  static std::string state_name(int array, int channel) {
    return text("state", array, "_", channel);
  }

  void declare_state(const Result& result) {
    const Array& array = program_.arrays[result.array];
    if (!stays(array)) return;
    once_.add(type_of(value_dtype(array.dtype)), " ", state_name(result.array, result.channel), "[",
              patch_.count(array.axes), "] = {}");
  }

  void read(int n, const std::string& into) {
    const Node& node = program_.nodes[n];
    const Array& array = program_.arrays[node.array];
    const bool marches = has(node.varies, kZ);
    const Reach& reach = turn_.reaches[n];
    const std::string planes =
        text(", ", -turn_.lags[n], ", ", reach.before[kZ], ", ", reach.after[kZ]);
    Section& making = marches || stays(array) ? once_ : section_of(n);
    making.add("Reader<", stored_type_of(array), ", kLayout", node.array, ", ", is_inner_, ", ",
               marches ? kernel_.planes_ahead : 0, "> reader", n, "(tile, a.operands[", node.array,
               "], ", node.channel, ", ", step_number(node.step, array), marches ? planes : "",
               ")");
    (marches ? each_ : making).add("reader", n, ".next(", into, ")");
  }

  // A new tray, for a value of that dtype.
  std::string tray(DType dtype) {
    tray_place_ = std::exchange(next_tray_, next_tray_ + tray_bytes(dtype, patch_));
    return text("Tray<", type_of(dtype), ">{", tray_place_, "}");
  }

  void find_at_points(int n) {
    const Node& node = program_.nodes[n];
    const Array& array = program_.arrays[node.array];
    const std::string own = tray(node.dtype);
    const char* filling = node.op == Op::kListed ? "kListed"
                          : node.op == Op::kSum  ? "kSum"
                                                 : "kLast";
    const std::string call = text(".fill<Filling::", filling, ", ", stored_type_of(array), ", ",
                                  type_of(node.dtype), ">(a.operands[", node.array, "]");
    (turn_.repeats[n] ? each_filling_ : first_filling_)
        .add(node.op == Op::kListed ? node.array : array.points, call, tray_place_, node.channel,
             node.step, turn_.lags[n]);
    section_of(n).add(turn_.repeats[n] ? "if (meets_points) " : "", own, ".read(p", n, ")");
  }

  void store(int task, const Result& result) {
    const Array& array = program_.arrays[result.array];
    const std::string operand_of_array = text("a.operands[", result.array, "]");
    const std::string step = step_number(result.step, array);
    const AxisSet axes = stays(array) ? array.axes : program_.axes;
    std::string values = braced(patch_.points(axes), [&](int p) {
      return spelling_.point(result.node, p,
                             [&](int i) { return operand(task, result.node, axes, i); });
    });
    if (array.points >= 0) {
      const DType dtype = value_dtype(array.dtype);
      each_.add("if (meets_points) ", tray(dtype), ".write(", values, ")");
      const std::string call =
          text(".empty<", stored_type_of(array), ", ", type_of(dtype), ">(", operand_of_array);
      return emptying_.add(array.points, call, tray_place_, result.channel, result.step,
                           turn_.lags[task]);
    }
    if (stays(array)) {
      const std::string state = state_name(result.array, result.channel);
      ending_.add("assign(", state, ", ", values, ")");
      values = braced(patch_.count(program_.axes), [&](int p) {
        const int row = has(axes, kY) ? p / patch_.columns : 0;
        return text(state, "[", row * patch_.width(axes) + p % patch_.width(axes), "]");
      });
    }
    const std::string data =
        array.role == Role::kState
            ? operand_of_array + ".out"
            : text("frame_after<", stored_type_of(array), ">(", operand_of_array, ", ", step, ")");
    Section& storing = stays(array) ? after_ : each_;
    (turn_.marches() ? once_ : storing)
        .add("const Writer<", stored_type_of(array), ", kLayout", result.array, "> writer", task,
             "(tile, ", data, ", ", result.channel, ")");
    storing.add("writer", task, ".write(", plane_number(task), ", ", values, ")");
  }

  const Kernel& kernel_;
  const Patch& patch_;
  const Turn& turn_;
  const Program& program_;
  Spelling spelling_;
  bool is_inner_;
  Errands first_filling_, each_filling_, emptying_;
  int tray_place_ = 0;
  int next_tray_ = 0;
  Section once_{"    ", "0"};
  Section each_{"      ", "turn"};
  Section ending_{"      ", "turn"};  // each turn
  Section after_{"    ", "0"};        // the last turn
  int place_ = 0;                     // of the next row in an exchange
  // For a row of a plane: its SharedRow, and the barriers before it was written.
  std::map<std::pair<Plane, int>, std::pair<std::string, int>> shared_;
  std::map<std::string, std::string> variables_;
};

}  // namespace

std::string write_tile(const Kernel& kernel, const Turn& turn, bool is_inner) {
  return TileWriter(kernel, turn, is_inner).write();
}

}  // namespace cudacourse::kernels::evolve
