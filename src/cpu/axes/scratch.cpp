// Where everything lies in a call's scratch memory. No two workers share a cache line of it.
#include <algorithm>

#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tasks/aligned_scratch.hpp"

namespace axfold::detail::cpu {

void Schedule::lay_out_scratch() {
  auto& values = kernels.values;
  auto& join = kernels.join;
  int64 end = 0;

  // Conversions write whole vectors, so each line of a tile has one to spare.
  const int64 line = along() && !join ? kMaxScalarLength + vector_lanes : 0;
  // Of a tile with adjacent lanes. Going along in lines, only what is left of those makes one.
  const int64 positions =
      along() && tiles.in_lines ? std::min<int64>(tiles.positions, kLineBatch) : tiles.positions;
  const int64 lines = std::max(positions, tiles.in_lines ? tiles.lanes : 0);
  const int64 plane =
      gathers ? line : std::max(tiles.lanes * tiles.positions + lines * vector_lanes, line);
  tiles.plane_bytes = round_up(plane * kernels.lane_bytes, kCacheLine);
  reserve(end, tiles.plane_bytes * (tiles.parts + static_cast<int64>(problem.options())));
  if (gathers) {
    const bool rows = problem.pattern == Pattern::rows;
    const int64 lanes = round_up(tiles.lanes, vector_lanes);
    tiles.gathered_pitch =
        round_up((rows ? tiles.positions : lanes) * element_bytes + kRunSlack, kCacheLine / 2);
    tiles.row_buffer =
        reserve(end, (rows ? lanes : tiles.positions) * tiles.gathered_pitch + kCacheLine);
  } else {
    const int64 widest_bytes =
        std::max(kernels.lane_bytes, values ? values->program.widest_bytes : 0);
    const int64 spare = values ? kStepElements : vector_lanes;
    const int64 lanes = round_up(tiles.lanes, spare);
    tiles.row_buffer =
        reserve(end, std::max(lanes * (positions + spare) * widest_bytes,
                              positions * (lanes * kernels.lane_bytes + kRunSlack) + kCacheLine));
  }
  if (reading == Reading::condensed) {
    const int64 narrow = problem.pattern == Pattern::rows ? 0 : kCondensedRowBytes / element_bytes;
    const int64 numbers = std::max(stack_lanes, narrow) + std::max(tiles.granule, vector_lanes);
    condensing.numbers = reserve(end, numbers * condensing.conversion.element_bytes);
    condensing.lanes = reserve(end, numbers * kernels.lane_bytes);
  }
  if (crossing) crossing->scratch = reserve(end, crossing->worker_bytes);

  if (values) {
    values->elements = std::max(tiles.lanes * tiles.positions, line);
    values->interpreter = reserve(end, values->program.scratch_bytes(values->elements));
    const int64 padded =
        values->lines_are == Pattern::rows
            ? tiles.lanes * (tiles.positions + kStepElements)
            : tiles.positions * (round_up(tiles.lanes, kStepElements) + kStepElements);
    for (auto& [conversion, buffer] : values->inputs) {
      buffer = reserve(end, (std::max(padded, line) + kStepElements) * conversion.lane_bytes);
    }
  }

  const int64 length = std::min(problem.length, split_length);
  const int64 levels = levels_for(along() ? std::min(length, longest_subtree) : length);
  if (join) {
    join->elements = tiles.lanes * tiles.positions / 2;
    join->interpreter = reserve(end, join->program.scratch_bytes(join->elements));
    join->initial = reserve(end, std::ssize(join->parts) * kMaxStepBytes);
    join->stack =
        reserve(end, std::max(levels, levels_for(splits)) * stack_lanes * join->state_bytes);
    join->row_stack =
        reserve(end, (along() ? levels_for(length) * join->state_bytes : 0) + kMaxStepBytes);
  }
  int64 result_bytes = 0;
  for (FoldKernels& fold : kernels.folds) {
    fold.stack = reserve(end, levels * stack_lanes * fold.vector.state_bytes);
    const int64 states = along() ? (levels_for(length) + vector_lanes) * strips.width : 0;
    fold.states = reserve(end, states * fold.scalar.state_bytes);
    result_bytes = std::max(result_bytes, fold.scalar.result_bytes);
  }
  const bool reorders = arrangement == Arrangement::spread || arrangement == Arrangement::tables;
  // Spread results are transposed, in whole vectors each way.
  const int64 result_lanes =
      spread == 0 ? stack_lanes
                  : round_up(stack_lanes, vector_lanes * tiles.target.lanes_of_32_bits);
  scratch.results = reserve(end, result_lanes * result_bytes);
  scratch.ordered_results = reserve(end, reorders ? result_lanes * result_bytes + kRunSlack : 0);
  for (std::size_t fold = 0; sheets_together != 0 && fold < kernels.folds.size(); ++fold)
    kernels.folds[fold].collected = reserve(end, sheets_together * collected_pitch(fold));
  scratch.worker_bytes = end;

  end = scratch.worker_bytes * threads;
  for (FoldKernels& fold : kernels.folds) {
    const int64 nodes = crossing ? problem.outputs * (problem.length / crossing->node_length) : 0;
    fold.nodes = reserve(end, nodes * fold.scalar.state_bytes);
  }
  scratch.bytes = scratch.partials = end;
  if (splits == 1) return;

  end = 0;
  for (FoldKernels& fold : kernels.folds) {
    fold.partials = reserve(end, problem.outputs * fold.scalar.state_bytes);
  }
  if (join) reserve(end, problem.outputs * join->state_bytes + kMaxStepBytes);
  scratch.split_bytes = end;
  scratch.witnesses = scratch.partials + splits * scratch.split_bytes;
  scratch.bytes =
      scratch.witnesses + (kernels.stops_early ? strips.count * int64{sizeof(int64)} : 0);
}

}  // namespace axfold::detail::cpu
