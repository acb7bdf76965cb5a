// The end of every kernel: from a block's nodes to results, in the same launch.
#pragma once

#include "axfold/gpu/block.hpp"

namespace axfold::detail::gpu {

// Where a sequence has several chunks, each block publishes its state, and the last of a family of
// neighbours to do so takes all of theirs as its nodes and goes round again, one level up. Which
// block that is depends on timing; what it computes does not.
template <class Job>
AXFOLD_DEVICE void merge_and_finish(const Job& job, const Patch& patch) {
  using Index = typename Job::Index;
  const Tiling& tiling = job.tiling;
  const int row_words =
      static_cast<int>(tiling.group.value()) * state_words(sizeof(typename Job::State));
  auto* const node_words = shared_memory<uint32>(tiling.nodes_offset);

  Scratch level = job.scratch;
  int peers = static_cast<int>(tiling.chunks.value());  // states for each output at this level
  int peer = patch.chunk;
  int64 peer_span = tiling.chunk;
  int64 node_span = tiling.node;
  int nodes = ceil_div(patch.positions, tiling.node);
  while (true) {
    const int64 positions = lesser(peer_span, tiling.length - peer * peer_span);
    fold_nodes(job, patch.outputs, nodes, static_cast<Index>(node_span),
               static_cast<Index>(positions));
    if (peers == 1) break;

    uint32* const states = level.states + int64{patch.group} * peers * row_words;
    for (int i = thread_index(); i < row_words; i += block_threads()) {
      states[int64{peer} * row_words + i] = node_words[i];
    }
    const int family = peer >> tiling.fan_in_bits;
    const int families = ((peers - 1) >> tiling.fan_in_bits) + 1;
    const int eldest = family << tiling.fan_in_bits;
    nodes = lesser(peers - eldest, 1 << tiling.fan_in_bits);
    if (!is_last_to_arrive(level.counters + patch.group * families + family, nodes)) return;
    for (int i = thread_index(); i < nodes * row_words; i += block_threads()) {
      node_words[i] = load_published_word(states + int64{eldest} * row_words + i);
    }

    level.states += tiling.groups.value() * peers * row_words;
    level.counters += tiling.groups.value() * families;
    peers = families;
    peer = family;
    node_span = peer_span;
    peer_span = families == 1 ? tiling.length : peer_span << tiling.fan_in_bits;
  }

  for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
    job.finish(patch.first_output + output, job.node(0, output));
  }
}

}  // namespace axfold::detail::gpu
