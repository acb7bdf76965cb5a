// A vector that reducers can use as a number, with the bits of core/arithmetic.hpp in each lane.
//
// The files in this directory are compiled once for each instruction set, which AXFOLD_TARGET
// names. They may call only what is always inlined or is in that namespace: of any other inline
// function, the linker could keep the widest copy for everyone.
#pragma once

#include <hwy/highway.h>

#include <type_traits>
#include <utility>

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

template <class T>
inline constexpr int64 kLanes = static_cast<int64>(hn::MaxLanes(Tag<T>()));

template <class T>
using SignedOf = If<sizeof(T) == 4, int32, int64>;

// A truth for each lane of any type as wide as `Signed`.
template <class Signed>
struct Mask {
  hn::Mask<Tag<Signed>> raw;

  friend AXFOLD_INLINE Mask operator!(Mask a) { return {hn::Not(a.raw)}; }
  friend AXFOLD_INLINE Mask operator&&(Mask a, Mask b) { return {hn::And(a.raw, b.raw)}; }
  friend AXFOLD_INLINE Mask operator||(Mask a, Mask b) { return {hn::Or(a.raw, b.raw)}; }
  friend AXFOLD_INLINE bool all_lanes(Mask a) { return hn::AllTrue(Tag<Signed>(), a.raw); }
};

template <Number T>
struct Pack {
  using Lane = T;
  using Raw = hn::Vec<Tag<T>>;
  using Truth = Mask<SignedOf<T>>;

  Raw raw;

  Pack() = default;
  AXFOLD_INLINE explicit Pack(Raw vector) : raw(vector) {}

  template <Number Scalar>
  AXFOLD_INLINE explicit Pack(Scalar x) : raw(hn::Set(Tag<T>(), static_cast<T>(x))) {}

  template <class Signed>
    requires Floating<T> && kSame<Signed, SignedOf<T>>
  AXFOLD_INLINE explicit Pack(Pack<Signed> x) : raw(hn::ConvertTo(Tag<T>(), x.raw)) {}

  AXFOLD_INLINE static Truth truth(hn::Mask<Tag<T>> mask) {
    return {hn::RebindMask(Tag<SignedOf<T>>(), mask)};
  }

  friend AXFOLD_INLINE Pack operator-(Pack a) { return a ^ Pack(-0.0); }  // of floats
  friend AXFOLD_INLINE Pack operator+(Pack a, Pack b) { return Pack(hn::Add(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator-(Pack a, Pack b) { return Pack(hn::Sub(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator*(Pack a, Pack b) { return Pack(hn::Mul(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator/(Pack a, Pack b) { return Pack(hn::Div(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator&(Pack a, Pack b) { return Pack(hn::And(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator|(Pack a, Pack b) { return Pack(hn::Or(a.raw, b.raw)); }
  friend AXFOLD_INLINE Pack operator^(Pack a, Pack b) { return Pack(hn::Xor(a.raw, b.raw)); }

  friend AXFOLD_INLINE Truth operator==(Pack a, Pack b) { return truth(hn::Eq(a.raw, b.raw)); }
  friend AXFOLD_INLINE Truth operator<(Pack a, Pack b) { return truth(hn::Lt(a.raw, b.raw)); }
  friend AXFOLD_INLINE Truth operator>(Pack a, Pack b) { return b < a; }
  friend AXFOLD_INLINE Truth operator>=(Pack a, Pack b) { return b <= a; }
  friend AXFOLD_INLINE Truth operator<=(Pack a, Pack b) {
    if constexpr (Floating<T>) {
      return truth(hn::Le(a.raw, b.raw));
    } else {
      return !(b < a);
    }
  }
};

template <class T>
AXFOLD_INLINE T lane_of(const Pack<T>& x, int64 lane) {
  return read<T>(reinterpret_cast<const std::byte*>(&x) + lane * int64{sizeof(T)});
}

// The vector whose lanes are make(0), make(1) and so on.
template <class T, class Make>
AXFOLD_INLINE Pack<T> lane_by_lane(const Make& make) {
  T lanes[kLanes<T>];
  for (int64 lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = make(lane);
  return Pack<T>(hn::LoadU(Tag<T>(), lanes));
}

// Applies a function of two Packs to each field of two aggregates of them.
template <class T, class Function>
AXFOLD_INLINE T fieldwise(const T& a, const T& b, const Function& function) {
  if constexpr (requires { typename T::Lane; }) {
    return function(a, b);
  } else if constexpr (T::kFields == 2) {
    const auto& [a0, a1] = a;
    const auto& [b0, b1] = b;
    return {fieldwise(a0, b0, function), fieldwise(a1, b1, function)};
  } else {
    const auto& [a0, a1, a2] = a;
    const auto& [b0, b1, b2] = b;
    return {fieldwise(a0, b0, function), fieldwise(a1, b1, function), fieldwise(a2, b2, function)};
  }
}

template <class Signed, class T>
AXFOLD_INLINE T select(Mask<Signed> condition, const T& if_true, const T& if_false) {
  if constexpr (requires { typename T::Lane; }) {
    const auto mask = hn::RebindMask(Tag<typename T::Lane>(), condition.raw);
#if HWY_TARGET == HWY_AVX2 && !defined(__clang__)
    // GCC would test again the sign of a mask that has several uses.
    if (!__builtin_constant_p(if_true.raw.raw[0]) || !__builtin_constant_p(if_false.raw.raw[0])) {
      typename T::Raw chosen;
      asm("vblendvps %3, %2, %1, %0"
          : "=x"(chosen.raw)
          : "x"(if_false.raw.raw), "xm"(if_true.raw.raw), "x"(mask.raw));
      return T(chosen);
    }
#endif
    return T(hn::IfThenElse(mask, if_true.raw, if_false.raw));
  } else {
    return fieldwise(if_true, if_false, [&](const auto& a, const auto& b) AXFOLD_INLINE_LAMBDA {
      return select(condition, a, b);
    });
  }
}

// The lanes in a 16-byte block, within which shuffles are cheap.
template <class T>
inline constexpr int kBlockLanes = kLanes<T> == 1 ? 1 : kTransposedBytes / sizeof(T);

// Every second 16-byte block of `a` and then of `b`, from block kFirst on.
template <int kFirst, class T>
AXFOLD_INLINE Pack<T> alternate_blocks(const Pack<T>& a, const Pack<T>& b) {
  if constexpr (sizeof(a) <= 16) {
    return kFirst == 0 ? a : b;
  } else {
    // Highway 1.0 has no such operation.
    const Tag<int64> d;
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) AXFOLD_INLINE_LAMBDA {
      const hn::Vec<decltype(d)> chosen{
          __builtin_shufflevector(hn::BitCast(d, a.raw).raw, hn::BitCast(d, b.raw).raw,
                                  (kLane / 2 * 4 + 2 * kFirst + kLane % 2)...)};
      return Pack<T>(hn::BitCast(Tag<T>(), chosen));
    }(std::make_integer_sequence<int, kLanes<int64>>{});
  }
}

// In each 16-byte block, every second lane of `a` and then of `b`, from lane kFirst on.
template <int kFirst, class T>
AXFOLD_INLINE Pack<T> alternate_lanes_of_blocks(const Pack<T>& a, const Pack<T>& b) {
  constexpr int kHalf = 8 / sizeof(T);
  const Tag<If<sizeof(T) == 4, float, double>> d;
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) AXFOLD_INLINE_LAMBDA {
    const hn::Vec<decltype(d)> chosen{__builtin_shufflevector(
        hn::BitCast(d, a.raw).raw, hn::BitCast(d, b.raw).raw,
        (kLane / kHalf % 2 * kLanes<T> + (kLane & -(2 * kHalf)) + kLane % kHalf * 2 + kFirst)...)};
    return Pack<T>(hn::BitCast(Tag<T>(), chosen));
  }(std::make_integer_sequence<int, kLanes<T>>{});
}

// Of a vector of 32 bytes.
template <class T>
AXFOLD_INLINE Pack<T> swap_middle_quarters(const Pack<T>& x) {
  auto quarters = hn::BitCast(hn::Repartition<double, Tag<T>>(), x.raw);
  quarters.raw = __builtin_shufflevector(quarters.raw, quarters.raw, 0, 2, 1, 3);
  return Pack<T>(hn::BitCast(Tag<T>(), quarters));
}

// Lane i is lane Source{}(i) of the vectors, counted end to end.
template <class Source, class T, int kCount>
AXFOLD_INLINE Pack<T> picked_lanes(const Pack<T> (&vectors)[kCount]) {
  constexpr int kWidth = kLanes<T>;
  if constexpr (kCount == 1) return vectors[0];
#if HWY_TARGET < HWY_EMU128
  const Tag<If<sizeof(T) == 4, float, double>> d;
  auto picked = hn::BitCast(d, vectors[0].raw);
  const auto take =
      [&]<int kVector, int... kLane>(std::integer_sequence<int, kLane...>) AXFOLD_INLINE_LAMBDA {
        constexpr auto kSource = [](int lane) {
          const int place = Source{}(lane) - (kVector - 1) * kWidth;
          return place >= 2 * kWidth ? -1 : (place >= kWidth || kVector == 1 ? place : lane);
        };
        picked.raw = __builtin_shufflevector(picked.raw, hn::BitCast(d, vectors[kVector].raw).raw,
                                             kSource(kLane)...);
      };
  [&]<int... kBefore>(std::integer_sequence<int, kBefore...>) AXFOLD_INLINE_LAMBDA {
    (take.template operator()<kBefore + 1>(std::make_integer_sequence<int, kWidth>{}), ...);
  }(std::make_integer_sequence<int, kCount - 1>{});
  return Pack<T>(hn::BitCast(Tag<T>(), picked));
#else
  return lane_by_lane<T>([&](int64 lane) AXFOLD_INLINE_LAMBDA {
    const int place = Source{}(static_cast<int>(lane));
    return lane_of(vectors[place / kWidth], place % kWidth);
  });
#endif
}

// Every kStep-th lane of as many vectors, from lane kFirst on.
template <int kFirst, class T, int kStep>
AXFOLD_INLINE Pack<T> spaced_lanes(const Pack<T> (&vectors)[kStep]) {
  constexpr auto kSource = [](int lane) { return lane * kStep + kFirst; };
  return picked_lanes<decltype(kSource)>(vectors);
}

// The inverse: the vectors give a lane each in turn, and this is vector kIndex of those lanes.
template <int kIndex, class T, int kCount>
AXFOLD_INLINE Pack<T> interleaved_lanes(const Pack<T> (&vectors)[kCount]) {
  constexpr auto kSource = [](int lane) {
    constexpr int kWidth = kLanes<T>;
    return (kIndex * kWidth + lane) % kCount * kWidth + (kIndex * kWidth + lane) / kCount;
  };
  return picked_lanes<decltype(kSource)>(vectors);
}

#if HWY_TARGET != HWY_SCALAR
// Joins the lanes of one of Highway's vectors into the first, in any order. With kMostBytes under
// 16, it does so in each part of that size.
template <int kMostBytes = kCacheLine, class V, class Join>
AXFOLD_INLINE auto join_lanes(V vector, const Join& join) {
  constexpr int kBytes = lesser<int>(kMostBytes, sizeof(V));
  const hn::DFromV<V> d;
  if constexpr (kBytes == sizeof(hn::TFromV<V>)) {
    return vector;
  } else if constexpr (kBytes > 16) {
    const hn::Half<decltype(d)> half;
    return join_lanes(join(LowerHalf(half, vector), UpperHalf(half, vector)), join);
  } else {
    return join_lanes<kBytes / 2>(join(vector, hn::ShiftRightBytes<kBytes / 2>(d, vector)), join);
  }
}
#endif

// One lane of a vector, or of an aggregate of vectors, as the same thing over scalars.
template <class Scalar, class T>
AXFOLD_INLINE void extract(const T& vectors, int64 lane, Scalar& scalar) {
  if constexpr (requires { typename T::Lane; }) {
    scalar = lane_of(vectors, lane);
  } else if constexpr (T::kFields == 2) {
    const auto& [from0, from1] = vectors;
    auto& [to0, to1] = scalar;
    extract(from0, lane, to0);
    extract(from1, lane, to1);
  } else {
    const auto& [from0, from1, from2] = vectors;
    auto& [to0, to1, to2] = scalar;
    extract(from0, lane, to0);
    extract(from1, lane, to1);
    extract(from2, lane, to2);
  }
}

template <Floating T>
AXFOLD_INLINE Pack<SignedOf<T>> to_bits(Pack<T> x) {
  return Pack<SignedOf<T>>(hn::BitCast(Tag<SignedOf<T>>(), x.raw));
}

template <Integer T>
AXFOLD_INLINE auto from_bits(Pack<T> bits) {
  using Float = If<sizeof(T) == 4, float, double>;
  return Pack<Float>(hn::BitCast(Tag<Float>(), bits.raw));
}

template <int kBits, Integer T>
AXFOLD_INLINE Pack<T> shift_left(Pack<T> x) {
  return Pack<T>(hn::ShiftLeft<kBits>(x.raw));
}

template <int kBits, Integer T>
AXFOLD_INLINE Pack<T> shift_right(Pack<T> x) {
  return Pack<T>(hn::ShiftRight<kBits>(x.raw));
}

template <Floating T>
AXFOLD_INLINE Mask<SignedOf<T>> is_nan(const Pack<T>& x) {
  return Pack<T>::truth(hn::IsNaN(x.raw));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// Work on masks is slow here, so one comparison serves. No flag is NaN, and the bits of zero, less
// one, are a NaN's.
template <Floating T>
AXFOLD_INLINE Mask<SignedOf<T>> is_zero_or_nan(const Pack<T>& flag, const Pack<T>& x) {
  asm volatile("");  // or GCC makes its caller's branch a choice of masks, in general registers
  const Pack<T> nan_if_zero = from_bits(to_bits(flag) - Pack<SignedOf<T>>(1));
  if constexpr (kSame<T, float>) {
    return {{_mm512_cmpunord_ps_mask(x.raw.raw, nan_if_zero.raw.raw)}};
  } else {
    return {{_mm512_cmpunord_pd_mask(x.raw.raw, nan_if_zero.raw.raw)}};
  }
}
#endif

// Highway's Abs keeps the sign of -0 on some targets.
template <Floating T>
AXFOLD_INLINE Pack<T> abs(Pack<T> x) {
  return Pack<T>(hn::AndNot(Pack<T>(-0.0).raw, x.raw));
}

template <Floating T>
AXFOLD_INLINE Pack<T> sqrt(Pack<T> x) {
  if constexpr (kLanes<T> == 1) {
    return Pack<T>(detail::sqrt(lane_of(x, 0)));
  } else {
    return Pack<T>(hn::Sqrt(x.raw));
  }
}

// Highway's MulAdd rounds twice where the target has no instruction for it.
template <Floating T>
AXFOLD_INLINE Pack<T> fma(Pack<T> a, Pack<T> b, Pack<T> c) {
#if HWY_NATIVE_FMA
  return Pack<T>(hn::MulAdd(a.raw, b.raw, c.raw));
#else
  return lane_by_lane<T>([&](int64 lane) AXFOLD_INLINE_LAMBDA {
    return detail::fma(lane_of(a, lane), lane_of(b, lane), lane_of(c, lane));
  });
#endif
}

#if HWY_NATIVE_FMA
template <Floating T>
AXFOLD_INLINE Pack<T> negated_square(const Pack<T>& x) {
  return Pack<T>(hn::NegMulAdd(x.raw, x.raw, hn::Zero(Tag<T>())));
}
#endif

// These instructions return their second operand if either is NaN or both are zero. So the two
// orders disagree only then, and a bitwise or of them is NaN or -0.
inline constexpr bool kHasX86MinMax =
    HWY_ARCH_X86 != 0 && kLanes<float> > 1 && HWY_TARGET != HWY_EMU128;

template <class T>
AXFOLD_INLINE Pack<T> minimum(Pack<T> a, Pack<T> b) {
  if constexpr (Integer<T>) {
    return Pack<T>(hn::Min(a.raw, b.raw));
  } else if constexpr (kHasX86MinMax) {
    return Pack<T>(hn::Min(a.raw, b.raw)) | Pack<T>(hn::Min(b.raw, a.raw));
  } else {
    return select(a == b, a | b, select(a < b || is_nan(a), a, b));
  }
}

template <class T>
AXFOLD_INLINE Pack<T> maximum(Pack<T> a, Pack<T> b) {
  if constexpr (Integer<T>) {
    return Pack<T>(hn::Max(a.raw, b.raw));
  } else if constexpr (kHasX86MinMax) {
    const Pack<T> one(hn::Max(a.raw, b.raw));
    const Pack<T> other(hn::Max(b.raw, a.raw));
    return (one | other) - (one ^ other);  // for unlike zeros, -0 less -0
  } else {
    return select(a == b, a & b, select(a > b || is_nan(a), a, b));
  }
}

template <Floating T>
AXFOLD_INLINE Pack<T> at_least(Pack<T> x, Pack<T> lowest) {
  return kHasX86MinMax ? Pack<T>(hn::Max(lowest.raw, x.raw)) : select(x < lowest, lowest, x);
}

template <class V, class Count>
AXFOLD_INLINE V corrected_count(Pack<Count> count, double correction) {
  const Pack<double> less(correction);
  if constexpr (kSame<V, Pack<double>>) {
    return V(count) - less;
  } else if constexpr (kLanes<Count> == 1) {
    return V(detail::corrected_count<float>(lane_of(count, 0), correction));
  } else {
    const Tag<LaneOf<V>> d;
    const hn::Half<Tag<Count>> half;
    const auto corrected = [&](auto counts) AXFOLD_INLINE_LAMBDA {
      const Pack<double> wide(hn::PromoteTo(Tag<double>(), counts));
      return hn::DemoteTo(hn::Half<decltype(d)>(), (wide - less).raw);
    };
    return V(
        Combine(d, corrected(UpperHalf(half, count.raw)), corrected(LowerHalf(half, count.raw))));
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
