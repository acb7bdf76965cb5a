// The vertical fold of logsumexp. Its join is so long a chain of dependent operations that the
// processor cannot overlap two. But the exponential in it needs only the two sides' largest terms.
// So those of whole subtrees are found first, and then no exponential waits for another.
#pragma once

#include "axfold/detail/reducers/logsumexp.hpp"
#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// Leaves as LaneFolder's.
template <class Type>
class LogsumexpFolder {
 public:
  using Plain = LaneFolder<Type>;
  using Lane = typename Type::Lane;
  using Value = typename Plain::Value;

  template <class Stored>
  static void fold_columns(const Parameters& /*parameters*/, const Block& given, int64 done,
                           Stack stack) {
    const Block block = given;
    const int64 stride = block.re.position_stride;
    const int64 longest = greater<int64>(2 * kMaxPairs / ceil_div(block.lanes, kWidth), kBatch);
    Forest forest;
    for (int64 first = 0, size = 0; first < block.positions; first += size) {
      size = largest_subtree(done + first, lesser(block.positions - first, longest));
      Prefetcher prefetcher(block.ahead, first);
      forest.fold(
          block.lanes, size, done + first, stack, [&](int64 lane, int64 node) AXFOLD_INLINE_LAMBDA {
            const std::byte* from = block.re.data + lane * block.re.lane_stride + first * stride;
            for (int64 i = 0; i < size; i += kBatch, from += kBatch * stride) {
              prefetcher.step<kBatch, kWidth * sizeof(Stored), kBatch>();
              forest.template start<kBatch>(node + i / 2, size, [&](int j) AXFOLD_INLINE_LAMBDA {
                return load<Lane, Stored>(from + j * stride);
              });
            }
          });
    }
  }

  template <class Stored>
  static void fold_rows(const Parameters& /*parameters*/, const Block& given, int64 done,
                        Stack stack) {
    using Words = Transposed<Lane, Stored>;
    constexpr int64 kSize = sizeof(Stored);
    const Block block = given;
    const int64 stride = block.re.lane_stride;
    Forest forest;
    for (int64 first = 0, size = 0; first < block.positions; first += size) {
      size = largest_subtree(done + first, lesser(block.positions - first, 2 * kMaxPairs));
      forest.fold(
          block.lanes, size, done + first, stack, [&](int64 lane, int64 node) AXFOLD_INLINE_LAMBDA {
            const Rows<Lane> rows(block.re.data + lane * stride + lane / kWidth * block.vector_gap,
                                  stride, block.rows);
            Prefetcher prefetcher(block.ahead, lane);
            prefetcher.skip(first, kSize);
            for (int64 i = 0; i < size; i += Words::kElements) {
              if (i % kBatch == 0) prefetcher.step<kBatch, kWidth * kSize, kWidth>();
              const Words words(rows, (first + i) * kSize);
              forest.template start<Words::kElements>(
                  node + i / 2, size, [&](int j) AXFOLD_INLINE_LAMBDA { return words.element(j); });
            }
          });
    }
  }

 private:
  static constexpr int64 kWidth = Plain::kWidth;
  static constexpr int kBatch = kColumnBatch;
  static constexpr int64 kMaxPairs = 128;

  // Equal subtrees of some vectors of lanes, level after level. The first nodes are pairs of terms,
  // and node `pairs` + i joins nodes 2i and 2i + 1.
  class Forest {
   public:
    // start_subtree(lane, node) starts the pairs of one vector's `size` terms, from that node on.
    template <class Start>
    AXFOLD_INLINE void fold(int64 lanes, int64 size, int64 done, Stack stack,
                            const Start& start_subtree) {
      for (int64 first = 0, lane = 0; lane < lanes; first = lane) {
        int64 pairs = 0;
        for (; lane < lanes && pairs < kMaxPairs; lane += kWidth, pairs += (size + 1) / 2)
          start_subtree(lane, pairs);
        const int64 subtrees = (lane - first) / kWidth;
        if (size > 1) join(pairs, pairs - subtrees);
        push(2 * (pairs - subtrees), subtrees, size, done, stack, first);
      }
    }

    // Takes up to kTerms more of them. Earlier pairs are finished meanwhile, so that reading is
    // spread over half of the work.
    template <int kTerms, class Term>
    AXFOLD_INLINE void start(int64 node, int64 size, const Term& term) {
      if (size == 1) {
        largest_[node] = term(0);
        others_[node] = Value(0);
        return;
      }
      AXFOLD_UNROLL
      for (int i = 0; i < kTerms; i += 2, ++node) {
        if (i >= size) break;
        if (node >= kLag) others_[node - kLag] = ratio(node - kLag);
        compare(node, term(i), term(i + 1));
      }
    }

   private:
    static constexpr int64 kLag = 4;  // pairs between a comparison and its exponential

    // Leaves the gap from the higher side to the lower in place of the others' sum.
    AXFOLD_INLINE void compare(int64 node, Value a, Value b) {
      largest_[node] = select(a >= b, a, b);
      others_[node] =
          at_least(-abs(gap_between(a, b)), Value(kLowestScaledExp<kOthersScale, Lane>));
    }

    [[nodiscard]] AXFOLD_INLINE Value ratio(int64 node) const {
      return scaled_exp<kOthersScale>(others_[node]);
    }

    [[gnu::noinline]] void join(int64 pairs, int64 joins) {
      for (int64 i = 0; i < joins; ++i) compare(pairs + i, largest_[2 * i], largest_[2 * i + 1]);
      for (int64 i = greater<int64>(pairs - kLag, 0); i < pairs; ++i) others_[i] = ratio(i);
      for (int64 i = 0; i < joins; ++i) {
        const auto left_is_high = largest_[2 * i] >= largest_[2 * i + 1];
        const Value a = others_[2 * i];
        const Value b = others_[2 * i + 1];
        others_[pairs + i] =
            add_lower(select(left_is_high, a, b), select(left_is_high, b, a), ratio(pairs + i));
      }
    }

    [[gnu::noinline]] void push(int64 root, int64 roots, int64 size, int64 done, Stack stack,
                                int64 lane) const {
      for (const int64 end = root + roots; root < end; ++root, lane += kWidth)
        Plain::push({}, {largest_[root], others_[root]}, size, done, stack, lane);
    }

    Value largest_[2 * kMaxPairs];
    Value others_[2 * kMaxPairs];
  };
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
