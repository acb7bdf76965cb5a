// The vertical fold, for any reducer over Packs. cpu/leaves.hpp says what each leaf does.
#pragma once

#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Recipe>
struct Vertical {
  using Lane = typename Recipe::Lane;
  using Index = Pack<SignedOf<Lane>>;
  using Reducer = typename Recipe::template Reducer<Pack<Lane>, Index>;
  using State = typename Reducer::State;
  using Scalars = ScalarTypes<Recipe>;

  static constexpr int64 kWidth = kLanes<Lane>;
  static constexpr int64 kStateBytes = sizeof(State) / kWidth;

  // Large states would spill from registers, and only make more code.
  static constexpr int kBatch = kStateBytes > 3 * sizeof(Lane) ? kColumnBatch / 2 : kColumnBatch;

  // Short rows are all tail. Where joins are cheap, a tail too is folded in registers.
  static constexpr bool kFoldsTails =
      kWidth > 1 && kStateBytes <= 2 * sizeof(Lane) && kSame<typename Reducer::Value, Pack<Lane>>;

  template <class Stored>
  static void fold_columns(const Parameters& parameters, const Block& given, int64 done,
                           Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Block block = given;  // a copy stays in registers while states are stored
    for (int64 first = 0; first < block.positions;) {
      first += push_largest<kBatch, Stored>(reducer, block, first, done + first, stack);
    }
  }

  template <class Stored>
  static void fold_rows(const Parameters& parameters, const Block& given, int64 done, Stack stack) {
    constexpr int64 kBatchBytes = kRowBatch * sizeof(Stored);
    constexpr int kPerLoad = kTransposedBytes / sizeof(Stored);
    const auto reducer = make_reducer<Reducer>(parameters);
    const Block block = given;
    const int64 stride = block.re.lane_stride;
    for (int64 lane = 0; lane < block.lanes; lane += kWidth) {
      for (int64 first = 0; first < block.positions; first += kRowBatch) {
        const int64 offset = first * int64{sizeof(Stored)};
        const std::byte* batch = opaque(block.re.data + lane * stride + offset);
        if (offset % kCacheLine == 0)
          prefetch_rows<kWidth, kBatchBytes>(batch, stride, block.ahead);
        const auto subtree = [&](int load) AXFOLD_INLINE_LAMBDA {
          const Transposed<Lane> rows(batch + load * kTransposedBytes, stride);
          const auto element = [&](int index) AXFOLD_INLINE_LAMBDA {
            return reducer.lift(rows.template element<Stored>(index));
          };
          return fold_subtree<kPerLoad>(reducer, element, 0, 1);
        };
        push<kRowBatch>(reducer, fold_subtree<kRowBatch / kPerLoad>(reducer, subtree, 0, kPerLoad),
                        done + first, stack, lane);
      }
    }
  }

  static void close(const Parameters& parameters, Stack stack, int64 lanes, int64 length) {
    const auto reducer = make_reducer<Reducer>(parameters);
    auto covered = static_cast<int32>(length & -length);
    for (int right = __builtin_ctzl(static_cast<uint64>(length)); covered != length;) {
      const int left = __builtin_ctzl(static_cast<uint64>(length - covered));
      const Sizes<int32> sizes{int32{1} << left, covered};
      for (int64 lane = 0; lane < lanes; lane += kWidth) {
        State& state = at(stack, left, lane);
        state = combine(reducer, state, at(stack, right, lane), sizes);
      }
      covered += sizes.left;
      right = left;
    }
  }

  static void finish(const Parameters& parameters, const std::byte* level, int64 lanes,
                     int64 length, std::byte* results) {
    using Result = typename Scalars::Result;
    const auto reducer = make_reducer<Reducer>(parameters);
    for (int64 first = 0; first < lanes; first += kWidth) {
      const auto vector = reducer.finish(at(level, first), Index(length));
      Result* scalars = reinterpret_cast<Result*>(results) + first;
      if constexpr (kSame<decltype(vector), const Pack<RealOf<Result>>>) {
        store(reinterpret_cast<std::byte*>(scalars), vector);
      } else {
        for (int64 lane = 0; lane < kWidth; ++lane) extract(vector, lane, scalars[lane]);
      }
    }
  }

  static void unpack(const std::byte* level, int64 lanes, std::byte* states) {
    auto* scalars = reinterpret_cast<typename Scalars::State*>(states);
    for (int64 lane = 0; lane < lanes; ++lane) {
      extract(at(level, lane - lane % kWidth), lane % kWidth, scalars[lane]);
    }
  }

  static bool settled(const std::byte* level, int64 lanes) {
    const Tag<SignedOf<Lane>> d;
    for (int64 first = 0; first < lanes; first += kWidth) {
      const auto used = hn::FirstN(d, static_cast<std::size_t>(lesser(lanes - first, kWidth)));
      const auto open = !Reducer::settled(at(level, first));
      if (!hn::AllFalse(d, hn::And(used, open.raw))) return false;
    }
    return true;
  }

 private:
  // `lane` is the first of a vector.
  AXFOLD_INLINE static State& at(Stack stack, int level, int64 lane) {
    return *reinterpret_cast<State*>(stack.data + level * stack.level_stride + lane * kStateBytes);
  }
  AXFOLD_INLINE static const State& at(const std::byte* level, int64 lane) {
    return *reinterpret_cast<const State*>(level + lane * kStateBytes);
  }

  // Counts the state of kCount more positions into a stack that has taken `done`.
  template <int kCount>
  AXFOLD_INLINE static void push(const Reducer& reducer, State state, int64 done, Stack stack,
                                 int64 lane) {
    std::byte* level = stack.data + __builtin_ctz(kCount) * stack.level_stride + lane * kStateBytes;
    for (int64 size = kCount; (done & size) != 0; size *= 2, level += stack.level_stride) {
      state = combine(reducer, at(level, 0), state, EqualSizes<int32>{static_cast<int32>(size)});
    }
    *reinterpret_cast<State*>(level) = state;
  }

  // Pushes the largest subtree that starts at `first` and has code. Returns its size.
  template <int kCount, class Stored>
  AXFOLD_INLINE static int push_largest(const Reducer& reducer, const Block& block, int64 first,
                                        int64 done, Stack stack) {
    if constexpr (kCount > 1) {
      if (done % kCount != 0 || first + kCount > block.positions) {
        return push_largest<kFoldsTails ? kCount / 2 : 1, Stored>(reducer, block, first, done,
                                                                  stack);
      }
    }
    // Where joins are cheap, the registers that prefetching ties up slow the loop even if unused.
    if (kFoldsTails && kCount == kBatch && block.ahead == 0) {
      push_columns<kCount, Stored, false>(reducer, block, first, done, stack);
    } else {
      push_columns<kCount, Stored, true>(reducer, block, first, done, stack);
    }
    return kCount;
  }

  template <int kCount, class Stored, bool kMayPrefetch>
  AXFOLD_INLINE static void push_columns(const Reducer& reducer, const Block& block, int64 first,
                                         int64 done, Stack stack) {
    for (int64 lane = 0; lane < block.lanes; lane += kWidth) {
      const auto address = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
        return opaque(plane.data + lane * plane.lane_stride + first * plane.position_stride);
      };
      if (kMayPrefetch && block.ahead != 0 && lane * int64{sizeof(Stored)} % kCacheLine == 0) {
        prefetch_rows<kCount, 1>(address(block.re), block.re.position_stride, block.ahead);
      }
      const auto element = [&](int position) AXFOLD_INLINE_LAMBDA {
        const auto part = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
          return load<Lane, Stored>(address(plane) + position * plane.position_stride);
        };
        return reducer.lift(assemble<typename Reducer::Value>(block, part));
      };
      push<kCount>(reducer, fold_subtree<kCount>(reducer, element, 0, 1), done, stack, lane);
    }
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
