// sum. Integers accumulate as uint64, so they wrap.
#pragma once

#include "axfold/detail/reducers/weighted.hpp"

namespace axfold::detail {

template <class V, class I>
struct WeightedSum;

template <class V, class I>
struct Sum {
  using Value = V;
  using State = V;
  using Weighted = WeightedSum<V, I>;

  AXFOLD_INLINE static State lift(const V& x) { return x; }
  AXFOLD_INLINE static State join(const State& a, const State& b) { return a + b; }
  AXFOLD_INLINE static V finish(const State& sum, const I& /*count*/) { return sum; }
  AXFOLD_INLINE static V empty() { return constant<V>(0, 0); }
  AXFOLD_INLINE static State neutral() { return constant<V>(-0.0, -0.0); }
};

// Of floats only.
template <class V, class I>
struct WeightedSum : Sum<V, I> {
  using Value = WeightedValue<V>;
  AXFOLD_INLINE static V lift(const Value& x) { return x.value * x.weight; }
};

}  // namespace axfold::detail
