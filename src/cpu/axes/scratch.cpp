// Where everything lies in a call's scratch memory. No two workers share a cache line of it.
#include <algorithm>
#include <utility>

#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/bits.hpp"

namespace axfold::detail::cpu {

void Schedule::lay_out_scratch() {
  int64 end = 0;
  const auto take = [&](int64 bytes) {
    return std::exchange(end, end + round_up(bytes, kCacheLine));
  };

  // Conversions write whole vectors, so each line of a tile has one to spare.
  const int64 line = along() && !join ? kMaxScalarLength + vector_lanes : 0;
  const int64 plane = gathers ? line : std::max((tile_lanes + vector_lanes) * tile_positions, line);
  plane_bytes = round_up(plane * lane_bytes, kCacheLine);
  take(plane_bytes *
       (value_parts + static_cast<int64>(problem.inputs.size() - problem.value_inputs())));
  if (gathers) {
    const bool rows = problem.pattern == Pattern::rows;
    const int64 lanes = round_up(tile_lanes, vector_lanes);
    gathered_pitch =
        round_up((rows ? tile_positions : lanes) * element_bytes + kRunSlack, kCacheLine / 2);
    row_buffer = take((rows ? lanes : tile_positions) * gathered_pitch + kCacheLine);
  } else {
    const int64 widest_bytes = std::max(lane_bytes, values ? values->program.widest_bytes : 0);
    const int64 spare = values ? kStepElements : vector_lanes;
    const int64 lanes = round_up(tile_lanes, spare);
    row_buffer = take(std::max(lanes * (tile_positions + spare) * widest_bytes,
                               tile_positions * (lanes * lane_bytes + kRunSlack) + kCacheLine));
  }
  if (reading == Reading::condensed) {
    const int64 narrow = problem.pattern == Pattern::rows ? 0 : kCondensedRowBytes / element_bytes;
    const int64 numbers = std::max(stack_lanes, narrow) + std::max(granule, vector_lanes);
    condensate = take(numbers * condensed.element_bytes);
    condensate_as_lanes = take(numbers * lane_bytes);
  }
  if (crossing) crossing->scratch = take(crossing->worker_bytes);

  if (values) {
    values->elements = std::max(tile_lanes * tile_positions, line);
    values->interpreter = take(values->program.scratch_bytes(values->elements));
    const int64 padded =
        values->lines_are == Pattern::rows
            ? tile_lanes * (tile_positions + kStepElements)
            : tile_positions * (round_up(tile_lanes, kStepElements) + kStepElements);
    for (auto& [conversion, buffer] : values->inputs) {
      buffer = take((std::max(padded, line) + kStepElements) * conversion.lane_bytes);
    }
  }

  const int64 length = std::min(problem.length, split_length);
  const int64 levels = levels_for(along() ? std::min(length, longest_subtree) : length);
  if (join) {
    join->elements = tile_lanes * tile_positions / 2;
    join->interpreter = take(join->program.scratch_bytes(join->elements));
    join->initial = take(std::ssize(join->parts) * kMaxStepBytes);
    join->stack = take(std::max(levels, levels_for(splits)) * stack_lanes * join->state_bytes);
    join->row_stack = take((along() ? levels_for(length) * join->state_bytes : 0) + kMaxStepBytes);
  }
  int64 result_bytes = 0;
  for (FoldKernels& kernels : folds) {
    kernels.stack = take(levels * stack_lanes * kernels.vector.state_bytes);
    const int64 states = along() ? (levels_for(length) + vector_lanes) * strip_width : 0;
    kernels.states = take(states * kernels.scalar.state_bytes);
    result_bytes = std::max(result_bytes, kernels.scalar.result_bytes);
  }
  const bool reorders = arrangement == Arrangement::spread || arrangement == Arrangement::tables;
  // Spread results are transposed, in whole vectors each way.
  const int64 result_lanes =
      spread == 0 ? stack_lanes : round_up(stack_lanes, vector_lanes * target.lanes_of_32_bits);
  results = take(result_lanes * result_bytes);
  ordered_results = take(reorders ? result_lanes * result_bytes + kRunSlack : 0);
  worker_bytes = end;

  end = worker_bytes * threads;
  for (FoldKernels& kernels : folds) {
    const int64 nodes = crossing ? problem.outputs * crossing->covered / crossing->node_length : 0;
    kernels.nodes = take(nodes * kernels.scalar.state_bytes);
  }
  scratch_bytes = partials = end;
  if (splits == 1) return;

  end = 0;
  for (FoldKernels& kernels : folds) {
    kernels.partials = take(problem.outputs * kernels.scalar.state_bytes);
  }
  if (join) take(problem.outputs * join->state_bytes + kMaxStepBytes);
  split_bytes = end;
  witnesses = partials + splits * split_bytes;
  scratch_bytes = witnesses + (stops_early ? strips * int64{sizeof(int64)} : 0);
}

}  // namespace axfold::detail::cpu
