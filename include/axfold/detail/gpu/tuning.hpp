// The numbers that decide speed. None of them can change a bit of a result.
//
// The fields' own values are safe on any card. The table at the end holds what `./dev tune` has
// found to be better.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::gpu {

// What every kernel is compiled for.
inline constexpr int kMaxBlockThreads = 256;

// In each pattern, `loads` are those that a thread has in flight, and `resident` is the number of
// blocks that must fit on a multiprocessor, which caps a thread's registers. With `persistent`,
// only those blocks are launched and each takes an even share of the patches; without, the GPU
// hands out one patch at a time.

struct RowTuning {
  int loads = 8;
  int resident = 4;
  int persistent = 0;
  // Nodes for each warp of a block, at most.
  int nodes = 4;
  // Loads of a thread that lie side by side, in a long row. They leave fewer states to exchange.
  int adjacent = 1;
};

struct ColumnTuning {
  int loads = 8;
  int resident = 2;
  int persistent = 0;
  // Positions for each thread, at most, and threads side by side in a deep block.
  int node = 128;
  int width = 32;
  // A thread's registers for the states of its vector, and for its stack of them.
  int state_bytes = 64;
  int stack_bytes = 192;
};

struct SlabTuning {
  int loads = 8;
  int resident = 4;
  int persistent = 0;
  // Its size, the nodes that it should have, and the threads that share them at most.
  int bytes = 32768;
  int nodes = 128;
  int threads = 128;
  // The slabs of a split at most, and shared memory for their nodes.
  int rounds = 2;
  int node_bytes = 6144;
  // How much of each line it takes, where whole lines are too wide.
  int window_bytes = 256;
  // What it serves: rows and runs up to these sizes, and lines of columns under that one. Rows
  // that the rows kernel would end with a ragged node have a limit of their own.
  int row_bytes = 2048;
  int ragged_row_bytes = 2048;
  int run_bytes = 2048;
  int line_bytes = 384;
  // It serves wider columns up to this length too, if their states are bulky.
  int bulky_length = 1024;
};

struct TransposedTuning {
  int loads = 32;
  int resident = 3;
  // Nodes for each thread, at most, and log2 of the batches of 32 positions in one.
  int nodes = 48;
  int depth = 2;
  // Up to so many lines, a warp takes a node instead.
  int few_lines = 3;
};

// For maps and row operations.
struct MapTuning {
  // Bytes of the leading input for each thread: of a short row, and of a map or a longer row.
  int short_bytes = 32;
  int bytes = 64;
  // Elements for each thread of a cluster, at least.
  int cluster_elements = 32;
  // How far ahead clusters fetch their input, in KiB.
  int lead = 4096;
  // Warps in a block, unless a row needs more.
  int warps = 4;
  // Bytes that a warp takes from each position of rows that lie side by side, at least.
  int column_bytes = 32;
};

struct Tuning {
  // Threads in a block at most; a power of two.
  int threads = 256;
  // Blocks for each multiprocessor that a launch wants before its blocks get more work each.
  int fill_blocks = 1;
  // Shared memory for the states that one block merges.
  int merge_bytes = 32768;
  // Up to so many elements the launch takes most of the time, so few and short kernels serve.
  int small_elements = 65536;

  RowTuning rows{};
  ColumnTuning columns{};
  SlabTuning slab{};
  TransposedTuning transposed{};
  MapTuning map{};
};

// `architecture` is 90 for compute capability 9.0; its rows are from an H100.
AXFOLD_INLINE constexpr Tuning tuning_for(int architecture, int element_bytes) {
  struct Row {
    int architecture;
    int element_bytes;
    Tuning tuning;
  };
  constexpr Row kTable[] = {
      {90, 1, {.rows = {.resident = 3}, .slab = {.ragged_row_bytes = 16384}}},
      {90, 2, {.columns = {.node = 256}, .slab = {.ragged_row_bytes = 32768}}},
      {90, 4, {.transposed = {.loads = 16}}},
      {90, 8, {.slab = {.rounds = 4, .node_bytes = 12288}}},
  };
  for (const Row& row : kTable) {
    if (row.architecture == architecture && row.element_bytes == element_bytes) return row.tuning;
  }
  return {};
}

}  // namespace axfold::detail::gpu
