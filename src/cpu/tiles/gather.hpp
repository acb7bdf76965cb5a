// Copies scattered runs of elements, unconverted, into lines that a leaf can read.
#pragma once

#include <algorithm>

#include "cpu/kernels/leaves.hpp"
#include "plan/problem.hpp"

namespace axfold::detail::cpu {

// Consecutive indices of a walk.
struct Stretch {
  const Walk& walk;
  int64 first;
  int64 count;
};

// How many indices from this one on are evenly spaced.
inline int64 run_from(const Walk& walk, int64 index) {
  const int64 size = walk.inner().size;
  return size - (walk.rank() == 1 ? index : index % size);
}

// In bytes, from an index to the one `count` later.
inline int64 distance_along(const Walk& walk, int64 index, int64 count) {
  return walk.offset(index + count) - walk.offset(index);
}

// The evenly spaced whole runs among `count` indices from this one on, or else a single part of
// one.
inline Walk::Axis runs_from(const Walk& walk, int64 index, int64 count) {
  const int64 run = walk.inner().size;
  if (walk.rank() == 1 || count < run || index % run != 0) return {1, 0};
  const auto [size, stride] = walk[walk.rank() - 2];
  return {std::min(count / run, size - index / run % size), stride};
}

struct Gathering {
  const std::byte* data;
  const std::byte* limit;  // nothing from here on is read
  int64 ahead;
  std::byte* to;
  int64 pitch;  // leaves kRunSlack bytes to spare after each line
};

// Each index of `lines` gets a line, with the elements of `along`, whose innermost axis is adjacent
// in memory.
void gather(const Target& target, const Gathering& where, const Stretch& lines,
            const Stretch& along);

}  // namespace axfold::detail::cpu
