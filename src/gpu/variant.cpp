#include "gpu/variant.hpp"

#include "base/dtypes.hpp"

namespace axfold::detail::gpu {
namespace {

// All or element by element: the steps between are rare, and each would be another kernel.
int usable_alignment(int found, int wanted, DType dtype) {
  if (found >= wanted) return wanted;
  const auto natural = static_cast<int>(size_of(dtype));
  const auto part = static_cast<int>(size_of(real_part_of(dtype)));
  return found >= natural ? natural : (found >= part ? part : 1);
}

}  // namespace

KernelPlan kernel_plan_of(const Problem& problem, const Launch& launch) {
  KernelPlan plan{problem, launch, {}};
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    plan.inputs.push_back(access_of(problem, i, launch));
  }
  return plan;
}

Variant variant_of(const KernelPlan& plan, const Call& call) {
  const Problem& problem = plan.problem;
  Variant variant;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const DType dtype = problem.inputs[i].dtype;
    const Placement& placement = plan.inputs[i].placement;
    const int elements = placement.access == Access::adjacent ? plan.launch.shape.vector : 1;
    const int wanted = alignment_of(elements * static_cast<int64>(size_of(dtype)), kLoadBytes);
    variant.input_alignments[i] =
        usable_alignment(alignment_of(call.inputs[i], placement.alignment), wanted, dtype);
  }
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const DType dtype = problem.folds[i].result;
    const Walk& walk = call.outputs[i].walk;
    const auto wanted = static_cast<int>(size_of(dtype));
    const int of_slices = alignment_of(call.outputs[i].slice_stride, wanted);
    const int found =
        alignment_of(walk, walk.rank(), alignment_of(call.outputs[i].data, of_slices));
    variant.outputs[i] = {walk.rank(), usable_alignment(found, wanted, dtype), std::nullopt};
    if (const DeviceInitial initial = call.outputs[i].device_initial; initial.data != nullptr) {
      variant.outputs[i].device_initial = initial.dtype;
    }
  }
  return variant;
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the appended bytes are read
Arguments::Arguments(const KernelPlan& plan, const Call& call, const Scratch& scratch) {
  const Problem& problem = plan.problem;
  append(plan.launch.tiling);
  append(scratch);
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const InputAccess& access = plan.inputs[i];
    append(call.inputs[i]);
    append_map(access.operand.kept);
    append_map(access.operand.reduced);
    if (!access.operand.is_windowed) continue;
    append(call.first_position);
    append(problem.length);
    append(Divisor(problem.outputs / problem.blocks));
  }
  if (problem.segments && problem.segments->are_listed) append(call.positions);
  for (const Destination& output : problem.gives_states ? call.outputs.first(1) : call.outputs) {
    append(output.data);
    if (problem.gives_states) append(problem.outputs);
    append_map(output.walk);
  }
  for (const Destination& output : call.outputs) append(output.parameters);
  for (const Destination& output : call.outputs) append(output.device_initial.data);
  for (const ScalarSlot scalar : call.scalars) append(scalar);
  for (const ScalarSlot scalar : call.join_scalars) append(scalar);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the same
Arguments::Arguments(const MapProblem& problem, const MapGeometry& geometry, const Call& call) {
  append(geometry);
  for (std::size_t i = 0; i < problem.inputs.size(); ++i)
    append_array(call.inputs[i], problem.inputs[i]);
  append_array(call.outputs[0].data, problem.out);
  for (const ScalarSlot scalar : call.scalars) append(scalar);
}

void Arguments::append_array(const std::byte* data, const Operand& operand) {
  append(data);
  append_map(operand.kept);
  append_map(operand.reduced);
}

void Arguments::append_map(const Walk& walk) {
  for (int axis = walk.rank() - 1; axis >= 0; --axis) {
    append(walk[axis].stride);
    if (axis > 0) append(Divisor(walk[axis].size));
  }
}

}  // namespace axfold::detail::gpu
