// How a block turns the plain states of its patch, each output's node 0, into range-safe nodes.
// The whole block calls each function.
#pragma once

#include "axfold/detail/gpu/job.hpp"

namespace axfold::detail::gpu {

template <class Test>
AXFOLD_DEVICE bool any_output(const Patch& patch, const Test& test) {
  bool is_true = false;
  AXFOLD_KEEP_LOOP
  for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
    is_true |= test(output);
  }
  return any_in_block(is_true);
}

// Shares out visit(node, output), for the first `nodes` of each output.
template <class Visit>
AXFOLD_DEVICE void for_each_node(const Tiling& tiling, const Patch& patch, int nodes,
                                 const Visit& visit) {
  const int items = nodes * static_cast<int>(tiling.group.value());
  AXFOLD_KEEP_LOOP
  for (int item = thread_index(); item < items; item += block_threads()) {
    const auto [node, output] = tiling.group.divide(item);
    if (output < patch.outputs) visit(node, output);
  }
}

// Whether some state is out of range for another reason than a NaN among its elements.
template <class Job>
AXFOLD_DEVICE bool must_refold(const Job& job, const Patch& patch) {
  using Index = typename Job::Index;
  const Tiling& tiling = job.tiling;
  const auto row_bytes = static_cast<int>(tiling.group.value() * sizeof(Slot<typename Job::State>));
  auto* const nans = shared_memory<uint64>(round_up(row_bytes, 8));
  const auto is_out = [&](int output) { return !is_in_range(job.reducer, job.node(0, output)); };

  for_each_node(tiling, patch, 1, [&](int /*node*/, int output) { nans[output] = 0; });
  sync_block();
  const auto first = static_cast<Index>(patch.first_position);
  for_each_node(tiling, patch, tiling.refold_nodes, [&](int node, int output) {
    if (is_out(output) && all_have_nan(job.reducer, job.node(0, output)) &&
        finds_nan(job.reducer, patch.first_output + output, first + node, first + patch.positions,
                  tiling.refold_nodes)) {
      add_at_once(nans + output, 1);
    }
  });
  sync_block();
  return any_output(patch, [&](int output) { return is_out(output) && nans[output] == 0; });
}

// These two return how many nodes they leave for each output.

template <class Job>
AXFOLD_DEVICE int refold_nodes(const Job& job, const Patch& patch) {
  using Index = typename Job::Index;
  const int span = job.tiling.refold_span;
  const int nodes = ceil_div_by_power(patch.positions, span);
  for_each_node(job.tiling, patch, nodes, [&](int node, int output) {
    job.range_safe().node(node, output) =
        refold(job.reducer, patch.first_output + output,
               static_cast<Index>(patch.first_position) + node * span,
               Index{lesser(span, patch.positions - node * span)});
  });
  return nodes;
}

// The states grow where they lie, so the last go first.
template <class Job>
AXFOLD_DEVICE int convert_nodes(const Job& job, const Patch& patch) {
  AXFOLD_KEEP_LOOP
  for (int end = patch.outputs; end > 0; end -= block_threads()) {
    const int output = end - 1 - thread_index();
    typename Job::State state{};
    if (output >= 0) state = job.node(0, output);
    sync_block();
    if (output >= 0) job.range_safe().node(0, output) = as_safe(job.reducer.safe, state);
  }
  return 1;
}

}  // namespace axfold::detail::gpu
