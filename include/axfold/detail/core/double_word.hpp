// A number as the sum of two floats, for the few steps of a function that need twice the digits.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

template <class V>
struct DoubleWord {
  V high;
  V low;
};

template <class V>
AXFOLD_INLINE DoubleWord<V> exact_sum(const V& a, const V& b) {
  const V sum = a + b;
  const V of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

// The same, where `a` is zero or has no lower an exponent than `b`.
template <class V>
AXFOLD_INLINE DoubleWord<V> exact_ordered_sum(const V& a, const V& b) {
  const V sum = a + b;
  return {sum, b - (sum - a)};
}

template <class V>
AXFOLD_INLINE DoubleWord<V> exact_product(const V& a, const V& b) {
  const V product = a * b;
  return {product, fma(a, b, -product)};
}

template <class V>
AXFOLD_INLINE DoubleWord<V> product_of(const DoubleWord<V>& a, const DoubleWord<V>& b) {
  const DoubleWord<V> highs = exact_product(a.high, b.high);
  return {highs.high, fma(a.high, b.low, fma(a.low, b.high, highs.low))};
}

template <class V>
AXFOLD_INLINE DoubleWord<V> quotient_of(const V& a, const DoubleWord<V>& b) {
  const V reciprocal = V(1) / b.high;
  const V quotient = a * reciprocal;
  return {quotient, fma(-quotient, b.low, fma(-quotient, b.high, a)) * reciprocal};
}

}  // namespace axfold::detail
