// The numbers that decide speed. None of them can change a bit of a result.
#pragma once

#include "axfold/detail/core.hpp"

namespace axfold::detail::gpu {

// What every kernel is compiled for.
inline constexpr int kMostThreads = 256;

struct Tuning {
  // Threads in a block at most; a power of two.
  int threads = 256;
  // Blocks that should fit on a multiprocessor, which caps a thread's registers.
  int resident_blocks = 4;
  int column_resident_blocks = 2;
  // Blocks for each multiprocessor that a launch wants before its blocks get more work each.
  int fill_blocks = 1;

  // Loads in flight for each thread; powers of two.
  int row_loads = 8;
  int column_loads = 8;
  int slab_loads = 8;

  // rows: nodes for each warp of a block, at most.
  int row_nodes = 4;
  // columns: positions for each thread, at most, and threads side by side in a deep block.
  int column_node = 128;
  int column_width = 32;
  // columns: a thread's registers for the states of its vector, and for its stack of them.
  int column_state_bytes = 64;
  int column_stack_bytes = 192;
  // rows, columns: shared memory for the states that one block merges.
  int merge_bytes = 32768;
  // transposed: loads in flight, nodes for each thread at most, and threads for each
  // multiprocessor.
  int line_loads = 32;
  int line_nodes = 16;
  int line_threads = 1024;
  int line_resident_blocks = 3;
  // slab: its size, and what it serves: rows up to this size, and runs of columns under that one.
  int slab_bytes = 32768;
  int slab_row_bytes = 2048;
  int slab_run_bytes = 64;
};

}  // namespace axfold::detail::gpu
