// The horizontal fold, for any reducer: vectors of adjacent positions, whose neighbouring lanes are
// joined. It reads memory in order, and needs no transposed tile.
//
// Two vectors of subtrees become one of subtrees twice as long, so a stack's levels hold what they
// do in the vertical fold, and that can go on where this one ends.
#pragma once

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Type>
class LineFolder {
 public:
  template <bool kIgnoresOrder>
  static void fold(const Parameters& parameters, const Block& given, int64 done, int64 length,
                   int64 subtree, Stack stack) {
    // Carrying a cheap state up the stack takes as long as folding several vectors. Blocks start
    // at a multiple of their length, so a long batch is a subtree.
    if constexpr (kLanes<float> == 16 && Plain::kFields == 1) {
      if (lesser(given.positions, subtree) % (kLongBatch * kWidth) == 0)
        return in_batches<kIgnoresOrder, kLongBatch>(parameters, given, done, length, subtree,
                                                     stack);
    }
    in_batches<kIgnoresOrder, kShortBatch>(parameters, given, done, length, subtree, stack);
  }

  static void pad(const Parameters& parameters, int64 done, int64 subtree, Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const int64 lane = first_lane(done / kWidth, subtree);
    for (int64 taken = done / kWidth & (subtree - 1); taken % subtree != 0;) {
      const int64 size = taken & -taken;
      const auto* copied = reinterpret_cast<const State*>(Plain::level_of(size, stack, lane));
      Plain::push(Joiner{reducer}, *copied, size, taken, stack, lane);
      taken += size;
    }
  }

 private:
  using Plain = LaneFolder<Type>;
  using Lane = typename Plain::Lane;
  using Reducer = typename Plain::Reducer;
  using Value = typename Plain::Value;
  using State = typename Plain::State;
  using Joiner = Neighbours<Reducer>;

  static constexpr int64 kWidth = Plain::kWidth;
  static constexpr int kShortBatch = lesser<int>(kLineBatch / kWidth, 8);
  static constexpr int kLongBatch = 16;
  // The processor overlaps long joins only if they do not wait for each other. So this many batches
  // are joined level by level.
  static constexpr int64 kMaxBatches = Plain::kFields > 2 && !MasksWithNeutral<Reducer> ? 32 : 1;

  template <bool kIgnoresOrder, int kBatch>
  static void in_batches(const Parameters& parameters, const Block& given, int64 done, int64 length,
                         int64 subtree, Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Joiner joiner{reducer};
    const Block block = given;
    BatchLifter<Reducer, Lane> lifter(reducer, block);
    // Whole lines follow each other in the count, so a subtree may span several.
    const int64 joined_lines = length == block.positions ? block.lanes : 1;
    const int64 longest = lesser<int64>(subtree, kMaxBatches * kBatch);
    Block at = block;  // a copy stays in registers while states are stored
    int64 left_in_line = block.positions;
    for (int64 line = 0; line < block.lanes; line += joined_lines) {
      int64 vectors = (done + line * length) / kWidth;
      for (const int64 end = vectors + joined_lines * block.positions / kWidth; vectors < end;) {
        const int64 size =
            kMaxBatches == 1 ? kBatch : largest_subtree(vectors, lesser(end - vectors, longest));
        State states[kMaxBatches];
        for (int64 i = 0; i < size / kBatch; ++i) {
          states[i] = fold_batch<kIgnoresOrder, kBatch>(lifter, at);
          advance(at, kBatch * kWidth, 0);
          left_in_line -= kBatch * kWidth;
          if (left_in_line == 0) [[unlikely]] {
            left_in_line = block.positions;
            advance(at, -block.positions, 1);
          }
        }
        Plain::push(joiner, join_by_levels(joiner, states, kBatch, size), size,
                    vectors & (subtree - 1), stack, first_lane(vectors, subtree));
        vectors += size;
      }
    }
  }

  template <bool kIgnoresOrder, int kBatch>
  AXFOLD_INLINE static State fold_batch(BatchLifter<Reducer, Lane>& lifter, const Block& at) {
    const auto vector_in = [&](const Plane& plane, int index) AXFOLD_INLINE_LAMBDA {
      return plane.data + index * kWidth * plane.position_stride;
    };
    AXFOLD_UNROLL
    for (int index = 0; index < kBatch; index += kCacheLine / sizeof(Pack<Lane>)) {
      prefetch(vector_in(at.re, index), at.re.ahead);
      if constexpr (kIsComplex<Value>) prefetch(vector_in(at.im, index), at.im.ahead);
      if constexpr (HasWeights<Reducer>) prefetch(vector_in(at.weight, index), at.weight.ahead);
    }
    const auto value = [&](int index) AXFOLD_INLINE_LAMBDA {
      return assemble<Value>(at, [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
        return load<Lane>(vector_in(plane, index));
      });
    };
    // A batch lies within one lane's subtree, so where order is free any lanes may be joined.
    return lifter.template fold<kBatch>(
        value, [](const auto& joiner, const auto& state) AXFOLD_INLINE_LAMBDA {
          return kIgnoresOrder ? fold_subtree<kBatch>(joiner, state, 0, 1)
                               : fold_adjacent<kBatch, Lane>(joiner, state);
        });
  }

  // Each of the states stands for `span` vectors, and all for `size`.
  AXFOLD_INLINE static State join_by_levels(const Joiner& joiner, State* states, int32 span,
                                            int64 size) {
    for (; span < size; span *= 2) {
      for (int64 i = 0; 2 * i * span < size; ++i)
        states[i] = joiner.join(states[2 * i], states[2 * i + 1], EqualSizes<int32>{span});
    }
    return states[0];
  }

  AXFOLD_INLINE static int64 first_lane(int64 vectors, int64 subtree) {
    return (vectors >> __builtin_ctzl(static_cast<uint64>(subtree))) * kWidth;
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
