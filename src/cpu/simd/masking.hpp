// Spares batches that have nothing to leave out the work of reducers/masked.hpp. That is nearly all
// of them under weights, and many under skipna.
#pragma once

#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Reducer, class Lane, class V = Pack<Lane>>
concept MasksReals = Floating<Lane> && kLanes<Lane> > 1 && requires { Reducer::kHasNeutral; } &&
                     (kSame<typename Reducer::Value, MaskedValue<V, V>> ||
                      kSame<typename Reducer::Value, MaskedValue<WeightedValue<V>, V>>);

// The joins of these are as short as their inner reducers'.
template <class Reducer>
concept MasksWithNeutral = Reducer::kHasNeutral;

template <class Reducer>
concept HasWeights = requires(typename Reducer::Value x) { x.inner.weight; };

// Whether the mask costs far more than the test that spares it.
template <class Reducer, class Lane>
concept HasCostlyMask =
    MasksReals<Reducer, Lane> && (HasWeights<Reducer> || !MasksWithNeutral<Reducer>);

// Lifts the batches of one block, for any reducer.
template <class Reducer, class Lane>
class BatchLifter {
 public:
  AXFOLD_INLINE BatchLifter(const Reducer& reducer, const Block& block) : reducer_(reducer) {
    if constexpr (HasCostlyMask<Reducer, Lane>) {
      const Plane& keep = block.keep;
      expects_all_ =
          (keep.position_stride | keep.lane_stride) == 0 && all_lanes(load<Lane>(keep.data) > V(0));
    }
  }

  // Returns join_all(joiner, state), where state(i) is value(i) lifted, for i up to kCount.
  template <int kCount, class Values, class JoinAll>
  AXFOLD_INLINE typename Reducer::State fold(const Values& value, const JoinAll& join_all) {
    if constexpr (HasCostlyMask<Reducer, Lane> && kCount > 2) {
      const auto inner = [&](int i) AXFOLD_INLINE_LAMBDA { return value(i).inner; };
      // Once it fails, so would many more, and unpredictably.
      expects_all_ = expects_all_ && keeps_all<kCount>(inner);
      if (expects_all_) {
        const auto state = [&](int i)
                               AXFOLD_INLINE_LAMBDA { return reducer_.inner.lift(inner(i)); };
        return {join_all(reducer_.inner, state), Pack<SignedOf<Lane>>(kCount)};
      }
    }
    return join_all(reducer_, [&](int i) AXFOLD_INLINE_LAMBDA { return reducer_.lift(value(i)); });
  }

 private:
  using V = Pack<Lane>;

  // With one comparison, since those are slow. It also refuses negative weights and infinities.
  template <int kCount, class Values>
  [[nodiscard]] AXFOLD_INLINE bool keeps_all(const Values& value) const {
    V least(1);
    if constexpr (HasWeights<Reducer>) {
      // No NaN may hide an earlier zero. Given one, x86 returns the second operand, and Arm NaN.
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) least = V(hn::Min(value(i).weight.raw, least.raw));
    }
    if (reducer_.skipna) {
      // Zero times a number is NaN unless that is finite.
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i)
        least = V(hn::MulAdd(unweighted(value(i)).raw, V(0).raw, least.raw));
    }
    return all_lanes(least > V(0));
  }

  const Reducer& reducer_;
  bool expects_all_ = false;
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
