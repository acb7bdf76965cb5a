// What the host tells the kernels of scans and windows.
#pragma once

#include "axfold/detail/gpu/index_map.hpp"

namespace axfold::detail::gpu {

// For each statistic or operand, the last one first, as nested Pairs are taken apart.
struct SliceOutputs {
  static constexpr int kMaxCount = 16;

  struct Output {
    int64 stride;  // from one slice's result to the next
    int64 min_count;
  };

  Output each[kMaxCount];

  AXFOLD_INLINE Output& of(uint64 number, uint64 count) { return each[count - 1 - number]; }
};

// A block scans one tile of one group of sequences. A warp's lanes are teams of KernelShape::team,
// each with a sequence, and a lane has `loads` vectors of it.
struct ScanJob {
  int64 sequences;
  int64 length;
  Divisor groups;
  int32 tiles;        // of a sequence
  int32 warps_along;  // a tile; the block's other warps have other sequences
  // Zeros, if there are several tiles: a count of the blocks, and then room for each one's totals.
  uint64* words;
  SliceOutputs outputs;
};

// What the usual kernel of windows is compiled for. Its tile is dealt to the threads in turn. It
// has an element of each of `side_by_side` sequences after another, or else whole rows.
struct WindowShape {
  int threads;
  int each;  // states of a thread
  int side_by_side;
  int row;  // the length, rounded up to a power of two; or 0
};

// A tile has `positions` of a `group` of sequences, and overlaps the next by a window less one.
struct WindowJob {
  int64 sequences;
  int64 length;
  int64 width;
  Divisor group;
  Divisor positions;
  Divisor groups;
  int64 all_tiles;
  // Zero until the usual kernel finds a window that is. Then the table's kernel does all again.
  uint64* is_out_of_range;
  int64 room;    // for states in a table
  char* tables;  // of all blocks, if shared memory is too small
  SliceOutputs outputs;
};

}  // namespace axfold::detail::gpu
