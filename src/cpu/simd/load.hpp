// Vectors from stored elements at any alignment: across adjacent lanes, or by transposing rows.
// Operations that one-lane targets lack are called without their namespace, to be looked up late.
#pragma once

#include "cpu/simd/pack.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Highway's conversion in software mishandles infinities and NaNs.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (defined(__aarch64__) && HWY_TARGET < HWY_EMU128)
inline constexpr bool kConvertsHalves = true;
#else
inline constexpr bool kConvertsHalves = false;
#endif

AXFOLD_INLINE void prefetch(const std::byte* near, int64 ahead) {
  __builtin_prefetch(displaced(near, ahead));
}

// How many rows one prefetch serves: a power of two.
AXFOLD_INLINE int rows_in_a_cache_line(int64 stride) {
  int rows = 1;
  while (stride > 0 && 2 * stride * rows <= kCacheLine) rows *= 2;
  return rows;
}

// Follows a Lookahead from one row on.
class Prefetcher {
 public:
  AXFOLD_INLINE Prefetcher(const Lookahead& ahead, int64 row)
      : ahead_(ahead), offset_(row * ahead.row_stride) {}

  // Past some positions of rows.
  AXFOLD_INLINE void skip(int64 positions, int64 element_bytes) {
    offset_ += positions * (ahead_.vector_bytes != 0 ? ahead_.vector_bytes : element_bytes);
  }

  // For reading kVectors vectors of kVectorBytes, from kRows rows.
  template <int kVectors, int64 kVectorBytes, int kRows>
  AXFOLD_INLINE void step() {
    if (ahead_.vector_bytes != 0) {
      AXFOLD_UNROLL
      for (int64 line = 0; line < kVectors * kVectorBytes; line += kCacheLine) {
        prefetch(ahead_.data, offset_ + line);
      }
      offset_ += kVectors * ahead_.vector_bytes;
    } else if (ahead_.data != nullptr) [[unlikely]] {
      for (int row = 0; row < kRows; ++row) {
        for (int64 line = 0; line < kVectors * kVectorBytes / kRows; line += kCacheLine)
          prefetch(ahead_.data, offset_ + row * ahead_.row_stride + line);
      }
      offset_ += kVectors * kVectorBytes / kRows;
    }
  }

 private:
  const Lookahead& ahead_;
  int64 offset_;
};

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

// One of Highway's vectors of stored elements. Any byte but 0 is a true Boolean, and becomes 1.
template <class Stored, class V>
AXFOLD_INLINE V as_numbers(V stored) {
  if constexpr (kSame<Stored, Boolean>) {
    const hn::Repartition<uint8, hn::DFromV<V>> bytes;
    return hn::BitCast(hn::DFromV<V>(), hn::Min(hn::BitCast(bytes, stored), hn::Set(bytes, 1)));
  } else {
    return stored;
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
    return hn::PromoteTo(ints, as_numbers<Stored>(load_raw(bytes, from)));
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

// Stands for a stored type where an element is one number less another.
template <class T>
struct Difference {
  T minuend;
};

// Where the row of each lane of a vector is.
template <class T>
struct Rows {
  const std::byte* at[kLanes<T>];
  int64 to_subtrahend = 0;  // for a Difference

  // Evenly spaced, unless they are given.
  AXFOLD_INLINE Rows(const std::byte* first, int64 stride,
                     const std::byte* const* given = nullptr) {
    if (given != nullptr) {
      AXFOLD_UNROLL
      for (int lane = 0; lane < kLanes<T>; ++lane) at[lane] = given[lane];
      return;
    }
    AXFOLD_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) at[lane] = displaced(first, lane * stride);
  }

  // Of each `group` lanes, the others start `step` apart in the first one's row.
  AXFOLD_INLINE void deal(int group, int64 step) {
    AXFOLD_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) at[lane] = at[lane & -group] + lane % group * step;
  }
};

// Each kRun lanes of the vector from a row of its own: every kStep-th.
template <int kRun, int kStep, class D>
AXFOLD_INLINE hn::Vec<D> load_spaced(D d, const std::byte* const* rows, int64 offset) {
  constexpr int64 kRows = hn::MaxLanes(D()) / kRun;
  if constexpr (kRows <= 1) {
    return load_raw(d, displaced(*rows, offset));
  } else {
    const hn::Half<D> half;
    return Combine(d, load_spaced<kRun, kStep>(half, rows + kRows / 2 * kStep, offset),
                   load_spaced<kRun, kStep>(half, rows, offset));
  }
}

// A few elements of a row for each lane, as vectors of words as wide as T. Halves are converted
// first, since they convert only when packed together; other narrow types are unpacked afterwards.
//
// Each block of a vector is transposed on its own, and has a group of rows. A group may fill kRun
// blocks, with consecutive elements, and then the vector has fewer groups.
template <class T, class Stored = T, int kRun = 1>
class Transposed {
 public:
  using Word = std::make_unsigned_t<SignedOf<T>>;
  static constexpr int kWords = kBlockLanes<T>;
  static constexpr int kPerWord = kSame<Stored, float16> ? 1 : sizeof(T) / sizeof(Stored);
  static constexpr int kElements = kWords * kPerWord;

  AXFOLD_INLINE Transposed(const Rows<T>& rows, int64 offset, int first_group = 0) {
    const Tag<Word> d;
    const auto row = [&](int lane) AXFOLD_INLINE_LAMBDA {
      const auto runs = [&](auto tag, int64 beyond = 0) AXFOLD_INLINE_LAMBDA {
        return load_spaced<kRun * kWords, kWords>(tag, rows.at + first_group * kWords + lane,
                                                  offset + beyond);
      };
      if constexpr (kSame<Stored, float16>) {
        return hn::BitCast(d, halves_to_floats(Tag<T>(), runs(hn::Rebind<uint16, Tag<T>>())));
      } else if constexpr (kSame<Stored, Difference<T>>) {
        return hn::BitCast(d, hn::Sub(runs(Tag<T>()), runs(Tag<T>(), rows.to_subtrahend)));
      } else {
        return runs(d);
      }
    };
    transpose(row);
  }

  // From the kWords vectors that vector(i) gives.
  template <class Vectors>
  AXFOLD_INLINE explicit Transposed(const Vectors& vector) {
    transpose([&](int i) AXFOLD_INLINE_LAMBDA { return hn::BitCast(Tag<Word>(), vector(i).raw); });
  }

  // Each row's element `index`, which must be a constant once this is inlined.
  [[nodiscard]] AXFOLD_INLINE Pack<T> element(int index) const {
    const Tag<Word> d;
    const Vector word = words_[index / kPerWord];
    const int shift = index % kPerWord * 8 * static_cast<int>(sizeof(Stored));
    if constexpr (kPerWord == 1) {
      return as_lanes(word);
    } else if constexpr (kSame<Stored, bfloat16>) {
      return as_lanes(shift == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, hn::Set(d, 0xFFFF0000)));
    } else {
      static_assert(kSame<Stored, Boolean>);
      return as_lanes(hn::And(hn::ShiftRightSame(as_numbers<Stored>(word), shift), hn::Set(d, 1)));
    }
  }

 private:
  using Vector = hn::Vec<Tag<Word>>;

  template <class Row>
  AXFOLD_INLINE void transpose(const Row& row) {
    const Tag<Word> d;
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
