// Sequences that run along memory. A team of lanes makes coalesced loads, folds inside each, then
// across its lanes; that is one node.
#pragma once

#include "axfold/detail/gpu/grid.hpp"
#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

// Folds the `positions` from `first` on: a whole node, or if kRagged the shorter last one.
template <KernelShape kShape, bool kRagged, class Job, class Cursor, class Index>
AXFOLD_DEVICE typename Job::State fold_row_node(const Job& job, const Cursor& cursor, Index first,
                                                int positions, int lane) {
  using State = typename Job::State;
  constexpr int kVector = kShape.vector;
  constexpr int kLoads = kShape.loads;
  constexpr int kTeam = kShape.team;
  const auto& reducer = job.reducer;
  const int whole_vectors = positions / kVector;

  // Lanes past the end repeat the sequence's last whole vector, so that no load is in a branch.
  Vector<Vector<typename Job::Element, kVector>, kLoads> vectors;
  AXFOLD_UNROLL
  for (int i = 0; i < kLoads; ++i) {
    const int vector = kRagged ? lesser(i * kTeam + lane, whole_vectors - 1) : i * kTeam + lane;
    vectors[i] = job.loader.template along<kVector>(cursor, first + vector * kVector);
  }
  issue_loads();

  auto states = vector_of<kLoads>([&](int i) { return gpu::fold_vector(reducer, vectors[i]); });
  if (kRagged && positions % kVector != 0) {
    const Index tail_first = first + whole_vectors * kVector;
    const State tail = fold_few<kVector / 2>(
        reducer, [&](int j) { return reducer.lift(job.loader.one(cursor, tail_first + j)); },
        positions % kVector);
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      states[i] = detail::select(i * kTeam + lane == whole_vectors, tail, states[i]);
    }
  }

  const auto join = [&](const State& left, const State& right, int vector, int count) {
    const int span = count * kVector;
    return combine_up_to(reducer, left, right, span,
                         kRagged ? positions - vector * kVector - span : span);
  };
  return fold_team<kTeam>(states, lane, join);
}

// The same for either, with `positions` left in the sequence.
template <KernelShape kShape, class Job, class Cursor, class Index>
AXFOLD_DEVICE typename Job::State fold_next_node(const Job& job, const Cursor& cursor, Index first,
                                                 int positions, int lane) {
  constexpr int kNode = node_of(kShape);
  return positions >= kNode ? fold_row_node<kShape, false>(job, cursor, first, kNode, lane)
                            : fold_row_node<kShape, true>(job, cursor, first, positions, lane);
}

// A team narrower than the warp has a whole sequence as its node, so a warp never diverges.
template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_rows(const Job& job) {
  constexpr int kTeam = kShape.team;
  constexpr int kNode = node_of(kShape);
  constexpr int kWarpTeams = kShape.warp_size / kTeam;
  const Patch patch = Patch::along_rows(job);
  const int lane = thread_index() % kTeam;
  const int team_in_warp = thread_index() / kTeam % kWarpTeams;
  // Only a group of one output has splits that are not whole.
  const int items = patch.outputs * ceil_div(patch.positions, kNode);

  for (int item = thread_index() / kTeam; item - team_in_warp < items;
       item += block_threads() / kTeam) {
    const auto [output, node] = job.tiling.split_nodes.divide(lesser(item, items - 1));
    const auto cursor = job.loader.sequence(patch.first_output + output);
    const auto first = static_cast<typename Job::Index>(patch.first_position) + node * kNode;
    const auto state =
        fold_next_node<kShape>(job, cursor, first, patch.positions - node * kNode, lane);
    if (lane == 0 && item < items) job.node(node, output) = state;
  }
  merge_and_finish(job, patch);
}

}  // namespace axfold::detail::gpu
