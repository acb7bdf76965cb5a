// vector_norm of order 1, 2 and infinity.
#pragma once

#include "axfold/detail/complex.hpp"
#include "axfold/reducers/min_max.hpp"
#include "axfold/reducers/sum.hpp"

namespace axfold::detail {

template <class V, class I>
struct Norm1 : Sum<RealOf<V>, I> {
  using Value = V;
  AXFOLD_INLINE static RealOf<V> lift(const V& x) { return abs(x); }
};

// Unscaled, as NumPy's is: it overflows where the sum of squares does.
template <class V, class I>
struct Norm2 : Sum<RealOf<V>, I> {
  using Value = V;
  using Real = RealOf<V>;
  AXFOLD_INLINE static Real lift(const V& x) { return squared_magnitude(x); }
  AXFOLD_INLINE static Real finish(const Real& sum, const I& /*count*/) { return sqrt(sum); }
};

template <class V, class I>
struct NormInf : Max<RealOf<V>, I> {
  using Value = V;
  AXFOLD_INLINE static RealOf<V> lift(const V& x) { return abs(x); }
  AXFOLD_INLINE static RealOf<V> empty() { return constant<RealOf<V>>(0, 0); }
};

}  // namespace axfold::detail
