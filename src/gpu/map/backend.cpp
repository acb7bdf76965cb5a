#include "gpu/map/backend.hpp"

#include <array>
#include <atomic>

#include "axfold/rows.hpp"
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
              shape.nodes, ", ", shape.local_nodes, ", ", shape.is_clustered, '}');
}

class MapBackend final : public Backend {
 public:
  // `rows` is null for a plain map. The launches are for vectors, and for single elements.
  MapBackend(const MapProblem& problem, const RowProblem* rows,
             const std::array<MapLaunch, 2>& launches)
      : problem_(problem), rows_(rows), launches_(launches) {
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
    launch(kernel_for(alignment),
           {static_cast<int>(chosen.blocks), chosen.warps * chosen.shape.warp_size,
            chosen.shared_bytes, true, chosen.cluster},
           Arguments(problem_, geometry, call).bytes(), call.stream);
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
    return text(rows_ == nullptr ? "map" : name_of(rows_->operation), ", ", shape.vectors,
                " vectors of ", shape.vector, " by ", shape.team, " lanes");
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
    std::vector<DType> types;
    for (const Operand& input : problem_.inputs) {
      loaders.push_back(array(input.is_index ? "IndexLoader" : "ArrayLoader", input));
      types.push_back(input.dtype);
    }
    const auto function = [&](std::string_view name, std::string_view more,
                              const Program& program) {
      return text("  const auto ", name, " = [&]([[maybe_unused]] const Loader::Element& x", more,
                  ") -> ", computed_name_of(program.results[0].dtype), " {\n",
                  body_source(program, types, "arguments.scalars"), "  };\n");
    };
    const bool is_large =
        needs_wide_index(std::max({problem_.rows, problem_.length, chosen.blocks * chosen.warps}));
    const std::string_view index = is_large ? "int64" : "int32";
    std::string body;
    if (rows_ == nullptr) {
      body = text(function("values", "", problem_.values), "  map<kShape, ", index,
                  ">(arguments.geometry, arguments.loader, arguments.writer, values);\n");
    } else {
      const std::string_view type = source_name_of(rows_->accumulator());
      body = text(function("elements", "", rows_->elements),
                  function("values", text(", ", type, " left"), problem_.values),
                  "  normalize_rows<RowOperation::", name_of(rows_->operation), ", kShape, ", index,
                  ", ", type,
                  ">(arguments.geometry, arguments.loader, arguments.writer, elements, values);\n");
    }
    // The bounds cap a thread's registers, of which a multiprocessor has 65536.
    const int threads = 65536 / chosen.registers / 64 * 64;
    return text("#include \"axfold/detail/gpu/map/", rows_ == nullptr ? "map" : "rows",
                ".hpp\"\n"
                "namespace axfold::detail::gpu {\n"
                "using Loader = ",
                nest(loaders, "ZipLoader<", '>'),
                ";\n"
                "struct Arguments {\n"
                "  MapGeometry geometry; Loader loader; ",
                array("ArrayWriter", problem_.out), " writer;\n",
                scalars_source("scalars", problem_.values),
                "};\n"
                "AXFOLD_DEVICE void run(const Arguments& arguments) {\n"
                "  wait_for_earlier_kernels();\n"
                "  constexpr MapShape kShape",
                shape_source(chosen.shape), ";\n", body, "}\n}\n", entry_source(threads, 1));
  }

  const MapProblem& problem_;
  const RowProblem* rows_;
  std::array<MapLaunch, 2> launches_;
  std::vector<std::array<int, 2>> needs_;  // the alignment that each of those takes of each operand
  mutable std::array<std::atomic<const Kernel*>, 3> kernels_{};
};

}  // namespace

std::unique_ptr<Backend> make_backend(const MapProblem& problem) {
  const auto launch = [&, tuning = with_overrides({}).map](bool is_elementwise) {
    return choose_launch(problem, is_elementwise, card(problem.device), tuning);
  };
  return std::make_unique<MapBackend>(problem, nullptr, std::array{launch(false), launch(true)});
}

std::unique_ptr<Backend> make_backend(const RowProblem& problem) {
  const auto launch = [&, tuning = with_overrides({}).map](bool is_elementwise) {
    return choose_launch(problem, is_elementwise, card(problem.map.device), tuning);
  };
  const std::optional<MapLaunch> for_vectors = launch(false);
  const std::optional<MapLaunch> for_elements = launch(true);
  if (!for_vectors || !for_elements) return nullptr;
  return std::make_unique<MapBackend>(problem.map, &problem,
                                      std::array{*for_vectors, *for_elements});
}

}  // namespace axfold::detail::gpu
