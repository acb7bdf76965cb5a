// The operations that reducers are written in, for single numbers. A SIMD type gives the same
// bits from overloads in its own namespace, and names its element type `Lane`.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail {

template <class V>
struct LaneType {
  using Type = V;
};
template <class V>
  requires requires { typename V::Lane; }
struct LaneType<V> {
  using Type = typename V::Lane;
};
template <class V>
using LaneOf = typename LaneType<V>::Type;

// Not the ?: operator, which on aggregates selects an address and so takes both out of registers.
template <class T>
AXFOLD_INLINE T select(bool condition, const T& if_true, const T& if_false) {
  if constexpr (Number<T> || sizeof(T) % 4 != 0) {
    return condition ? if_true : if_false;
  } else {
    struct Words {
      uint32 at[sizeof(T) / 4];
    };
    const auto wanted = bit_cast<Words>(if_true);
    auto chosen = bit_cast<Words>(if_false);
    AXFOLD_UNROLL
    for (unsigned i = 0; i < sizeof(T) / 4; ++i)
      chosen.at[i] = condition ? +wanted.at[i] : +chosen.at[i];
    return bit_cast<T>(chosen);
  }
}

// Whether a condition holds in every lane.
AXFOLD_INLINE bool all_lanes(bool condition) { return condition; }

template <class T>
struct FloatFormat;

template <>
struct FloatFormat<float> {
  static constexpr int kFractionBits = 23;
  static constexpr int32 kBias = 127;
  static constexpr float kMinNormal = 0x1p-126F;
};

template <>
struct FloatFormat<double> {
  static constexpr int kFractionBits = 52;
  static constexpr int64 kBias = 1023;
  static constexpr double kMinNormal = 0x1p-1022;
};

// A float's representation as a signed integer, and back.
AXFOLD_INLINE int32 to_bits(float x) { return bit_cast<int32>(x); }
AXFOLD_INLINE int64 to_bits(double x) { return bit_cast<int64>(x); }
AXFOLD_INLINE float from_bits(int32 bits) { return bit_cast<float>(bits); }
AXFOLD_INLINE double from_bits(int64 bits) { return bit_cast<double>(bits); }
AXFOLD_INLINE double from_bits(uint64 bits) { return bit_cast<double>(bits); }

template <class V>
using BitsOf = decltype(to_bits(V{}));

template <int kBits, Integer T>
AXFOLD_INLINE T shift_left(T x) {
  return x << kBits;
}

// Copies the sign bit of a signed type.
template <int kBits, Integer T>
AXFOLD_INLINE T shift_right(T x) {
  return x >> kBits;
}

template <class V>
AXFOLD_INLINE V infinity() {
  return V(static_cast<LaneOf<V>>(from_bits(int32{0x7F800000})));
}

// The one NaN that results hold: positive, quiet and without payload.
template <class V>
AXFOLD_INLINE V quiet_nan() {
  if constexpr (kSame<LaneOf<V>, float>) {
    return V(from_bits(int32{0x7FC00000}));
  } else {
    return V(from_bits(int64{0x7FF8000000000000}));
  }
}

template <class V>
AXFOLD_INLINE auto is_nan(const V& x) {
  return !(x == x);  // NOLINT(misc-redundant-expression)
}

template <class V>
AXFOLD_INLINE auto is_zero(const V& x) {
  return x == V(LaneOf<V>{0});
}

#if defined(__CUDA_ARCH__)
// These intrinsics round correctly whatever the compiler's flags say.
AXFOLD_INLINE float abs(float x) { return ::fabsf(x); }
AXFOLD_INLINE double abs(double x) { return ::fabs(x); }
AXFOLD_INLINE float sqrt(float x) { return __fsqrt_rn(x); }
AXFOLD_INLINE double sqrt(double x) { return __dsqrt_rn(x); }
AXFOLD_INLINE float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
AXFOLD_INLINE double fma(double a, double b, double c) { return __fma_rn(a, b, c); }
#else
AXFOLD_INLINE float abs(float x) { return __builtin_fabsf(x); }
AXFOLD_INLINE double abs(double x) { return __builtin_fabs(x); }
#if defined(__HIP_DEVICE_COMPILE__)
// Before LLVM 17 the built-ins are the hardware's approximations, and so is __fsqrt_rn. The
// library's root of a double is always rounded correctly, and a second rounding cannot spoil it.
AXFOLD_INLINE double sqrt(double x) { return ::sqrt(x); }
AXFOLD_INLINE float sqrt(float x) { return static_cast<float>(::sqrt(double{x})); }
#else
AXFOLD_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
AXFOLD_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
#endif
AXFOLD_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
AXFOLD_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#endif

// -(x * x), except that it is +0 for a zero. So a square that underflows to -0 is told from one
// that is exactly zero. Where the processor has an fma, that costs no more than the product.
template <class V>
AXFOLD_INLINE V negated_square(const V& x) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  if constexpr (Floating<V>) return fma(-x, x, V{0});
#endif
  return select(is_zero(x), V(0), -(x * x));
}

// IEEE 754's maximum and minimum: a NaN wins, and -0 is below +0.
template <Number T>
AXFOLD_INLINE T maximum(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  if constexpr (Floating<T>) {
    if (a == b) return from_bits(to_bits(a) & to_bits(b));
  }
  return a > b || is_nan(a) ? a : b;
}

template <Number T>
AXFOLD_INLINE T minimum(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  if constexpr (Floating<T>) {
    if (a == b) return from_bits(to_bits(a) | to_bits(b));
  }
  return a < b || is_nan(a) ? a : b;
}

// The cheapest maximum: a NaN in `x` stays, one in `lowest` may not, and zeros are equal.
template <Floating T>
AXFOLD_INLINE T at_least(T x, T lowest) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) return maximum(x, lowest);
#endif
  return x < lowest ? lowest : x;
}

// The power of two at or below a positive normal number.
template <class V>
AXFOLD_INLINE V binade(const V& x) {
  return from_bits(to_bits(x) & to_bits(infinity<V>()));
}

// count - correction, taken in double precision and rounded to V.
template <class V, Number Count>
AXFOLD_INLINE V corrected_count(Count count, double correction) {
  return static_cast<V>(static_cast<double>(count) - correction);
}

}  // namespace axfold::detail
