// Joins of neighbouring lanes, for vectors that run along a sequence.
#pragma once

#include "cpu/simd/pack.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// What a join of two vectors pairs up: neighbouring lanes, those within each block, or blocks.
enum class Pairing { lanes, lanes_of_blocks, blocks };

// Joins the neighbours of one vector, and then those of the next, into one vector.
template <class Reducer, Pairing kPairing = Pairing::lanes>
struct Neighbours {
  using State = typename Reducer::State;

  Reducer reducer;

  template <class Size>
  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b,
                                         EqualSizes<Size> sizes) const {
    // AVX2 has no shuffle of two vectors across their blocks, so only the result crosses them.
    if constexpr (kPairing == Pairing::lanes && kLanes<float> == 8) {
      const State mixed = Neighbours<Reducer, Pairing::lanes_of_blocks>{reducer}.join(a, b, sizes);
      return fieldwise(mixed, mixed, [](const auto& x, const auto& /*same*/) AXFOLD_INLINE_LAMBDA {
        return swap_middle_quarters(x);
      });
    } else {
      return combine(reducer, side<0>(a, b), side<1>(a, b), sizes);
    }
  }

 private:
  template <int kFirst>
  AXFOLD_INLINE static State side(const State& a, const State& b) {
    return fieldwise(a, b, [](const auto& x, const auto& y) AXFOLD_INLINE_LAMBDA {
      if constexpr (kPairing == Pairing::blocks) {
        return alternate_blocks<kFirst>(x, y);
      } else if constexpr (kPairing == Pairing::lanes_of_blocks) {
        return alternate_lanes_of_blocks<kFirst>(x, y);
      } else {
        return spaced_lanes<kFirst>({x, y});
      }
    });
  }
};

// Folds kCount vectors of adjacent elements into one of subtrees. Where each vector ends up in a
// lane, the cheaper pairings leave them in order too.
template <int kCount, class Lane, class Reducer, class Vector>
AXFOLD_INLINE auto fold_adjacent(const Reducer& reducer, const Vector& vector) {
  constexpr int kInBlock = kCount < kLanes<Lane> ? 1 : kBlockLanes<Lane>;
  constexpr int kInVector = kCount < kLanes<Lane> ? 1 : kLanes<Lane>;
  const auto block = [&](int i) AXFOLD_INLINE_LAMBDA {
    return fold_subtree<kInBlock>(Neighbours<Reducer, Pairing::lanes_of_blocks>{reducer}, vector,
                                  i * kInBlock, 1);
  };
  const auto whole = [&](int i) AXFOLD_INLINE_LAMBDA {
    return fold_subtree<kInVector / kInBlock>(Neighbours<Reducer, Pairing::blocks>{reducer}, block,
                                              i * kInVector / kInBlock, kInBlock);
  };
  return fold_subtree<kCount / kInVector>(Neighbours<Reducer>{reducer}, whole, 0, kInVector);
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
