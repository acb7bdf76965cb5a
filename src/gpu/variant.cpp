#include "gpu/variant.hpp"

#include <string_view>
#include <vector>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "gpu/demand.hpp"
#include "plan/recipe.hpp"

namespace axfold::detail::gpu {
namespace {

std::string_view name_of(KernelKind kind) {
  constexpr std::array kNames{"empty", "rows", "columns", "slab"};
  return kNames[static_cast<std::size_t>(kind)];
}

std::string_view name_of(Access access) {
  constexpr std::array kNames{"adjacent", "repeated", "two_runs", "strided"};
  return kNames[static_cast<std::size_t>(access)];
}

// All or element by element: the steps between are rare, and each would be another kernel.
int usable_alignment(int found, int wanted, DType dtype) {
  if (found >= wanted) return wanted;
  const auto natural = static_cast<int>(size_of(dtype));
  const auto part = static_cast<int>(size_of(real_part_of(dtype)));
  return found >= natural ? natural : (found >= part ? part : 1);
}

// {a, b, c} gives open(open(a, b), c), with `open` and `close` around each pair.
std::string nest(const std::vector<std::string>& parts, std::string_view open, char close) {
  std::string nested = parts.front();
  for (std::size_t i = 1; i < parts.size(); ++i) nested = text(open, nested, ", ", parts[i], close);
  return nested;
}

std::string shape_source(const KernelShape& shape) {
  return text("{KernelKind::", name_of(shape.kind), ", ", shape.warp_size, ", ", shape.vector, ", ",
              shape.loads, ", ", shape.team, ", ", shape.depth, ", ", shape.length, ", ",
              std::boolalpha, shape.single_column, ", ", shape.whole_vectors, '}');
}

std::string loader_source(const Blueprint& blueprint, const Variant& variant) {
  std::vector<std::string> loaders;
  for (std::size_t i = 0; i < blueprint.problem.inputs.size(); ++i) {
    const Placement& placement = blueprint.placements[i];
    loaders.push_back(text("ArrayLoader<", source_name_of(blueprint.problem.inputs[i].dtype),
                           ", Placement{", placement.kept_rank, ", ", placement.reduced_rank,
                           ", Access::", name_of(placement.access), ", ",
                           variant.input_alignments[i], "}>"));
  }
  return nest(loaders, "ZipLoader<", '>');
}

std::string storer_source(const Problem& problem, const Variant& variant) {
  std::vector<std::string> storers;
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    storers.push_back(text("ArrayStorer<", source_name_of(problem.folds[i].result), ", ",
                           variant.outputs[i].rank, ", ", variant.outputs[i].alignment, '>'));
  }
  return nest(storers, "PairStorer<", '>');
}

// The fold's Value, from the loader's element `x`.
std::string value_source(const Problem& problem, const Fold& fold) {
  std::vector<std::string> fields;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    std::string input = "x";
    for (std::size_t later = i + 1; later < problem.inputs.size(); ++later) input += ".first";
    const DType type = i == 0 ? fold.accumulator : real_part_of(fold.accumulator);
    fields.push_back(text("convert<", source_name_of(type), ">(", input, i > 0 ? ".second)" : ")"));
  }
  if (problem.wrapping != Wrapping::plain && !problem.has_mask) fields.emplace_back("1");
  return nest(fields, "{", '}');
}

// Statements that define `reducer<number>`.
std::string fold_source(const Problem& problem, std::size_t number, const Variant& variant) {
  const Fold& fold = problem.folds[number];
  std::string source =
      text("  using Fold", number, " = ", reducer_source(fold, problem.wrapping, "Index"), ";\n",
           "  Parameters parameters", number, " = arguments.parameters[", number, "];\n");
  if (const auto initial = variant.outputs[number].device_initial) {
    source +=
        text("  parameters", number, ".set_initial(convert<", source_name_of(fold.accumulator),
             ">(load<", source_name_of(*initial), ", 1>(arguments.initials[", number, "])));\n");
  }
  return text(source, "  const auto value", number, " = [](const Loader::Element& x) -> Fold",
              number, "::Value { return ", value_source(problem, fold), "; };\n",
              "  const Mapped<Fold", number, ", decltype(value", number, ")> reducer", number,
              "{make_reducer<Fold", number, ">(parameters", number, "), value", number, "};\n");
}

}  // namespace

Variant variant_of(const Blueprint& blueprint, const Call& call) {
  const Problem& problem = blueprint.problem;
  Variant variant;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const DType dtype = problem.inputs[i].dtype;
    const Placement& placement = blueprint.placements[i];
    const int elements = placement.access == Access::adjacent ? blueprint.launch.shape.vector : 1;
    const int wanted = alignment_of(elements * static_cast<int64>(size_of(dtype)), kLoadBytes);
    variant.input_alignments[i] =
        usable_alignment(alignment_of(call.inputs[i], placement.alignment), wanted, dtype);
  }
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const DType dtype = problem.folds[i].result;
    const Walk& walk = call.outputs[i].walk;
    const auto wanted = static_cast<int>(size_of(dtype));
    const int found = alignment_of(walk, walk.rank(), alignment_of(call.outputs[i].data, wanted));
    variant.outputs[i] = {walk.rank(), usable_alignment(found, wanted, dtype), std::nullopt};
    if (const DeviceInitial initial = call.outputs[i].device_initial; initial.data != nullptr) {
      variant.outputs[i].device_initial = initial.dtype;
    }
  }
  return variant;
}

std::string kernel_source(const Blueprint& blueprint, const Variant& variant) {
  const Problem& problem = blueprint.problem;
  std::string folds;
  std::vector<std::string> reducers;
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    folds += fold_source(problem, i, variant);
    reducers.push_back(text("reducer", i));
  }
  return text(
      "#include \"axfold/gpu/reduce.hpp\"\n"
      "#include \"axfold/reducers/builtin.hpp\"\n"
      "namespace axfold::detail::gpu {\n"
      "using Index = ",
      needs_wide_index(problem) ? "int64" : "int32", ";\n",
      "using Loader = ", loader_source(blueprint, variant), ";\n",
      "using Storer = ", storer_source(problem, variant), ";\n",
      "struct Arguments {\n"
      "  Tiling tiling; Scratch scratch; Loader loader; Storer storer;\n"
      "  Parameters parameters[",
      problem.folds.size(), "]; const void* initials[", problem.folds.size(),
      "];\n"
      "};\n"
      "AXFOLD_DEVICE void run(const Arguments& arguments) {\n",
      folds, "  constexpr KernelShape kShape", shape_source(blueprint.launch.shape), ";\n",
      "  reduce<kShape, Index>(arguments.tiling, arguments.scratch, arguments.loader, ",
      nest(reducers, "both(", ')'),
      ", arguments.storer);\n"
      "}\n"
      "}\n"
      "extern \"C\" __global__ void __launch_bounds__(",
      kMostThreads, ", ", blueprint.launch.resident_blocks,
      ")\n"
      "axfold_kernel(const __grid_constant__ axfold::detail::gpu::Arguments arguments) {\n"
      "  axfold::detail::gpu::run(arguments);\n"
      "}\n");
}

std::string kernel_label(const Blueprint& blueprint, const Variant& variant) {
  const KernelShape& shape = blueprint.launch.shape;
  if (shape.kind == KernelKind::empty) return std::string(name_of(shape.kind));
  const auto bytes = shape.vector * static_cast<int>(size_of(blueprint.problem.inputs[0].dtype));
  std::string_view loads = "strided";
  if (blueprint.placements[0].access == Access::adjacent) {
    loads = variant.input_alignments[0] >= lesser(bytes, kLoadBytes) ? "aligned" : "unaligned";
  }
  std::string label = text(name_of(shape.kind), ", ", bytes, "-byte ", loads, " loads");
  if (shape.kind == KernelKind::rows)
    label += text(", ", shape.loads, " by ", shape.team, " lanes");
  if (shape.length != 0) label += text(", compiled for length ", shape.length);
  return label;
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the appended bytes are read
Arguments::Arguments(const Blueprint& blueprint, const Call& call, const Scratch& scratch) {
  append(blueprint.launch.tiling);
  append(scratch);
  for (std::size_t i = 0; i < blueprint.problem.inputs.size(); ++i) {
    append(call.inputs[i]);
    append_map(blueprint.problem.inputs[i].kept);
    append_map(blueprint.problem.inputs[i].reduced);
  }
  for (const Destination& output : call.outputs) {
    append(output.data);
    append_map(output.walk);
  }
  for (const Destination& output : call.outputs) append(output.parameters);
  for (const Destination& output : call.outputs) append(output.device_initial.data);
}

void Arguments::append_map(const Walk& walk) {
  for (int axis = walk.rank() - 1; axis >= 0; --axis) {
    append(walk[axis].stride);
    if (axis > 0) append(Divisor(walk[axis].size));
  }
}

}  // namespace axfold::detail::gpu
