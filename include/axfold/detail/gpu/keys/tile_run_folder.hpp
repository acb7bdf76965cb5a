// Folds the runs that lie within a tile, with its threads evenly busy whatever their lengths.
//
// A run's subtrees of 16 positions are its pieces of level 1, those of 256 are of level 2, and so
// on. Cut the tile into windows of a level's size. Leaving aside each run's first piece, at most
// one starts in a window: one of the run that enters it. So a thread for each window folds those,
// level by level, and then a thread for each run folds its first pieces and joins the others on.
#pragma once

#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

// Where a tile's runs start, in shared memory.
template <int kTile>
struct TileRuns {
  static constexpr int kWindowBits = 4;
  static constexpr int kWindow = 1 << kWindowBits;

  uint16 starts[kTile];
  uint16 starts_before_window[kTile / kWindow];
};

// leaf(first, i) is the state of the element at first + i, where i is a constant below a window.
// `pieces` is shared memory for kTilePieces states.
template <int kTile, class Reducer, class Leaf>
struct TileRunFolder {
  using State = typename Reducer::State;
  static constexpr int kBits = TileRuns<kTile>::kWindowBits;
  static constexpr int kFan = 1 << kBits;

  const Reducer& reducer;
  const Leaf& leaf;
  State* pieces;

  // For all of the tile's `count` runs but the last. The whole block calls it.
  template <int kLevel = 1>
  AXFOLD_DEVICE void build(const TileRuns<kTile>& runs, int count) const {
    constexpr int kSpan = span_of(kLevel);
    if constexpr (kSpan < kTile) {
      AXFOLD_KEEP_LOOP
      for (int window = thread_index(); window < kTile / kSpan; window += kMaxBlockThreads) {
        const int next = runs.starts_before_window[window * (kSpan / kFan)];
        if (next == 0 || next == count) continue;
        const int first = window * kSpan + runs.starts[next - 1] % kSpan;
        const int length = runs.starts[next] - first;
        if (length <= 0) continue;
        level<kLevel>()[window] = fold_piece<kLevel>(piece<kLevel - 1>(first, 0), first, length);
      }
      sync_block();
      build<kLevel + 1>(runs, count);
    }
  }

  [[nodiscard]] AXFOLD_DEVICE State fold_run(int first, int length) const {
    return extend<1>(leaf(first, 0), first, length);
  }

 private:
  AXFOLD_INLINE static constexpr int span_of(int level) { return 1 << kBits * level; }

  template <int kLevel>
  [[nodiscard]] AXFOLD_DEVICE State* level() const {
    return pieces + (kTile - kTile / span_of(kLevel - 1)) / (kFan - 1);
  }

  // The i-th from position `first`.
  template <int kLevel>
  [[nodiscard]] AXFOLD_DEVICE State piece(int first, int i) const {
    if constexpr (kLevel == 0) {
      return leaf(first, i);
    } else {
      return level<kLevel>()[(first >> kBits * kLevel) + i];
    }
  }

  // `eldest` is the state of its first piece of the level below.
  template <int kLevel>
  [[nodiscard]] AXFOLD_DEVICE State fold_piece(const State& eldest, int first, int length) const {
    constexpr int kSpan = span_of(kLevel - 1);
    const auto node = [&](int i) { return i == 0 ? eldest : piece<kLevel - 1>(first, i); };
    return fold_up_to<lesser(kFan, kTile / kSpan)>(reducer, node, 0, kSpan, length);
  }

  template <int kLevel>
  [[nodiscard]] AXFOLD_DEVICE State extend(const State& eldest, int first, int length) const {
    const State state = fold_piece<kLevel>(eldest, first, length);
    if constexpr (span_of(kLevel) < kTile) {
      if (length > span_of(kLevel)) return extend<kLevel + 1>(state, first, length);
    }
    return state;
  }
};

template <int kTile>
inline constexpr int kTilePieces = kTile / (TileRuns<kTile>::kWindow - 1);

}  // namespace axfold::detail::gpu
