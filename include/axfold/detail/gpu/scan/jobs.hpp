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
  int64 is_reversed;
  // Zeros, if there are several tiles: a count of the blocks, and then room for each one's totals.
  uint64* words;
  SliceOutputs outputs;
};

// A block has a table of `positions` of a `group` of sequences, and as much room again.
struct WindowJob {
  int64 sequences;
  int64 length;
  int64 width;
  Divisor group;
  Divisor positions;
  Divisor tiles;  // of a sequence
  int64 all_tiles;
  int64 room;    // for states in a table
  char* tables;  // of all blocks, if shared memory is too small
  SliceOutputs outputs;
};

}  // namespace axfold::detail::gpu
