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

  template <class Stored>
  static void fold_columns(const Parameters& parameters, const Block& given, int64 done,
                           Stack stack) {
    const auto reducer = make_reducer<Reducer>(parameters);
    const Block block = given;  // a copy stays in registers while states are stored
    for (int64 first = 0; first < block.positions;) {
      if ((done + first) % kBatch == 0 && first + kBatch <= block.positions) {
        push_columns<kBatch, Stored>(reducer, block, first, done + first, stack);
        first += kBatch;
      } else {
        push_columns<1, Stored>(reducer, block, first, done + first, stack);
        first += 1;
      }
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
        const std::byte* batch = block.re.data + lane * stride + offset;
        if (offset % kCacheLine == 0) prefetch_rows<kBatchBytes>(batch, stride, block.ahead);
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
    int level = __builtin_ctz(kCount);
    for (int32 size = kCount; (done & size) != 0; size *= 2) {
      state = combine(reducer, at(stack, level++, lane), state, EqualSizes<int32>{size});
    }
    at(stack, level, lane) = state;
  }

  template <int kCount, class Stored>
  AXFOLD_INLINE static void push_columns(const Reducer& reducer, const Block& block, int64 first,
                                         int64 done, Stack stack) {
    for (int64 lane = 0; lane < block.lanes; lane += kWidth) {
      const auto address = [&](const Plane& plane, int64 position) AXFOLD_INLINE_LAMBDA {
        return plane.data + lane * plane.lane_stride + position * plane.position_stride;
      };
      if (block.ahead != 0 && lane * int64{sizeof(Stored)} % kCacheLine == 0) {
        AXFOLD_UNROLL
        for (int i = 0; i < kCount; ++i) prefetch(address(block.re, first + i), block.ahead);
      }
      const auto element = [&](int64 position) AXFOLD_INLINE_LAMBDA {
        const auto part = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
          return load<Lane, Stored>(address(plane, position));
        };
        return reducer.lift(assemble<typename Reducer::Value>(block, part));
      };
      push<kCount>(reducer, fold_subtree<kCount>(reducer, element, first, 1), done, stack, lane);
    }
  }

  template <int64 kBytes>
  AXFOLD_INLINE static void prefetch_rows(const std::byte* first, int64 stride, int64 ahead) {
    AXFOLD_UNROLL
    for (int64 lane = 0; lane < kWidth; ++lane) {
      for (int64 line = 0; line < kBytes; line += kCacheLine) {
        prefetch(first, lane * stride + line + ahead);
      }
    }
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
