// Tells each tile of keys how many runs start before it, within one launch.
//
// A tile adds its count to its own word, and to those of the groups of 32, 32^2 and 32^3 tiles that
// it lies in. What lies before it is then the elder siblings of those four. So it waits only for
// earlier tiles to count their keys, and never for one that is itself waiting.
#pragma once

#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

struct RunCount {
  int64 runs;
  // Those in which a run starts.
  int tiles;

  AXFOLD_DEVICE void operator+=(const RunCount& other) {
    runs += other.runs;
    tiles += other.tiles;
  }
};

class RunPrefixCounts {
 public:
  static constexpr int kLevels = 4;

  // They must start at zero.
  AXFOLD_INLINE static int64 words_for(int64 tiles) {
    return tiles + (kLevels - 1) * (tiles / kFamily + 1);
  }

  AXFOLD_INLINE RunPrefixCounts(uint64* words, int64 tiles)
      : words_(words), tiles_(tiles), pitch_(tiles / kFamily + 1) {}

  // The whole block calls these two. A tile has at most 2^16 runs.
  AXFOLD_DEVICE void enter(int tile, int runs) const {
    const int level = thread_index();
    if (level >= kLevels) return;
    const Entry entry{static_cast<uint32>(runs), runs > 0, 1};
    add_at_once(words_of(level) + (tile >> kFamilyBits * level), detail::bit_cast<uint64>(entry));
  }

  // Leaves the count before `tile` as the sum of kLevels `parts`, in shared memory.
  AXFOLD_DEVICE void count_before(int tile, RunCount* parts) const {
    const int level = thread_index() / kFamily;
    const int member = thread_index() % kFamily;
    if (level >= kLevels) return;
    const int own = tile >> kFamilyBits * level;
    const int eldest = level == kLevels - 1 ? 0 : own & -kFamily;
    RunCount count{};
    AXFOLD_KEEP_LOOP
    for (int64 sibling = eldest + member; sibling < own; sibling += kFamily) {
      Entry entry{};
      while (entry.entered != 1 << kFamilyBits * level) {
        entry = detail::bit_cast<Entry>(load_latest(words_of(level) + sibling));
      }
      count += {entry.runs, entry.tiles};
    }
    count = sum_through_lane<kFamily>(count, member);
    if (member == kFamily - 1) parts[level] = count;
  }

  // Once no block needs them.
  AXFOLD_DEVICE void clear(int lane, int lanes) const {
    AXFOLD_KEEP_LOOP
    for (int64 i = lane; i < words_for(tiles_); i += lanes) words_[i] = 0;
  }

 private:
  static constexpr int kFamilyBits = 5;
  static constexpr int kFamily = 1 << kFamilyBits;

  // One word, so that it changes at once and needs no fence.
  struct Entry {
    uint32 runs;
    uint16 tiles;
    uint16 entered;
  };

  [[nodiscard]] AXFOLD_DEVICE uint64* words_of(int level) const {
    return level == 0 ? words_ : words_ + tiles_ + (level - 1) * pitch_;
  }

  uint64* words_;
  int64 tiles_;
  int64 pitch_;
};

}  // namespace axfold::detail::gpu
