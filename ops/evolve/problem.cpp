#include "ops/evolve/problem.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/sort.h>

#include "kernels/common/card.h"
#include "kernels/evolve/line.h"
#include "ops/common/dtype.h"
#include "ops/evolve/memo.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::evolve;

constexpr Check kCheck("evolve");
constexpr std::array kOutermostFirst = {kBatch, kZ, kY, kX};

// By Role: which of the Inputs has it. The outputs come after those.
constexpr std::array kListOfRole = {0, 1, 1, 2, 3};

std::array<size_t, 4> counts_of(const Program& program) {
  std::array<size_t, 4> counts{};
  for (const Array& array : program.arrays) ++counts[kListOfRole[static_cast<int>(array.role)]];
  return counts;
}

// Hands each input array its tensor, and each output its `every`.
void distribute(Evolution& evolution, const Inputs& inputs, at::IntArrayRef every) {
  check_counts(*evolution.program, inputs);
  const size_t outputs = counts_of(*evolution.program)[3];
  kCheck.that(every.empty() || every.size() == outputs, "every must be empty or have a number ",
              "for each of the program's ", outputs, " outputs, but has ", every.size());
  std::array<size_t, 4> next{};
  for (const Array& array : evolution.program->arrays) {
    const int list = kListOfRole[static_cast<int>(array.role)];
    const size_t index = next[list]++;
    evolution.tensors.push_back(list < 3 ? inputs[list][index] : Tensor());
    evolution.every.push_back(list == 3 && !every.empty() ? every[index] : 1);
    kCheck.that(evolution.every.back() > 0, "every must be at least 1, but is ", every);
  }
}

// The shapes that a program asks for, once its states have set the sizes.
class Shapes {
 public:
  explicit Shapes(const Evolution& evolution) : evolution_(evolution) {
    AxisSet known = 0;
    for (size_t a = 0; a < evolution.tensors.size(); ++a) {
      const Array& array = evolution.program->arrays[a];
      if (array.role == Role::kOutput) continue;
      const Tensor& tensor = evolution.tensors[a];
      const int64_t rank = array.role == Role::kPoints ? 2 : std::ssize(of(array, 1));
      kCheck.that(tensor.dim() == rank, array.name, " must have ", rank, " dimensions, but has ",
                  tensor.dim());
      if (array.role != Role::kState) continue;
      int64_t dim = rank;
      for (const int axis : {kX, kY, kZ}) {
        dim -= has(array.axes, axis);
        if (has(array.axes & ~known, axis)) sizes[axis] = tensor.sym_size(dim) - array.excess[axis];
      }
      if (has(array.axes & ~known, kBatch)) sizes[kBatch] = tensor.sym_size(0);
      known |= array.axes;
    }
  }

  // `frames` is the first size of a per-step tensor or an output.
  c10::SymDimVector of(const Array& array, const c10::SymInt& frames) const {
    c10::SymDimVector shape;
    if (array.role == Role::kPerStep || array.role == Role::kOutput) shape.push_back(frames);
    if (has(array.axes, kBatch)) shape.push_back(sizes[kBatch]);
    if (array.channels > 0) shape.emplace_back(array.channels);
    for (const int axis : {kZ, kY, kX}) {
      if (has(array.axes, axis)) shape.push_back(sizes[axis] + array.excess[axis]);
    }
    if (array.points >= 0) shape.push_back(evolution_.tensors[array.points].sym_size(1));
    return shape;
  }

  std::array<c10::SymInt, 4> sizes{1, 1, 1, 1};  // by Axis

 private:
  const Evolution& evolution_;
};

void check_input(const Evolution& evolution, const Shapes& shapes, size_t index,
                 const c10::SymInt& steps) {
  const Array& array = evolution.program->arrays[index];
  const Tensor& tensor = evolution.tensors[index];
  kCheck.that(tensor.scalar_type() == to_torch(array.dtype), array.name, " must be ",
              name_of(array.dtype), ", but is ", c10::getDtypeNames(tensor.scalar_type()).first);
  if (array.role == Role::kPoints) {
    const int coordinates = std::popcount(evolution.program->axes);
    kCheck.sizes(tensor.sym_size(0).sym_eq(coordinates), array.name, " must have ", coordinates,
                 " rows of coordinates, but has shape ", tensor.sym_sizes());
    return;
  }
  const c10::SymInt frames = array.role == Role::kPerStep ? tensor.sym_size(0) : steps;
  kCheck.sizes(frames.sym_ge(steps), array.name, " must have an entry for each of ", steps,
               " steps, but has ", frames);
  kCheck.same_shape(array.name.c_str(), tensor, "its line in the program",
                    shapes.of(array, frames));
}

// Gives the inputs the layout that an Evolution promises.
void lay_out(Evolution& evolution) {
  for (size_t a = 0; a < evolution.tensors.size(); ++a) {
    Tensor& tensor = evolution.tensors[a];
    const Role role = evolution.program->arrays[a].role;
    if (role == Role::kPoints) continue;
    if (role == Role::kPerStep && tensor.stride(0) == 0) {
      tensor = laid_out(tensor[0]).expand(tensor.sizes());
    } else {
      const bool has_more = role == Role::kPerStep && tensor.size(0) > evolution.steps;
      tensor = laid_out(has_more ? tensor.narrow(0, 0, evolution.steps) : tensor);
    }
  }
}

}  // namespace

at::ScalarType to_torch(DType dtype) {
  constexpr std::array kTypes = {at::kBool,     at::kByte,  at::kChar,  at::kUInt16,
                                 at::kShort,    at::kInt,   at::kLong,  at::kHalf,
                                 at::kBFloat16, at::kFloat, at::kDouble};
  return kTypes[static_cast<int>(dtype)];
}

Tensor laid_out(const Tensor& tensor) {
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kernels::kPackBytes == 0;
  return tensor.is_contiguous() && is_aligned ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

void check_counts(const Program& program, const Inputs& inputs) {
  constexpr std::array kNames = {"state", "constants", "per_step"};
  const auto counts = counts_of(program);
  for (int list = 0; list < 3; ++list) {
    kCheck.that(inputs[list].size() == counts[list], kNames[list], " must have the program's ",
                counts[list], " tensors, but has ", inputs[list].size());
  }
}

Inputs split_inputs(const Program& program, at::TensorList all) {
  const auto counts = counts_of(program);
  return {all.slice(0, counts[0]), all.slice(counts[0], counts[1]),
          all.slice(counts[0] + counts[1])};
}

void raise_too_large(const TooLarge& error) {
  C10_THROW_ERROR(NotImplementedError, c10::str("cudacourse::evolve: ", error.what()));
}

std::shared_ptr<const Program> find_program(std::string_view text, bool with_surrogates) {
  static Memo<std::string, Program> plain(256);
  static Memo<std::string, Program> differentiable(256);
  try {
    return (with_surrogates ? differentiable : plain).find(text, [&] {
      return parse(text, with_surrogates);
    });
  } catch (const BadProgram& error) {
    kCheck.that(false, error.what());
    return nullptr;
  } catch (const TooLarge& error) {
    raise_too_large(error);
  }
}

Evolution check_evolution(std::string_view text, const Inputs& inputs, const c10::SymInt& steps,
                          at::IntArrayRef every, bool allocates) {
  const at::TensorList state = inputs[0];
  Evolution evolution{find_program(text)};
  kCheck.sizes(steps.sym_ge(0), "steps must not be negative, but is ", steps);
  distribute(evolution, inputs, every);
  const Shapes shapes(evolution);
  bool has_work = false;
  for (size_t a = 0; a < evolution.tensors.size(); ++a) {
    const Array& array = evolution.program->arrays[a];
    Tensor& tensor = evolution.tensors[a];
    if (array.role == Role::kOutput) {
      tensor = empty_result(shapes.of(array, steps / evolution.every[a]),
                            state[0]
                                .options()
                                .dtype(to_torch(array.dtype))
                                .device(allocates ? state[0].device() : at::kMeta));
    } else {
      kCheck.same_device(array.name.c_str(), tensor, "the first state", state[0]);
      check_input(evolution, shapes, a, steps);
    }
    const bool is_result = array.role == Role::kState || array.role == Role::kOutput;
    has_work = has_work || (is_result && !only_checks(state[0]) && tensor.numel() > 0);
  }
  if (!has_work || steps == 0) return evolution;

  for (const int axis : kOutermostFirst) {
    const int64_t size = shapes.sizes[axis].expect_int();
    kCheck.that(size > 0, "the grid must not be empty, but its ", kAxisNames[axis], " is ", size);
    (axis == kBatch ? evolution.sizes.batch : evolution.sizes.grid[axis]) = size;
  }
  evolution.steps = steps.expect_int();
  lay_out(evolution);
  return evolution;
}

Sizes concrete_sizes(const Evolution& evolution) {
  const Shapes shapes(evolution);
  const auto size = [&](int axis) { return shapes.sizes[axis].guard_int(__FILE__, __LINE__); };
  return {size(kBatch), {size(kZ), size(kY), size(kX)}};
}

PointKeys point_keys(const Evolution& evolution, int array, const std::array<int64_t, 4>& strides) {
  const Tensor& given = evolution.tensors[array];
  const auto grid = domain(*evolution.program, evolution.sizes);
  PointKeys points{given.const_data_ptr<int64_t>(), given.stride(0), given.stride(1),
                   given.size(1)};
  for (const int axis : kOutermostFirst) {
    if (!has(evolution.program->axes, axis)) continue;
    points.sizes[points.rows] = axis == kBatch ? evolution.sizes.batch : grid[axis];
    points.strides[points.rows++] = strides[axis];
  }
  return points;
}

Tensor write_keys(const PointKeys& points) {
  Tensor keys = at::detail::empty_cpu({points.count}, at::kLong);
  auto* data = keys.mutable_data_ptr<int64_t>();
  for (int64_t point = 0; point < points.count; ++point) {
    data[point] = points[point];
    TORCH_CHECK_INDEX(data[point] >= 0, "cudacourse::evolve: point ", point,
                      " lies outside the grid, of ",
                      at::IntArrayRef(points.sizes.data(), points.rows));
  }
  return keys;
}

SortedPoints::SortedPoints(const Tensor& unsorted) {
  std::tie(keys, order) = at::sort(unsorted, /*stable=*/std::optional(true));
}

}  // namespace cudacourse::ops
