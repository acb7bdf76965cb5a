#include "cpu/map/tiling.hpp"

#include "cpu/kernels/target.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "cpu/tiles/store.hpp"

namespace axfold::detail::cpu {

MapTiling::MapTiling(const MapProblem& problem, int64 rows, int64 positions)
    : spec{.target = chosen_target(),
           .inputs = problem.inputs,
           .leader = problem.inputs[problem.leader],
           .pattern = Pattern::rows,
           .lanes = rows,
           .positions = positions,
           .in_lines = problem.pattern == Pattern::rows,
           .prefetches = bytes_spanned(problem.inputs[problem.leader]) > kBytesInCache},
      bypasses_caches(bytes_spanned(problem.out) >= kStreamedBytes),
      problem_(problem),
      storer_(primitives_of(spec.target).storer(real_part_of(problem.out.dtype))) {}

ValueKernels MapTiling::kernels_for(const Program& program) {
  ValueKernels kernels(problem_.inputs, program, spec.target, Pattern::rows, true);
  const int64 padded = spec.lanes * (spec.positions + kStepElements) + kStepElements;
  kernels.elements = spec.lanes * spec.positions;
  kernels.interpreter = reserve(worker_bytes, kernels.program.scratch_bytes(kernels.elements));
  for (auto& [conversion, buffer] : kernels.inputs)
    buffer = reserve(worker_bytes, padded * conversion.lane_bytes);
  return kernels;
}

void MapTiling::store(const Evaluator& evaluator, const Patch& patch, const Call& call) const {
  const Operand& out = problem_.out;
  const auto part_bytes = static_cast<int64>(size_of(real_part_of(out.dtype)));
  for (int64 part = 0; part < (is_complex(out.dtype) ? 2 : 1); ++part) {
    store_tile(storer_, call.outputs[0].data + part * part_bytes, out, patch,
               evaluator.result(static_cast<std::size_t>(part)), bypasses_caches);
  }
}

}  // namespace axfold::detail::cpu
