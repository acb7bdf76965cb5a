#include "gpu/map/backend.hpp"

#include <array>
#include <atomic>

#include "axfold/rows.hpp"
#include "expr/builder.hpp"
#include "expr/codegen.hpp"
#include "gpu/kernel_source.hpp"
#include "gpu/map/choose.hpp"
#include "gpu/tuning.hpp"

namespace axfold::detail::gpu {
namespace {

// What all of a call's addresses allow. Each has a kernel of its own.
enum class Alignment : std::uint8_t { vectors, elements, bytes };

Placement placement_of(const Operand& operand, const MapShape& shape, Alignment alignment) {
  const auto element = static_cast<int>(operand.is_index ? 1 : size_of(operand.dtype));
  const Walk& walk = shape.is_across ? operand.kept : operand.reduced;  // of a vector
  const Walk& other = shape.is_across ? operand.reduced : operand.kept;
  const auto strides_allow = [&](int axes, int wanted) {
    return alignment_of(other, other.rank(), alignment_of(walk, axes, wanted));
  };
  const int vector = shape.vector;
  const int rank = walk.rank();
  const auto [run, stride] = walk.inner();
  const auto part = static_cast<int>(size_of(real_part_of(operand.dtype)));
  Placement placement{operand.kept.rank(), operand.reduced.rank(), Access::strided,
                      alignment == Alignment::bytes ? 1 : strides_allow(rank, part)};
  if (rank > 1 && run % vector != 0) return placement;
  if (stride == 0) placement.access = Access::repeated;
  const int wanted = std::min(vector * element, kLoadBytes);
  if (stride == element) placement.access = Access::adjacent;
  if (stride == element && vector > 1 && strides_allow(rank - 1, wanted) == wanted)
    placement.alignment = wanted;
  return placement;
}

std::string shape_source(const MapShape& shape) {
  return text('{', shape.warp_size, ", ", shape.team, ", ", shape.vector, ", ", shape.vectors, ", ",
              std::boolalpha, shape.is_across, ", ", shape.has_tail, ", ", shape.realigns, ", ",
              shape.nodes, ", ", shape.local_nodes, ", ", shape.is_clustered, ", ", shape.spilled,
              ", ", shape.band_levels, ", ", shape.slot_numbers, ", ", shape.is_full, '}');
}

// A lambda of the inputs' elements, and of `more` parameters.
std::string function_source(const MapProblem& problem, const Program& program,
                            std::string_view more = "",
                            std::string_view scalars = "arguments.scalars") {
  std::vector<DType> types;
  for (const Operand& input : problem.inputs) types.push_back(input.dtype);
  return text("[&]([[maybe_unused]] const auto& x", more, ") -> ",
              computed_name_of(program.results[0].dtype), " {\n",
              body_source(program, types, scalars), "  }");
}

// The part of a kernel's source that differs between kinds of map.
struct MapSource {
  std::string_view name;
  std::string_view header;
  std::string body;                // may use `arguments`, `kShape` and `Index`
  std::string packed_body{};       // the same, for a launch whose rows are packed
  std::vector<Operand> further{};  // results in new arrays, as `arguments.further0` and so on
};

class MapBackend final : public Backend {
 public:
  // The launches are for vectors, and for single elements.
  MapBackend(const MapProblem& problem, MapSource source, const std::array<MapLaunch, 2>& launches)
      : problem_(problem), source_(std::move(source)), launches_(launches) {
    for (const MapLaunch& each : launches)
      require_a_grid(problem.device, each.blocks, problem.rows, " rows of ", problem.length);
    const auto note = [&](const Operand& operand) {
      needs_.push_back({placement_of(operand, launches[0].shape, Alignment::vectors).alignment,
                        placement_of(operand, launches[1].shape, Alignment::elements).alignment});
    };
    std::ranges::for_each(problem.inputs, note);
    note(problem.out);
    kernel_for(Alignment::vectors);
  }

  void run(const Call& call) const override {
    const DeviceScope scope(problem_.device);
    Alignment alignment = Alignment::vectors;
    const auto look_at = [&](const std::byte* address, std::size_t operand, std::string_view role) {
      check_accessible({problem_.device, call.stream}, address, role);
      const auto [for_vectors, for_elements] = needs_[operand];
      const int found = alignment_of(address, kLoadBytes);
      if (found < for_vectors)
        alignment =
            std::max(alignment, found < for_elements ? Alignment::bytes : Alignment::elements);
    };
    for (std::size_t i = 0; i < problem_.inputs.size(); ++i) {
      if (!problem_.inputs[i].is_index) look_at(call.inputs[i], i, "an input");
    }
    look_at(call.outputs[0].data, problem_.inputs.size(), "out");

    const MapLaunch& chosen = launch_for(alignment);
    MapGeometry geometry = chosen.geometry;
    geometry.ahead.data = reinterpret_cast<const char*>(call.inputs[problem_.leader]);
    Arguments arguments(problem_, geometry, call);
    for (std::size_t i = 0; i < source_.further.size(); ++i)
      arguments.append_array(call.outputs[i + 1].data, source_.further[i]);
    launch(kernel_for(alignment),
           {static_cast<int>(chosen.blocks), chosen.warps * chosen.shape.warp_size,
            chosen.shared_bytes, true, chosen.cluster},
           arguments.bytes(), call.stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  [[nodiscard]] std::string describe() const override {
    const MapLaunch& chosen = launches_[0];
    return text("kernel: ", label_of(chosen.shape), "\nlaunch: ", chosen.blocks, " blocks of ",
                chosen.warps, " warps on ", card(problem_.device).name, ", in clusters of ",
                chosen.cluster, "\nshape: ", shape_source(chosen.shape), '\n');
  }

 private:
  [[nodiscard]] const MapLaunch& launch_for(Alignment alignment) const {
    return launches_[alignment == Alignment::vectors ? 0 : 1];
  }

  [[nodiscard]] std::string label_of(const MapShape& shape) const {
    return text(source_.name, ", ", shape.vectors, " vectors of ", shape.vector, " by ", shape.team,
                " lanes");
  }

  const Kernel& kernel_for(Alignment alignment) const {
    std::atomic<const Kernel*>& known = kernels_[static_cast<std::size_t>(alignment)];
    if (known == nullptr)
      known = &load_kernel(problem_.device, source_for(alignment),
                           label_of(launch_for(alignment).shape));
    return *known;
  }

  [[nodiscard]] std::string source_for(Alignment alignment) const {
    const MapLaunch& chosen = launch_for(alignment);
    const auto array = [&](std::string_view kind, const Operand& operand) {
      return array_source(kind, operand, placement_of(operand, chosen.shape, alignment));
    };
    std::vector<std::string> loaders;
    for (const Operand& input : problem_.inputs)
      loaders.push_back(array(input.is_index ? "IndexLoader" : "ArrayLoader", input));
    std::string further;
    for (std::size_t i = 0; i < source_.further.size(); ++i)
      further += text("  ", array("ArrayWriter", source_.further[i]), " further", i, ";\n");
    const bool is_large =
        needs_wide_index(std::max({problem_.rows, problem_.length, chosen.blocks * chosen.warps}));
    // The bounds cap a thread's registers, of which a multiprocessor has 65536.
    const int threads = 65536 / chosen.registers / 64 * 64;
    return text(
        "#include \"axfold/detail/gpu/map/", chosen.is_packed ? "packed_rows" : source_.header,
        ".hpp\"\n"
        "namespace axfold::detail::gpu {\n"
        "using Index = ",
        is_large ? "int64" : "int32", ";\nusing Loader = ", nest(loaders, "ZipLoader<", '>'),
        ";\n"
        "struct Arguments {\n"
        "  MapGeometry geometry; Loader loader; ",
        array("ArrayWriter", problem_.out), " writer;\n",
        scalars_source("scalars", problem_.values), further,
        "};\n"
        "AXFOLD_DEVICE void run(const Arguments& arguments) {\n"
        "  wait_for_earlier_kernels();\n"
        "  constexpr MapShape kShape",
        shape_source(chosen.shape), ";\n", chosen.is_packed ? source_.packed_body : source_.body,
        "}\n}\n", entry_source(threads, 1));
  }

  const MapProblem& problem_;
  MapSource source_;
  std::array<MapLaunch, 2> launches_;
  std::vector<std::array<int, 2>> needs_;  // the alignment that each of those takes of each operand
  mutable std::array<std::atomic<const Kernel*>, 3> kernels_{};
};

template <class AnyProblem>
std::unique_ptr<Backend> backend_if_launchable(const AnyProblem& problem, const MapProblem& map,
                                               MapSource source) {
  const MapTuning tuning = with_overrides({}).map;
  const std::optional<MapLaunch> for_vectors =
      choose_launch(problem, false, card(map.device), tuning);
  const std::optional<MapLaunch> for_elements =
      choose_launch(problem, true, card(map.device), tuning);
  if (!for_vectors || !for_elements) return nullptr;
  return std::make_unique<MapBackend>(map, std::move(source),
                                      std::array{*for_vectors, *for_elements});
}

}  // namespace

std::unique_ptr<Backend> make_backend(const MapProblem& problem) {
  const std::string body =
      text("  map<kShape, Index>(arguments.geometry, arguments.loader, arguments.writer, ",
           function_source(problem, problem.values), ");\n");
  return backend_if_launchable(problem, problem, {"map", "map", body});
}

std::unique_ptr<Backend> make_backend(const RowProblem& problem) {
  const MapProblem& map = problem.map;
  const std::string_view name = name_of(problem.operation);
  const std::string_view type = source_name_of(problem.accumulator());
  const std::string operation = text("RowOperation::", name);
  const std::string arguments = text("(arguments.geometry, arguments.loader, arguments.writer, ",
                                     function_source(map, map.values, text(", ", type, " left")));
  return backend_if_launchable(
      problem, map,
      {name, "rows",
       text("  normalize_rows<", operation, ", RegisterRow<kShape, Index, ", type, ">>", arguments,
            ", ", function_source(map, problem.elements), ");\n"),
       text("  normalize_rows<", operation, ", PackedRows<", operation, ", kShape, Index, ",
            source_name_of(map.inputs[0].dtype), ">>", arguments, ");\n")});
}

std::unique_ptr<Backend> make_backend(const StepsProblem& problem) {
  const MapProblem& map = problem.map;
  const std::string_view type = source_name_of(problem.numbers.dtype);
  MapSource source{"steps", "steps", {}};
  std::string body = text("  HeldInputs<kShape, Index, ", type, ", Loader, ", problem.column_sums(),
                          "> row(arguments.geometry);\n"
                          "  AXFOLD_KEEP_LOOP\n"
                          "  for (int i = 0; i < 1 << kShape.band_levels; ++i) {\n"
                          "  row.read(arguments.loader, i);\n"
                          "  auto scalars = vector_of<",
                          map.values.scalars, ">([&](int j) { return arguments.scalars[j]; });\n");
  // 16-bit rows gain up to a tenth from this. Wider ones, and those with few sums to keep, leave
  // memory busy as it is, and would lose as much.
  if (problem.column_sums() * map.length > 1024 && size_of(map.out.dtype) == 2)
    body += "  row.expect_next_row(arguments.loader);\n";
  const auto function = [&](const Program& values, std::size_t result) {
    return function_source(map, part_of(values, {values.results[result]}), "", "scalars");
  };
  const auto new_writer = [&](const Operand& result) {
    source.further.push_back(result);
    return text("arguments.further", source.further.size() - 1);
  };
  for (const auto& [fold, values, numbers] : problem.steps) {
    std::string functions = function(values, 0);
    for (std::size_t i = 1; i < numbers.size(); ++i) functions += ", " + function(values, i);
    body += text("  {\n  const Vector<", type, ", ", numbers.size(), "> found{row.",
                 fold == Stat::sum ? "sums" : (fold ? name_of(*fold) : "value"), '(', functions,
                 ")};\n");
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      body += text("  scalars[", numbers[i].scalar, "] = slot_of(found[", i, "]);\n");
      if (numbers[i].is_written)
        body += text("  row.write_once(", new_writer(problem.numbers), ", found[", i, "]);\n");
    }
    body += "  }\n";
  }
  body += text("  row.write(arguments.loader, arguments.writer, ", function(map.values, 0), ");\n");
  for (std::size_t i = 1; i < map.values.results.size(); ++i) {
    body += text("  row.add_to_band(", i - 1, ", ", new_writer(problem.band_sums), ", ",
                 function(map.values, i), ");\n");
  }
  source.body = body + "  }\n";
  return backend_if_launchable(problem, map, std::move(source));
}

}  // namespace axfold::detail::gpu
