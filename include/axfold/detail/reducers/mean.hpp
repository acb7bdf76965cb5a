// mean: the sum, divided once. Real is the type of the arithmetic; see range.hpp.
#pragma once

#include "axfold/detail/reducers/range.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "axfold/detail/reducers/weighted.hpp"

namespace axfold::detail {

template <class V, class I, class Real>
struct WeightedMean;

template <class V, class I, class Real>
struct MeanIn : Sum<WithParts<V, Real>, I> {
  using Value = V;
  using State = WithParts<V, Real>;
  using Widened = MeanIn<V, I, Unbounded<RealOf<V>>>;
  using Weighted = WeightedMean<V, I, Real>;

  AXFOLD_INLINE static State lift(const V& x) { return convert_state<State>(x); }

  template <class Count>
  AXFOLD_INLINE static V finish(const State& sum, const Count& count) {
    return bounded_quotient(sum, Real(count));
  }

  AXFOLD_INLINE static V empty() { return constant<V>(0, 0) * quiet_nan<RealOf<V>>(); }

  // A sum that is subnormal is exact.
  AXFOLD_INLINE static auto in_range(const State& sum) { return is_finite(sum); }

  AXFOLD_INLINE static auto has_nan(const State& sum) {
    if constexpr (kIsComplex<V>) {
      return is_nan(sum.re) && is_nan(sum.im);
    } else {
      return is_nan(sum);
    }
  }
};

template <class V, class I>
using Mean = MeanIn<V, I, RealOf<V>>;

template <class V, class I, class Real>
struct WeightedMean {
  using Value = WeightedValue<V>;
  using Total = WithParts<V, Real>;
  using Unweighted = MeanIn<V, I, Real>;
  using Widened = WeightedMean<V, I, Unbounded<RealOf<V>>>;
  struct State {
    static constexpr int kFields = 3;
    Total sum;
    Real weight;
    RealOf<V> magnitude;  // zero only if all values are, and so no product underflowed; may be inf
  };

  AXFOLD_INLINE static State lift(const Value& x) {
    return {convert_state<Total>(x.value) * Real(x.weight), Real(x.weight),
            taxicab_magnitude(x.value)};
  }

  AXFOLD_INLINE static State join(const State& a, const State& b) {
    return {a.sum + b.sum, a.weight + b.weight, a.magnitude + b.magnitude};
  }

  template <class Count>
  AXFOLD_INLINE static V finish(const State& state, const Count& /*count*/) {
    return Unweighted::finish(state.sum, state.weight);
  }

  AXFOLD_INLINE static V empty() { return Unweighted::empty(); }

  AXFOLD_INLINE static State neutral() {
    return {Unweighted::neutral(), constant<Real>(-0.0, 0), constant<RealOf<V>>(0, 0)};
  }

  AXFOLD_INLINE static auto in_range(const State& state) {
    return is_finite(state.weight) &&
           (is_zero(state.magnitude) || outweighs_underflow(taxicab_magnitude(state.sum)));
  }

  AXFOLD_INLINE static auto has_nan(const State& state) { return Unweighted::has_nan(state.sum); }
};

}  // namespace axfold::detail
