// All that loading and evaluating tiles needs to know of the operation that they serve.
#pragma once

#include <span>

#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

// Up to this size, an input is likely to be in the caches.
inline constexpr int64 kBytesInCache = 512 << 10;
// From this size, results would leave the caches before anyone read them.
inline constexpr int64 kStreamedBytes = 16 << 20;

inline int64 bytes_spanned(const Operand& operand) {
  return operand.extent.end - operand.extent.begin;
}

struct TileSpec {
  const Target& target;
  std::span<const Operand> inputs;
  const Operand& leader;
  Pattern pattern;
  int64 parts = 1;  // of the values; 2 if complex

  int64 max_elements = 0;  // in a plane
  int64 lanes = 1;
  int64 positions = 1;
  int64 strip_width = 1;  // neighbouring outputs that are read together
  bool lanes_are_subtrees = false;
  // Lanes with this spacing are evenly spaced in each input, though in different runs; 0 for none.
  int64 line_length = 0;
  bool in_lines = false;  // whether most is read a line at a time, in order
  int64 granule = 1;      // what reads in place takes this many adjacent elements at a time

  bool prefetches = false;  // whether the input is too large to be in the caches
  int64 prefetch_lead = 0;  // how far ahead the leaves prefetch a dense leader in order; 0 for not

  // Sizes and an offset in a worker's scratch. The planes come first: the values, then the rest.
  int64 plane_bytes = 0;
  int64 row_buffer = 0;  // also takes what is gathered
  int64 gathered_pitch = 0;
};

}  // namespace axfold::detail::cpu
