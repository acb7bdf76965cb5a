#include "gpu/demand.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/dtypes.hpp"
#include "plan/recipe.hpp"

namespace axfold::detail::gpu {
namespace {

// The size and alignment of nested Pairs, built up from their parts.
struct Footprint {
  int bytes = 0;
  int alignment = 1;

  void append(std::size_t part_bytes, std::size_t part_alignment) {
    alignment = std::max(alignment, static_cast<int>(part_alignment));
    bytes = round_up(bytes, static_cast<int>(part_alignment)) + static_cast<int>(part_bytes);
    bytes = round_up(bytes, alignment);
  }
};

int state_bytes(const Problem& problem) {
  Footprint footprint;
  for (const Fold& fold : problem.folds) {
    visit_recipe(fold, problem.wrapping, [&]<class Recipe>(Recipe) {
      using Narrow = typename Recipe::template Reducer<typename Recipe::Lane, int32>::State;
      using Wide = typename Recipe::template Reducer<typename Recipe::Lane, int64>::State;
      const bool wide = needs_wide_index(problem);
      footprint.append(wide ? sizeof(Wide) : sizeof(Narrow),
                       wide ? alignof(Wide) : alignof(Narrow));
    });
  }
  return footprint.bytes;
}

std::int64_t element_bytes(const Operand& operand) {
  return static_cast<std::int64_t>(size_of(operand.dtype));
}

// The run of a dense [unit][position][run] array, or 0 if the operand is not one.
std::int64_t dense_run(const Operand& operand, std::int64_t length) {
  const std::int64_t element = element_bytes(operand);
  const Walk& kept = operand.kept;
  const bool interleaved = length > 1 && kept.inner().size > 1 && kept.inner().stride == element;
  const std::int64_t run = interleaved ? kept.inner().size : 1;
  const bool positions_follow =
      length == 1 || (operand.reduced.rank() == 1 && operand.reduced[0].stride == run * element);
  const int unit_axes = kept.rank() - (interleaved ? 1 : 0);
  const bool units_follow =
      unit_axes == 0 ||
      (unit_axes == 1 && (kept[0].size == 1 || kept[0].stride == length * run * element));
  return positions_follow && units_follow ? run : 0;
}

Access access_of(Walk::Axis axis, std::int64_t element) {
  if (axis.stride == element) return Access::adjacent;
  return axis.stride == 0 ? Access::repeated : Access::strided;
}

}  // namespace

int alignment_of(const Walk& walk, int axes, int limit) {
  for (int axis = 0; axis < axes; ++axis) limit = alignment_of(walk[axis].stride, limit);
  return limit;
}

Demand demand_of(const Problem& problem) {
  const Operand& values = problem.inputs[0];
  const bool columns = problem.pattern == Pattern::columns;
  Demand demand{.outputs = problem.outputs,
                .length = problem.length,
                .prefers_columns = columns,
                .run = problem.outputs,
                .dense_run = dense_run(values, problem.length),
                .step_bytes = std::abs((columns ? values.kept : values.reduced).inner().stride),
                .element_bytes = 0,
                .input_bytes = static_cast<int>(element_bytes(values)),
                .state_bytes = state_bytes(problem)};
  Footprint element;
  for (const Operand& operand : problem.inputs) {
    element.append(size_of(operand.dtype), size_of(real_part_of(operand.dtype)));
    demand.run = std::min(demand.run, operand.kept.inner().size);
    demand.step_bytes = std::max(demand.step_bytes, element_bytes(operand));
    if (dense_run(operand, problem.length) != demand.dense_run) demand.dense_run = 0;
  }
  demand.element_bytes = element.bytes;
  return demand;
}

Placement placement_of(const Operand& operand, const Launch& launch) {
  const Walk& kept = operand.kept;
  const Walk& reduced = operand.reduced;
  const Tiling& tiling = launch.tiling;
  const std::int64_t element = element_bytes(operand);
  const int vector = launch.shape.vector;
  const int element_alignment = alignment_of(
      kept, kept.rank(), alignment_of(reduced, reduced.rank(), static_cast<int>(element)));
  Placement placement{kept.rank(), reduced.rank(), Access::strided, element_alignment};

  // Vectors follow each other along the inner axis of `along`, in runs of `run`.
  const auto take_vectors = [&](const Walk& along, const Walk& other, std::int64_t run) {
    placement.access = access_of(along.inner(), element);
    if (placement.access != Access::adjacent) return;
    const int widest = alignment_of(run * element, alignment_of(vector * element, kLoadBytes));
    placement.alignment =
        alignment_of(other, other.rank(), alignment_of(along, along.rank() - 1, widest));
  };

  switch (launch.shape.kind) {
    case KernelKind::rows:
      if (const Walk::Axis run = reduced.inner(); reduced.rank() == 1 || run.size % vector == 0) {
        take_vectors(reduced, kept, vector);
      } else if (run.size > vector && run.stride == element) {
        placement.access = Access::two_runs;
      }
      break;
    case KernelKind::columns: take_vectors(kept, reduced, tiling.run.value()); break;
    case KernelKind::slab: {
      const std::int64_t slab =
          tiling.groups.value() == 1 ? 0 : tiling.group.value() * tiling.length;
      placement.access = Access::adjacent;
      placement.alignment =
          alignment_of(slab * element, alignment_of(vector * element, kLoadBytes));
      break;
    }
    case KernelKind::empty: break;
  }
  return placement;
}

}  // namespace axfold::detail::gpu
