// Marks the keys of a block's tile that start runs. Each warp takes a stretch of kRows rows, and a
// row has a position for each lane.
#pragma once

#include "axfold/detail/gpu/tuning.hpp"
#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

// A bit for each position of a row.
template <int kWarpSize>
using RowMarks = If<kWarpSize == 64, uint64, uint32>;

template <int kWarpSize, int kRows>
struct Stretch {
  AXFOLD_DEVICE static int lane() { return thread_index() % kWarpSize; }
  AXFOLD_DEVICE static int start() { return thread_index() / kWarpSize * kWarpSize * kRows; }
  // Of the row whose marks this lane has.
  AXFOLD_DEVICE static int row_start() { return start() + lane() * kWarpSize; }

  // The lane's load(position) in each row, or `fill` outside the tile's `first` to `end`.
  template <class Load, class T>
  AXFOLD_DEVICE static Vector<T, kRows> load_rows(const Load& load, int64 tile_start, int first,
                                                  int end, const T& fill) {
    Vector<T, kRows> loaded;
    const int own = start() + lane();
    if (first <= start() && start() + kRows * kWarpSize <= end) {
      AXFOLD_UNROLL
      for (int i = 0; i < kRows; ++i) loaded[i] = load(tile_start + own + i * kWarpSize);
    } else {
      AXFOLD_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const bool is_within = first - own <= i * kWarpSize && i * kWarpSize < end - own;
        loaded[i] = is_within ? load(tile_start + own + i * kWarpSize) : fill;
      }
    }
    return loaded;
  }

  // Lane i gets the marks of row i. Keys has at(position) and equal(a, b).
  template <class Keys>
  AXFOLD_DEVICE static RowMarks<kWarpSize> mark(const Keys& keys, int64 tile_start, int64 length) {
    using Marks = RowMarks<kWarpSize>;
    const auto size =
        static_cast<int>(lesser<int64>(length - tile_start, kMaxBlockThreads * kRows));
    if (start() >= size) return 0;
    auto above = keys.at(greater<int64>(tile_start + start() - 1, 0));
    const auto held = load_rows([&](int64 i) { return keys.at(i); }, tile_start, 0, size, above);

    Marks marks = 0;
    AXFOLD_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const auto offered = detail::select(lane() == kWarpSize - 1, above, held[i]);
      const auto previous = gpu::exchange(offered, lane() ^ ((lane() - 1) & (kWarpSize - 1)));
      const auto row = static_cast<Marks>(vote<kWarpSize>(!keys.equal(previous, held[i])));
      if (lane() == i) marks = row;
      above = held[i];
    }
    if (tile_start == 0 && thread_index() == 0) marks |= 1;
    const int within = greater(size - row_start(), 0);
    return within < kWarpSize ? marks & ((Marks{1} << within) - 1) : marks;
  }
};

// Writes the positions that a row has marks for, in order.
template <class Marks>
AXFOLD_DEVICE void list_marked(Marks marks, int row_start, uint16* positions) {
  AXFOLD_KEEP_LOOP
  for (; marks != 0; marks &= marks - 1) {
    *positions++ = static_cast<uint16>(row_start + lowest_bit(marks));
  }
}

template <class T>
struct BlockSum {
  T before_thread;
  T all;
};

// The whole block calls it, with shared memory of its own for each call.
template <int kWarpSize, class T>
AXFOLD_DEVICE BlockSum<T> sum_over_block(T own, T* warp_sums) {
  const int lane = thread_index() % kWarpSize;
  const int warp = thread_index() / kWarpSize;
  const T through = sum_through_lane<kWarpSize>(own, lane);
  if (lane == kWarpSize - 1) warp_sums[warp] = through;
  sync_block();
  BlockSum<T> sum{through - own, 0};
  AXFOLD_UNROLL
  for (int other = 0; other < kMaxBlockThreads / kWarpSize; ++other) {
    if (other < warp) sum.before_thread += warp_sums[other];
    sum.all += warp_sums[other];
  }
  return sum;
}

}  // namespace axfold::detail::gpu
