// mean: the sum, divided once.
#pragma once

#include "axfold/reducers/sum.hpp"

namespace axfold::detail {

template <class V, class I>
struct Mean : Sum<V, I> {
  using Real = RealOf<V>;

  AXFOLD_INLINE static V lift_weighted(const V& x, const Real& weight) { return x * weight; }

  template <class Count>
  AXFOLD_INLINE static V finish(const V& sum, const Count& count) {
    return sum / Real(count);
  }

  AXFOLD_INLINE static V empty() { return constant<V>(0, 0) * quiet_nan<Real>(); }
};

}  // namespace axfold::detail
