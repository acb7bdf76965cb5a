// argmin and argmax: the position of the first NaN, else of the first of the extreme values.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

template <class V, class I, bool kLargest>
struct ArgExtreme {
  static constexpr bool kFindsLargest = kLargest;

  using Value = V;
  struct State {
    static constexpr int kFields = 2;
    V value;
    I position;
  };

  AXFOLD_INLINE static State lift(const V& x) { return {x, I(0)}; }

  template <class Size>
  AXFOLD_INLINE static State shifted(const State& state, Size by) {
    return {state.value, state.position + I(by)};
  }

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    auto keep_left = kLargest ? a.value >= b.value : a.value <= b.value;
    if constexpr (Floating<LaneOf<V>>) keep_left = keep_left || is_nan(a.value);
    return {select(keep_left, a.value, b.value), select(keep_left, a.position, b.position)};
  }

  AXFOLD_INLINE static I finish(const State& state, const I& /*count*/) { return state.position; }
  AXFOLD_INLINE static I empty() { return I(-1); }
};

template <class V, class I>
using Argmin = ArgExtreme<V, I, false>;
template <class V, class I>
using Argmax = ArgExtreme<V, I, true>;

}  // namespace axfold::detail
