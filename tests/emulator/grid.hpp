// Runs a kernel's grid on the calling thread: one block or cluster after another, each thread a
// fiber. Blocks, warps and lanes take their turns in an order drawn from AXFOLD_EMULATOR_SEED, and
// a warp runs as far as it can before the next starts, so that a missing barrier gives wrong
// results.
#pragma once

#include <cstddef>
#include <string>

#include "interface.hpp"

namespace axfold::emulator {

inline constexpr unsigned kMaxBlockThreads = 1024;
inline constexpr unsigned kMaxClusterBlocks = 8;
inline constexpr unsigned kMaxSharedBytes = 227 << 10;

struct Launch {
  Interface* kernel;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  const void* arguments;
  unsigned cluster_blocks = 1;
};

// Neither function may run on two threads at once.

// Returns what went wrong, or nothing.
std::string run_grid(const Launch& launch);

void fill_with_garbage(void* data, std::size_t bytes);

}  // namespace axfold::emulator
