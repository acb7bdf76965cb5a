// Integer sums and all extremes, in any order and in lanes no wider than they need to be.
#include <limits>

#include "cpu/simd/load.hpp"
#include "cpu/simd/parts.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

#if HWY_TARGET == HWY_SCALAR

Condenser find_condenser(Condensed /*goal*/, DType /*stored*/) { return {}; }

#else

namespace {

// A core reads fastest from several distant places at once, so each kernel works on quarters.
constexpr int kStreams = 4;

template <std::size_t kBytes>
using Unsigned = hwy::UnsignedFromSize<kBytes>;

// The largest or smallest of numbers, compared as integers of type Key. Floats have kNans patterns
// above each infinity; their keys are rotated so that those of both signs win.
template <class Key, bool kLargest, Key kNans = 0>
struct Extremes {
  using Element = Key;
  using Partial = Key;
  using Total = Key;
  static constexpr int64 kMaxInColumn = 4096;
  static constexpr Key kNeutral =
      kLargest ? std::numeric_limits<Key>::min() : std::numeric_limits<Key>::max();

  template <class V>
  AXFOLD_INLINE static V join(V a, V b) {
    return kLargest ? hn::Max(a, b) : hn::Min(a, b);
  }

  AXFOLD_INLINE static auto in_column(const std::byte* from) {
    const Tag<Key> d;
    return hn::Sub(ordered(load_raw(d, from)), hn::Set(d, kRotation));
  }

  template <class V>
  AXFOLD_INLINE static V of_column(V keys) {
    return ordered(hn::Add(keys, hn::Set(hn::DFromV<V>(), kRotation)));
  }

  // `keep` replaces the lanes past the row's end by its second argument.
  template <class Keep>
  AXFOLD_INLINE static auto in_row(const std::byte* from, const Keep& keep) {
    return keep(in_column(from), kNeutral);
  }

  template <class V>
  AXFOLD_INLINE static Total of_row(V keys, int64 /*positions*/) {
    return hn::GetLane(of_column(keys));
  }

 private:
  static constexpr Key kRotation = kLargest ? kNans : static_cast<Key>(-kNans);

  // From sign and magnitude to two's complement, and back.
  template <class V>
  AXFOLD_INLINE static V ordered(V bits) {
    if constexpr (kNans == 0) {
      return bits;
    } else {
      constexpr Key kMagnitude = std::numeric_limits<Key>::max();
      return hn::Xor(bits,
                     hn::And(hn::BroadcastSignBit(bits), hn::Set(hn::DFromV<V>(), kMagnitude)));
    }
  }
};

// Adds up the numbers in each 64 bits.
template <class V>
AXFOLD_INLINE auto to_totals(V numbers) {
  using Narrow = hn::TFromV<V>;
  if constexpr (sizeof(Narrow) == 8) {
    return numbers;
  } else if constexpr (sizeof(Narrow) == 1) {
    return hn::SumsOf8(numbers);
  } else {
    const Tag<Unsigned<2 * sizeof(Narrow)> > d;
    const auto pairs = hn::BitCast(d, numbers);
    return to_totals(hn::Add(hn::And(pairs, hn::Set(d, static_cast<Narrow>(-1))),
                             hn::ShiftRight<8 * sizeof(Narrow)>(pairs)));
  }
}

template <class T, bool kTruths = false>
struct Sums {
  using Element = Unsigned<sizeof(T)>;
  using Wide = Unsigned<lesser<std::size_t>(2 * sizeof(T), 8)>;
  using Partial = If<std::is_signed_v<T>, std::make_signed_t<Wide>, Wide>;
  using Total = uint64;
  static constexpr int64 kMaxInColumn = sizeof(T) == 1 ? 256 : 4096;
  static constexpr int kNeutral = 0;

  template <class V>
  AXFOLD_INLINE static V join(V a, V b) {
    return hn::Add(a, b);
  }

  AXFOLD_INLINE static auto in_column(const std::byte* from) {
    const auto numbers = read_numbers(hn::Rebind<T, Tag<Partial> >(), from);
    if constexpr (sizeof(T) == 8) {
      return numbers;
    } else {
      return hn::PromoteTo(Tag<Partial>(), numbers);
    }
  }

  template <class V>
  AXFOLD_INLINE static V of_column(V sums) {
    return sums;
  }

  template <class Keep>
  AXFOLD_INLINE static auto in_row(const std::byte* from, const Keep& keep) {
    const Tag<Element> d;
    return to_totals(keep(hn::Xor(read_numbers(d, from), hn::Set(d, kBias)), Element{0}));
  }

  template <class V>
  AXFOLD_INLINE static Total of_row(V sums, int64 positions) {
    return hn::GetLane(sums) - static_cast<uint64>(positions) * kBias;
  }

 private:
  // Rows are summed without a sign, as if this were added to each number.
  static constexpr Element kBias = Element{std::is_signed_v<T>} << (8 * sizeof(T) - 1);

  template <class D>
  AXFOLD_INLINE static auto read_numbers(D d, const std::byte* from) {
    if constexpr (kTruths) {
      return hn::Min(load_raw(d, from), hn::Set(d, 1));
    } else {
      return load_raw(d, from);
    }
  }
};

// A square fits in twice the bits, without a sign.
template <class T>
struct Squares : Sums<T> {
  using Partial = Unsigned<4 * sizeof(T)>;
  static constexpr int64 kMaxInColumn = 4096;

  AXFOLD_INLINE static auto in_column(const std::byte* from) {
    const hn::Rebind<typename Sums<T>::Partial, Tag<Partial> > d;
    const auto numbers = hn::PromoteTo(d, load_raw(hn::Rebind<T, decltype(d)>(), from));
    return hn::PromoteTo(Tag<Partial>(), squared(numbers));
  }

  template <class Keep>
  AXFOLD_INLINE static auto in_row(const std::byte* from, const Keep& keep) {
    constexpr int kBits = 8 * sizeof(T);
    const auto pairs = hn::BitCast(Tag<typename Sums<T>::Partial>(),
                                   keep(load_raw(Tag<Unsigned<sizeof(T)> >(), from), 0));
    return hn::Add(to_totals(squared(hn::ShiftRight<kBits>(hn::ShiftLeft<kBits>(pairs)))),
                   to_totals(squared(hn::ShiftRight<kBits>(pairs))));
  }

  template <class V>
  AXFOLD_INLINE static uint64 of_row(V sums, int64 /*positions*/) {
    return hn::GetLane(sums);
  }

 private:
  template <class V>
  AXFOLD_INLINE static auto squared(V numbers) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V> >(), numbers);
    return hn::Mul(bits, bits);
  }
};

template <class Rule>
void condense_rows(const Block& given, std::byte* to) {
  using Element = typename Rule::Element;
  using Total = typename Rule::Total;
  constexpr int64 kVectorBytes = kLanes<Element> * sizeof(Element);
  const Tag<Element> d;
  const Block block = given;
  const int64 last = (block.positions - 1) / kLanes<Element>;
  const auto used =
      hn::FirstN(d, static_cast<std::size_t>(block.positions - last * kLanes<Element>));
  const auto join = [](auto a, auto b) AXFOLD_INLINE_LAMBDA { return Rule::join(a, b); };
  const auto keep_all = [](auto x, Element /*neutral*/) AXFOLD_INLINE_LAMBDA { return x; };
  const auto keep_used = [&](auto x, Element neutral) AXFOLD_INLINE_LAMBDA {
    return hn::IfThenElse(used, x, hn::Set(d, neutral));
  };

  const int64 quarter = ceil_div<int64>(block.lanes, kStreams);
  for (int64 first = 0; first < quarter; ++first) {
    int64 lanes[kStreams];
    const std::byte* rows[kStreams];
    hn::Vec<Tag<Total> > totals[kStreams];
    AXFOLD_UNROLL
    for (int i = 0; i < kStreams; ++i) {
      lanes[i] = lesser(first + i * quarter, block.lanes - 1);
      rows[i] = block.re.data + lanes[i] * block.re.lane_stride;
      totals[i] = hn::Set(Tag<Total>(), Rule::kNeutral);
    }
    const auto take = [&](int64 vector, const auto& keep) AXFOLD_INLINE_LAMBDA {
      AXFOLD_UNROLL
      for (int i = 0; i < kStreams; ++i) {
        if (block.re.ahead != 0) prefetch(rows[i] + vector * kVectorBytes, block.re.ahead);
        totals[i] = Rule::join(totals[i], Rule::in_row(rows[i] + vector * kVectorBytes, keep));
      }
    };
    for (int64 vector = 0; vector < last; ++vector) take(vector, keep_all);
    take(last, keep_used);
    AXFOLD_UNROLL
    for (int i = 0; i < kStreams; ++i) {
      write<Total>(to + lanes[i] * int64{sizeof(Total)},
                   Rule::of_row(join_lanes(totals[i], join), block.positions));
    }
  }
}

template <class Rule>
void condense_columns(const Block& given, std::byte* to) {
  using Partial = typename Rule::Partial;
  constexpr int64 kSize = sizeof(typename Rule::Element);
  const Tag<Partial> d;
  const Block block = given;
  // Replaces each vector of `to` by change(vector, offset of its lanes in a row).
  const auto update = [&](const auto& change) AXFOLD_INLINE_LAMBDA {
    for (int64 lane = 0; lane < block.lanes; lane += kLanes<Partial>) {
      Partial* partials = reinterpret_cast<Partial*>(to) + lane;
      hn::StoreU(change(hn::LoadU(d, partials), lane * kSize), d, partials);
    }
  };

  update([&](auto, int64) AXFOLD_INLINE_LAMBDA { return hn::Set(d, Rule::kNeutral); });
  const int64 stride = block.re.position_stride;
  const int64 quarter = block.positions / kStreams;
  const auto take_quarters = [&](bool prefetches) AXFOLD_INLINE_LAMBDA {
    for (int64 first = 0; first < quarter; ++first) {
      update([&](auto partials, int64 offset) AXFOLD_INLINE_LAMBDA {
        const auto in = [&](int i) AXFOLD_INLINE_LAMBDA {
          const std::byte* from = block.re.data + (first + i * quarter) * stride + offset;
          if (prefetches) prefetch(from, block.re.ahead);
          return Rule::in_column(from);
        };
        return Rule::join(partials, Rule::join(Rule::join(in(0), in(1)), Rule::join(in(2), in(3))));
      });
    }
  };
  block.re.ahead != 0 ? take_quarters(true) : take_quarters(false);
  for (int64 position = quarter * kStreams; position < block.positions; ++position) {
    update([&](auto partials, int64 offset) AXFOLD_INLINE_LAMBDA {
      return Rule::join(partials, Rule::in_column(block.re.data + position * stride + offset));
    });
  }
  update([](auto partials, int64) AXFOLD_INLINE_LAMBDA { return Rule::of_column(partials); });
}

template <class Rule>
Condenser condenser_of(DType of_rows, DType of_columns) {
  return {{condense_rows<Rule>, of_rows, kMaxLaneLength},
          {condense_columns<Rule>, of_columns, Rule::kMaxInColumn}};
}

template <class Key, Key kNans = 0>
Condenser extremes(bool largest, DType stored) {
  return largest ? condenser_of<Extremes<Key, true, kNans> >(stored, stored)
                 : condenser_of<Extremes<Key, false, kNans> >(stored, stored);
}

template <class T>
Condenser condenser_for(Condensed goal, DType stored) {
  constexpr bool kTruths = kSame<T, Boolean>;
  const bool largest = goal == Condensed::to_max || goal == Condensed::to_max_bits;
  const bool compares = goal == Condensed::to_min || goal == Condensed::to_max;
  if constexpr (Integer<T> || kTruths) {
    using Bits = Unsigned<sizeof(T)>;
    using Key = If<kTruths, Bits, T>;
    using Rule = Sums<If<sizeof(T) == 8, uint64, Key>, kTruths>;
    if (compares) return extremes<Key>(largest, stored);
    if (goal == Condensed::to_max_bits || goal == Condensed::to_min_bits)
      return extremes<Bits>(largest, stored);
    if (goal == Condensed::to_sum)
      return condenser_of<Rule>(DType::int64, dtype_of<typename Rule::Partial>);
    if constexpr (Integer<T> && sizeof(T) <= 2) {
      if (goal == Condensed::to_sum_of_squares)
        return condenser_of<Squares<T> >(DType::int64, dtype_of<typename Squares<T>::Partial>);
    }
  } else if constexpr (!kIsComplex<T> && sizeof(T) > 1) {
    using Key = std::make_signed_t<Unsigned<sizeof(T)> >;
    constexpr int kFractionBits =
        kSame<T, bfloat16> ? 7 : (kSame<T, float16> ? 10 : (kSame<T, float> ? 23 : 52));
    constexpr auto kNans = static_cast<Key>((int64{1} << kFractionBits) - 1);
    if (compares) return extremes<Key, kNans>(largest, stored);
  }
  return {};
}

}  // namespace

Condenser find_condenser(Condensed goal, DType stored) {
  return visit_dtype(
      stored, [&]<class T>(std::type_identity<T>) { return condenser_for<T>(goal, stored); });
}

#endif

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
