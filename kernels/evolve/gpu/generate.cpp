// Writes a kernel's source: the constants of the skeleton, the two kinds of tile, and the choice
// between them.
#include <set>

#include "kernels/evolve/gpu/spelling.h"

namespace cudacourse::kernels::evolve {
namespace {

// Whether a position, or an offset in bytes within a plane, may pass 32 bits.
bool needs_long(const Step& step) {
  constexpr int64_t kPast = 1 << 10;  // how far past the domain a tile may lie
  constexpr int64_t kMost = 1 << 27;
  const auto whole = domain(step.program, step.sizes);
  return std::ranges::any_of(step.program.arrays, [&](const Array& array) {
    const auto size = [&](int axis) {
      return has(step.program.axes, axis)
                 ? std::max(whole[axis], step.sizes.of(array, axis)) + kPast
                 : 1;
    };
    return size(kZ) > kMost || size(kY) > kMost / size(kX);
  });
}

std::string constants(const Kernel& kernel) {
  const Program& program = kernel.step.program;
  std::string source;
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, int>>{
           {"kAxes", program.axes},
           {"kPeriodic", program.periodic},
           {"kColumns", kernel.patch.columns},
           {"kRows", kernel.patch.rows},
           {"kWarps", kernel.patch.warps},
           {"kBlocks", kernel.blocks_by_registers()},
           {"kTraysStart", kernel.trays_start()},
           {"kPlanesAfter", kernel.fusion->halo(1).after[kZ]},
           {"kStagingBytes", kernel.staging_bytes()},
           {"kExchangeBytes", kernel.exchange_bytes()}}) {
    source += text("[[maybe_unused]] constexpr int ", name, " = ", value, ";\n");
  }
  return source + text("using Index = ", needs_long(kernel.step) ? "long" : "int", ";\n");
}

std::string layouts(const Kernel& kernel) {
  std::string source;
  for (int a = 0; const Array& array : kernel.step.program.arrays) {
    source +=
        text("[[maybe_unused]] constexpr Layout kLayout", a++, "{", int{array.axes}, ", ",
             braced(array.excess), ", ", channels_of(array), ", ", kernel.is_packed(array), "};\n");
  }
  return source;
}

// What must hold of an inner tile.
std::set<std::string> inner_conditions(const Kernel& kernel) {
  const Program& program = kernel.fusion->general.program;
  std::set<std::string> conditions;
  for (const Node& node : program.nodes) {
    if (node.op == Op::kInside) {
      conditions.insert(text("tile.agrees(", axis_name(node.axis), ", bounds(a.numbers + ",
                             node.array, "), ", bool{kernel.step.mostly[node.array]}, ")"));
    }
    for (const int axis : {kZ, kY, kX}) {
      if (node.op != Op::kRead || !has(node.varies & ~program.periodic, axis)) continue;
      conditions.insert(text("tile.is_within(", axis_name(axis), ", ",
                             program.arrays[node.array].excess[axis], ")"));
    }
  }
  return conditions;
}

}  // namespace

std::string generate(const Kernel& kernel) {
  const Program& program = kernel.step.program;
  std::string lists;
  std::set<std::string> conditions = inner_conditions(kernel);
  for (int a = 0; a < std::ssize(program.arrays); ++a) {
    if (program.arrays[a].role != Role::kPoints) continue;
    lists += text("  const PointList points", a, "(tile, a.operands[", a, "]);\n");
    conditions.insert(text("!any_in_block(points", a, ".is_in_tile())"));
  }
  std::string is_inner = "true";
  for (const std::string& condition : conditions) is_inner += " &&\n      " + condition;

  std::string tiles = write_tile(kernel, kernel.fusion->general, false);
  if (kernel.has_inner_tiles()) {
    tiles = text("  if (", is_inner, ") {\n", write_tile(kernel, kernel.fusion->inner, true),
                 "  } else {\n", tiles, "  }\n");
  }
  return text(constants(kernel),
              "#include \"kernels/evolve/device/march.cuh\"\n"
              "using namespace cudacourse::kernels::evolve;\n\n",
              layouts(kernel), "struct Arguments {\n  Pass pass;\n  Operand operands[",
              program.arrays.size(), "];\n  Number64 numbers[", kernel.step.numbers.size() + 1,
              "];\n};\n\nCUDACOURSE_KERNEL void evolve(CUDACOURSE_ARGUMENT "
              "Arguments a) {\n"
              "  const Tile tile(a.pass);\n  await_earlier_kernels();\n",
              lists, tiles, "}\n");
}

}  // namespace cudacourse::kernels::evolve
