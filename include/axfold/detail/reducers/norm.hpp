// vector_norm of order 1, 2 and infinity.
#pragma once

#include "axfold/detail/core/complex.hpp"
#include "axfold/detail/reducers/min_max.hpp"
#include "axfold/detail/reducers/range.hpp"
#include "axfold/detail/reducers/sum.hpp"

namespace axfold::detail {

template <class V, class I>
struct RealNorm1 : Sum<V, I> {
  AXFOLD_INLINE static V lift(const V& x) { return abs(x); }
};

// A magnitude that is subnormal has been rounded. Real is the type of the arithmetic; see
// range.hpp.
template <class V, class I, class Real>
struct ComplexNorm1 : Sum<Real, I> {
  using Value = V;
  using Result = RealOf<V>;
  using Widened = ComplexNorm1<V, I, Unbounded<Result>>;

  AXFOLD_INLINE static Real lift(const V& x) {
    if constexpr (kSame<Real, Result>) return abs(x);
    const Result scale = select(taxicab_magnitude(x) < Result(1), Result(0x1p64), Result(1));
    return Real(abs(x * scale)) / Real(scale);
  }
  AXFOLD_INLINE static Result finish(const Real& sum, const I& /*count*/) { return bounded(sum); }
  AXFOLD_INLINE static Result empty() { return constant<Result>(0, 0); }

  AXFOLD_INLINE static auto in_range(const Real& sum) {
    return outweighs_underflow(sum) || is_zero(sum) || !is_finite(sum);
  }
  AXFOLD_INLINE static auto has_nan(const Real& sum) { return is_nan(sum); }
};

template <class V, class I>
using Norm1 = If<kIsComplex<V>, ComplexNorm1<V, I, RealOf<V>>, RealNorm1<V, I>>;

template <class V, class I, class Real>
struct Norm2In : Sum<Real, I> {
  using Value = V;
  using Widened = Norm2In<V, I, Unbounded<RealOf<V>>>;

  AXFOLD_INLINE static Real lift(const V& x) {
    return squared_magnitude(convert_state<WithParts<V, Real>>(x));
  }
  AXFOLD_INLINE static RealOf<V> finish(const Real& sum, const I& /*count*/) {
    return bounded(sqrt(sum + Real(0)));
  }
  AXFOLD_INLINE static RealOf<V> empty() { return constant<RealOf<V>>(0, 0); }

  // Only a NaN among the elements makes the sum NaN.
  AXFOLD_INLINE static auto in_range(const Real& sum) {
    return squares_are_in_range(sum) || is_nan(sum);
  }
  AXFOLD_INLINE static auto has_nan(const Real& sum) { return is_nan(sum); }
};

template <class V, class I>
using Norm2 = Norm2In<V, I, RealOf<V>>;

template <class V, class I>
struct NormInf : Max<RealOf<V>, I> {
  using Value = V;
  AXFOLD_INLINE static RealOf<V> lift(const V& x) { return abs(x); }
  AXFOLD_INLINE static RealOf<V> empty() { return constant<RealOf<V>>(0, 0); }
};

}  // namespace axfold::detail
