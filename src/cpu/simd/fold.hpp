// The vertical fold, for any reducer over Packs. cpu/kernels/leaves.hpp says what each leaf does.
#pragma once

#include "cpu/simd/load.hpp"
#include "cpu/simd/masking.hpp"
#include "cpu/simd/neighbours.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// The largest subtree of up to `most` positions that starts at `position`.
AXFOLD_INLINE int64 largest_subtree(int64 position, int64 most) {
  const int64 size = int64{1} << (63 - __builtin_clzl(static_cast<uint64>(most)));
  return position == 0 ? size : lesser(size, position & -position);
}

AXFOLD_INLINE void advance(Block& block, int64 positions, int64 lanes) {
  const auto move = [&](Plane& plane) AXFOLD_INLINE_LAMBDA {
    plane.data =
        displaced(plane.data, positions * plane.position_stride + lanes * plane.lane_stride);
  };
  move(block.re), move(block.im), move(block.weight), move(block.keep);
}

template <class T>
concept SmallInteger = kSame<T, Boolean> || (Integer<T> && sizeof(T) <= 2);

template <class Type>
struct LaneFolder {
  using Lane = typename Type::Lane;
  using Index = Pack<SignedOf<Lane>>;
  using Reducer = typename Type::template Reducer<Pack<Lane>, Index>;
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;
  using Scalars = ScalarTypes<Type>;

  static constexpr int64 kWidth = kLanes<Lane>;
  static constexpr int64 kStateBytes = sizeof(State) / kWidth;
  static constexpr int64 kFields = kStateBytes / sizeof(Lane);

  // Large states would spill from registers, of which AVX-512 has more. Single lanes need not be
  // fast.
  static constexpr int kBatch =
      kColumnBatch / (kFields > (kLanes<float> == 16 ? 4 : 3) ? 2 : 1) / (kWidth == 1 ? 2 : 1);

  // Short sequences are all tail. Where joins are cheap, a tail too is folded in registers.
  static constexpr bool kTakesTables = kWidth > 1 && kFields <= 3 && kSame<Value, Pack<Lane>>;
  static constexpr bool kFoldsTails =
      kTakesTables || (MasksReals<Reducer, Lane> && MasksWithNeutral<Reducer>);

  template <class Stored>
  static void fold_columns(const Parameters& parameters, const Block& block, int64 done,
                           Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    for (int64 first = 0; first < block.positions;) {
      first = push_largest<kBatch, Stored>(reducer, block, first, done, stack);
    }
  }

  // `Stored` is the type of each part, if values are complex.
  template <class Stored>
  static void fold_rows(const Parameters& parameters, const Block& given, int64 done, Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Block block = given;
    const int64 stride = block.re.lane_stride;
    const int64 whole = block.positions & -kRowBatch;
    const bool shares = done == 0 && can_share_rows<Stored>(block);
    const int64 sharers = shares ? kBlockLanes<Lane> : 1;
    for (int64 lane = 0, offset = 0; lane < block.lanes; lane += kWidth) {
      Rows<Lane> rows(block.re.data + offset, stride, block.rows);
      if (shares) rows.deal(kBlockLanes<Lane>, kRowBatch * kValueBytes<Stored>);
      if constexpr (kSame<Stored, Difference<Lane>>) {
        rows.to_subtrahend = bit_cast<int64>(block.im.data) - bit_cast<int64>(block.re.data);
      }
      offset += kWidth * stride + block.vector_gap;
      Prefetcher prefetcher(block.ahead, lane);
      for (int64 first = 0; first < whole; first += kRowBatch) {
        prefetcher.step<kRowBatch, kWidth * kValueBytes<Stored>, kWidth>();
        const State state = fold_in_rows<kRowBatch, Stored>(reducer, rows, first * sharers);
        if (!shares) {
          push(reducer, state, kRowBatch, done + first, stack, lane);
        } else if constexpr (kHasBlocks) {
          if (block.ahead.data == nullptr) {
            prefetch_shared<Stored>(rows, first * kBlockLanes<Lane> * kValueBytes<Stored>);
          }
          push(Lanewise{reducer}, state, kRowBatch, first, stack, lane);
        }
      }
      if (whole == block.positions) continue;
      put_tail<kRowBatch / 2, Stored>(reducer, rows, prefetcher, whole, block.positions, stack,
                                      lane);
    }
  }

  static void join(const Parameters& parameters, std::byte* left, const std::byte* right,
                   int64 lanes, int64 left_length, int64 right_length) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Sizes<int32> sizes{static_cast<int32>(left_length), static_cast<int32>(right_length)};
    for (int64 lane = 0; lane < lanes; lane += kWidth) {
      *reinterpret_cast<State*>(left + lane * kStateBytes) =
          combine(reducer, at(left, lane), at(right, lane), sizes);
    }
  }

  static void finish(const Parameters& parameters, const std::byte* level, int64 lanes,
                     int64 length, std::byte* results) {
    const auto reducer = make_reducer<Reducer>(parameters);
    for (int64 first = 0; first < lanes; first += kWidth) {
      put_results(reducer.finish(at(level, first), Index(length)), results, first);
    }
  }

  template <class Finished>
  AXFOLD_INLINE static void put_results(const Finished& vector, std::byte* results, int64 first) {
    using Result = typename Scalars::Result;
    Result* scalars = reinterpret_cast<Result*>(results) + first;
    if constexpr (kSame<Finished, Pack<RealOf<Result>>>) {
      store(reinterpret_cast<std::byte*>(scalars), canonical(vector));
    } else if constexpr (kSame<Result, int64>) {
      for (int64 lane = 0; lane < kWidth; lane += kLanes<int64>) {
        const auto* narrow = reinterpret_cast<const std::byte*>(&vector) + lane * sizeof(int32);
        store(reinterpret_cast<std::byte*>(scalars + lane), load<int64, int32>(narrow));
      }
    } else {
      for (int64 lane = 0; lane < kWidth; ++lane) extract(vector, lane, scalars[lane]);
    }
  }

  static void unpack(const std::byte* level, int64 lanes, std::byte* states) {
    auto* scalars = reinterpret_cast<typename Scalars::State*>(states);
    for (int64 lane = 0; lane < lanes; ++lane) {
      extract(at(level, lane - lane % kWidth), lane % kWidth, scalars[lane]);
    }
  }

  static bool settled(const std::byte* level, int64 lanes) {
    return holds_for_each(level, lanes, [](const State& state) AXFOLD_INLINE_LAMBDA {
      return Reducer::settled(state);
    });
  }

  static bool in_range(const std::byte* level, int64 lanes) {
    if constexpr (ShowsRange<Reducer>) {
      return holds_for_each(level, lanes, [](const State& state) AXFOLD_INLINE_LAMBDA {
        return Reducer::in_range(state);
      });
    }
    return false;  // a product's state cannot show it
  }

  // Counts the state of `size` more positions into a stack that has taken `done`. `lane` is the
  // first of a vector.
  template <class Joiner = Reducer>
  AXFOLD_INLINE static void push(const Joiner& reducer, State state, int64 size, int64 done,
                                 Stack stack, int64 lane) {
    std::byte* level = level_of(size, stack, lane);
    for (; (done & size) != 0; size *= 2, level += stack.level_stride) {
      state = combine(reducer, at(level, 0), state, EqualSizes<int32>{static_cast<int32>(size)});
    }
    *reinterpret_cast<State*>(level) = state;
  }

  AXFOLD_INLINE static std::byte* level_of(int64 size, Stack stack, int64 lane) {
    return stack.data + __builtin_ctzl(static_cast<uint64>(size)) * stack.level_stride +
           lane * kStateBytes;
  }

 private:
  using Blockwise = Neighbours<Reducer, Pairing::blocks>;
  using Lanewise = Neighbours<Reducer, Pairing::lanes_of_blocks>;

  static constexpr bool kHasBlocks = kWidth > kBlockLanes<Lane>;
  static constexpr int64 kShortestSharedBytes = 1024;
  static constexpr int64 kAheadOfShared = 512;

  template <class Stored>
  static constexpr int64 kValueBytes = sizeof(Stored) * (kIsComplex<Value> ? 2 : 1);

  // Where rows are whole subtrees without gaps, the lanes of a block take their batches in turn,
  // and still end with a row each. That reads one stream for each block. A stream for each lane
  // would be more than one set of the cache holds.
  template <class Stored>
  AXFOLD_INLINE static bool can_share_rows(const Block& block) {
    const int64 bytes = block.positions * kValueBytes<Stored>;
    return kHasBlocks && block.rows == nullptr && block.re.lane_stride == bytes &&
           (bytes & (bytes - 1)) == 0 && bytes >= kShortestSharedBytes;
  }

  template <class Stored>
  AXFOLD_INLINE static void prefetch_shared(const Rows<Lane>& rows, int64 offset) {
    constexpr int64 kBytes = kBlockLanes<Lane> * kRowBatch * kValueBytes<Stored>;
    AXFOLD_UNROLL
    for (int lane = 0; lane < kWidth; lane += kBlockLanes<Lane>) {
      AXFOLD_UNROLL
      for (int64 line = 0; line < kBytes; line += kCacheLine) {
        prefetch(rows.at[lane], offset + line + kAheadOfShared);
      }
    }
  }

  template <class Test>
  AXFOLD_INLINE static bool holds_for_each(const std::byte* level, int64 lanes, const Test& test) {
    const Tag<SignedOf<Lane>> d;
    for (int64 first = 0; first < lanes; first += kWidth) {
      const auto used = hn::FirstN(d, static_cast<std::size_t>(lesser(lanes - first, kWidth)));
      if (!hn::AllFalse(d, hn::AndNot(test(at(level, first)).raw, used))) return false;
    }
    return true;
  }

  AXFOLD_INLINE static const State& at(const std::byte* level, int64 lane) {
    return *reinterpret_cast<const State*>(level + lane * kStateBytes);
  }

  template <class Words>
  AXFOLD_INLINE static State lift(const Reducer& reducer, const Words& words, int index) {
    if constexpr (kIsComplex<Value>) {
      return reducer.lift({words.element(2 * index), words.element(2 * index + 1)});
    } else {
      return reducer.lift(words.element(index));
    }
  }

  // The subtree of kSize positions from `first` on. Each row's part is read in one go, since the
  // rows may not fit one set of the cache. So a group of rows leaves a few blocks of states.
  template <int kSize, class Stored>
  AXFOLD_INLINE static State fold_in_rows(const Reducer& reducer, const Rows<Lane>& rows,
                                          int64 first) {
    constexpr int kPerBlock =
        lesser(kSize, Transposed<Lane, Stored>::kElements / (kIsComplex<Value> ? 2 : 1));
    constexpr int kPerGroup = kSize / kPerBlock;
    constexpr int kPerVector = kWidth / kBlockLanes<Lane>;
    const auto vector = [&](int index) AXFOLD_INLINE_LAMBDA {
      const int block = index * kPerVector;
      const Transposed<Lane, Stored, lesser(kPerGroup, kPerVector)> words(
          rows, (first + int64{block % kPerGroup} * kPerBlock) * kValueBytes<Stored>,
          block / kPerGroup);
      const auto element = [&](int i) AXFOLD_INLINE_LAMBDA { return lift(reducer, words, i); };
      return fold_subtree<kPerBlock>(reducer, element, 0, 1);
    };
    return fold_subtree<kPerGroup>(Blockwise{reducer}, vector, 0, kPerBlock);
  }

  // Fills one level for each low bit of `end`. Those levels are empty, so nothing carries.
  template <int kSize, class Stored>
  AXFOLD_INLINE static void put_tail(const Reducer& reducer, const Rows<Lane>& rows,
                                     Prefetcher& prefetcher, int64 first, int64 end, Stack stack,
                                     int64 lane) {
    const auto put = [&](int size, const State& state) AXFOLD_INLINE_LAMBDA {
      *reinterpret_cast<State*>(level_of(size, stack, lane)) = state;
    };
    using Words = Transposed<Lane, Stored>;
    if constexpr (kSize == 2 && Words::kElements >= 4 && !kIsComplex<Value>) {
      if (first == end) return;
      prefetcher.step<3, kWidth * kValueBytes<Stored>, kWidth>();
      const Words words(rows, first * kValueBytes<Stored>);  // has all that is left
      const auto element = [&](int i) AXFOLD_INLINE_LAMBDA { return lift(reducer, words, i); };
      if ((end & 2) != 0) put(2, fold_subtree<2>(reducer, element, 0, 1));
      if ((end & 1) != 0) (end & 2) != 0 ? put(1, element(2)) : put(1, element(0));
    } else {
      if ((end & kSize) != 0) {
        prefetcher.step<kSize, kWidth * kValueBytes<Stored>, kWidth>();
        put(kSize, fold_in_rows<kSize, Stored>(reducer, rows, first));
        first += kSize;
      }
      if constexpr (kSize > 1) {
        put_tail<kSize / 2, Stored>(reducer, rows, prefetcher, first, end, stack, lane);
      }
    }
  }

  template <int kCount, class Stored, class Element>
  AXFOLD_INLINE static State fold_elements(BatchLifter<Reducer, Lane>& lifter,
                                           const Element& element) {
    if constexpr (SmallInteger<Stored> && Floating<Lane> && kCount > 2) {
      const Value first = element(0);
      Value sum = first;
      Value squares = first * first;
      AXFOLD_UNROLL
      for (int i = 1; i < kCount; ++i) {
        const Value x = element(i);
        sum = sum + x;
        squares = Value(hn::MulAdd(x.raw, x.raw, squares.raw));
      }
      return exact_moments(first, sum, squares, kCount);
    } else {
      return lifter.template fold<kCount>(
          element, [](const auto& joiner, const auto& state)
                       AXFOLD_INLINE_LAMBDA { return fold_subtree<kCount>(joiner, state, 0, 1); });
    }
  }

  // Pushes the largest subtree that starts at `first` and has code, or all that follow if it is a
  // batch. Returns where they end.
  template <int kCount, class Stored>
  AXFOLD_INLINE static int64 push_largest(const Reducer& reducer, const Block& block, int64 first,
                                          int64 done, Stack stack) {
    if constexpr (kCount > 1) {
      if (((done + first) & (kCount - 1)) != 0 || first + kCount > block.positions) {
        constexpr bool kHalves = kFoldsTails || (kFields > 3 && kCount == kColumnBatch);
        return push_largest<kHalves ? kCount / 2 : 1, Stored>(reducer, block, first, done, stack);
      }
    }
    // Each table's lanes follow the last one's on the stack, so one loop takes them all.
    const int64 vectors = ceil_div(block.lanes, kWidth);
    const int64 all_vectors = kTakesTables ? vectors * (block.more_tables + 1) : vectors;
    const int64 table_gap = block.table_stride - vectors * kWidth * block.re.lane_stride;
    const int64 end = block.positions;
    const Lookahead ahead = block.ahead;
    BatchLifter<Reducer, Lane> lifter(reducer, block);
    do {
      Prefetcher prefetcher(ahead, first);
      Block corner = block;  // a copy stays in registers while states are stored
      advance(corner, first, 0);
      for (int64 vector = 0, left = vectors; vector < all_vectors; ++vector) {
        prefetcher.step<kCount, kWidth * sizeof(Stored), kCount>();
        const auto element = [&](int position) AXFOLD_INLINE_LAMBDA {
          const auto part = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
            // Two bases reach a batch with few registers.
            const std::byte* half = opaque(plane.data + (position & -4) * plane.position_stride);
            return load<Lane, Stored>(half + (position & 3) * plane.position_stride);
          };
          return assemble<Value>(corner, part);
        };
        push(reducer, fold_elements<kCount, Stored>(lifter, element), kCount, done + first, stack,
             vector * kWidth);
        advance(corner, 0, kWidth);
        if (kTakesTables && --left == 0) {
          left = vectors;
          corner.re.data = displaced(corner.re.data, table_gap);
        }
      }
      first += kCount;
    } while (kCount == kBatch && first + kCount <= end);
    return first;
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
