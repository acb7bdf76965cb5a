// The sums of a product of a vector and a matrix. They read both in place, once, and in the order
// of the matrix's memory, since reading it is all that should take time.
#pragma once

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "cpu/kernels/primitives.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Each position's columns are adjacent. A few positions at a time are swept from left to right.
template <class T, class Stored>
void multiply_across(const MatvecTile& given) {
  constexpr int64 kWidth = kLanes<T>;
  constexpr int64 kSize = sizeof(Stored);
  const MatvecTile tile = given;
  const int64 whole = tile.columns / kWidth;
  const auto level = [&](int64 depth) { return tile.sums + depth * tile.level_bytes; };
  SubtreeStack stack;
  const auto sweep = [&]<int kCount>(int64 first) AXFOLD_INLINE_LAMBDA {
    Pack<T> factors[kCount];
    for (int i = 0; i < kCount; ++i)
      factors[i] =
          Pack<T>(convert<T>(read<Stored>(tile.vector + (first + i) * tile.vector_stride)));
    const int64 depth = stack.depth();
    stack.push(kCount, first + kCount == tile.positions, [](int64, int64, int64) {});
    std::byte* const to = level(stack.depth() - 1);
    const std::byte* const rows = tile.matrix + first * tile.pitch;
    const auto add = [&](int64 vector, int64 column) AXFOLD_INLINE_LAMBDA {
      const std::byte* const from = opaque(rows + column * kSize);
      const auto product = [&](int i) AXFOLD_INLINE_LAMBDA {
        prefetch(from + i * tile.pitch, tile.ahead);
        return factors[i] * load<T, Stored>(from + i * tile.pitch);
      };
      Pack<T> sum = fold_subtree<kCount>(Sum<Pack<T>, int>{}, product, 0, 1);
      const int64 place = vector * int64{sizeof(sum)};
      for (const std::byte* earlier = level(depth); earlier != to;)
        sum = load<T>((earlier -= tile.level_bytes) + place) + sum;
      store(to + place, sum);
    };
    for (int64 vector = 0; vector < whole; ++vector) add(vector, vector * kWidth);
    if (tile.columns % kWidth != 0) add(whole, tile.columns - kWidth);
  };
  int64 first = 0;
  for (; first + kMatvecBatch <= tile.positions; first += kMatvecBatch)
    sweep.template operator()<kMatvecBatch>(first);
  for (; first < tile.positions; ++first) sweep.template operator()<1>(first);
  // The last vector overlaps the one before.
  if (tile.columns % kWidth != 0)
    store(tile.sums + (tile.columns - kWidth) * sizeof(T),
          load<T>(tile.sums + whole * sizeof(Pack<T>)));
}

// A state has a subtree of a few columns in each 16-byte block, and a join pairs neighbouring
// blocks.
template <class T>
struct BlockSums {
  using State = Pack<T>;

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    return alternate_blocks<0>(a, b) + alternate_blocks<1>(a, b);
  }

  // Blocks of -0 make a shorter right side as long as the left.
  AXFOLD_INLINE static State join(const State& a, State b, Sizes<int64> sizes) {
    for (int64 size = bit_ceil(sizes.right); size < sizes.left; size *= 2) b = join(b, State(-0.0));
    return join(a, b);
  }
};

// Each column's positions are adjacent, and so are the vector's.
template <class T, class Stored>
void multiply_along(const MatvecTile& given) {
  constexpr int64 kWidth = kLanes<T>;
  constexpr int64 kSize = sizeof(Stored);
  constexpr int kGroup = Transposed<T>::kWords;  // columns that are read together
  constexpr BlockSums<T> kBlocks;
  const MatvecTile tile = given;
  const int64 whole = tile.positions / kWidth;
  const int64 rest = tile.positions % kWidth;

  const auto fold_group = [&](int64 first) {
    const std::byte* columns[kGroup];
    for (int i = 0; i < kGroup; ++i)
      columns[i] = tile.matrix + lesser(first + i, tile.columns - 1) * tile.pitch;
    const auto blocks_of = [&](const auto& products) AXFOLD_INLINE_LAMBDA {
      const Transposed<T> words(products);
      return fold_subtree<kGroup>(
          Sum<Pack<T>, int>{}, [&](int i) AXFOLD_INLINE_LAMBDA { return words.element(i); }, 0, 1);
    };
    const auto last = [&] {
      return blocks_of([&](int i) {
        return lane_by_lane<T>([&](int64 lane) AXFOLD_INLINE_LAMBDA {
          const int64 at = (whole * kWidth + lane) * kSize;
          return lane < rest ? convert<T>(read<Stored>(tile.vector + at)) *
                                   convert<T>(read<Stored>(columns[i] + at))
                             : T{-0.0};
        });
      });
    };
    const Pack<T> tail = rest == 0 ? Pack<T>(0) : last();
    const auto vector = [&](int64 number) AXFOLD_INLINE_LAMBDA {
      if (number == whole) [[unlikely]]
        return tail;
      const int64 at = number * kWidth * kSize;
      const Pack<T> factors = load<T, Stored>(tile.vector + at);
      return blocks_of([&](int i) AXFOLD_INLINE_LAMBDA {
        prefetch(columns[i] + at, tile.ahead);
        return factors * load<T, Stored>(columns[i] + at);
      });
    };
    return fold_many<4, 62>(kBlocks, vector, whole + (rest == 0 ? 0 : 1));
  };
  for (int64 first = 0; first < tile.columns; first += kWidth) {
    const auto group = [&](int i) { return fold_group(first + int64{i} * kGroup); };
    store(tile.sums + first * sizeof(T), fold_subtree<kWidth / kGroup>(kBlocks, group, 0, 1));
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
