// The scratch memory of a search for runs of keys (runs.hpp), and its grid.
#pragma once

#include "axfold/detail/gpu/tuning.hpp"

namespace axfold::detail::gpu {

inline constexpr int kResidentRunSearches = 4;

// Keys that a thread holds.
AXFOLD_INLINE constexpr int keys_for_each_thread(int key_bytes) {
  return greater(lesser(128 / key_bytes, 32), 1);
}

// A block takes a tile of keys, and a band is kMaxBlockThreads tiles.
class RunSearch {
 public:
  AXFOLD_INLINE RunSearch(int64 keys, int key_bytes)
      : length(keys),
        tile_keys(int64{kMaxBlockThreads} * keys_for_each_thread(key_bytes)),
        tiles(greater<int64>(ceil_div(keys, tile_keys), 1)) {}

  // Of scratch memory, which is aligned to 8 bytes. The first zero_bytes() must be zero.
  [[nodiscard]] AXFOLD_INLINE int64 bytes() const {
    return zero_bytes() + tiles * tile_keys / 8 + 4 * tiles;
  }
  [[nodiscard]] AXFOLD_INLINE int64 zero_bytes() const { return 8 * (1 + bands()); }

  // Room for each warp's two sums, and in the second launch for a tile's starts.
  [[nodiscard]] AXFOLD_INLINE int shared_bytes() const {
    return kSumBytes + (is_second_launch ? static_cast<int>(2 * tile_keys) : 0);
  }

  // The starts in all and in each band, a bit for each key that starts a run, and each tile's
  // count.
  [[nodiscard]] AXFOLD_INLINE uint64* total() const { return scratch; }
  [[nodiscard]] AXFOLD_INLINE uint64* band_counts() const { return scratch + 1; }
  template <class Marks>
  [[nodiscard]] AXFOLD_INLINE Marks* marks() const {
    return reinterpret_cast<Marks*>(band_counts() + bands());
  }
  [[nodiscard]] AXFOLD_INLINE uint32* tile_counts() const {
    return marks<uint32>() + tiles * tile_keys / 32;
  }

  static constexpr int kSumBytes = 2 * 8 * kMaxBlockThreads / 32;

  int64 length;
  int64 tile_keys;
  int64 tiles;
  uint64* scratch = nullptr;
  bool is_second_launch = false;

 private:
  [[nodiscard]] AXFOLD_INLINE int64 bands() const {
    return ceil_div<int64>(tiles, kMaxBlockThreads);
  }
};

}  // namespace axfold::detail::gpu
