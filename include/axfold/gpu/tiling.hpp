// How a launch divides the work. The host chooses it (choose.hpp) and the kernels follow it.
//
// A block folds one chunk of positions for one group of neighbouring outputs. Its threads first
// fold subtrees, the nodes, into shared memory, in a way that depends on the kernel; the rest is
// common (block.hpp, grid.hpp). Nodes and chunks are powers of two, so no choice changes a bit.
#pragma once

#include "axfold/gpu/index_map.hpp"

namespace axfold::detail::gpu {

enum class KernelKind { empty, rows, columns, slab, transposed };

// The part that is compiled into the kernel.
struct KernelShape {
  KernelKind kind = KernelKind::empty;
  int warp_size = 32;
  // Elements in one load.
  int vector = 1;
  // Loads that a thread has in flight.
  int loads = 1;
  // rows: lanes that share a node.
  int team = 1;
  // columns: a node is at most `loads << depth` positions. transposed: it is `vector << depth`.
  int depth = 0;
  // columns, slab: the sequences' length if it is short, else 0.
  int length = 0;
  // slab: the number of interleaved sequences if one thread folds them all, else 0.
  int run = 0;
  // slab: single sequences that start on whole vectors in shared memory.
  bool whole_vectors = false;
};

inline constexpr int kLongestCompiledLength = 16;

// slab: the positions in a node.
inline constexpr int kSlabNode = 32;

struct Tiling {
  int64 outputs = 0;
  int64 length = 0;
  Divisor groups;
  // Outputs in a group at most, and the pitch of the nodes in shared memory.
  Divisor group;
  Divisor chunks;
  // Positions in a chunk; not a power of two only if it is the whole sequence.
  int64 chunk = 0;
  // Positions in a node.
  int node = 1;
  // log2 of the number of chunks' states that one block merges.
  int fan_in_bits = 0;
  // Where the nodes start in shared memory.
  int nodes_offset = 0;

  // slab: elements in shared memory from one unit to the next, and from one node to the next.
  int unit_pitch = 0;
  int node_pitch = 0;
  // slab: this many vectors of padding follow each `period` vectors.
  int padding = 0;
  Divisor period;

  // columns, slab: neighbouring outputs that are evenly spaced in memory.
  Divisor run;
  // columns: vectors that cover a run, and threads side by side.
  Divisor run_vectors;
  Divisor width;
  // rows: nodes in a whole chunk.
  Divisor chunk_nodes;

  // transposed: a sequence is `lines` lines of `line` positions, each in `segments` of `segment`.
  Divisor lines;
  Divisor segments;
  int64 line = 0;
  int64 segment = 0;
  // transposed: the pitch of the sequences' nodes in scratch memory.
  int64 sequence_nodes = 0;
};

// Where blocks leave their states, and the counters that tell which one merges them.
struct Scratch {
  uint32* counters;
  uint32* states;
  // transposed: what its first launch leaves for its second.
  uint32* nodes = nullptr;
  bool nodes_are_written = false;
};

// Words of scratch memory for the rows of states of one family of blocks, in whole 16-byte loads.
AXFOLD_INLINE constexpr int family_words(int peers, int fan_in_bits, int row_words) {
  return round_up(lesser(peers, 1 << fan_in_bits) * row_words, 4);
}

// Words that a state takes in shared and in scratch memory.
AXFOLD_INLINE constexpr int state_words(int state_bytes) { return ceil_div(state_bytes, 4); }

}  // namespace axfold::detail::gpu
