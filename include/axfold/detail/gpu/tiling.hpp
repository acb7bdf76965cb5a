// How a launch divides the work. The host chooses it (choose.hpp) and the kernels follow it.
//
// A block folds one split of positions for one group of neighbouring outputs. Its threads first
// fold subtrees, the nodes, into shared memory, in a way that depends on the kernel; the rest is
// common (block.hpp, grid.hpp). Nodes and splits are powers of two, so no choice changes a bit.
#pragma once

#include "axfold/detail/gpu/index_map.hpp"

namespace axfold::detail::gpu {

enum class KernelKind { empty, rows, columns, slab, transposed, segments };

// How the sequences of a slab lie among each other.
enum class Interleaving {
  rows,     // each after the last
  columns,  // an element of each in turn
  pixels,   // the same, for so few and so small that a thread folds all of them
  runs,     // a run of each in turn
};

// The part that is compiled into the kernel.
struct KernelShape {
  KernelKind kind = KernelKind::empty;
  int warp_size = 32;
  // Elements in one load.
  int vector = 1;
  // Loads that a thread has in flight.
  int loads = 1;
  // rows, segments, transposed: lanes that share a node.
  int team = 1;
  // columns: a node is at most `loads << depth` positions. transposed: see node_of.
  int depth = 0;
  // columns, slab: the sequences' length if it is short, else 0.
  int length = 0;
  // Whether a block goes on to more patches.
  bool is_persistent = false;

  // The rest is for the slab.
  Interleaving interleaving = Interleaving::rows;
  // Positions that a thread folds in straight-line code; in segments too.
  int batch = 0;
  // Batches and runs start at indices that are multiples of this.
  int alignment = 0;
  // Sequences in a pixel.
  int channels = 0;
  bool has_outer_stripes = false;

  // Positions of a slab that a thread reads at once.
  [[nodiscard]] AXFOLD_INLINE constexpr int read_together() const {
    if (interleaving == Interleaving::columns) return 1;
    return lesser(interleaving == Interleaving::runs ? alignment : vector, batch);
  }

  friend bool operator==(const KernelShape&, const KernelShape&) = default;
};

// Positions in a node, for all but columns and slabs.
AXFOLD_INLINE constexpr int node_of(const KernelShape& shape) {
  return shape.vector * shape.loads * shape.team << shape.depth;
}

inline constexpr int kLongestCompiledLength = 16;

// slab: a node is at most `batch << kSlabDepth` positions.
inline constexpr int kSlabDepth = 2;
// slab: no element is so far from its slab's first.
inline constexpr int kFarthestElement = 1 << 30;
// slab: a reciprocal of so many bits divides a place in such a run exactly.
inline constexpr int kLongestRun = 4096;
inline constexpr int kReciprocalBits = 26;

// Evenly spaced parts of a slab in shared memory. Each is `shift` further from the first in the
// array than it is there.
struct Stripes {
  Divisor pitch;
  Divisor width;
  int shift = 0;
};

// In elements; pitches are those of shared memory.
struct SlabTiling {
  // Of the array.
  int64 columns = 0;
  int64 line = 0;
  int64 unit = 0;
  int64 elements = 0;
  Divisor run;
  int run_reciprocal = 0;
  // What a slab holds of it. A line is `windows` slabs wide.
  int units = 0;
  Divisor width;
  Divisor windows;
  int positions = 0;
  // Bytes of shared memory before the slab.
  int offset = 0;
  int unit_pitch = 0;
  int line_pitch = 0;
  Divisor strip_lines;
  int strip_gap = 0;
  // Units, strips or lines: those that have gaps.
  Stripes inner;
  Stripes outer;
};

struct Tiling {
  int64 outputs = 0;
  int64 length = 0;
  Divisor groups;
  // Outputs in a group at most, and the pitch of the nodes in shared memory.
  Divisor group;
  Divisor splits;
  // Positions in a split; not a power of two only if it is the whole sequence.
  int64 split = 0;
  // Positions in a node.
  int node = 1;
  // log2 of the number of splits' states that one block merges.
  int fan_in_bits = 0;
  // A split that is out of range is refolded as up to so many nodes of so many positions.
  int refold_nodes = 0;
  int refold_span = 0;

  SlabTiling slab;

  // columns: neighbouring outputs that are evenly spaced in memory.
  Divisor run;
  // columns: vectors that cover a run, and threads side by side.
  Divisor run_vectors;
  Divisor width;
  // rows: nodes in a whole split.
  Divisor split_nodes;

  // transposed: a sequence is `lines` lines of `line` positions, each in `pieces` of `piece`.
  Divisor lines;
  Divisor pieces;
  int64 line = 0;
  int64 piece = 0;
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
