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
    if constexpr (kLanes<float> == 16 && sizeof(State) == sizeof(Pack<Lane>)) {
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
  using Joiner = typename Plain::template Neighbours<Pairing::lanes>;

  static constexpr int64 kWidth = Plain::kWidth;
  static constexpr int kShortBatch = lesser<int>(kLineBatch / kWidth, Plain::kBatch);
  static constexpr int kLongBatch = 16;

  template <bool kIgnoresOrder, int kBatch>
  static void in_batches(const Parameters& parameters, const Block& given, int64 done, int64 length,
                         int64 subtree, Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Joiner joiner{reducer};
    const Block block = given;
    for (int64 line = 0; line < block.lanes; ++line) {
      int64 vectors = (done + line * length) / kWidth;
      Block at = block;  // a copy stays in registers while states are stored
      for_each_plane(at, [&](Plane& plane) AXFOLD_INLINE_LAMBDA {
        plane.data = displaced(plane.data, line * plane.lane_stride);
      });
      for (int64 left = block.positions; left > 0; left -= kBatch * kWidth, vectors += kBatch) {
        const auto vector = [&](int index) AXFOLD_INLINE_LAMBDA {
          return reducer.lift(assemble<Value>(at, [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
            const std::byte* from = plane.data + index * kWidth * plane.position_stride;
            if (&plane != &at.keep && index * sizeof(Pack<Lane>) % kCacheLine == 0)
              prefetch(from, plane.ahead);
            return load<Lane>(from);
          }));
        };
        // A batch lies within one lane's subtree, so where order is free any lanes may be joined.
        const State state = kIgnoresOrder ? fold_subtree<kBatch>(reducer, vector, 0, 1)
                                          : fold_subtree<kBatch>(joiner, vector, 0, 1);
        Plain::push(joiner, state, kBatch, vectors & (subtree - 1), stack,
                    first_lane(vectors, subtree));
        for_each_plane(at, [&](Plane& plane) AXFOLD_INLINE_LAMBDA {
          plane.data = displaced(plane.data, kBatch * kWidth * plane.position_stride);
        });
      }
    }
  }

  AXFOLD_INLINE static int64 first_lane(int64 vectors, int64 subtree) {
    return (vectors >> __builtin_ctzl(static_cast<uint64>(subtree))) * kWidth;
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
