#include "gpu/input_access.hpp"

namespace axfold::detail::gpu {
namespace {

Access access_of(Walk::Axis axis, std::int64_t element) {
  if (axis.stride == element) return Access::adjacent;
  return axis.stride == 0 ? Access::repeated : Access::strided;
}

bool repeats(const Walk& walk) {
  for (int axis = 0; axis < walk.rank(); ++axis) {
    if (walk[axis].size > 1 && walk[axis].stride == 0) return true;
  }
  return false;
}

bool stays(const Walk& walk) { return walk.rank() == 1 && walk[0].stride == 0; }

// Walks as [unit][position][run], where the run is the innermost `run` outputs.
Operand flattened(const Operand& operand, std::int64_t run) {
  const Walk& kept = operand.kept;
  // The run ends within this axis, and takes `inside` of it.
  int split = kept.rank() - 1;
  std::int64_t inside = run;
  while (inside > kept[split].size) inside /= kept[split--].size;

  Operand flat{operand.dtype, {}, {}, operand.extent, operand.is_index};
  for (int axis = 0; axis < split; ++axis) flat.reduced.append(kept[axis]);
  flat.reduced.append({kept[split].size / inside, kept[split].stride * inside});
  for (int axis = 0; axis < operand.reduced.rank(); ++axis)
    flat.reduced.append(operand.reduced[axis]);
  flat.reduced.append({inside, kept[split].stride});
  for (int axis = split + 1; axis < kept.rank(); ++axis) flat.reduced.append(kept[axis]);
  return flat;
}

Placement placement_of(const Operand& operand, const Launch& launch, bool is_flattened) {
  const Walk& kept = operand.kept;
  const Walk& reduced = operand.reduced;
  const Tiling& tiling = launch.tiling;
  // What adjacent elements' offsets differ by.
  const auto element = static_cast<std::int64_t>(operand.is_index ? 1 : size_of(operand.dtype));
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

  const auto take_positions = [&] {
    const Walk::Axis run = reduced.inner();
    const bool is_near = run.stride == element || run.stride == 0;
    if (reduced.rank() == 1 || (run.size % vector == 0 && (is_near || operand.is_index))) {
      take_vectors(reduced, kept, vector);
    } else if (vector > 1 && run.size + 1 >= vector) {
      placement.access = Access::two_runs;
    }
  };

  switch (launch.shape.kind) {
    case KernelKind::rows: take_positions(); break;
    case KernelKind::columns: take_vectors(kept, reduced, tiling.run.value()); break;
    case KernelKind::slab:
      if (is_flattened) {
        take_positions();
      } else {
        placement.access = Access::adjacent;
        placement.alignment = alignment_of(vector * element, kLoadBytes);
      }
      break;
    case KernelKind::transposed:
      if (reduced.rank() > 1 && reduced.inner().size >= vector) placement.access = Access::two_runs;
      break;
    case KernelKind::segments: placement.access = access_of(reduced.inner(), element); break;
    case KernelKind::empty: break;
  }
  return placement;
}

}  // namespace

int alignment_of(const Walk& walk, int axes, int limit) {
  for (int axis = 0; axis < axes; ++axis) limit = alignment_of(walk[axis].stride, limit);
  return limit;
}

bool follows_leader(const Problem& problem, std::size_t input) {
  const Operand& operand = problem.inputs[input];
  return problem.values && (operand.is_index || repeats(operand.kept) || repeats(operand.reduced));
}

DType element_type(const Operand& operand) {
  if (!operand.is_index) return operand.dtype;
  std::int64_t highest = 0;
  for (const Walk* walk : {&operand.kept, &operand.reduced}) {
    for (int axis = 0; axis < walk->rank(); ++axis) {
      highest += ((*walk)[axis].size - 1) * (*walk)[axis].stride;
    }
  }
  return needs_wide_index(highest) ? DType::int64 : DType::int32;
}

InputAccess access_of(const Problem& problem, std::size_t input, const Launch& launch) {
  InputAccess access{problem.inputs[input], {}, false};
  const bool follows = follows_leader(problem, input);
  access.is_flattened = follows && launch.shape.kind == KernelKind::slab;
  if (access.is_flattened) access.operand = flattened(access.operand, launch.tiling.slab.columns);
  access.placement = placement_of(access.operand, launch, access.is_flattened);
  if (follows && stays(access.operand.kept)) access.placement.kept_rank = 0;
  if (follows && stays(access.operand.reduced)) access.placement.reduced_rank = 0;
  return access;
}

}  // namespace axfold::detail::gpu
