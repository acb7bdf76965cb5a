// The vertical fold for a reducer whose join is a long chain of dependent operations. The processor
// cannot look far enough ahead to overlap two such joins, so several are made in lockstep.
#pragma once

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

inline constexpr int kBundled = 4;

template <class T>
struct Bundle;

// Applies a function to the members of some bundles, in turn.
template <class Function, class... T>
AXFOLD_INLINE auto lockstep(const Function& function, const Bundle<T>&... x) {
  Bundle<decltype(function(x.members[0]...))> result;
  AXFOLD_UNROLL
  for (int i = 0; i < kBundled; ++i) result.members[i] = function(x.members[i]...);
  return result;
}

// Packs, or their masks, as one number.
template <class T>
struct Bundle {
  using Lane = LaneOf<T>;

  T members[kBundled];

  Bundle() = default;

  template <Number Scalar>
  AXFOLD_INLINE explicit Bundle(Scalar x) {
    AXFOLD_UNROLL
    for (T& member : members) member = T(x);
  }
};

#define AXFOLD_BUNDLED(name, expression)                                                 \
  template <class... T>                                                                  \
  AXFOLD_INLINE auto name(const Bundle<T>&... bundles) {                                 \
    return lockstep([](T... x) AXFOLD_INLINE_LAMBDA { return expression; }, bundles...); \
  }
#define AXFOLD_BUNDLED_OPERATOR(op)                                              \
  template <class T>                                                             \
  AXFOLD_INLINE auto operator op(const Bundle<T>& a, const Bundle<T>& b) {       \
    return lockstep([](T x, T y) AXFOLD_INLINE_LAMBDA { return x op y; }, a, b); \
  }
AXFOLD_BUNDLED(fma, fma(x...))
AXFOLD_BUNDLED(select, select(x...))
AXFOLD_BUNDLED(to_bits, to_bits(x...))
AXFOLD_BUNDLED(from_bits, from_bits(x...))
AXFOLD_BUNDLED_OPERATOR(+)
AXFOLD_BUNDLED_OPERATOR(-)
AXFOLD_BUNDLED_OPERATOR(*)
AXFOLD_BUNDLED_OPERATOR(&)
AXFOLD_BUNDLED_OPERATOR(==)
AXFOLD_BUNDLED_OPERATOR(<)
AXFOLD_BUNDLED_OPERATOR(>)
AXFOLD_BUNDLED_OPERATOR(>=)
#undef AXFOLD_BUNDLED
#undef AXFOLD_BUNDLED_OPERATOR

template <int kBits, class T>
AXFOLD_INLINE Bundle<T> shift_left(const Bundle<T>& bundle) {
  return lockstep([](T x) AXFOLD_INLINE_LAMBDA { return shift_left<kBits>(x); }, bundle);
}

template <int kBits, class T>
AXFOLD_INLINE Bundle<T> shift_right(const Bundle<T>& bundle) {
  return lockstep([](T x) AXFOLD_INLINE_LAMBDA { return shift_right<kBits>(x); }, bundle);
}

// Leaves as LaneFolder's, for a state of two fields. Subtrees are folded a level at a time.
template <class Type>
class BreadthFirst {
 public:
  using Plain = LaneFolder<Type>;
  using Lane = typename Type::Lane;
  using Value = typename Plain::Value;

  template <class Stored>
  static void fold_columns(const Parameters& parameters, const Block& given, int64 done,
                           Stack stack) {
    const Block block = given;
    const int64 stride = block.re.position_stride;
    const int64 vectors = ceil_div(block.lanes, kWidth);
    State states[kMaxStates];
    for (int64 first = 0, size = 0; first < block.positions; first += size) {
      size = largest_subtree(
          done + first,
          lesser(block.positions - first, greater<int64>(2 * kMaxStates / vectors, kBatch)));
      if (size < kBatch) {
        Block few = block;
        few.re.data += first * stride;
        few.positions = size;
        few.ahead = {};
        Plain::template fold_columns<Stored>(parameters, few, done + first, stack);
        continue;
      }
      Prefetcher prefetcher(block.ahead, first);
      for (int64 start = 0, lane = 0; lane < block.lanes; start = lane) {
        State* end = states;
        for (; lane < block.lanes && end != states + kMaxStates; lane += kWidth) {
          for (int64 position = first; position < first + size;
               position += kBatch, end += kBundled) {
            prefetcher.step<kBatch, kWidth * sizeof(Stored), kBatch>();
            const std::byte* batch =
                block.re.data + lane * block.re.lane_stride + position * stride;
            const auto element = [&](int i) AXFOLD_INLINE_LAMBDA {
              return Reducer::lift(load<Lane, Stored>(batch + i * stride));
            };
            join_pairs(element, 1, end);
          }
        }
        push_pairs(states, end - states, size, done + first, stack, start);
      }
    }
  }

  template <class Stored>
  static void fold_rows(const Parameters& parameters, const Block& given, int64 done, Stack stack) {
    using Words = Transposed<Lane, Stored>;
    const Block block = given;
    const int64 stride = block.re.lane_stride;
    const int64 whole = block.positions & -kBatch;
    State states[kMaxStates];
    for (int64 lane = 0, offset = 0; lane < block.lanes; lane += kWidth) {
      const Rows<Lane> rows(block.re.data + offset, stride, block.rows);
      offset += kWidth * stride + block.vector_gap;
      Prefetcher prefetcher(block.ahead, lane);
      Value values[kBatch];
      const auto read = [&](int64 first, int64 count) AXFOLD_INLINE_LAMBDA {
        prefetcher.step<kBatch, kWidth * sizeof(Stored), kWidth>();
        AXFOLD_UNROLL
        for (int load = 0; load < kBatch; load += Words::kElements) {
          if (load >= count) break;
          const Words words(rows, (first + load) * int64{sizeof(Stored)});
          AXFOLD_UNROLL
          for (int i = 0; i < Words::kElements; ++i) values[load + i] = words.element(i);
        }
      };
      for (int64 first = 0, size = 0; first < whole; first += size) {
        size = largest_subtree(done + first, lesser(whole - first, 2 * kMaxStates));
        for (int64 i = 0; i < size; i += kBatch) {
          read(first + i, kBatch);
          join_pairs([&](int j) AXFOLD_INLINE_LAMBDA { return Reducer::lift(values[j]); }, 1,
                     states + i / 2);
        }
        push_pairs(states, size / 2, size, done + first, stack, lane);
      }
      if (whole == block.positions) continue;

      read(whole, block.positions - whole);
      Value tail[kBatch];
      for (int i = 0; i < kBatch; ++i) tail[i] = values[i];
      Block few{};
      few.re = {reinterpret_cast<const std::byte*>(tail), sizeof(Value), 0};
      few.lanes = kWidth;
      few.positions = block.positions - whole;
      Plain::template fold_columns<Lane>(
          parameters, few, done + whole,
          {stack.data + lane * Plain::kStateBytes, stack.level_stride});
    }
  }

 private:
  using Reducer = typename Plain::Reducer;
  using State = typename Plain::State;
  using Bundled = typename Type::template Reducer<Bundle<Value>, Bundle<typename Plain::Index>>;

  static constexpr int64 kWidth = Plain::kWidth;
  static constexpr int kBatch = 2 * kBundled;
  static constexpr int64 kMaxStates = 128;

  // Joins the neighbours among kBatch states, each of `size` positions.
  template <class Node>
  AXFOLD_INLINE static void join_pairs(const Node& node, int32 size, State* to) {
    typename Bundled::State sides[2];
    AXFOLD_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const auto& [first, second] = node(i);
      auto& [firsts, seconds] = sides[i % 2];
      firsts.members[i / 2] = first;
      seconds.members[i / 2] = second;
    }
    const auto [firsts, seconds] = combine(Bundled{}, sides[0], sides[1], EqualSizes<int32>{size});
    AXFOLD_UNROLL
    for (int i = 0; i < kBundled; ++i) to[i] = {firsts.members[i], seconds.members[i]};
  }

  // Folds the states of pairs into subtrees of `size`, and pushes those from `lane` on.
  [[gnu::noinline]] static void push_pairs(State* states, int64 count, int64 size, int64 done,
                                           Stack stack, int64 lane) {
    // What fills up the last bundle of a level is joined in vain.
    for (int64 spare = count; spare % kBatch != 0; ++spare) states[spare] = states[0];
    for (int32 joined = 2; joined < size; joined *= 2) {
      count /= 2;
      for (int64 i = 0; i < count; i += kBundled) {
        join_pairs([&](int j) AXFOLD_INLINE_LAMBDA -> auto& { return states[2 * i + j]; }, joined,
                   states + i);
      }
    }
    for (int64 i = 0; i < count; ++i)
      Plain::push({}, states[i], size, done, stack, lane + i * kWidth);
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
