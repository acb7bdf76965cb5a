// Storage types for floats narrower than float. They convert; arithmetic happens in float.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold {
namespace detail {

// Rounds toward zero and sets the last bit if that was inexact, so that a second rounding to a
// narrower type gives what one rounding of `x` would.
AXFOLD_INLINE float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  if (back == x || x != x) return nearest;
  const bool overshot = x > 0 ? back > x : back < x;
  return bit_cast<float>((bit_cast<uint32>(nearest) - (overshot ? 1U : 0U)) | 1U);
}

AXFOLD_INLINE float half_to_float(uint16 half) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  return wide;
#elif defined(__HIP_DEVICE_COMPILE__)
  return static_cast<float>(bit_cast<_Float16>(half));
#else
  const uint32 magnitude = half & 0x7FFFU;
  uint32 wide = (magnitude << 13) + ((magnitude >= 0x7C00U ? 255U - 31U : 127U - 15U) << 23);
  if (magnitude < 0x400U) wide = bit_cast<uint32>(static_cast<float>(magnitude) * 0x1p-24F);
  return bit_cast<float>(wide | (half & 0x8000U) << 16);
#endif
}

AXFOLD_INLINE uint16 float_to_half(float x) {
  if (x != x) return 0x7E00;
#if defined(__CUDA_ARCH__)
  uint16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
#else
  const uint32 magnitude = bit_cast<uint32>(x) & 0x7FFFFFFFU;
  uint32 half = 0x7C00U;
  if (magnitude < (127U - 14U) << 23) {
    // The last bit of a float near one half is worth the least subnormal half, so adding rounds.
    half = bit_cast<uint32>(bit_cast<float>(magnitude) + 0.5F) - bit_cast<uint32>(0.5F);
  } else if (magnitude < (127U + 16U) << 23) {
    half = (magnitude - ((127U - 15U) << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
  }
  return static_cast<uint16>(half | (bit_cast<uint32>(x) >> 16 & 0x8000U));
#endif
}

AXFOLD_INLINE float bfloat_to_float(uint16 bfloat) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  float wide;
  asm("cvt.f32.bf16 %0, %1;" : "=f"(wide) : "h"(bfloat));
  return wide;
#else
  return bit_cast<float>(uint32{bfloat} << 16);
#endif
}

AXFOLD_INLINE uint16 float_to_bfloat(float x) {
  const auto bits = bit_cast<uint32>(x);
  return x != x ? uint16{0x7FC0} : static_cast<uint16>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

}  // namespace detail

// IEEE binary16.
struct float16 {
  detail::uint16 bits;

  float16() = default;
  AXFOLD_INLINE explicit float16(float x) : bits(detail::float_to_half(x)) {}
  AXFOLD_INLINE explicit float16(double x) : float16(detail::round_to_odd(x)) {}
  template <detail::Integer T>
  AXFOLD_INLINE explicit float16(T x) : float16(static_cast<double>(x)) {}
  AXFOLD_INLINE explicit operator float() const { return detail::half_to_float(bits); }
};

// The upper half of a float.
struct bfloat16 {
  detail::uint16 bits;

  bfloat16() = default;
  AXFOLD_INLINE explicit bfloat16(float x) : bits(detail::float_to_bfloat(x)) {}
  AXFOLD_INLINE explicit bfloat16(double x) : bfloat16(detail::round_to_odd(x)) {}
  template <detail::Integer T>
  AXFOLD_INLINE explicit bfloat16(T x) : bfloat16(static_cast<double>(x)) {}
  AXFOLD_INLINE explicit operator float() const { return detail::bfloat_to_float(bits); }
};

// Four exponent bits, three fraction bits, no infinity. An input type only.
struct float8_e4m3fn {
  detail::uint8 bits;

  AXFOLD_INLINE explicit operator float() const {
    // Placed in a half, the fields read 2^8 times too small, subnormals included.
    const unsigned magnitude = bits & 0x7FU;
    const unsigned half = magnitude == 0x7FU ? 0x7E00U : (bits & 0x80U) << 8 | magnitude << 7;
    return detail::half_to_float(static_cast<detail::uint16>(half)) * 256.0F;
  }
};

// The upper half of a float16. An input type only.
struct float8_e5m2 {
  detail::uint8 bits;

  AXFOLD_INLINE explicit operator float() const {
    return detail::half_to_float(static_cast<detail::uint16>(bits << 8));
  }
};

namespace detail {

template <class T>
concept NarrowFloat =
    kSame<T, float16> || kSame<T, bfloat16> || kSame<T, float8_e4m3fn> || kSame<T, float8_e5m2>;

}  // namespace detail
}  // namespace axfold
