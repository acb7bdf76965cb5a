#include "gpu/kernel_source.hpp"

#include <bit>
#include <string_view>
#include <vector>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "expr/codegen.hpp"
#include "gpu/driver/embedded_headers.hpp"
#include "gpu/problem_traits.hpp"
#include "plan/reducer_type.hpp"

namespace axfold::detail::gpu {
namespace {

std::string_view name_of(KernelKind kind) {
  constexpr std::array kNames{"empty", "rows", "columns", "slab", "transposed", "segments"};
  return kNames[static_cast<std::size_t>(kind)];
}

std::string_view name_of(Access access) {
  constexpr std::array kNames{"adjacent", "repeated", "two_runs", "strided"};
  return kNames[static_cast<std::size_t>(access)];
}

std::string_view name_of(Interleaving interleaving) {
  constexpr std::array kNames{"rows", "columns", "pixels", "runs"};
  return kNames[static_cast<std::size_t>(interleaving)];
}

std::string_view index_source(std::int64_t count) {
  return needs_wide_index(count) ? "int64" : "int32";
}

std::string loader_source(const KernelPlan& plan, const Variant& variant) {
  const Problem& problem = plan.problem;
  std::vector<std::string> loaders;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const auto& [operand, placement, is_flattened] = plan.inputs[i];
    std::string loader = text(
        operand.is_index ? "IndexLoader<" : "ArrayLoader<", source_name_of(element_type(operand)),
        ", Placement{", placement.kept_rank, ", ", placement.reduced_rank,
        ", Access::", name_of(placement.access), ", ", variant.input_alignments[i], "}>");
    if (operand.is_windowed) {
      const int64 positions = positions_in(operand.reduced);
      loader = text("WindowLoader<", loader, ", ", index_source(positions), '>');
    }
    loaders.push_back(is_flattened ? text("AsDense<", loader, ", ",
                                          index_source(problem.outputs * problem.length), '>')
                                   : loader);
  }
  return nest(loaders, "ZipLoader<", '>');
}

// The states as buffers hold them.
std::string stored_source(const Problem& problem) {
  std::vector<std::string> states;
  for (const Fold& fold : problem.folds) {
    states.push_back(problem.join ? text(source_name_of(fold.accumulator))
                                  : reducer_source(fold, problem.wrapping, "int64") + "::State");
  }
  return nest(states, "Pair<", '>');
}

std::string storer_source(const Problem& problem, const Variant& variant) {
  if (problem.gives_states) return text("StateBufferStorer<Stored, ", variant.outputs[0].rank, '>');
  std::vector<std::string> storers;
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    storers.push_back(text("ArrayStorer<", source_name_of(problem.folds[i].result), ", ",
                           variant.outputs[i].rank, ", ", variant.outputs[i].alignment, '>'));
  }
  return nest(storers, "PairStorer<", '>');
}

// Fields of `Arguments`, after those that every kernel has.
std::string scalars_source(const Problem& problem) {
  const auto field = [](std::string_view name, const std::optional<Program>& program) {
    return program && program->scalars > 0 ? text("  uint64 ", name, '[', program->scalars, "];\n")
                                           : "";
  };
  return field("scalars", problem.values) + field("join_scalars", problem.join);
}

// Statements that define `Row`, the type of the expression's results, and the function `values`.
std::string values_source(const Problem& problem) {
  std::vector<std::string> types;
  for (const Value& result : problem.values->results)
    types.emplace_back(computed_name_of(result.dtype));
  std::vector<DType> inputs;
  for (const Operand& operand : problem.inputs) inputs.push_back(operand.dtype);
  return text("  using Row = ", nest(types, "Pair<", '>'), ";\n",
              "  const auto values = [&](const Loader::Element& x) -> Row {\n",
              body_source(*problem.values, inputs, "arguments.scalars"), "  };\n");
}

// Statements that define `parameters<number>`.
std::string parameters_source(const Problem& problem, std::size_t number, const Variant& variant) {
  std::string source =
      text("  Parameters parameters", number, " = arguments.parameters[", number, "];\n");
  if (const auto initial = variant.outputs[number].device_initial) {
    source += text("  parameters", number, ".set_initial(convert<",
                   computed_name_of(problem.folds[number].accumulator), ">(load<",
                   source_name_of(*initial), ", 1>(arguments.initials[", number, "])));\n");
  }
  return source;
}

// The fold's Value, from the loader's element `x`.
std::string value_source(const Problem& problem, const Fold& fold) {
  const std::size_t inputs = problem.inputs.size();
  std::vector<std::string> fields{text("convert<", source_name_of(fold.accumulator), ">(",
                                       problem.values ? "values(x)" : field_of("x", 0, inputs),
                                       ')')};
  for (std::size_t i = problem.value_inputs(); i < inputs; ++i) {
    fields.push_back(text("convert<", source_name_of(problem.option_type(fold, i)), ">(",
                          field_of("x", i, inputs), ')'));
  }
  if (problem.wrapping != Wrapping::plain && !problem.has_mask) fields.emplace_back("1");
  return nest(fields, "{", '}');
}

// Statements that define `name` as one reducer for these folds.
std::string folds_source(const Problem& problem, std::string_view name,
                         Fold (*form_of)(const Fold&)) {
  std::string source;
  std::vector<std::string> reducers;
  for (std::size_t number = 0; number < problem.folds.size(); ++number) {
    const Fold fold = form_of(problem.folds[number]);
    const std::string& own = reducers.emplace_back(text(name, number));
    source += text("  using Of_", own, " = ", reducer_source(fold, problem.wrapping, "Index"),
                   ";\n", "  const auto value_", own, " = [=](const Loader::Element& x) -> Of_",
                   own, "::Value { return ", value_source(problem, fold), "; };\n",
                   "  const Mapped<Of_", own, ", decltype(value_", own, ")> ", own,
                   "{make_reducer<Of_", own, ">(parameters", number, "), value_", own, "};\n");
  }
  return text(source, "  const auto& ", name, " = ", nest(reducers, "both(", ')'), ";\n");
}

// Statements that define `reducer`, for built-in statistics.
std::string statistics_source(const KernelPlan& plan, const KernelBody& body) {
  const Problem& problem = plan.problem;
  const auto range_safe = [](const Fold& fold) { return with_range_safety(fold); };
  if (body.is_range_safe) return folds_source(problem, "reducer", range_safe);
  if (!may_refold(problem)) return folds_source(problem, "reducer", first_pass_of);

  // A thread's stack takes local memory, and each size of it is another kernel.
  const KernelShape& shape = plan.launch.shape;
  const int64 longest = problem.segments
                            ? power_of_two_ceil(ceil_div<int64>(problem.length, shape.team))
                            : plan.launch.tiling.refold_span;
  const int depth =
      round_up(static_cast<int>(std::bit_width(static_cast<uint64>(longest / 2 | 1))), 10);
  const bool is_slab = shape.kind == KernelKind::slab;
  return text(folds_source(problem, "plain", first_pass_of),
              folds_source(problem, "safe", range_safe), "  const auto reducer = refoldable<",
              depth, is_slab ? ", DenseSequences<Loader>" : ", const Loader&", ">(plain, ",
              problem.gives_states ? "unfinished(safe)" : "safe",
              is_slab ? ", {arguments.loader, arguments.tiling});\n" : ", arguments.loader);\n");
}

// The same for a traced join.
std::string join_source(const Problem& problem) {
  std::vector<std::string> states;
  std::vector<std::string> initials;
  for (std::size_t number = 0; number < problem.folds.size(); ++number) {
    states.emplace_back(source_name_of(state_type(problem, number)));
    initials.push_back(text("parameters", number, ".initial_as<",
                            computed_name_of(problem.folds[number].accumulator), ">()"));
  }
  return text("  const auto join = [&](const Row& left, const Row& right) -> Row {\n",
              body_source(*problem.join, {}, "arguments.join_scalars"), "  };\n",
              "  const Traced<Row, ", nest(states, "Pair<", '>'),
              ", decltype(values), decltype(join)> reducer{values, join, ",
              nest(initials, "{", '}'), ", parameters0.has_initial};\n");
}

}  // namespace

std::string shape_source(const KernelShape& shape) {
  return text("{KernelKind::", name_of(shape.kind), ", ", shape.warp_size, ", ", shape.vector, ", ",
              shape.loads, ", ", shape.team, ", ", shape.depth, ", ", shape.length, ", ",
              std::boolalpha, shape.is_persistent, ", Interleaving::", name_of(shape.interleaving),
              ", ", shape.batch, ", ", shape.alignment, ", ", shape.channels, ", ",
              shape.has_outer_stripes, '}');
}

std::string kernel_source(const KernelPlan& plan, const Variant& variant, const KernelBody& body) {
  const Problem& problem = plan.problem;
  std::string reducer = problem.values ? values_source(problem) : "";
  for (std::size_t i = 0; i < problem.folds.size(); ++i)
    reducer += parameters_source(problem, i, variant);
  reducer += problem.join ? join_source(problem) : statistics_source(plan, body);
  std::string includes = "#include \"axfold/detail/gpu/reduce.hpp\"\n";
  for (const std::string_view header : embedded_headers().names) {
    if (header.starts_with("axfold/detail/reducers/"))
      includes += text("#include \"", header, "\"\n");
  }
  return text(includes, problem.values ? "#include \"axfold/detail/gpu/traced.hpp\"\n" : "",
              body.header.empty() ? "" : text("#include \"", body.header, "\"\n"),
              "namespace axfold::detail::gpu {\n",
              body.uses_state_buffers ? text("using Stored = ", stored_source(problem), ";\n") : "",
              "using Index = ", body.has_wide_index ? "int64" : index_source(problem.length), ";\n",
              "using Loader = ", loader_source(plan, variant), ";\n",
              "using Storer = ", storer_source(problem, variant), ";\n",
              "struct Arguments {\n"
              "  Tiling tiling; Scratch scratch; Loader loader; Storer storer;\n"
              "  Parameters parameters[",
              problem.folds.size(), "]; const void* initials[", problem.folds.size(), "];\n",
              scalars_source(problem), body.job.empty() ? "" : text("  ", body.job, " job;\n"),
              "};\n"
              "AXFOLD_DEVICE void run(const Arguments& arguments) {\n"
              "  ",
              body.opening, ";\n", reducer, "  [[maybe_unused]] constexpr KernelShape kShape",
              shape_source(plan.launch.shape), ";\n", "  ", body.call,
              ";\n"
              "}\n"
              "}\n"
              "extern \"C\" __global__ void __launch_bounds__(",
              kMaxBlockThreads, ", ", plan.launch.resident_blocks,
              ")\n"
              "axfold_kernel(AXFOLD_GRID_CONSTANT axfold::detail::gpu::Arguments arguments) {\n"
              "  axfold::detail::gpu::run(arguments);\n"
              "}\n");
}

KernelBody usual_body(const Problem& problem) {
  if (problem.gives_states) {
    return {.header = "axfold/detail/gpu/chunks/state_buffer.hpp",
            .job = "",
            .call =
                "reduce<kShape, Index>(arguments.tiling, arguments.scratch, arguments.loader, "
                "unfinished(reducer), arguments.storer)",
            .opening = "wait_for_earlier_kernels(); admit_next_kernel()",
            .uses_state_buffers = true};
  }
  return {.header = "",
          .job = "",
          .call =
              "reduce<kShape, Index>(arguments.tiling, arguments.scratch, arguments.loader, "
              "reducer, arguments.storer)"};
}

std::string kernel_label(const KernelPlan& plan, const Variant& variant) {
  const KernelShape& shape = plan.launch.shape;
  if (shape.kind == KernelKind::empty) return std::string(name_of(shape.kind));
  if (shape.kind == KernelKind::segments) {
    return text("segments, ", shape.team, " lanes for each of ", shape.warp_size / shape.team,
                " sequences");
  }
  const std::size_t leader = plan.problem.leader;
  const auto bytes = (shape.kind == KernelKind::transposed ? 1 : shape.vector) *
                     static_cast<int>(size_of(plan.problem.inputs[leader].dtype));
  std::string_view loads = "strided";
  if (plan.inputs[leader].placement.access == Access::adjacent) {
    loads = variant.input_alignments[leader] >= lesser(bytes, kLoadBytes) ? "aligned" : "unaligned";
  }
  std::string label = text(name_of(shape.kind), ", ", bytes, "-byte ", loads, " loads");
  if (shape.kind == KernelKind::rows)
    label += text(", ", shape.loads, " by ", shape.team, " lanes");
  if (shape.kind == KernelKind::slab) {
    label += text(" of ", name_of(shape.interleaving),
                  plan.launch.tiling.slab.windows.value() > 1 ? " in windows" : "");
  }
  if (shape.has_outer_stripes) label += ", with two kinds of gap";
  if (shape.is_persistent) label += ", persistent";
  if (shape.length != 0) label += text(", compiled for length ", shape.length);
  return label;
}

}  // namespace axfold::detail::gpu
