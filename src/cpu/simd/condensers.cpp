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
// Shorter rows are transposed, since joining a vector's lanes for each would take longer.
constexpr int64 kShortRowBytes = 64;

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
    return keys_of(load_raw(Tag<Key>(), from));
  }

  template <class V>
  AXFOLD_INLINE static V of_column(V keys) {
    return ordered(hn::Add(keys, hn::Set(hn::DFromV<V>(), kRotation)));
  }

  // `keep` replaces the lanes past the row's end by its second argument.
  template <class V, class Keep>
  AXFOLD_INLINE static auto in_row(V elements, const Keep& keep) {
    return keep(keys_of(elements), kNeutral);
  }

  template <class V>
  AXFOLD_INLINE static V of_row(V keys, int64 /*positions*/) {
    return of_column(keys);
  }

 private:
  static constexpr Key kRotation = kLargest ? kNans : static_cast<Key>(-kNans);

  template <class V>
  AXFOLD_INLINE static V keys_of(V bits) {
    return hn::Sub(ordered(bits), hn::Set(Tag<Key>(), kRotation));
  }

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

template <class T, class Stored = T>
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
    const auto numbers = as_numbers<Stored>(load_raw(hn::Rebind<T, Tag<Partial> >(), from));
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

  template <class V, class Keep>
  AXFOLD_INLINE static auto in_row(V elements, const Keep& keep) {
    const V biased = hn::Xor(as_numbers<Stored>(elements), hn::Set(Tag<Element>(), kBias));
    return to_totals(keep(biased, Element{0}));
  }

  template <class V>
  AXFOLD_INLINE static V of_row(V sums, int64 positions) {
    return hn::Sub(sums, hn::Set(hn::DFromV<V>(), static_cast<uint64>(positions) * kBias));
  }

 private:
  // Rows are summed without a sign, as if this were added to each number.
  static constexpr Element kBias = Element{std::is_signed_v<T>} << (8 * sizeof(T) - 1);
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

  template <class V, class Keep>
  AXFOLD_INLINE static auto in_row(V elements, const Keep& keep) {
    constexpr int kBits = 8 * sizeof(T);
    const auto pairs = hn::BitCast(Tag<typename Sums<T>::Partial>(), keep(elements, 0));
    return hn::Add(to_totals(squared(hn::ShiftRight<kBits>(hn::ShiftLeft<kBits>(pairs)))),
                   to_totals(squared(hn::ShiftRight<kBits>(pairs))));
  }

  template <class V>
  AXFOLD_INLINE static V of_row(V sums, int64 /*positions*/) {
    return sums;
  }

 private:
  template <class V>
  AXFOLD_INLINE static auto squared(V numbers) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V> >(), numbers);
    return hn::Mul(bits, bits);
  }
};

// For Rule::in_row, of a row's last vector and of the others.
template <class D>
AXFOLD_INLINE auto keeping(D d, hn::Mask<D> used) {
  return [=](auto x, hn::TFromD<D> neutral)
             AXFOLD_INLINE_LAMBDA { return hn::IfThenElse(used, x, hn::Set(d, neutral)); };
}

constexpr auto kKeepAll = [](auto x, auto /*neutral*/) AXFOLD_INLINE_LAMBDA { return x; };

template <class Rule>
constexpr auto kJoin = [](auto a, auto b) AXFOLD_INLINE_LAMBDA { return Rule::join(a, b); };

// Each row has 64 bits of a vector, so that few lanes are left to join.
template <class Rule>
[[gnu::noinline]] void condense_short_rows(const Block& given, std::byte* to) {
  using Element = typename Rule::Element;
  using Total = typename Rule::Total;
  constexpr int64 kWordBytes = sizeof(uint64);
  const Tag<Element> d;
  const Block block = given;
  const int64 stride = block.re.lane_stride;
  const int64 bytes = block.positions * int64{sizeof(Element)};
  const int64 last = (bytes - 1) & -kWordBytes;
  const Pack<uint64> used(~uint64{0} >> 8 * (last + kWordBytes - bytes));
  const auto keep_used = keeping(d, hn::MaskFromVec(hn::BitCast(d, used.raw)));
  const int rows_per_line = rows_in_a_cache_line(stride);

  for (int64 lane = 0; lane < block.lanes; lane += kLanes<uint64>) {
    for (int64 row = 0; row < kLanes<uint64> && block.ahead.data != nullptr; row += rows_per_line)
      prefetch(block.ahead.data, (lane + row) * stride);
    const Rows<uint64> rows(block.re.data + lane * stride, stride);
    auto totals = hn::Set(Tag<Total>(), Rule::kNeutral);
    for (int64 at = 0; at <= last; at += kTransposedBytes) {
      const Transposed<uint64> words(rows, at);
      AXFOLD_UNROLL
      for (int i = 0; i < Transposed<uint64>::kWords; ++i) {
        const auto elements = hn::BitCast(d, words.element(i).raw);
        if (at + i * kWordBytes == last) {
          totals = Rule::join(totals, Rule::in_row(elements, keep_used));
          break;
        }
        totals = Rule::join(totals, Rule::in_row(elements, kKeepAll));
      }
    }
    const auto joined = hn::BitCast(
        Tag<uint64>(), Rule::of_row(join_lanes<kWordBytes>(totals, kJoin<Rule>), block.positions));
    const hn::Rebind<Unsigned<sizeof(Total)>, Tag<uint64> > narrow;
    auto* const first = reinterpret_cast<Unsigned<sizeof(Total)>*>(to) + lane;
    if constexpr (sizeof(Total) == kWordBytes) {
      hn::StoreU(joined, narrow, first);
    } else {
      hn::StoreU(hn::TruncateTo(narrow, joined), narrow, first);
    }
  }
}

template <class Rule>
void condense_rows(const Block& given, std::byte* to) {
  using Element = typename Rule::Element;
  using Total = typename Rule::Total;
  constexpr int64 kVectorBytes = kLanes<Element> * sizeof(Element);
  if (given.positions * int64{sizeof(Element)} < kShortRowBytes)
    return condense_short_rows<Rule>(given, to);
  const Tag<Element> d;
  const Block block = given;
  const int64 last = (block.positions - 1) / kLanes<Element>;
  const auto keep_used =
      keeping(d, hn::FirstN(d, static_cast<std::size_t>(block.positions - last * kLanes<Element>)));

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
        totals[i] =
            Rule::join(totals[i], Rule::in_row(load_raw(d, rows[i] + vector * kVectorBytes), keep));
      }
    };
    for (int64 vector = 0; vector < last; ++vector) take(vector, kKeepAll);
    take(last, keep_used);
    AXFOLD_UNROLL
    for (int i = 0; i < kStreams; ++i) {
      write<Total>(to + lanes[i] * int64{sizeof(Total)},
                   hn::GetLane(Rule::of_row(join_lanes(totals[i], kJoin<Rule>), block.positions)));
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
    using Rule = If<sizeof(T) == 8, Sums<uint64>, Sums<Key, T> >;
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
