// The sums of a matrix product. A few positions of a few columns of the right factor stay in
// registers, and each row in turn folds its products with them and carries the result up its stack.
#pragma once

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Half of the registers hold the right factor.
inline constexpr int kMatmulLevel = HWY_ARCH_X86 != 0 && kLanes<float> < 16 ? 2 : 3;
// The lowest levels of so many rows' stacks stay in the L1 cache.
inline constexpr int64 kRowsAtOnce = 64;

// A row of a strip.
template <class T>
struct TwoPacks {
  static_assert(kStripVectors == 2);
  Pack<T> first;
  Pack<T> second;

  AXFOLD_INLINE static TwoPacks at(const std::byte* from) {
    return {load<T>(from), load<T>(from + sizeof(first))};
  }
  AXFOLD_INLINE void put(std::byte* to) const {
    store(to, first);
    store(to + sizeof(first), second);
  }
  friend AXFOLD_INLINE TwoPacks operator+(const TwoPacks& a, const TwoPacks& b) {
    return {a.first + b.first, a.second + b.second};
  }
};

// Prefetches a Rectangle a few lines at a time.
class RectanglePrefetcher {
 public:
  AXFOLD_INLINE RectanglePrefetcher(const Rectangle& area, int64 steps)
      : area_(area), per_step_(ceil_div(area.runs * ceil_div(area.run_bytes, kCacheLine), steps)) {}

  AXFOLD_INLINE void step() {
    for (int64 line = 0; line < per_step_ && area_.runs > 0; ++line) {
      __builtin_prefetch(displaced(area_.data, done_), 0, 2);
      done_ += kCacheLine;
      if (done_ < area_.run_bytes) continue;
      area_ = {displaced(area_.data, area_.stride), area_.runs - 1, area_.stride, area_.run_bytes};
      done_ = 0;
    }
  }

 private:
  Rectangle area_;
  int64 per_step_;
  int64 done_ = 0;
};

// Adds the 2^kLevel positions from `position` on, for some rows of one strip.
template <class T, int kLevel>
AXFOLD_INLINE void add_products(const MatmulTile& tile, int64 strip, int64 first_row, int64 rows,
                                int64 position) {
  constexpr int64 kRowBytes = sizeof(TwoPacks<T>);
  TwoPacks<T> right[1 << kLevel];
  AXFOLD_UNROLL
  for (int i = 0; i < 1 << kLevel; ++i)
    right[i] = TwoPacks<T>::at(tile.right + (position + i) * tile.right_pitch + strip * kRowBytes);

  // Levels that the tile leaves empty are shared by all rows and strips, and so stay in the cache.
  std::byte* const own = tile.stack.data + (strip * tile.rows + first_row) * kRowBytes;
  const int lowest_kept = __builtin_ctzll(static_cast<uint64>(tile.positions));
  const int carries = __builtin_ctzll(~static_cast<uint64>((tile.done + position) >> kLevel));
  std::byte* levels[64];
  for (int carry = 0; carry <= carries; ++carry) {
    const int level = kLevel + carry;
    levels[carry] = level < lowest_kept ? tile.low_levels + level * kRowsAtOnce * kRowBytes
                                        : own + level * tile.stack.level_stride;
  }

  const int64 pitch = tile.left_pitch;
  const auto fold_rows = [&](const auto count) AXFOLD_INLINE_LAMBDA {
    const std::byte* left = tile.left + position * pitch + first_row * int64{sizeof(T)};
    std::byte* const to = levels[count];
    for (int64 at = 0; at < rows * kRowBytes; at += kRowBytes, left += sizeof(T)) {
      const auto product = [&](int i) AXFOLD_INLINE_LAMBDA {
        const Pack<T> factor(read<T>(left + i * pitch));
        return TwoPacks<T>{factor * right[i].first, factor * right[i].second};
      };
      TwoPacks<T> sum = fold_subtree<1 << kLevel>(Sum<TwoPacks<T>, int>{}, product, 0, 1);
      for (int carry = 0; carry < count; ++carry) sum = TwoPacks<T>::at(levels[carry] + at) + sum;
      sum.put(to + at);
    }
  };
  if constexpr (kLevel == kMatmulLevel) {
    if (carries == 0) return fold_rows(std::integral_constant<int, 0>());
    if (carries == 1) return fold_rows(std::integral_constant<int, 1>());
  }
  fold_rows(carries);
}

template <class T>
void multiply_tile(const MatmulTile& given) {
  static_assert(kRowsAtOnce * sizeof(TwoPacks<T>) <= kLowLevelBytes);
  constexpr int64 kBatch = 1 << kMatmulLevel;
  const MatmulTile tile = given;
  const int64 steps =
      tile.strips * ceil_div(tile.rows, kRowsAtOnce) * ceil_div(tile.positions, kBatch);
  RectanglePrefetcher next(tile.next, steps);
  RectanglePrefetcher results(tile.results, steps);
  for (int64 strip = 0; strip < tile.strips; ++strip) {
    for (int64 row = 0; row < tile.rows; row += kRowsAtOnce) {
      const int64 rows = lesser(kRowsAtOnce, tile.rows - row);
      int64 position = 0;
      for (; position + kBatch <= tile.positions; position += kBatch) {
        next.step();
        results.step();
        add_products<T, kMatmulLevel>(tile, strip, row, rows, position);
      }
      for (; position < tile.positions; ++position)
        add_products<T, 0>(tile, strip, row, rows, position);
    }
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
