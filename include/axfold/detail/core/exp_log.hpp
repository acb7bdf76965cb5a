// exp, expm1, log and log1p within 2 ulp, for scalar or SIMD floats. Those of maths libraries
// differ in their last bits; these use only correctly rounded operations, so they do not.
#pragma once

#include "axfold/detail/core/double_word.hpp"
#include "axfold/detail/core/pair.hpp"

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

// The sum of r^i / k! for k = kFirst + i * kStep, up to kLast; times `scale`, a power of two.
template <int kFirst, int kLast, int kStep = 1, class V>
AXFOLD_INLINE V exp_series(const V& r, double scale = 1) {
  const V coefficient(static_cast<LaneOf<V>>(scale / kFactorial<kFirst>));
  if constexpr (kFirst == kLast) {
    return coefficient;
  } else {
    return fma(exp_series<kFirst + kStep, kLast, kStep>(r, scale), r, coefficient);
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

// exp(x - n ln 2) * scale.
template <class V>
AXFOLD_INLINE V exp_of_remainder(const V& x, const V& n, double scale = 1) {
  using Constants = ExpLogConstants<LaneOf<V>>;
  const V r = fma(n, V(-Constants::kLn2Low), fma(n, V(-Constants::kLn2High), x));
  return exp_series<0, Constants::kExpTerms>(r, scale);
}

// exp(x - n ln 2) - 1, with a few more digits. The low part may reach a fifth of the high one.
template <class V>
AXFOLD_INLINE DoubleWord<V> expm1_of_remainder(const DoubleWord<V>& x, const V& n) {
  using Constants = ExpLogConstants<LaneOf<V>>;
  const V high = fma(n, V(-Constants::kLn2High), x.high);
  const V low = fma(n, V(-Constants::kLn2Low), x.low);
  const V r = high + low;
  return {high, fma(r * r, exp_series<2, Constants::kExpTerms + 1>(r), low)};
}

// A NaN stays.
template <class V>
AXFOLD_INLINE V clamped(const V& x, LaneOf<V> lowest, LaneOf<V> highest) {
  return select(x < V(lowest), V(lowest), select(x > V(highest), V(highest), x));
}

// x as n ln 2 and a remainder, so that exp(x) = 2^n * exp(remainder).
template <class V>
class ExpArgument {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;

 public:
  AXFOLD_INLINE explicit ExpArgument(const V& given, T lowest = Constants::kExpLowest)
      : x(clamped(given, lowest, Constants::kExpHighest)),
        rounded_(fma(x, V(static_cast<T>(kLog2E)), V(T{kRounder<T>}))) {}

  [[nodiscard]] AXFOLD_INLINE V n() const { return rounded_ - V(T{kRounder<T>}); }

  // 2^n, which may be out of range, as two factors. The mask keeps a NaN's bits from overflowing
  // the integers.
  [[nodiscard]] AXFOLD_INLINE Pair<V, V> power() const {
    using Bits = BitsOf<V>;
    constexpr auto kTwiceBias = 2 * Constants::kBias;
    const Bits biased = (to_bits(rounded_) & Bits(2 * kTwiceBias + 3)) + Bits(kTwiceBias);
    const Bits both = biased & Bits(2 * kTwiceBias + 3);
    const Bits first = shift_right<1>(both);
    return {from_bits(shift_left<Constants::kFractionBits>(first)),
            from_bits(shift_left<Constants::kFractionBits>(both - first))};
  }

  V x;  // where exp is 0 or infinite, it is the nearest such argument

 private:
  V rounded_;
};

// (2^n - 1) + 2^n * expm1(remainder), with half of the power held back until the end.
template <class V>
AXFOLD_INLINE V expm1(const V& x) {
  const ExpArgument<V> argument(x, -40);
  const auto [high, low] = expm1_of_remainder<V>({argument.x, V(0)}, argument.n());
  const auto [first, second] = argument.power();
  const V inverse = from_bits(shift_left<1>(to_bits(V(1))) - to_bits(abs(second)));
  return select(is_zero(x), x, fma(low, first, fma(high, first, first - inverse)) * second);
}

// Here the biased exponent of 2^n is 0, which makes the next function's result zero.
template <int kScale, class T>
inline constexpr T kLowestScaledExp = static_cast<T>(-(FloatFormat<T>::kBias + kScale) * kLn2);

// exp(x) * 2^kScale * scale, for x from there up to where 2^n overflows, or NaN.
template <int kScale, class V>
AXFOLD_INLINE V scaled_exp(const V& x, double scale = 1) {
  using T = LaneOf<V>;
  using Constants = ExpLogConstants<T>;
  // No such x times log2(e) lies halfway between integers, so the bias changes no rounding.
  const V rounder(kRounder<T> + T{Constants::kBias + kScale});
  const V rounded = fma(x, V(static_cast<T>(kLog2E)), rounder);
  return exp_of_remainder(x, rounded - rounder, scale) *
         from_bits(shift_left<Constants::kFractionBits>(to_bits(rounded)));
}

template <class V>
AXFOLD_INLINE V exp(const V& x) {
  if constexpr (!Number<V>) {
    // Nearly always every result is normal, and then this gives the same bits in fewer steps.
    const V limit(static_cast<LaneOf<V>>((FloatFormat<LaneOf<V>>::kBias - 2) * kLn2));
    if (all_lanes(abs(x) < limit)) return scaled_exp<0>(x);
  }
  const ExpArgument<V> argument(x);
  const auto [first, second] = argument.power();
  return exp_of_remainder(argument.x, argument.n()) * first * second;
}

// The bits of exp(x) in fewer steps, for x up to 0, or NaN.
template <class V>
AXFOLD_INLINE V exp_of_nonpositive(const V& x) {
  return scaled_exp<64>(at_least(x, V(kLowestScaledExp<64, LaneOf<V>>)), 0x1p-64);
}

// A positive x as 2^e * (1 + f), where 1 + f is within a factor of sqrt(2) of 1.
template <class V>
struct LogArgument {
  AXFOLD_INLINE static LogArgument of_normal(const V& x) {
    const auto exponent =
        shift_right<kShift>(to_bits(x) - to_bits(V(static_cast<T>(0x1.6a09e667f3bcdp-1))));
    return {V(exponent), from_bits(to_bits(x) - shift_left<kShift>(exponent)) - V(1)};
  }

  AXFOLD_INLINE static LogArgument of(const V& x) {
    const auto subnormal = x < V(T{FloatFormat<T>::kMinNormal});
    const LogArgument scaled =
        of_normal(abs(select(subnormal, x * V(static_cast<T>(int64{1} << kShift)), x)));
    return {scaled.e - select(subnormal, V(T{kShift}), V(0)), scaled.f};
  }

  V e;
  V f;

 private:
  using T = LaneOf<V>;
  static constexpr int kShift = FloatFormat<T>::kFractionBits;
};

// log(x), given what it is where x is positive and finite.
template <class V>
AXFOLD_INLINE V with_limits_of_log(const V& x, const V& ordinary) {
  const V zero(0);
  const V special = select(x == zero, zero - infinity<V>(), select(x > zero, x, quiet_nan<V>()));
  return select(x > zero && x < infinity<V>(), ordinary, special);
}

// e * ln 2 + log(1 + f), and log(1 + f) = 2 atanh(s) for s = f / (2 + f).
template <class V>
AXFOLD_INLINE V log_of_parts(const V& e, const V& f) {
  using Constants = ExpLogConstants<LaneOf<V>>;
  const V s = f / (V(2) + f);
  const V z = s * s;
  const V shortfall = s * (f - z * log_series<1, Constants::kLogTerms>(z));
  return fma(e, V(+Constants::kLn2High), f - fma(e, V(-Constants::kLn2Low), shortfall));
}

// log(x * 2^power).
template <class V>
AXFOLD_INLINE V log_of_scaled(const V& x, const V& power) {
  if constexpr (!Number<V>) {
    // Nearly always every lane is positive and normal, which takes half of the steps.
    if (all_lanes(x >= V(+FloatFormat<LaneOf<V>>::kMinNormal) && x < infinity<V>())) {
      const auto [e, f] = LogArgument<V>::of_normal(x);
      return log_of_parts(e + power, f);
    }
  }
  const auto [e, f] = LogArgument<V>::of(x);
  return with_limits_of_log(x, log_of_parts(e + power, f));
}

template <class V>
AXFOLD_INLINE V log(const V& x) {
  return log_of_scaled(x, V(static_cast<LaneOf<V>>(-0.0)));
}

template <class V>
AXFOLD_INLINE V log1p(const V& x) {
  const auto [sum, lost] = exact_sum(x, V(1));
  const V logarithm = log(sum);
  return select(is_zero(x), x,
                select(abs(logarithm) < infinity<V>(), logarithm + lost / sum, logarithm));
}

}  // namespace axfold::detail
