// What the host tells the kernel that sorts labels.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::gpu {

// Each digit takes two launches, and a scan of the counts between them. One more finds the offsets.
struct RadixJob {
  static constexpr int kMaxDigitBits = 8;
  static constexpr int kTileKeys = 2048;  // of a warp

  enum class Step : int32 { count, move, find_offsets };

  Step step;
  int32 shift;
  int32 digit_bits;
  int32 tiles;
  int64 length;
  int64 groups;
  const char* labels;
  int64 label_stride;
  // As the last digit left them; null for the first, whose keys are the labels' groups.
  const uint32* keys;
  const int32* positions;
  uint32* moved_keys;
  int32* moved_positions;
  // By digit, and then by tile.
  int32* counts;
  const int32* cumulative_counts;
  int32* offsets;
};

}  // namespace axfold::detail::gpu
