// What the choice of a kernel is given, and what it gives.
#pragma once

#include "axfold/detail/gpu/tiling.hpp"

namespace axfold::detail::gpu {

// A dense [unit][line][column][run] array, of which lines and runs are reduced. Rows have one
// column, and a run is longer than 1 only where there are several.
struct Dense {
  int64 columns = 0;
  int64 run = 0;
  // Elements after each line that are not the array's.
  int64 gap = 0;

  friend bool operator==(const Dense&, const Dense&) = default;
};

// Addresses are not part of it, so the workspace's size does not depend on them.
struct ProblemTraits {
  int64 outputs;
  int64 length;
  bool prefers_columns;
  // Neighbouring outputs that are evenly spaced in every input.
  int64 run;
  // The layout that all inputs share; it has no columns if there is none.
  Dense dense;
  bool has_one_input;
  // Bytes from one element to the next in the preferred direction, in the widest input.
  int64 step_bytes;
  // One element of every input together, as a loader gives it.
  int element_bytes;
  // The widest of those elements that is not broadcast.
  int input_bytes;
  int state_bytes;
  // If the nearest neighbour in memory is this many positions on, that number; else 0.
  int64 line = 0;
  // Of the range-safe reducer, if the kernel may have to refold with one; else 0.
  int safe_state_bytes = 0;

  [[nodiscard]] AXFOLD_INLINE bool has_small_states() const { return state_bytes <= 16; }
};

struct Hardware {
  int warp_size;
  int multiprocessors;
};

struct Launch {
  KernelShape shape;
  Tiling tiling;
  int64 blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  // Blocks that must fit on a multiprocessor, which caps a thread's registers.
  int resident_blocks = 1;
  int merge_levels = 0;
  int64 counters = 0;
  int64 scratch_state_bytes = 0;
  // transposed: the launch that comes first, and the scratch memory for its nodes.
  int64 node_blocks = 0;
  int node_shared_bytes = 0;
  int64 scratch_node_bytes = 0;
};

inline constexpr int kSharedBytes = 48 * 1024;
inline constexpr int kLoadBytes = 16;
// The most positions that the transposed kernel loads at once; every run must be as long.
inline constexpr int kLineLoads = 32;

}  // namespace axfold::detail::gpu
