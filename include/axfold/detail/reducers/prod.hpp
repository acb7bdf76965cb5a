// prod. Integers accumulate as uint64, so they wrap. Real is the type of the arithmetic; see
// range.hpp.
#pragma once

#include "axfold/detail/reducers/range.hpp"

namespace axfold::detail {

template <class V, class I, class Real>
struct ProdIn {
  using Value = V;
  using State = WithParts<V, Real>;
  // The exponent grows with the count. The CPU keeps its lanes short enough for theirs.
  using Exponent = If<Number<I>, int64, I>;
  using Widened =
      ProdIn<V, I, If<Integer<LaneOf<RealOf<V>>>, Real, Unbounded<RealOf<V>, Exponent>>>;

  AXFOLD_INLINE static State lift(const V& x) { return convert_state<State>(x); }
  AXFOLD_INLINE static State join(const State& a, const State& b) { return a * b; }
  AXFOLD_INLINE static V finish(const State& product, const I& /*count*/) {
    return bounded(product);
  }
  AXFOLD_INLINE static V empty() { return constant<V>(1, 0); }

  // A complex 1 is not neutral: its zero part turns an infinity into NaN.
  AXFOLD_INLINE static State neutral()
    requires(!kIsComplex<V>)
  {
    return lift(empty());
  }
};

template <class V, class I>
using Prod = ProdIn<V, I, RealOf<V>>;

}  // namespace axfold::detail
