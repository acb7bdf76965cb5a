// Vectors from stored elements at any alignment: across adjacent lanes, or by transposing rows.
// Operations that one-lane targets lack are called without their namespace, to be looked up late.
#pragma once

#include <cstdint>

#include "cpu/simd/pack.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Highway's conversion in software mishandles infinities and NaNs.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (defined(__aarch64__) && HWY_TARGET < HWY_EMU128)
inline constexpr bool kConvertsHalves = true;
#else
inline constexpr bool kConvertsHalves = false;
#endif

// The address may lie outside any array.
AXFOLD_INLINE void prefetch(const std::byte* near, int64 ahead) {
  const auto address = reinterpret_cast<std::uintptr_t>(near) + static_cast<std::uintptr_t>(ahead);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

// Prefetches for reading kBytes of each of kRows rows. Close rows share their cache lines.
template <int64 kRows, int64 kBytes>
AXFOLD_INLINE void prefetch_rows(const std::byte* first, int64 stride, int64 ahead) {
  if (kBytes <= kCacheLine && stride > 0 && stride <= kCacheLine / 4) {
    AXFOLD_UNROLL
    for (int64 row = 0; row < kRows; row += 4) prefetch(first, row * stride + ahead);
    return;
  }
  AXFOLD_UNROLL
  for (int64 row = 0; row < kRows; ++row) {
    for (int64 line = 0; line < kBytes; line += kCacheLine)
      prefetch(first, row * stride + line + ahead);
  }
}

// The same address, of which the compiler knows nothing. Otherwise it steps a pointer of its own
// for each row of a batch, and runs out of registers.
AXFOLD_INLINE const std::byte* opaque(const std::byte* address) {
  asm("" : "+r"(address));
  return address;
}

template <class D>
AXFOLD_INLINE hn::Vec<D> load_raw(D d, const std::byte* from) {
  if constexpr (kLanes<float> == 1) {
    return hn::Set(d, read<hn::TFromD<D>>(from));
  } else {
    const hn::Repartition<uint8, D> bytes;
    return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const uint8*>(from)));
  }
}

template <class D, class Bits>
AXFOLD_INLINE hn::Vec<D> halves_to_floats(D floats, Bits bits) {
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
}

// As many elements of under 32 bits as D has lanes, as int32 or float.
template <class Stored, class D>
AXFOLD_INLINE auto load_narrow(const std::byte* from) {
  const hn::Rebind<uint8, D> bytes;
  const hn::Rebind<uint16, D> halves;
  const hn::Rebind<int32, D> ints;
  const hn::Rebind<float, D> floats;
  if constexpr (kSame<Stored, Boolean>) {
    return hn::PromoteTo(ints, hn::Min(load_raw(bytes, from), hn::Set(bytes, 1)));
  } else if constexpr (Integer<Stored>) {
    return hn::PromoteTo(ints, load_raw(hn::Rebind<Stored, D>(), from));
  } else if constexpr (kSame<Stored, bfloat16>) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(ints, load_raw(halves, from))));
  } else if constexpr (kSame<Stored, float16>) {
    return halves_to_floats(floats, load_raw(halves, from));
  } else {
    const auto high = hn::ShiftLeft<8>(hn::PromoteTo(halves, load_raw(bytes, from)));
    if constexpr (kSame<Stored, float8_e5m2>) {
      return halves_to_floats(floats, high);
    } else {
      const auto fields = hn::Set(halves, 0x7F00);
      const auto magnitude = hn::And(high, fields);
      const auto half =
          hn::IfThenElse(hn::Eq(magnitude, fields), hn::Set(halves, 0x7E00),
                         hn::Or(hn::AndNot(fields, high), hn::ShiftRight<1>(magnitude)));
      return hn::Mul(halves_to_floats(floats, half), hn::Set(floats, 256));
    }
  }
}

// From int32, uint32, int64 or float to lanes that are no narrower.
template <class T, class V>
AXFOLD_INLINE Pack<T> widen(V vector) {
  using From = hn::TFromV<V>;
  const Tag<T> d;
  if constexpr (sizeof(From) == sizeof(T)) {
    if constexpr (Floating<T> && Integer<From>) {
      return Pack<T>(hn::ConvertTo(d, vector));
    } else {
      return Pack<T>(hn::BitCast(d, vector));
    }
  } else if constexpr (kSame<From, uint32>) {
    return widen<T>(hn::BitCast(Tag<int64>(), hn::PromoteTo(Tag<uint64>(), vector)));
  } else if constexpr (Floating<T>) {
    return Pack<T>(hn::PromoteTo(d, vector));
  } else {
    return widen<T>(hn::PromoteTo(Tag<int64>(), vector));
  }
}

template <class T, class Stored>
inline constexpr bool kConvertsInVectors = kLanes<T> > 1 && sizeof(Stored) <= sizeof(T) &&
                                           (kConvertsHalves || !NarrowFloat<Stored> ||
                                            kSame<Stored, bfloat16>) &&
                                           !(Floating<T> &&
                                             kSame<Stored, std::make_unsigned_t<SignedOf<T>>>);

// One vector of adjacent elements.
template <class T, class Stored = T>
AXFOLD_INLINE Pack<T> load(const std::byte* from) {
  if constexpr (kSame<T, Stored>) {
    return Pack<T>(load_raw(Tag<T>(), from));
  } else if constexpr (!kConvertsInVectors<T, Stored>) {
    return lane_by_lane<T>([&](int64 lane) AXFOLD_INLINE_LAMBDA {
      return convert<T>(read<Stored>(from + lane * int64{sizeof(Stored)}));
    });
  } else if constexpr (sizeof(Stored) < 4) {
    return widen<T>(load_narrow<Stored, Tag<T>>(from));
  } else {
    return widen<T>(load_raw(hn::Rebind<Stored, Tag<T>>(), from));
  }
}

template <class T>
AXFOLD_INLINE void store(std::byte* to, Pack<T> x) {
  hn::StoreU(x.raw, Tag<T>(), reinterpret_cast<T*>(to));
}

// Each 128 bits of the vector from an address of its own. Inserting from memory needs no shuffle.
template <class D>
AXFOLD_INLINE hn::Vec<D> load_spaced(D d, const std::byte* from, int64 stride) {
  constexpr auto kParts = int64{hn::MaxLanes(D()) * sizeof(hn::TFromD<D>)} / kTransposedBytes;
  if constexpr (kParts <= 1) {
    return load_raw(d, from);
  } else {
    const hn::Half<D> half;
    return Combine(d, load_spaced(half, from + kParts / 2 * stride, stride),
                   load_spaced(half, from, stride));
  }
}

// The next kTransposedBytes of a row for each lane, as vectors of words as wide as T.
template <class T>
class Transposed {
 public:
  using Word = std::make_unsigned_t<SignedOf<T>>;
  static constexpr int kWords = kLanes<T> == 1 ? 1 : kTransposedBytes / sizeof(T);

  AXFOLD_INLINE Transposed(const std::byte* from, int64 lane_stride) {
    const Tag<Word> d;
    const auto row = [&](int lane) AXFOLD_INLINE_LAMBDA {
      return load_spaced(d, from + lane * lane_stride, kWords * lane_stride);
    };
    if constexpr (kWords == 1) {
      words_[0] = row(0);
    } else if constexpr (kWords == 2) {
      interleave(d, row(0), row(1), words_);
    } else {
      Vector even[2];
      Vector odd[2];
      interleave(d, row(0), row(2), even);
      interleave(d, row(1), row(3), odd);
      interleave(d, even[0], odd[0], words_);
      interleave(d, even[1], odd[1], words_ + 2);
    }
  }

  // Each row's element `index`, which must be a constant once this is inlined.
  template <class Stored = T>
  [[nodiscard]] AXFOLD_INLINE Pack<T> element(int index) const {
    constexpr int kBits = 8 * sizeof(Stored);
    constexpr int kSpareBits = 8 * sizeof(T) - kBits;
    constexpr int kPerWord = sizeof(T) / sizeof(Stored);
    const Tag<Word> d;
    Vector word = words_[index / kPerWord];
    const int shift = index % kPerWord * kBits;
    const auto field = [&]() AXFOLD_INLINE_LAMBDA {
      const Vector low = shift == 0 ? word : hn::ShiftRightSame(word, shift);
      return shift == kSpareBits ? low : hn::And(low, hn::Set(d, ~Word{0} >> kSpareBits));
    };
    if constexpr (kPerWord == 1) {
      return as_lanes(word);
    } else if constexpr (kSame<Stored, bfloat16>) {
      return as_lanes(shift == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, hn::Set(d, 0xFFFF0000)));
    } else if constexpr (kSame<Stored, float16>) {
      // Halves convert only when packed together, which one shuffle does for two words.
      const hn::Repartition<uint16, Tag<T>> halves;
      const hn::Half<decltype(halves)> packed;
      const auto first = hn::BitCast(halves, words_[index / 4 * 2]);
      const auto second = hn::BitCast(halves, words_[index / 4 * 2 + 1]);
      const auto both =
          shift == 0 ? ConcatEven(halves, second, first) : ConcatOdd(halves, second, first);
      return Pack<T>(halves_to_floats(
          Tag<T>(), index % 4 < 2 ? LowerHalf(packed, both) : UpperHalf(packed, both)));
    } else if constexpr (kSame<Stored, Boolean>) {
      const Tag<uint8> bytes;
      word = hn::BitCast(d, hn::Min(hn::BitCast(bytes, word), hn::Set(bytes, 1)));
      return as_lanes(field());
    } else if constexpr (std::is_signed_v<Stored>) {
      const Vector sign = hn::Set(d, Word{1} << (kBits - 1));
      return as_lanes(hn::Sub(hn::Xor(field(), sign), sign));
    } else {
      return as_lanes(field());
    }
  }

 private:
  using Vector = hn::Vec<Tag<Word>>;

  AXFOLD_INLINE static Pack<T> as_lanes(Vector word) {
    return Pack<T>(hn::BitCast(Tag<T>(), word));
  }

  template <class D>
  AXFOLD_INLINE static void interleave(D d, Vector a, Vector b, Vector* pair) {
    pair[0] = InterleaveLower(d, a, b);
    pair[1] = InterleaveUpper(d, a, b);
  }

  Vector words_[kWords];
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
