// sin and cos within 2 ulp at any angle, for scalar or SIMD floats.
#pragma once

#include "axfold/detail/core/exp_log.hpp"

namespace axfold::detail {

template <class T>
struct AngleConstants;

// pi / 2 is the sum of three parts, which are enough for angles below kLarge.
template <>
struct AngleConstants<float> {
  static constexpr float kHigh = 0x1.921fb6p0F;
  static constexpr float kMiddle = -0x1.777a5cp-25F;
  static constexpr float kLow = -0x1.ee59dap-50F;
  static constexpr float kLarge = 0x1p17F;
  static constexpr int kSineDegree = 9;
};

template <>
struct AngleConstants<double> {
  static constexpr double kHigh = 0x1.921fb54442d18p0;
  static constexpr double kMiddle = 0x1.1a62633145c07p-54;
  static constexpr double kLow = -0x1.f1976b7ed8fbcp-110;
  static constexpr double kLarge = 0x1p36;
  static constexpr int kSineDegree = 17;
};

// A number of right angles, of which two bits count, and what is left: up to about pi / 4.
template <class V>
struct ReducedAngle {
  BitsOf<V> quadrant;
  DoubleWord<V> rest;
};

// Payne and Hanek's method: only the bits of 2 / pi that reach the product's last two whole bits
// and its fraction are multiplied. `x` is positive, finite and large.
AXFOLD_INLINE ReducedAngle<double> reduce_large_angle(double x) {
  using Wide = __uint128_t;
  // From 64 places before the point.
  static constexpr uint64 kTwoOverPi[]{0,
                                       0xA2F9836E4E441529,
                                       0xFC2757D1F534DDC0,
                                       0xDB6295993C439041,
                                       0xFE5163ABDEBBC561,
                                       0xB7246E3A424DD2E0,
                                       0x06492EEA09D1921C,
                                       0xFE1DEB1CB129A73E,
                                       0xE88235F52EBB4484,
                                       0xE99C7026B45F7E41,
                                       0x3991D639835339F4,
                                       0x9C845F8BBDF9283B,
                                       0x1FF897FFDE05980F,
                                       0xEF2F118B5A0A6D1F,
                                       0x6D367ECF27CB09B7,
                                       0x4F463F669E5FEA2D,
                                       0x7527BAC7EBE5F17B,
                                       0x3D0739F78A5292EA,
                                       0x6BFB5FB11F8D5D08,
                                       0x56033046FC7B6BAB};
  const auto bits = bit_cast<uint64>(x);
  const uint64 mantissa = (bits << 12 >> 12) | uint64{1} << 52;
  const int skipped = static_cast<int>(bits >> 52) - 1075 + 62;
  const auto times_word = [&](int i) __attribute__((always_inline)) {
    const uint64* words = kTwoOverPi + skipped / 64 + i;
    return Wide{mantissa} *
           static_cast<uint64>((Wide{words[0]} << 64 | words[1]) >> (64 - skipped % 64));
  };
  const Wide product = (times_word(0) << 64) + times_word(1) + (times_word(2) >> 64);

  // The fraction is signed, and goes into doubles in three parts that they hold exactly.
  const Wide fraction = product << 2;
  const auto top = static_cast<int64>(fraction >> 64);
  const auto part = [&](int shift) __attribute__((always_inline)) {
    return static_cast<double>(static_cast<uint64>(fraction >> shift) << 21 >> 21);
  };
  const auto leading = exact_sum(static_cast<double>(top >> 22) * 0x1p-42, part(43) * 0x1p-85);
  using Constants = AngleConstants<double>;
  return {static_cast<int64>(product >> 126) + (top < 0 ? 1 : 0),
          product_of(exact_sum(leading.high, leading.low + part(0) * 0x1p-128),
                     {Constants::kHigh, Constants::kMiddle})};
}

// Replaces the lanes whose angle is large. They are rare, so they go one by one.
template <class V>
AXFOLD_OUT_OF_LINE ReducedAngle<V> with_large_angles(V x, ReducedAngle<V> reduced) {
  using T = LaneOf<V>;
  constexpr int kLanes = sizeof(V) / sizeof(T);
  struct Angles {
    T at[kLanes];
  };
  struct Fields {
    BitsOf<T> quadrant[kLanes];
    T high[kLanes];
    T low[kLanes];
  };
  const auto angles = bit_cast<Angles>(x);
  auto fields = bit_cast<Fields>(reduced);
  for (int lane = 0; lane < kLanes; ++lane) {
    if (!(angles.at[lane] >= AngleConstants<T>::kLarge && angles.at[lane] < infinity<T>()))
      continue;
    const auto [quadrant, rest] = reduce_large_angle(angles.at[lane]);
    fields.quadrant[lane] = static_cast<BitsOf<T>>(quadrant);
    fields.high[lane] = static_cast<T>(rest.high);
    fields.low[lane] = static_cast<T>((rest.high - fields.high[lane]) + rest.low);
  }
  return bit_cast<ReducedAngle<V>>(fields);
}

// `x` is not negative. Cody and Waite's method, in which the first product subtracts exactly.
template <class V>
AXFOLD_INLINE ReducedAngle<V> reduce_angle(const V& x) {
  using T = LaneOf<V>;
  using Constants = AngleConstants<T>;
  const V rounded = fma(x, V(0x1.45f306dc9c883p-1), V(T{kRounder<T>}));
  const V n = rounded - V(T{kRounder<T>});
  const DoubleWord<V> middle = exact_product(n, V(-Constants::kMiddle));
  const DoubleWord<V> rest = exact_sum(fma(n, V(-Constants::kHigh), x), middle.high);
  const ReducedAngle<V> reduced{to_bits(rounded) & BitsOf<V>(3),
                                {rest.high, rest.low + fma(n, V(-Constants::kLow), middle.low)}};
  return all_lanes(!(x >= V(+Constants::kLarge))) ? reduced : with_large_angles(x, reduced);
}

// sin(x + kRightAngles * pi / 2).
template <int kRightAngles, class V>
AXFOLD_INLINE V shifted_sine(const V& x) {
  using Bits = BitsOf<V>;
  constexpr int kDegree = AngleConstants<LaneOf<V>>::kSineDegree;
  const ReducedAngle<V> angle = reduce_angle(x);
  const auto [r, low] = angle.rest;
  const V z = -(r * r);
  const V sine = r + fma(r * z, exp_series<3, kDegree, 2>(z), low);
  const V cosine = V(1) + fma(z, exp_series<2, kDegree + 1, 2>(z), -(r * low));
  const Bits quadrant = angle.quadrant + Bits(kRightAngles);
  const V size = select(is_zero(quadrant & Bits(1)), sine, cosine);
  return select(is_zero(quadrant & Bits(2)), size, -size);
}

template <class V>
AXFOLD_INLINE V sin(const V& x) {
  const V of_size = shifted_sine<0>(abs(x));
  return select(to_bits(x) < BitsOf<V>(0), -of_size, of_size);
}

template <class V>
AXFOLD_INLINE V cos(const V& x) {
  return shifted_sine<1>(abs(x));
}

}  // namespace axfold::detail
