// The end of every kernel: from a block's nodes to results, in the same launch.
#pragma once

#include "axfold/detail/gpu/block.hpp"
#include "axfold/detail/gpu/block_refold.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// Copies published states to shared memory. All else waits on it, so its loads go out together.
AXFOLD_DEVICE void fetch_states(const uint32* from, int words, uint32* to) {
  constexpr int kLoads = 4;
  const auto* source = reinterpret_cast<const Word<16>*>(from);
  const int whole = words / 4;
  AXFOLD_KEEP_LOOP
  for (int first = thread_index(); first < whole; first += kLoads * block_threads()) {
    Vector<Word<16>, kLoads> loaded;
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      loaded[i] = load_published<16>(source + lesser(first + i * block_threads(), whole - 1));
    }
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int index = first + i * block_threads();
      if (index < whole) store<16>(to + 4 * index, loaded[i]);
    }
  }
  // The block's last threads take what is left, since its first are the busiest.
  if (const int rest = 4 * whole + block_threads() - 1 - thread_index(); rest < words) {
    to[rest] = load_published<4>(from + rest);
  }
}

// Each output's node 0 stands for its whole sequence. Neighbouring threads store neighbouring
// results.
template <class Job>
AXFOLD_DEVICE void finish_outputs(const Job& job, const Patch& patch) {
  AXFOLD_KEEP_LOOP
  for (int output = thread_index(); output < patch.outputs; output += block_threads()) {
    job.finish(patch.first_output + output, job.node(0, output));
  }
}

// Where a sequence has several splits, each block publishes its state, and the last of a family of
// neighbours to do so takes all of theirs as its nodes and goes round again, one level up. Which
// block that is depends on timing; what it computes does not.
template <class Job>
AXFOLD_DEVICE void merge_nodes(const Job& job, const Patch& patch, int nodes, int64 node_span) {
  using Index = typename Job::Index;
  const Tiling& tiling = job.tiling;
  const int row_words =
      static_cast<int>(tiling.group.value()) * state_words(sizeof(typename Job::State));
  auto* const node_words = shared_memory<uint32>(0);

  Scratch level = job.scratch;
  int peers = static_cast<int>(tiling.splits.value());  // states for each output at this level
  int peer = patch.split;
  int64 peer_span = tiling.split;
  while (true) {
    const int64 positions = lesser(peer_span, tiling.length - peer * peer_span);
    fold_nodes(job, patch.outputs, nodes, static_cast<Index>(node_span),
               static_cast<Index>(positions));
    if (peers == 1) break;

    const int family = peer >> tiling.fan_in_bits;
    const int families = ((peers - 1) >> tiling.fan_in_bits) + 1;
    const int eldest = family << tiling.fan_in_bits;
    const int64 family_pitch = family_words(peers, tiling.fan_in_bits, row_words);
    const int slot = patch.group * families + family;
    uint32* const states = level.states + slot * family_pitch;
    AXFOLD_KEEP_LOOP
    for (int i = thread_index(); i < row_words; i += block_threads()) {
      states[(peer - eldest) * row_words + i] = node_words[i];
    }
    nodes = lesser(peers - eldest, 1 << tiling.fan_in_bits);
    if (!is_last_to_arrive(level.counters + slot, nodes)) return;
    fetch_states(states, nodes * row_words, node_words);

    level.states += tiling.groups.value() * families * family_pitch;
    level.counters += tiling.groups.value() * families;
    peers = families;
    peer = family;
    node_span = peer_span;
    peer_span = families == 1 ? tiling.length : peer_span << tiling.fan_in_bits;
  }

  finish_outputs(job, patch);
}

// The block has folded its nodes into shared memory.
template <class Job>
AXFOLD_DEVICE void merge_and_finish(const Job& job, const Patch& patch) {
  const Tiling& tiling = job.tiling;
  const int nodes = ceil_div_by_power(patch.positions, tiling.node);
  if constexpr (CanRefold<typename Job::Reducer>) {
    fold_nodes(job, patch.outputs, nodes, tiling.node, patch.positions);
    const bool is_whole = tiling.splits.value() == 1;
    // With outputs enough for the threads, each refolds its own as it finishes them.
    const bool is_out_of_range =
        (!is_whole || tiling.refold_nodes != 1) && any_output(patch, [&](int output) {
          return !is_in_range(job.reducer, job.node(0, output));
        });
    if (is_whole && !is_out_of_range) return finish_outputs(job, patch);
    const int safe_nodes = is_out_of_range && must_refold(job, patch) ? refold_nodes(job, patch)
                                                                      : convert_nodes(job, patch);
    merge_nodes(job.range_safe(), patch, safe_nodes, tiling.refold_span);
  } else {
    merge_nodes(job, patch, nodes, tiling.node);
  }
}

}  // namespace axfold::detail::gpu
