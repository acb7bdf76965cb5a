// Leaves for Booleans and integers of 8 and 16 bits, which give a whole subtree's state without its
// joins.
#pragma once

#include <limits>

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Pushes rows as subtrees of up to `most` positions, whose states come from
// subtree(rows, first, size, prefetcher).
template <class Plain, class Word, class Subtree>
AXFOLD_INLINE void push_rows(const Parameters& parameters, const Block& given, int64 done,
                             Stack stack, int64 most, const Subtree& subtree) {
  const auto reducer = make_reducer<typename Plain::Reducer>(parameters);
  const Block block = given;
  for (int64 lane = 0, offset = 0; lane < block.lanes; lane += Plain::kWidth) {
    const Rows<Word> rows(block.re.data + offset, block.re.lane_stride, block.rows);
    offset += Plain::kWidth * block.re.lane_stride + block.vector_gap;
    Prefetcher prefetcher(block.ahead, lane);
    for (int64 first = 0, size = 0; first < block.positions; first += size) {
      size = largest_subtree(done + first, lesser(block.positions - first, most));
      Plain::push(reducer, subtree(rows, first, size, prefetcher), size, done + first, stack, lane);
    }
  }
}

// For argmin and argmax of short rows. A key has a number in its high bits and its position in the
// low ones, and the least wins.
template <class Type, class Stored>
class IntegerPositions {
 public:
  static void fold_rows(const Parameters& parameters, const Block& block, int64 done, Stack stack) {
    push_rows<Plain, int32>(parameters, block, done, stack, kPositionBits + 1,
                            [](auto&... arguments)
                                AXFOLD_INLINE_LAMBDA { return subtree_of_rows(arguments...); });
  }

 private:
  using Plain = LaneFolder<Type>;
  using Keys = Pack<int32>;
  using Words = Transposed<int32>;

  static constexpr int64 kSize = sizeof(Stored);
  static constexpr bool kLargest = Type::kRules.stat == Stat::argmax;
  static constexpr int32 kPositionBits = 0xFFFF;
  static constexpr int kShift = 32 - 8 * kSize;
  static constexpr int32 kHighBits = -(1 << kShift);
  // Flipping these gives keys their order.
  static constexpr int32 kFlipped =
      (kLargest ? kHighBits : 0) ^
      (std::is_signed_v<Stored> ? 0 : std::numeric_limits<int32>::min());

  AXFOLD_INLINE static Keys key(Keys word, int index, int position) {
    const Keys high(hn::ShiftLeftSame(as_numbers<Stored>(word.raw),
                                      kShift - index * 8 * static_cast<int>(kSize)));
    return (high & Keys(kHighBits)) ^ Keys(kFlipped | position);
  }

  AXFOLD_INLINE static typename Plain::State subtree_of_rows(const Rows<int32>& rows, int64 first,
                                                             int64 size, Prefetcher& prefetcher) {
    constexpr int kPerWord = 4 / kSize;
    Keys least = key(Words(rows, first * kSize).element(0), 0, 0);
    for (int64 position = 0; position + 1 < size; position += kTransposedBytes / kSize) {
      prefetcher.step<kTransposedBytes / kSize, Plain::kWidth * kSize, Plain::kWidth>();
      const Words words(rows, (first + position) * kSize);
      Keys near = key(words.element(0), 0, 0);
      AXFOLD_UNROLL
      for (int i = 1; i < Words::kWords * kPerWord; ++i) {
        if ((i & (i - 1)) == 0 && i == size) break;
        near = minimum(near, key(words.element(i / kPerWord), i % kPerWord, i));
      }
      least = minimum(least, near + Keys(position));
    }
    const Keys number = shift_right<kShift>(least ^ Keys(kFlipped));
    return {std::is_signed_v<Stored> ? number : number & Keys((1 << 8 * kSize) - 1),
            least & Keys(kPositionBits)};
  }
};

// For var. No join within a subtree of up to kMaxExact such numbers rounds, so its state follows
// from their sum and the sum of their squares.
template <class Type, class Stored>
class IntegerMoments {
 public:
  static void fold_rows(const Parameters& parameters, const Block& block, int64 done, Stack stack) {
    push_rows<Plain, int64>(parameters, block, done, stack, kMaxExact,
                            [](auto&... arguments)
                                AXFOLD_INLINE_LAMBDA { return subtree_of_rows(arguments...); });
  }

  // Rows of a few columns would leave lanes idle, so several pass for one, with any short gaps.
  static void fold_columns(const Parameters& parameters, const Block& given, int64 done,
                           Stack stack) {
    const int64 row_bytes = given.re.position_stride;
    const bool merges = given.lanes <= kMaxColumns && row_bytes % kSize == 0 &&
                        row_bytes >= given.lanes * kSize &&
                        row_bytes <= round_up(given.lanes, kWidth) * kSize;
    if (given.more_tables != 0 || (!merges && given.lanes <= kWidth))
      return Plain::template fold_columns<Stored>(parameters, given, done, stack);
    const auto reducer = make_reducer<Reducer>(parameters);
    Block rest = given;
    for (int64 left = given.positions; left > 0;) {
      const int64 size = rest.positions = largest_subtree(done, lesser(left, kMaxExact));
      if (merges && size >= kShortestMerged) {
        push_merged_rows(reducer, rest, done, stack);
      } else if (rest.lanes > kWidth && size > kColumnBatch) {
        push_columns(reducer, rest, done, stack);
      } else {
        Plain::template fold_columns<Stored>(parameters, rest, done, stack);
      }
      rest.re.data += size * row_bytes;
      if (rest.ahead.data != nullptr)
        rest.ahead.data = displaced(rest.ahead.data, size * rest.ahead.row_stride);
      done += size;
      left -= size;
    }
  }

 private:
  using Plain = LaneFolder<Type>;
  using Reducer = typename Plain::Reducer;
  using State = typename Plain::State;
  using Real = Pack<double>;
  using Words = Transposed<int64>;

  static constexpr int64 kWidth = Plain::kWidth;
  static constexpr int64 kSize = sizeof(Stored);
  // The square of the sum of this many has 52 bits at most.
  static constexpr int64 kMaxExact = 1024;
  static constexpr int64 kMaxColumns = 16;
  static constexpr int64 kShortestMerged = 64;
  static constexpr int64 kAheadOfMerged = 4096;
  static constexpr int kChains = 4;  // of additions, which hide each other's latency

  // Rows are read as unsigned bytes or signed halves, which are less than the numbers by this.
  static constexpr int kBias = kSame<Stored, int8> ? -128 : (kSame<Stored, uint16> ? 32768 : 0);

  AXFOLD_INLINE static auto unbiased(Pack<int64> word) {
    const Tag<int16> d;
    constexpr auto kSigns = static_cast<int16>(kBias == 0 ? 0 : (kSize == 1 ? 0x8080 : 0x8000));
    return hn::Xor(hn::BitCast(d, as_numbers<Stored>(word.raw)), hn::Set(d, kSigns));
  }

  AXFOLD_INLINE static Real element(const Rows<int64>& rows, int64 position) {
    const auto word = hn::BitCast(Tag<int64>(), unbiased(Words(rows, position * kSize).element(0)));
    return Real(kSize == 1 ? Pack<int64>(word) & Pack<int64>(0xFF)
                           : shift_right<48>(shift_left<48>(Pack<int64>(word))));
  }

  // Each 32 bits get the sum of two products of halves.
  template <class Halves>
  AXFOLD_INLINE static Pack<int32> products(Halves a, Halves b) {
    const Tag<int32> d;
    auto others = hn::Zero(d);
    const auto some = ReorderWidenMulAccumulate(d, a, b, hn::Zero(d), others);
    return Pack<int32>(RearrangeToOddPlusEven(some, others));
  }

  template <bool kSigned>
  AXFOLD_INLINE static Pack<int64> add_pairs(Pack<int32> pairs) {
    using Wide = Pack<If<kSigned, int64, uint64>>;
    const Wide both(hn::BitCast(Tag<typename Wide::Lane>(), pairs.raw));
    const Wide low = kSigned ? shift_right<32>(shift_left<32>(both)) : both & Wide(0xFFFFFFFF);
    return Pack<int64>(hn::BitCast(Tag<int64>(), (low + shift_right<32>(both)).raw));
  }

  AXFOLD_INLINE static State subtree_of_rows(const Rows<int64>& rows, int64 first, int64 size,
                                             Prefetcher& prefetcher) {
    if (size == 1) return Reducer::lift(element(rows, first) + Real(kBias));
    const auto ones = hn::Set(Tag<int16>(), 1);
    Pack<int32> sums(0);
    Pack<int32> small_squares(0);
    Pack<int64> squares(0);
    // A short subtree ends within the first word, or with it.
    const int64 bytes = size * kSize;
    const auto kept =
        hn::BitCast(Tag<int16>(), Pack<int64>(bytes < 8 ? (int64{1} << 8 * bytes) - 1 : -1).raw);
    for (int64 at = first * kSize; at < (first + size) * kSize; at += kTransposedBytes) {
      prefetcher.step<kTransposedBytes / kSize, kWidth * kSize, kWidth>();
      const Words words(rows, at);
      AXFOLD_UNROLL
      for (int i = 0; i < Words::kWords; ++i) {
        if (i > 0 && bytes <= 8) break;
        const auto halves = hn::And(unbiased(words.element(i)), kept);
        if constexpr (kSize == 1) {
          const auto low = hn::And(halves, hn::Set(Tag<int16>(), 0xFF));
          const auto high =
              hn::BitCast(Tag<int16>(), hn::ShiftRight<8>(hn::BitCast(Tag<uint16>(), halves)));
          sums = sums + products(hn::Add(low, high), ones);
          small_squares = small_squares + (products(low, low) + products(high, high));
        } else {
          sums = sums + products(halves, ones);
          squares = squares + add_pairs<false>(products(halves, halves));
        }
      }
    }
    State state = exact_moments(element(rows, first), Real(add_pairs<true>(sums)),
                                Real(squares + add_pairs<false>(small_squares)), size);
    state.anchor = state.anchor + Real(kBias);
    return state;
  }

  // In lanes of 32 bits, twice as many as a state has. Their totals wait on the stack's lowest
  // level, which is empty meanwhile. The last vector may step back.
  static void push_columns(const Reducer& reducer, const Block& block, int64 done, Stack stack) {
    struct Totals {
      Pack<int32> sums;
      Pack<int32> squares;  // which wrap
      Pack<int32> high;     // the squares' upper halves
    };
    auto* const totals = reinterpret_cast<Totals*>(stack.data);
    const int64 vectors = ceil_div(block.lanes, 2 * kWidth);
    const int64 last = round_up(block.lanes, kWidth) - 2 * kWidth;
    const int64 stride = block.re.position_stride;
    const Lookahead ahead = block.ahead;
    for (int64 row = 0; row < block.positions; row += kColumnBatch) {
      Prefetcher prefetcher(ahead, row);
      const std::byte* const rows = block.re.data + row * stride;
      for (int64 vector = 0; vector < vectors; ++vector) {
        prefetcher.step<2 * kColumnBatch, kWidth * kSize, kColumnBatch>();
        const std::byte* from = rows + lesser(vector * 2 * kWidth, last) * kSize;
        const Pack<int32> zero(0);
        Totals total = row == 0 ? Totals{zero, zero, zero} : totals[vector];
        AXFOLD_UNROLL
        for (int i = 0; i < kColumnBatch; ++i, from = opaque(displaced(from, stride))) {
          const Pack<int32> x = load<int32, Stored>(from);
          total.sums = total.sums + x;
          total.squares = total.squares + x * x;
          if constexpr (kSize == 2) total.high = total.high + upper_half(x * x);
        }
        totals[vector] = total;
      }
    }
    for (int64 lane = 0; lane < block.lanes; lane += kWidth) {
      const int64 vector = lane / (2 * kWidth);
      const auto widened = [&](Pack<int32> numbers) AXFOLD_INLINE_LAMBDA {
        return load<double, int32>(reinterpret_cast<const std::byte*>(&numbers) +
                                   (lane - lesser(vector * 2 * kWidth, last)) *
                                       int64{sizeof(int32)});
      };
      const auto& [sums, squares, high] = totals[vector];
      const State state = exact_moments(
          load<double, Stored>(block.re.data + lane * kSize), widened(sums),
          widened(high) * Real(0x10000) + widened(squares - shift_left<16>(high)), block.positions);
      Plain::push(reducer, state, block.positions, done, stack, lane);
    }
  }

  AXFOLD_INLINE static Pack<int32> upper_half(Pack<int32> x) {
    return Pack<int32>(
        hn::BitCast(Tag<int32>(), hn::ShiftRight<16>(hn::BitCast(Tag<uint32>(), x.raw))));
  }

  AXFOLD_INLINE static void push_merged_rows(const Reducer& reducer, const Block& block, int64 done,
                                             Stack stack) {
    // A lane's share of the squares of bytes has 24 bits at most.
    using Exact = If<kSize == 1, float, double>;
    constexpr int64 kRows = kLanes<Exact>;
    static_assert(kMaxExact / kLanes<float> <= 256 && kChains * kRows <= kShortestMerged);
    const int64 merged_bytes = kRows * block.re.position_stride;
    const int64 columns = block.re.position_stride / kSize;
    const int64 ahead = greater(block.positions * block.re.position_stride, kAheadOfMerged);
    double sums[kMaxColumns]{};
    double squares[kMaxColumns]{};
    for (int64 vector = 0, column = 0; vector < columns; ++vector) {
      Pack<Exact> sum[kChains]{};
      Pack<Exact> square[kChains]{};
      const std::byte* from = block.re.data + vector * kRows * kSize;
      for (int64 row = 0; row < block.positions; row += kChains * kRows) {
        // Each pass prefetches its share, so that memory is never idle.
        prefetch(block.re.data, (vector * block.positions + row) * kSize + ahead);
        AXFOLD_UNROLL
        for (int i = 0; i < kChains; ++i, from += merged_bytes) {
          const Pack<Exact> x = load<Exact, Stored>(from);
          sum[i] = sum[i] + x;
          square[i] = Pack<Exact>(hn::MulAdd(x.raw, x.raw, square[i].raw));
        }
      }
      AXFOLD_UNROLL
      for (int i = 1; i < kChains; ++i) {
        sum[0] = sum[0] + sum[i];
        square[0] = square[0] + square[i];
      }
      for (int64 lane = 0; lane < kRows; ++lane) {
        sums[column] += lane_of(sum[0], lane);
        squares[column] += lane_of(square[0], lane);
        if (++column == columns) column = 0;
      }
    }
    for (int64 lane = 0; lane < block.lanes; lane += kWidth) {
      const auto vector_at = [&](const double* numbers) AXFOLD_INLINE_LAMBDA {
        return Real(hn::LoadU(Tag<double>(), numbers + lane));
      };
      const State state = exact_moments(load<double, Stored>(block.re.data + lane * kSize),
                                        vector_at(sums), vector_at(squares), block.positions);
      Plain::push(reducer, state, block.positions, done, stack, lane);
    }
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
