// Floats whose exponent has no bounds, over scalar or SIMD parts. Each operation rounds as V's own
// does, so the two give the same bits wherever V neither overflows nor underflows.
#pragma once

#include "axfold/detail/core/complex.hpp"

namespace axfold::detail {

// 2^exponent, which must be a normal number.
template <class V, class Exponent>
AXFOLD_INLINE V power_of_two(const Exponent& exponent) {
  using Format = FloatFormat<LaneOf<V>>;
  return from_bits(
      shift_left<Format::kFractionBits>(BitsOf<V>(exponent) + BitsOf<V>(Format::kBias)));
}

template <class V, class Exponent = BitsOf<V>>
struct Unbounded {
  static constexpr int kFields = 2;
  V mantissa;  // 1 to 2 in magnitude; or zero, infinite or NaN, and then the exponent is 0
  Exponent exponent;

  Unbounded() = default;
  AXFOLD_INLINE Unbounded(const V& fraction, const Exponent& power)
      : mantissa(fraction), exponent(power) {}

  template <class T>
  AXFOLD_INLINE explicit Unbounded(const T& number) : Unbounded(of(V(number))) {}

  // x * 2^power, for an x that is not subnormal.
  AXFOLD_INLINE static Unbounded normalized(const V& x, const Exponent& power) {
    const auto is_ordinary = !is_zero(x) && is_finite(x);
    const Bits own =
        select(is_ordinary, shift_right<kShift>(to_bits(abs(x))) - Bits(Format::kBias), Bits(0));
    return {from_bits(to_bits(x) - shift_left<kShift>(own)),
            select(is_ordinary, power + Exponent(own), Exponent(0))};
  }

  friend AXFOLD_INLINE Unbounded operator-(const Unbounded& x) { return {-x.mantissa, x.exponent}; }

  friend AXFOLD_INLINE Unbounded operator+(const Unbounded& a, const Unbounded& b) {
    const auto a_leads = is_zero(b.mantissa) || (!is_zero(a.mantissa) && a.exponent >= b.exponent);
    const Exponent power = select(a_leads, a.exponent, b.exponent);
    return normalized(a.aligned_to(power) + b.aligned_to(power), power);
  }

  friend AXFOLD_INLINE Unbounded operator-(const Unbounded& a, const Unbounded& b) {
    return a + -b;
  }

  friend AXFOLD_INLINE Unbounded operator*(const Unbounded& a, const Unbounded& b) {
    return normalized(a.mantissa * b.mantissa, a.exponent + b.exponent);
  }

  friend AXFOLD_INLINE Unbounded operator/(const Unbounded& a, const Unbounded& b) {
    return normalized(a.mantissa / b.mantissa, a.exponent - b.exponent);
  }

  friend AXFOLD_INLINE auto operator<(const Unbounded& a, const Unbounded& b) {
    return (a - b).mantissa < V(0);
  }

  friend AXFOLD_INLINE Unbounded sqrt(const Unbounded& x) {
    const Exponent half = shift_right<1>(x.exponent);
    return normalized(sqrt(x.mantissa * power_of_two<V>(x.exponent - half - half)), half);
  }

  friend AXFOLD_INLINE auto is_zero(const Unbounded& x) { return is_zero(x.mantissa); }
  friend AXFOLD_INLINE auto is_nan(const Unbounded& x) { return is_nan(x.mantissa); }
  friend AXFOLD_INLINE auto is_finite(const Unbounded& x) { return is_finite(x.mantissa); }

 private:
  using Format = FloatFormat<LaneOf<V>>;
  using Bits = BitsOf<V>;
  static constexpr int kShift = Format::kFractionBits;

  AXFOLD_INLINE static Unbounded of(const V& x) {
    const auto is_subnormal = abs(x) < V(Format::kMinNormal);
    return normalized(x * select(is_subnormal, V(int64{1} << kShift), V(1)),
                      select(is_subnormal, Exponent(-kShift), Exponent(0)));
  }

  // An addend that is further down than this is lost in rounding all the same.
  [[nodiscard]] AXFOLD_INLINE V aligned_to(const Exponent& power) const {
    return mantissa *
           power_of_two<V>(maximum(minimum(exponent - power, Exponent(0)), Exponent(-64)));
  }
};

template <class V, class Exponent>
struct LaneType<Unbounded<V, Exponent>> : LaneType<V> {};

// a / b, rounded once to the bounded type.
template <class V, class Real>
AXFOLD_INLINE V bounded_quotient(const V& a, const Real& b) {
  return a / b;
}

// Each side takes half of the power, which leaves both normal.
template <class V, class Exponent>
AXFOLD_INLINE V bounded_quotient(const Unbounded<V, Exponent>& a, const Unbounded<V, Exponent>& b) {
  constexpr auto kLimit = 2 * (FloatFormat<LaneOf<V>>::kBias - 1);
  const Exponent power =
      maximum(minimum(a.exponent - b.exponent, Exponent(kLimit)), Exponent(-kLimit));
  const Exponent half = shift_right<1>(power);
  return (a.mantissa * power_of_two<V>(half)) / (b.mantissa * power_of_two<V>(half - power));
}

template <class V, class Exponent>
AXFOLD_INLINE Complex<V> bounded_quotient(const Complex<Unbounded<V, Exponent>>& z,
                                          const Unbounded<V, Exponent>& b) {
  return {bounded_quotient(z.re, b), bounded_quotient(z.im, b)};
}

// Rounds to the bounded type, and leaves a number of that type as it is.
template <class V>
AXFOLD_INLINE V bounded(const V& x) {
  return x;
}

template <class V, class Exponent>
AXFOLD_INLINE V bounded(const Unbounded<V, Exponent>& x) {
  return bounded_quotient(x, Unbounded<V, Exponent>(V(1), Exponent(0)));
}

template <class V, class Exponent>
AXFOLD_INLINE Complex<V> bounded(const Complex<Unbounded<V, Exponent>>& z) {
  return {bounded(z.re), bounded(z.im)};
}

}  // namespace axfold::detail
