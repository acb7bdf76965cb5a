// What the host tells the kernel that sorts by label.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::gpu {

// Each digit takes two launches, and a scan of the counts between them. One more finds the offsets.
// A key is a label's group, and its *item* is its position or its element.
struct RadixJob {
  static constexpr int kMaxDigitBits = 8;
  static constexpr int kThreads = 1 << kMaxDigitBits;
  static constexpr int kThreadKeys = 16;
  static constexpr int kTileKeys = kThreads * kThreadKeys;

  enum class Step : int32 { count, move, find_offsets };

  Step step;
  int32 shift;
  int64 tiles;
  int64 length;
  int64 groups;
  const char* labels;
  int64 label_stride;
  const char* items;  // null for the positions in their own order
  int64 item_stride;
  const uint32* keys;  // as the last digit left them; null for the first
  uint32* moved_keys;
  char* moved_items;
  // By digit, and then by tile.
  int32* counts;
  const int32* cumulative_counts;
  int32* offsets;

  // A tile's keys or items, and RadixTile's numbers.
  AXFOLD_INLINE static constexpr int shared_bytes(int item_bytes, int digit_bits, int warp_size) {
    return kTileKeys * greater(item_bytes, 4) + ((kThreads / warp_size + 1) * 4 << digit_bits) +
           4 * kThreads / warp_size;
  }
};

}  // namespace axfold::detail::gpu
