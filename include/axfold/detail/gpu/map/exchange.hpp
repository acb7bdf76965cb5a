// How the warps that share a row fold their nodes' states.
#pragma once

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/map/cluster.hpp"
#include "axfold/detail/gpu/map/map.hpp"
#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

// Over each kLanes of a team. The joins of row operations commute, so each exchange leaves both
// lanes with the result.
template <MapShape kShape, int kLanes = kShape.team, class Joiner, class State>
AXFOLD_DEVICE State across_team(const Joiner& joiner, State state) {
  AXFOLD_UNROLL
  for (int bit = 1; bit < kLanes; bit *= 2)
    state = joiner.join(state, gpu::exchange(state, bit * (kShape.is_across ? kShape.teams() : 1)));
  return state;
}

// Folds take turns with two sets of slots. No warp can be two folds ahead of another, so each fold
// waits only once in a block, and once in a cluster.
template <MapShape kShape, class T>
class NodeExchange {
 public:
  // A cluster must then wait_for_mailboxes.
  AXFOLD_DEVICE explicit NodeExchange(const MapGeometry& geometry)
      : nodes_(static_cast<int>(geometry.nodes.value())) {
    if constexpr (kShape.is_clustered) open_mailboxes(2);
  }

  // A team folds the nodes of its subtree, which are in its own block. It gives the result to every
  // block of the row, and then folds all the subtrees itself.
  template <class Joiner, class State>
  AXFOLD_DEVICE State fold(const Joiner& joiner, State state, int node) {
    const int warps = block_threads() / kShape.warp_size;
    const int warp = thread_index() / kShape.warp_size;
    const int lane = lane_in_team<kShape>();
    const int set = folds_ & 1;
    const int subtrees = kShape.is_clustered ? nodes_ / kSubtree : 0;
    const int first = kMailboxBytes + set * (subtrees + warps) * kTeams * kSlotBytes +
                      team_in_warp<kShape>() * static_cast<int>(sizeof(State));
    State* const of_subtrees = shared_memory<State>(first);
    if constexpr (kSubtree > 1) {
      State* const of_warps = of_subtrees + subtrees * kTeams;
      if (lane == 0) of_warps[warp * kTeams] = state;
      sync_block();
      state = fold_slots<kSubtree>(joiner, of_warps + (warp & -kSubtree) * kTeams,
                                   kShape.is_clustered ? kSubtree : warps);
    }
    if constexpr (kShape.is_clustered) {
      constexpr int kBytes = kTeams * sizeof(State);
      AXFOLD_KEEP_LOOP
      for (int block = warp % kSubtree * kShape.team + lane; block * warps < nodes_;
           block += kSubtree * kShape.team)
        send(state, block, first + node / kSubtree * kBytes, 8 * set);
      receive(8 * set, folds_ >> 1 & 1, subtrees * kBytes);
      state = fold_slots<kSubtrees>(joiner, of_subtrees, subtrees);
    }
    ++folds_;
    return state;
  }

 private:
  static constexpr int kTeams = kShape.teams();
  static constexpr int kSubtree = kShape.local_nodes;
  static constexpr int kSubtrees = kShape.nodes / kSubtree;
  static constexpr int kSlotBytes = kShape.slot_numbers * sizeof(T);

  template <int kMost, class Joiner, class State>
  AXFOLD_DEVICE static State fold_slots(const Joiner& joiner, const State* slots, int count) {
    // Loading a slot costs no more than an exchange.
    constexpr int kLanes = lesser(ceil_div(kMost, 2), kShape.team);
    constexpr int kEach = kMost / kLanes;
    const auto slot = [&](int i) { return i < count ? slots[i * kTeams] : joiner.neutral(); };
    return across_team<kShape, kLanes>(
        joiner, fold_subtree<kEach>(joiner, slot, lane_in_team<kShape>() % kLanes * kEach, 1));
  }

  int nodes_;
  int folds_ = 0;
};

}  // namespace axfold::detail::gpu
