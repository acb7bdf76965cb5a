// How a GPU folds a chunk. An ordinary kernel folds its middle as equal, aligned blocks, which are
// just more outputs to it. A small one then makes each subtree from those blocks' states, or from
// elements if it is shorter than a block.
#pragma once

#include "axfold/detail/core/subtree.hpp"
#include "axfold/detail/gpu/launch.hpp"
#include "axfold/detail/gpu/tuning.hpp"

namespace axfold::detail::gpu {

// The block size of a kernel whose threads each have a state in shared memory.
AXFOLD_INLINE int threads_for(int64 state_bytes) {
  int count = kMaxBlockThreads;
  while (count * state_bytes > kSharedBytes) count /= 2;
  return count;
}

// The small kernel's argument. Positions count from the chunk's first.
struct ChunkCut {
  static constexpr int kMaxSubtrees = 80;  // of a chunk of up to 2^40 positions
  static constexpr int64 kMaxPositions = int64{1} << kMaxSubtrees / 2;

  struct Target {
    int64 first;
    char* buffer;
  };

  // `state_bytes` and `element_bytes` are of all statistics and inputs together.
  AXFOLD_INLINE ChunkCut(const Subtree* subtrees, int count, int64 chunk_outputs, int64 state_bytes,
                         int64 element_bytes)
      : outputs(chunk_outputs), subtree_count(count), threads(threads_for(state_bytes)) {
    const int64 length = subtrees[count - 1].first + subtrees[count - 1].length;
    int64 shortest = length;
    for (int i = 0; i < count; ++i) {
      targets[i] = {subtrees[i].first, subtrees[i].buffer};
      shortest = lesser(shortest, subtrees[i].length);
    }
    targets[count].first = length;

    // The small kernel then reads about as many bytes of states as of elements.
    const int64 area = length * ceil_div(state_bytes, element_bytes);
    while (block_length() < greater(shortest, area >> block_bits)) ++block_bits;
    int64 max_leaves = 1;
    for (int i = count - 1; i >= 0; --i) {
      const int64 whole_blocks = subtrees[i].length >> block_bits;
      max_leaves = greater(max_leaves, whole_blocks > 0 ? whole_blocks : subtrees[i].length);
      if (whole_blocks > 0) first_in_blocks = subtrees[i].first;
      blocks += whole_blocks;
    }

    // The small kernel's time is that of one thread's loads, one batch after another. So threads
    // take neighbouring outputs only as far as they then have few leaves, or blocks are plenty.
    constexpr int64 kFewLeaves = 16;
    constexpr int64 kEnoughGroups = 128;
    const int64 widest = greater(kFewLeaves * threads / max_leaves, outputs / kEnoughGroups);
    while (1 << width_bits < outputs && 2 << width_bits <= lesser<int64>(widest, threads)) {
      ++width_bits;
    }
    groups = ceil_div(outputs, int64{1} << width_bits);
  }

  [[nodiscard]] AXFOLD_INLINE int64 block_length() const { return int64{1} << block_bits; }
  [[nodiscard]] AXFOLD_INLINE int64 grid_blocks() const { return groups * subtree_count; }

  int64 outputs;
  int64 groups = 0;
  int64 first_in_blocks = 0;
  int64 blocks = 0;
  char* block_buffer = nullptr;  // has blocks * outputs states
  int subtree_count;
  int threads;
  int width_bits = 0;
  int block_bits = 5;
  Target targets[kMaxSubtrees + 1] = {};
};

// The argument of the kernel that joins a chain, and then stores its states or finishes them.
struct ChainJob {
  AXFOLD_INLINE ChainJob(const Chain& links, int64 chain_outputs, int64 state_bytes)
      : chain(links), outputs(chain_outputs), threads(threads_for(state_bytes)) {
    // A block takes so few outputs that it loads all their links at once, unless blocks are plenty.
    constexpr int64 kEnoughBlocks = 1024;
    const int64 widest = greater(threads / greater<int64>(chain.count, 1), outputs / kEnoughBlocks);
    while (2 << width_bits <= lesser<int64>(widest, threads)) ++width_bits;
  }

  [[nodiscard]] AXFOLD_INLINE int64 grid_blocks() const {
    return ceil_div(outputs, int64{1} << width_bits);
  }

  Chain chain;
  int64 outputs;
  char* to = nullptr;  // null to finish
  int64 origin = 0;
  int threads;
  int width_bits = 0;
};

}  // namespace axfold::detail::gpu
