// Folds of a few rows, with vectors that run along each. A row's result ends up in the lane of its
// number, so that one division or root serves all rows.
#pragma once

#include "axfold/detail/core/row_formulas.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/load.hpp"
#include "cpu/simd/neighbours.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Unless kKeepsNans, a NaN may be lost, and zeros are alike.
template <class V, bool kKeepsNans>
struct Maxima {
  using State = V;
  AXFOLD_INLINE static V join(const V& a, const V& b) {
    return kKeepsNans ? maximum(a, b) : at_least(a, b);
  }
  AXFOLD_INLINE static V neutral() { return -infinity<V>(); }
};

// Neighbours for a row of any length. A fold along it needs that only where its order matters.
template <class Joiner>
struct OfNeighbours {
  using State = typename Joiner::State;

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    return Neighbours<Joiner>{}.join(a, b, EqualSizes<int64>{1});
  }

  // A lane of `b` must first stand for as many positions as one of `a`.
  AXFOLD_INLINE static State join(const State& a, State b, Sizes<int64> sizes) {
    for (; sizes.left >= 2 * sizes.right; sizes.left /= 2) b = join(b, Joiner::neutral());
    return join(a, b);
  }
};

template <class First, class Second>
struct BothJoiners {
  using State = RowPair<typename First::State>;

  AXFOLD_INLINE static State join(const State& a, const State& b, const auto& sizes) {
    return {join_sized(First{}, a.first, b.first, sizes),
            join_sized(Second{}, a.second, b.second, sizes)};
  }
};

template <class T, class Joiner, class VectorAt>
AXFOLD_INLINE auto fold_vectors(const VectorAt& vector_at, int64 length) {
  constexpr int kBatch = kLanes<T> == 1 ? 2 : 8;
  constexpr int kDepth = 20;
  return fold_many<kBatch, kDepth>(Joiner{}, vector_at, ceil_div(length, kLanes<T>));
}

// Joins all lanes of each vector_of(row).
template <class T, class Tree, class VectorOf, class State = typename Tree::State>
AXFOLD_INLINE State across_rows(int64 rows, const VectorOf& vector_of) {
  State states[kLanes<T>];
  int64 count = 0;
  do {
    states[count] = vector_of(count);
  } while (++count < lesser(rows, kLanes<T>));
  for (int64 lanes = kLanes<T>; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
    for (int64 i = 0; i < count; i += 2)
      states[i / 2] =
          join_sized(Tree{}, states[i], states[lesser(i + 1, count - 1)], EqualSizes<int64>{1});
  }
  return states[0];
}

// Which lanes of the vector that a row ends within are the row's.
template <class T>
AXFOLD_INLINE auto lanes_of_tail(int64 length) {
  return Pack<T>::truth(hn::FirstN(Tag<T>(), static_cast<std::size_t>(length % kLanes<T>)));
}

// A LineFold, to sums or else to maxima.
template <class T, bool kSums>
void fold_lines(const Lines& given, int64 lines, int64 count, std::byte* to, int64 pitch) {
  using Value = Pack<T>;
  constexpr int64 kWidth = kLanes<T>;
  using Joiner = If<kSums, Sum<Value, int64>, Maxima<Value, true>>;
  using Tree = OfNeighbours<Joiner>;
  const Lines from = given;
  const int64 step = from.step / kStepElements * kWidth;
  const int64 whole = count / kWidth;
  const auto is_element = lanes_of_tail<T>(count);
  for (int64 first = 0; first < lines; first += kWidth) {
    const int64 rows = lesser(lines - first, kWidth);
    const Value results = across_rows<T, Tree>(rows, [&](int64 row) AXFOLD_INLINE_LAMBDA {
      const std::byte* line = from.data + (first + row) * from.pitch;
      const auto vector = [&](int64 i) AXFOLD_INLINE_LAMBDA {
        const Value x = load<T>(line + i * step);
        if (i < whole) [[likely]]
          return x;
        return select(is_element, x, Joiner::neutral());
      };
      return fold_vectors<T, If<kSums, Tree, Joiner>>(vector, count);
    });
    for (int64 row = 0; row < rows; ++row) {
      for (int64 i = 0; i < kStepElements; i += kWidth)
        store(to + (first + row) * pitch + i * int64{sizeof(T)}, Value(lane_of(results, row)));
    }
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
