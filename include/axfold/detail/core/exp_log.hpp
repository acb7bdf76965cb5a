// exp and log within 2 ulp, for scalar or SIMD floats. Those of maths libraries differ in their
// last bits; these use only correctly rounded operations, so they do not.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

template <class T>
struct ExpLogConstants;

// kLn2High has so few bits that its product with any exponent is exact. Beyond the two limits exp
// is 0 or infinite. The term counts make each series' remainder under a tenth of an ulp.
template <>
struct ExpLogConstants<float> : FloatFormat<float> {
  static constexpr float kLn2High = 0x1.62e4p-1F;
  static constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  static constexpr float kExpLowest = -104;
  static constexpr float kExpHighest = 89;
  static constexpr int kExpTerms = 7;
  static constexpr int kLogTerms = 4;
};

template <>
struct ExpLogConstants<double> : FloatFormat<double> {
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kExpLowest = -746;
  static constexpr double kExpHighest = 710;
  static constexpr int kExpTerms = 13;
  static constexpr int kLogTerms = 10;
};

template <int kN>
inline constexpr double kFactorial = kN * kFactorial<kN - 1>;
template <>
inline constexpr double kFactorial<0> = 1;

// The sum of r^(k - kFirst) / k! for k from kFirst to kLast.
template <int kFirst, int kLast, class V>
AXFOLD_INLINE V exp_series(const V& r) {
  const V coefficient(static_cast<LaneOf<V>>(1 / kFactorial<kFirst>));
  if constexpr (kFirst == kLast) {
    return coefficient;
  } else {
    return fma(exp_series<kFirst + 1, kLast>(r), r, coefficient);
  }
}

// The sum of z^(k - kFirst) * 2 / (2k + 1) for k from kFirst to kLast.
template <int kFirst, int kLast, class V>
AXFOLD_INLINE V log_series(const V& z) {
  const V coefficient(static_cast<LaneOf<V>>(2.0 / (2 * kFirst + 1)));
  if constexpr (kFirst == kLast) {
    return coefficient;
  } else {
    return fma(log_series<kFirst + 1, kLast>(z), z, coefficient);
  }
}

// Adding this leaves no fraction bits, so it rounds, and the integer is in the low bits of the sum.
template <class T>
inline constexpr T kRounder = static_cast<T>(int64{3} << (ExpLogConstants<T>::kFractionBits - 1));

inline constexpr double kLog2E = 0x1.71547652b82fep0;
inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

// exp(x - n ln 2).
template <class V>
AXFOLD_INLINE V exp_of_remainder(const V& x, const V& n) {
  using Constants = ExpLogConstants<LaneOf<V>>;
  const V r = fma(n, V(-Constants::kLn2Low), fma(n, V(-Constants::kLn2High), x));
  return exp_series<0, Constants::kExpTerms>(r);
}

// exp(x) = 2^n * exp(r), where n is the integer nearest x / ln 2.
template <class V>
AXFOLD_INLINE V exp(const V& x) {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;
  using Bits = decltype(to_bits(x));
  const V lowest(T{Constants::kExpLowest});
  const V highest(T{Constants::kExpHighest});
  const V bounded = select(x < lowest, lowest, select(x > highest, highest, x));

  const V rounder(T{kRounder<T>});
  const V rounded = fma(bounded, V(static_cast<T>(kLog2E)), rounder);

  // 2^n itself may be out of range, so it is applied in halves. The mask keeps a NaN's bits from
  // overflowing the integers.
  constexpr auto kTwiceBias = 2 * Constants::kBias;
  const Bits biased = (to_bits(rounded) & Bits(2 * kTwiceBias + 3)) + Bits(kTwiceBias);
  const Bits both = biased & Bits(2 * kTwiceBias + 3);
  const Bits first = shift_right<1>(both);
  return exp_of_remainder(bounded, rounded - rounder) *
         from_bits(shift_left<Constants::kFractionBits>(first)) *
         from_bits(shift_left<Constants::kFractionBits>(both - first));
}

// exp(x) * 2^kScale, for x up to 0 or NaN. It is 0 where that is far below the least normal number.
template <int kScale, class V>
AXFOLD_INLINE V scaled_exp(const V& x) {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;
  // Here the biased exponent of 2^n is 0, which makes it zero.
  const V lowest(static_cast<T>(-(Constants::kBias + kScale) * kLn2));
  const V clamped = select(x < lowest, lowest, x);
  // No such x times log2(e) lies halfway between integers, so the bias changes no rounding.
  const V rounder(kRounder<T> + T{Constants::kBias + kScale});
  const V rounded = fma(clamped, V(static_cast<T>(kLog2E)), rounder);
  return exp_of_remainder(clamped, rounded - rounder) *
         from_bits(shift_left<Constants::kFractionBits>(to_bits(rounded)));
}

// log(x * 2^power) = e * ln 2 + log(1 + f), where 1 + f is within a factor of sqrt(2) of 1, and
// log(1 + f) = 2 atanh(s) for s = f / (2 + f).
template <class V>
AXFOLD_INLINE V log_of_scaled(const V& x, const V& power) {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;
  using Bits = decltype(to_bits(x));
  constexpr int kShift = Constants::kFractionBits;
  const V zero(T{0});
  const auto subnormal = x < V(T{Constants::kMinNormal});
  const Bits bits = to_bits(abs(select(subnormal, x * V(static_cast<T>(int64{1} << kShift)), x)));
  const Bits exponent =
      shift_right<kShift>(bits - to_bits(V(static_cast<T>(0x1.6a09e667f3bcdp-1))));
  const V e = V(exponent) - select(subnormal, V(T{kShift}), zero) + power;
  const V f = from_bits(bits - shift_left<kShift>(exponent)) - V(T{1});

  const V s = f / (V(T{2}) + f);
  const V z = s * s;
  const V shortfall = s * (f - z * log_series<1, Constants::kLogTerms>(z));
  const V result = fma(e, V(T{Constants::kLn2High}), f - fma(e, V(-Constants::kLn2Low), shortfall));

  const V special = select(x == zero, zero - infinity<V>(), select(x > zero, x, quiet_nan<V>()));
  return select(x > zero && x < infinity<V>(), result, special);
}

template <class V>
AXFOLD_INLINE V log(const V& x) {
  return log_of_scaled(x, V(static_cast<LaneOf<V>>(-0.0)));
}

}  // namespace axfold::detail
