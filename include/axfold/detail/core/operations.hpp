// The operations of run-time expressions, for single numbers. Each is defined for every argument,
// and gives the same bits on every device. T is bool, an integer, float or double.
#pragma once

#include "axfold/detail/core/complex.hpp"
#include "axfold/detail/core/power.hpp"
#include "axfold/detail/core/sigmoids.hpp"
#include "axfold/detail/core/trigonometry.hpp"
#include "axfold/floats.hpp"

namespace axfold::detail::op {

template <class T>
inline constexpr bool kSigned = static_cast<T>(-1) < T{0};

template <class T>
inline constexpr int kBits = 8 * sizeof(T);

// Integer arithmetic happens in this type, where overflow wraps.
template <class T>
using Wrapped = If<Floating<T>, T, If<sizeof(T) == 8, uint64, uint32>>;

template <Number T>
AXFOLD_INLINE T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapped<T>>(a) + static_cast<Wrapped<T>>(b));
}

template <Number T>
AXFOLD_INLINE T subtract(T a, T b) {
  return static_cast<T>(static_cast<Wrapped<T>>(a) - static_cast<Wrapped<T>>(b));
}

template <Number T>
AXFOLD_INLINE T multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapped<T>>(a) * static_cast<Wrapped<T>>(b));
}

template <Floating T>
AXFOLD_INLINE T divide(T a, T b) {
  return a / b;
}

template <Number T>
AXFOLD_INLINE T negative(T x) {
  if constexpr (Floating<T>) {
    return -x;
  } else {
    return subtract(T{0}, x);
  }
}

// The lowest signed integer is its own magnitude.
template <Number T>
AXFOLD_INLINE T abs(T x) {
  if constexpr (Floating<T>) {
    return detail::abs(x);
  } else if constexpr (kSigned<T>) {
    return x < 0 ? negative(x) : x;
  } else {
    return x;
  }
}

// These two are exact, so any maths library gives the same bits. AMD's built-in fmod is not.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
AXFOLD_INLINE float fmod(float a, float b) { return ::fmodf(a, b); }
AXFOLD_INLINE double fmod(double a, double b) { return ::fmod(a, b); }
AXFOLD_INLINE float floor(float x) { return ::floorf(x); }
AXFOLD_INLINE double floor(double x) { return ::floor(x); }
#else
AXFOLD_INLINE float fmod(float a, float b) { return __builtin_fmodf(a, b); }
AXFOLD_INLINE double fmod(double a, double b) { return __builtin_fmod(a, b); }
AXFOLD_INLINE float floor(float x) { return __builtin_floorf(x); }
AXFOLD_INLINE double floor(double x) { return __builtin_floor(x); }
#endif

// Whether a truncating division that left `rest` gave one more than the floor.
template <Number T>
AXFOLD_INLINE bool rounded_up(T rest, T divisor) {
  if constexpr (kSigned<T>) {
    return rest != 0 && (rest < 0) != (divisor < 0);
  } else {
    return false;
  }
}

template <Floating T>
AXFOLD_INLINE T zero_with_sign_of(T x) {
  return to_bits(x) < 0 ? -T{0} : T{0};
}

// Has the divisor's sign. By zero it is 0 for integers, and NaN for floats.
template <Number T>
AXFOLD_INLINE T remainder(T a, T b) {
  if constexpr (Floating<T>) {
    const T rest = fmod(a, b);
    if (rest == 0) return zero_with_sign_of(b);
    return rounded_up(rest, b) ? rest + b : rest;
  } else {
    if (b == 0 || (kSigned<T> && b == static_cast<T>(-1))) return 0;
    const auto rest = static_cast<T>(a % b);
    return rounded_up(rest, b) ? add(rest, b) : rest;
  }
}

// The quotient that goes with `remainder`. By zero it is 0 for integers, and a / b for floats.
template <Number T>
AXFOLD_INLINE T floor_divide(T a, T b) {
  if constexpr (Floating<T>) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b);
    const T nearly_whole = (a - rest) / b - (rounded_up(rest, b) ? T{1} : T{0});
    if (nearly_whole == 0) return zero_with_sign_of(a / b);
    const T below = floor(nearly_whole);
    return nearly_whole - below > T{0.5} ? below + 1 : below;
  } else {
    if (b == 0) return 0;
    if (kSigned<T> && b == static_cast<T>(-1)) return negative(a);
    return static_cast<T>(a / b - (rounded_up(static_cast<T>(a % b), b) ? 1 : 0));
  }
}

template <class T>
AXFOLD_INLINE bool equal(T a, T b) {
  return a == b;
}

template <class T>
AXFOLD_INLINE bool not_equal(T a, T b) {
  return a != b;
}

template <class T>
AXFOLD_INLINE bool less(T a, T b) {
  return a < b;
}

template <class T>
AXFOLD_INLINE bool less_equal(T a, T b) {
  return a <= b;
}

template <class T>
AXFOLD_INLINE T bit_and(T a, T b) {
  return static_cast<T>(a & b);
}

template <class T>
AXFOLD_INLINE T bit_or(T a, T b) {
  return static_cast<T>(a | b);
}

template <class T>
AXFOLD_INLINE T bit_xor(T a, T b) {
  return static_cast<T>(a ^ b);
}

template <class T>
AXFOLD_INLINE T invert(T x) {
  if constexpr (kSame<T, bool>) {
    return !x;
  } else {
    return static_cast<T>(~x);
  }
}

// A count that is negative, or not below the width, shifts every bit out.
template <Integer T>
AXFOLD_INLINE T left_shift(T x, T count) {
  if (static_cast<Wrapped<T>>(count) >= kBits<T>) return 0;
  return static_cast<T>(static_cast<Wrapped<T>>(x) << count);
}

template <Integer T>
AXFOLD_INLINE T right_shift(T x, T count) {
  if (static_cast<Wrapped<T>>(count) < kBits<T>) return static_cast<T>(x >> count);
  return kSigned<T> ? static_cast<T>(x >> (kBits<T> - 1)) : T{0};
}

template <Floating T>
AXFOLD_INLINE T hypot(T a, T b) {
  return detail::abs(Complex<T>{a, b});
}

// Integers wrap and floats round to nearest. From a float, an integer is truncated and saturates,
// and NaN gives 0. All but zero is true.
template <class To, class From>
AXFOLD_INLINE To cast(From x) {
  if constexpr (Integer<To> && Floating<From>) {
    constexpr int kValueBits = kBits<To> - (kSigned<To> ? 1 : 0);
    constexpr auto kHighest = static_cast<To>(~uint64{0} >> (64 - kValueBits));
    constexpr auto kLowest = static_cast<To>(~kHighest);
    constexpr From kBeyond = 2 * static_cast<From>(uint64{1} << (kValueBits - 1));
    if (x >= kBeyond) return kHighest;
    if (x > static_cast<From>(kLowest)) return static_cast<To>(x);
    return is_nan(x) ? To{0} : kLowest;
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

// The nearest value that the narrow type holds.
template <Floating T>
AXFOLD_INLINE float round_to_float16(T x) {
  return static_cast<float>(float16(x));
}

template <Floating T>
AXFOLD_INLINE float round_to_bfloat16(T x) {
  return static_cast<float>(bfloat16(x));
}

using detail::binade;
using detail::cos;
using detail::erf;
using detail::exp;
using detail::expm1;
using detail::is_finite;
using detail::is_nan;
using detail::log;
using detail::log1p;
using detail::maximum;
using detail::minimum;
using detail::pow;
using detail::select;
using detail::sigmoid;
using detail::sin;
using detail::sqrt;
using detail::tanh;

}  // namespace axfold::detail::op
