#include "kernels/evolve/gpu/spelling.h"

namespace cudacourse::kernels::evolve {
namespace {

std::string number(const Node& node) {
  if (node.array < 0) return text("static_cast<", type_of(node.dtype), ">(", node.channel, ")");
  const char* real = node.dtype == DType::kFloat32 ? "single" : "real";
  return text("static_cast<", type_of(node.dtype), ">(a.numbers[", node.array, "].",
              is_float(node.dtype) ? real : "integer", ")");
}

bool is(const Node& node, Function function) {
  return node.op == Op::kFunction && node.function == function;
}

}  // namespace

const char* Spelling::type(int n) const {
  if (patch_.has_pairs) return "pairs::Pair";
  return turn_.is_mask[n] ? "int" : type_of(turn_.program.nodes[n].dtype);
}

std::string Spelling::from_lane(int lanes, const std::string& value) const {
  return text(patch_.has_pairs ? "pairs::" : "", "from_lane<", lanes, ">(", value, ")");
}

std::string Spelling::held(int n, int p, const std::function<std::string(int)>& point) const {
  const Node& node = turn_.program.nodes[n];
  if (!patch_.has_pairs) return turn_.is_mask[n] ? text("mask(", point(p), ")") : point(p);
  if (!has(node.varies, kX)) return text("pairs::of(", point(p), ", ", point(p), ")");
  const int width = patch_.width(node.varies);
  const int low = p / width * patch_.columns + p % width;
  return text("pairs::of(", point(low), ", ", point(low + width), ")");
}

std::string Spelling::point(int n, int p, const std::function<std::string(int)>& held) const {
  const Node& node = turn_.program.nodes[n];
  if (!patch_.has_pairs) return turn_.is_mask[n] ? text("bool(", held(p), ")") : held(p);
  const int width = patch_.width(1 << kX);
  return text("pairs::half<", type_of(node.dtype), ">(",
              held(p / patch_.columns * width + p % width), ", ", p % patch_.columns / width, ")");
}

std::string Spelling::leaf(int n, int p, const std::string& plane) const {
  const Node& node = turn_.program.nodes[n];
  return held(n, p, [&](int i) {
    if (node.op == Op::kNumber) return number(node);
    return text("bounds(a.numbers + ", node.array, ").has(tile.position(", axis_name(node.axis),
                ", ", node.axis == kZ ? plane : text(i), "))");
  });
}

std::string Spelling::operation(int n, const std::vector<std::string>& operands) const {
  const Node& node = turn_.program.nodes[n];
  std::string list;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int from = use_of(turn_.program, node.operands[i]).node;
    const bool takes_mask = turn_.is_mask[n] || (node.op == Op::kWhere && i == 0);
    const bool ends_sum =
        is(turn_.program.nodes[from], Function::k_add) && !is(node, Function::k_add);
    const char* conversion = turn_.is_mask[from] && !takes_mask ? "bool" : "";
    if (patch_.has_pairs) conversion = ends_sum ? "pairs::trimmed" : "";
    list += text(i == 0 ? "" : ", ",
                 *conversion == 0 ? operands[i] : text(conversion, "(", operands[i], ")"));
  }
  return patch_.has_pairs ? of_pairs(node, list) : of_points(node, list);
}

std::string Spelling::of_points(const Node& node, const std::string& operands) const {
  if (node.op == Op::kCast) {
    std::string converted = text("convert<", type_of(node.dtype), ">(", operands, ")");
    if (node.through == node.dtype) return converted;
    return text("float(", type_of(node.through), "(", converted, "))");
  }
  const char* name = kFunctions[static_cast<int>(node.function)].name;
  if (node.op == Op::kWhere) name = turn_.is_mask[node.operands[0]] ? "blend" : "choose";
  if (node.op == Op::kFma) name = "fma";
  if (node.dtype == DType::kFloat32 && is(node, Function::k_divide)) name = "divide_floats";
  if (node.dtype == DType::kFloat32 && is(node, Function::k_sqrt)) name = "sqrt_of_float";
  return text(name, "(", operands, ")");
}

std::string Spelling::of_pairs(const Node& node, const std::string& operands) const {
  const bool is_bool = node.dtype == DType::kBool;
  if (node.op == Op::kCast) {
    if (turn_.program.nodes[node.operands[0]].dtype == node.dtype) return operands;
    return is_bool ? text("pairs::ne(", operands, ", 0)") : text(operands, " & 0x00010001");
  }
  if (is(node, Function::k_invert)) return text(operands, is_bool ? " ^ ~0U" : " ^ 0x00FF00FF");
  const char* name =
      node.op == Op::kWhere ? "choose" : kFunctions[static_cast<int>(node.function)].name;
  return text("pairs::", name, "(", operands, ")");
}

bool suits_pairs(const Program& program) {
  constexpr std::array kOnBytes = {Function::k_add, Function::k_sub, Function::k_mul,
                                   Function::k_minimum, Function::k_maximum};
  std::vector<int> terms;  // of a sum, whose spare bits hold up to 257
  for (const Node& node : program.nodes) {
    if (node.dtype > DType::kUInt8 || is_at_points(node)) return false;
    const auto [a, b, c] = node.operands;
    terms.push_back(is(node, Function::k_add) ? terms[a] + terms[b]
                    : node.op == Op::kShift   ? terms[a]
                                              : 1);
    if (terms.back() > 256) return false;
    if (node.op != Op::kFunction ||
        kFunctions[static_cast<int>(node.function)].takes == Takes::kBits)
      continue;
    const bool is_known =
        node.function >= Function::k_eq || std::ranges::count(kOnBytes, node.function) > 0;
    if (!is_known || program.nodes[a].dtype != DType::kUInt8) return false;
  }
  return has(program.axes, kZ);
}

}  // namespace cudacourse::kernels::evolve
