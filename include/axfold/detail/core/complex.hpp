// Complex numbers over scalar or SIMD parts, with formulas that are the same everywhere.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

template <class V>
struct Complex {
  static constexpr int kFields = 2;
  V re;
  V im;
};

template <class V>
struct RealType {
  using Type = V;
};
template <class V>
struct RealType<Complex<V>> {
  using Type = V;
};
// V itself, or the type of its parts.
template <class V>
using RealOf = typename RealType<V>::Type;

template <class V>
inline constexpr bool kIsComplex = !kSame<V, RealOf<V>>;

// Real, or a complex number of those if V is complex.
template <class V, class Real>
using WithParts = If<kIsComplex<V>, Complex<Real>, Real>;

template <class V>
struct FloatType {
  using Type = RealOf<V>;
};
template <class V>
  requires Integer<LaneOf<V>>
struct FloatType<V> {
  using Type = decltype(from_bits(V{}));
};
// RealOf<V>, or for integers the float of their width.
template <class V>
using FloatOf = typename FloatType<V>::Type;

// A real or complex V from constants.
template <class V>
AXFOLD_INLINE V constant(double re, double im) {
  using Real = RealOf<V>;
  if constexpr (kIsComplex<V>) {
    return {constant<Real>(re, 0), constant<Real>(im, 0)};
  } else {
    return V(static_cast<LaneOf<V>>(re));
  }
}

template <class V>
AXFOLD_INLINE Complex<V> operator+(const Complex<V>& a, const Complex<V>& b) {
  return {a.re + b.re, a.im + b.im};
}

template <class V>
AXFOLD_INLINE Complex<V> operator-(const Complex<V>& a, const Complex<V>& b) {
  return {a.re - b.re, a.im - b.im};
}

template <class V>
AXFOLD_INLINE Complex<V> operator*(const Complex<V>& a, const Complex<V>& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class V>
AXFOLD_INLINE Complex<V> operator*(const Complex<V>& z, const V& factor) {
  return {z.re * factor, z.im * factor};
}

template <class V>
AXFOLD_INLINE Complex<V> operator/(const Complex<V>& z, const V& divisor) {
  return {z.re / divisor, z.im / divisor};
}

template <class V>
AXFOLD_INLINE auto is_nan(const Complex<V>& z) {
  return is_nan(z.re) || is_nan(z.im);
}

template <class V>
AXFOLD_INLINE auto is_zero(const Complex<V>& z) {
  return is_zero(z.re) && is_zero(z.im);
}

template <class V>
AXFOLD_INLINE auto is_finite(const V& x) {
  if constexpr (kIsComplex<V>) {
    return is_finite(x.re) && is_finite(x.im);
  } else {
    return abs(x) < infinity<V>();
  }
}

// The real part of a times the conjugate of b.
template <class V>
AXFOLD_INLINE RealOf<V> inner_product(const V& a, const V& b) {
  if constexpr (kIsComplex<V>) {
    return a.re * b.re + a.im * b.im;
  } else {
    return a * b;
  }
}

// Its square, but -0 for a zero. A sum of these is -0 only if all its terms were exactly zero, and
// +0 if some underflowed.
template <class V>
AXFOLD_INLINE RealOf<V> squared_magnitude(const V& x) {
  if constexpr (kIsComplex<V>) {
    return squared_magnitude(x.re) + squared_magnitude(x.im);
  } else {
    return -negated_square(x);
  }
}

// The same times a positive factor, whose negation is often a constant.
template <class V>
AXFOLD_INLINE RealOf<V> squared_magnitude(const V& x, const RealOf<V>& factor) {
  if constexpr (kIsComplex<V>) {
    return squared_magnitude(x) * factor;
  } else {
    return negated_square(x) * -factor;
  }
}

// The sum of its parts' magnitudes.
template <class V>
AXFOLD_INLINE RealOf<V> taxicab_magnitude(const V& x) {
  if constexpr (kIsComplex<V>) {
    return abs(x.re) + abs(x.im);
  } else {
    return abs(x);
  }
}

// Scaled by the larger part, so that it overflows only if the result does. Like hypot, it is
// infinite if either part is, even beside a NaN.
template <class V>
AXFOLD_INLINE V abs(const Complex<V>& z) {
  const V re = abs(z.re);
  const V im = abs(z.im);
  const V larger = maximum(re, im);
  const V ratio = minimum(re, im) / larger;
  const V scaled =
      select(is_zero(larger), larger, larger * sqrt(constant<V>(1, 0) + ratio * ratio));
  return select(re == infinity<V>() || im == infinity<V>(), infinity<V>(), scaled);
}

}  // namespace axfold::detail
