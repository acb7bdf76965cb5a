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

// Unaligned words that lie far apart from lane to lane are slow to load. So long vectors become
// twice as many short ones, which make the same nodes.
KernelShape shape_of(const KernelPlan& plan, const Variant& variant) {
  KernelShape shape = plan.launch.shape;
  const std::size_t leader = plan.problem.leader;
  const auto bytes = shape.vector * static_cast<int>(size_of(plan.problem.inputs[leader].dtype));
  if (shape.kind == KernelKind::rows && bytes == 2 * kLoadBytes &&
      plan.inputs[leader].placement.access == Access::adjacent &&
      variant.input_alignments[leader] < kLoadBytes && traits_of(plan.problem).has_small_states()) {
    shape.vector /= 2;
    shape.loads *= 2;
  }
  return shape;
}

std::string loader_source(const KernelPlan& plan, const Variant& variant) {
  const Problem& problem = plan.problem;
  std::vector<std::string> loaders;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const auto& [operand, placement, is_flattened] = plan.inputs[i];
    Placement aligned = placement;
    aligned.alignment = variant.input_alignments[i];
    std::string loader =
        array_source(operand.is_index ? "IndexLoader" : "ArrayLoader", operand, aligned);
    if (operand.is_windowed) {
      const int64 positions = positions_in(operand.reduced);
      loader = text("WindowLoader<", loader, ", ", index_source(positions), '>');
    }
    loaders.push_back(is_flattened ? text("AsDense<", loader, ", ",
                                          index_source(problem.outputs * problem.length), '>')
                                   : loader);
  }
  const std::string zipped = nest(loaders, "ZipLoader<", '>');
  return problem.segments && problem.segments->are_listed ? text("ListedLoader<", zipped, '>')
                                                          : zipped;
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
  const auto computed = [&](std::size_t result) {
    return field_of("values(x)", result, problem.values->results.size());
  };
  std::vector<std::string> fields{text("convert<", source_name_of(fold.accumulator), ">(",
                                       problem.values ? computed(0) : field_of("x", 0, inputs),
                                       ')')};
  for (std::size_t i = 0; i < problem.options(); ++i) {
    fields.push_back(text("convert<", source_name_of(problem.option_type(fold, i)), ">(",
                          problem.computes_options()
                              ? computed(1 + i)
                              : field_of("x", problem.value_inputs() + i, inputs),
                          ')'));
  }
  if (problem.wrapping != Wrapping::plain && !problem.has_mask) fields.emplace_back("1");
  return nest(fields, "{", '}');
}

// The reducer of shortcuts.hpp that serves the fold, if one does.
std::string_view shortcut_for(const Problem& problem, const Fold& fold) {
  if (problem.wrapping != Wrapping::plain) return "";
  const Stat stat = kReducerRules[fold.reducer].stat;
  if (stat == Stat::logsumexp && fold.accumulator == DType::float32 && !problem.gives_states)
    return "LogsumexpByExtremes";
  const DType input = problem.inputs[0].dtype;
  if (problem.values || !is_integral(input) || input == DType::boolean || size_of(input) > 2)
    return "";
  if (stat == Stat::argmin || stat == Stat::argmax) return "IntegerPositions";
  if (fold.accumulator != DType::float64) return "";
  if (stat == Stat::var || stat == Stat::std) return "IntegerMoments";
  return stat == Stat::mean ? "IntegerSums" : "";
}

// Statements that define `name` as one reducer for these folds.
std::string folds_source(const Problem& problem, std::string_view name,
                         Fold (*form_of)(const Fold&)) {
  std::string source;
  std::vector<std::string> reducers;
  for (std::size_t number = 0; number < problem.folds.size(); ++number) {
    const Fold fold = form_of(problem.folds[number]);
    const std::string& own = reducers.emplace_back(text(name, number));
    std::string type = text("Mapped<Of_", own, ", decltype(value_", own, ")>");
    if (const std::string_view shortcut = shortcut_for(problem, fold);
        form_of == first_pass_of && !shortcut.empty())
      type = text(shortcut, '<', type, '>');
    source +=
        text("  using Of_", own, " = ", reducer_source(fold, problem.wrapping, "Index"), ";\n",
             "  const auto value_", own, " = [=](const Loader::Element& x) -> Of_", own,
             "::Value { return ", value_source(problem, fold), "; };\n", "  const ", type, ' ', own,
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

std::string array_source(std::string_view kind, const Operand& operand,
                         const Placement& placement) {
  return text(kind, '<', source_name_of(element_type(operand)), ", Placement{", placement.kept_rank,
              ", ", placement.reduced_rank, ", Access::", name_of(placement.access), ", ",
              placement.alignment, "}>");
}

std::string scalars_source(std::string_view name, const Program& program) {
  return program.scalars > 0 ? text("  uint64 ", name, '[', program.scalars, "];\n") : "";
}

std::string entry_source(int threads, int resident_blocks) {
  return text("extern \"C\" __global__ void __launch_bounds__(", threads, ", ", resident_blocks,
              ")\n"
              "axfold_kernel(AXFOLD_GRID_CONSTANT axfold::detail::gpu::Arguments arguments) {\n"
              "  axfold::detail::gpu::run(arguments);\n"
              "}\n");
}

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
  std::string includes =
      "#include \"axfold/detail/gpu/reduce.hpp\"\n"
      "#include \"axfold/detail/gpu/shortcuts.hpp\"\n";
  for (const std::string_view header : embedded_headers().names) {
    if (header.starts_with("axfold/detail/reducers/"))
      includes += text("#include \"", header, "\"\n");
  }
  const std::string shape = plan.own_shape.empty()
                                ? "KernelShape" + shape_source(shape_of(plan, variant))
                                : plan.own_shape;
  return text(
      includes, problem.values ? "#include \"axfold/detail/gpu/traced.hpp\"\n" : "",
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
      problem.values ? scalars_source("scalars", *problem.values) : "",
      problem.join ? scalars_source("join_scalars", *problem.join) : "",
      body.job.empty() ? "" : text("  ", body.job, " job;\n"),
      "};\n"
      "AXFOLD_DEVICE void run(const Arguments& arguments) {\n"
      "  ",
      body.opening, ";\n", reducer, "  [[maybe_unused]] constexpr auto kShape = ", shape, ";\n",
      "  ", body.call,
      ";\n"
      "}\n"
      "}\n",
      entry_source(std::max(plan.launch.threads, kMaxBlockThreads), plan.launch.resident_blocks));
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
  const KernelShape shape = shape_of(plan, variant);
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
  if (shape.kind == KernelKind::transposed && shape.team > 1) label += ", by warps";
  if (shape.has_outer_stripes) label += ", with two kinds of gap";
  if (shape.is_persistent) label += ", persistent";
  if (shape.length != 0) label += text(", compiled for length ", shape.length);
  return label;
}

}  // namespace axfold::detail::gpu
