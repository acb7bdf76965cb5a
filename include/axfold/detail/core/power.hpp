// Real powers within 4 ulp, with C's special values, for scalar or SIMD floats.
#pragma once

#include "axfold/detail/core/exp_log.hpp"

namespace axfold::detail {

// The steps of log_of_scaled, with so many more digits that a product of up to 710 keeps its own.
template <class V>
AXFOLD_INLINE DoubleWord<V> precise_log(const V& x) {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;
  const auto [e, f] = LogArgument<V>::of(x);
  const DoubleWord<V> s = quotient_of(f, exact_ordered_sum(V(2), f));
  const DoubleWord<V> z = product_of(s, s);
  const V two_thirds(T{2} / 3);
  const V rest = fma(z.high, log_series<2, Constants::kLogTerms + 2>(z.high),
                     fma(two_thirds, V(-3), V(2)) * V(T{1} / 3));
  const DoubleWord<V> tail = product_of(product_of(s, z), exact_ordered_sum(two_thirds, rest));

  const DoubleWord<V> of_f = exact_ordered_sum(s.high + s.high, tail.high);
  const DoubleWord<V> whole = exact_ordered_sum(e * V(+Constants::kLn2High), of_f.high);
  const V low = whole.low + (of_f.low + fma(s.low, V(2), tail.low));
  const DoubleWord<V> sum = exact_ordered_sum(whole.high, fma(e, V(+Constants::kLn2Low), low));
  return {with_limits_of_log(x, sum.high), sum.low};
}

// It rounds once, from an error of under half an ulp, so a result that the type holds is exact.
template <class V>
AXFOLD_INLINE V precise_exp(const DoubleWord<V>& x) {
  const ExpArgument<V> argument(x.high);
  const DoubleWord<V> within{argument.x, select(argument.x == x.high, x.low, V(0))};
  const auto [high, low] = expm1_of_remainder(within, argument.n());
  const DoubleWord<V> sum = exact_ordered_sum(V(1), high);
  const auto [first, second] = argument.power();
  return (sum.high + (sum.low + low)) * first * second;
}

// Infinities count as whole.
template <class V>
AXFOLD_INLINE auto is_whole(const V& x) {
  const V least_without_fraction(int64{1} << FloatFormat<LaneOf<V>>::kFractionBits);
  const V size = abs(x);
  return size >= least_without_fraction ||
         (size + least_without_fraction) - least_without_fraction == size;
}

template <class V>
AXFOLD_INLINE V pow(const V& x, const V& y) {
  const V size = abs(x);
  const DoubleWord<V> logarithm = precise_log(size);
  const DoubleWord<V> product = exact_product(y, logarithm.high);
  V power = precise_exp<V>({product.high, fma(y, logarithm.low, product.low)});
  power = select(size == V(1) && !is_nan(y), V(1), power);

  const auto is_odd = is_whole(y) && !is_whole(y * V(0.5));
  power = select(is_odd && to_bits(x) < BitsOf<V>(0), -power, power);
  power = select(x < V(0) && size < infinity<V>() && !is_whole(y), quiet_nan<V>(), power);
  return select(is_zero(y) || x == V(1), V(1), power);
}

}  // namespace axfold::detail
