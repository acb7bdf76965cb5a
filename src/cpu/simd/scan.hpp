// The joins of a scan whose state is one number. cpu/kernels/primitives.hpp says what each loop
// does.
#pragma once

#include "cpu/kernels/primitives.hpp"
#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

// With kAlong, a vector's lanes are positions. Without, they are sequences.
template <class Reducer, bool kAlong>
class NumberScan {
 public:
  // Rows are scanned as one, without the levels from their pitch up.
  static void scan(const ScanTile& given, const ScanSource& from) {
    const auto [data, lines, count, pitch] = given;
    if constexpr (kAlong) {
      const int64 span = pitch / kVectorBytes;
      scan_vectors({from.data, kVectorBytes, from.ahead}, data, kVectorBytes,
                   (lines - 1) * span + ceil_div<int64>(count, kWidth), span);
    } else {
      for (int64 lane = 0; lane < count; lane += kWidth)
        scan_vectors({from.data + lane * kLaneBytes, from.stride, from.ahead},
                     data + lane * kLaneBytes, pitch, lines, int64{1} << 62);
    }
  }

  static void prepend(const ScanTile& given, const std::byte* const* totals, int count) {
    const ScanTile tile = given;
    for (int64 line = 0; line < tile.lines; line += kAlong ? 1 : kScanBatch) {
      for (int64 i = 0; i < tile.count; i += kAlong ? kScanBatch * kWidth : kWidth) {
        std::byte* const first = tile.data + line * tile.pitch + i * kLaneBytes;
        const int64 stride = kAlong ? kVectorBytes : tile.pitch;
        Batch batch(first, stride);
        for (int k = 0; k < count; ++k) {
          batch.prepend(kAlong ? V(read<Lane>(totals[k] + line * kLaneBytes))
                               : load<Lane>(totals[k] + i * kLaneBytes));
        }
        batch.put(first, stride);
      }
    }
  }

 private:
  using V = typename Reducer::State;
  using Lane = typename V::Lane;
  static constexpr int kWidth = kLanes<Lane>;
  static constexpr int64 kLaneBytes = sizeof(Lane);
  static constexpr int64 kVectorBytes = sizeof(V);

  struct Batch {
    AXFOLD_INLINE Batch(const std::byte* data, int64 stride) {
      AXFOLD_UNROLL
      for (int i = 0; i < kScanBatch; ++i) vectors[i] = load<Lane>(data + i * stride);
    }

    AXFOLD_INLINE void prepend(V left) {
      AXFOLD_UNROLL
      for (V& vector : vectors) vector = Reducer::join(left, vector);
    }

    AXFOLD_INLINE void put(std::byte* data, int64 stride) const {
      AXFOLD_UNROLL
      for (int i = 0; i < kScanBatch; ++i) store(data + i * stride, vectors[i]);
    }

    V vectors[kScanBatch];
  };

  // Lane i is lane kSource(i) of `a` followed by `b`.
  template <auto kSource>
  AXFOLD_INLINE static V shuffled(V a, V b) {
    const Tag<If<kLaneBytes == 4, float, double>> d;
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) AXFOLD_INLINE_LAMBDA {
      const hn::Vec<decltype(d)> chosen{__builtin_shufflevector(
          hn::BitCast(d, a.raw).raw, hn::BitCast(d, b.raw).raw, kSource(kLane)...)};
      return V(hn::BitCast(Tag<Lane>(), chosen));
    }(std::make_integer_sequence<int, kWidth>{});
  }

  template <int kHalf = 1>
  AXFOLD_INLINE static V scan_lanes(V x) {
    if constexpr (kAlong && kHalf < kWidth) {
      const V left = shuffled<[](int i) { return (i & -(2 * kHalf)) + kHalf - 1; }>(x, x);
      return scan_lanes<2 * kHalf>(
          shuffled<[](int i) { return (i & kHalf) == 0 ? i : kWidth + i; }>(
              x, Reducer::join(left, x)));
    } else {
      return x;
    }
  }

  // What a vector of prefixes ends with, as the left operand of later ones.
  AXFOLD_INLINE static V total_of(V x) {
    return kAlong ? shuffled<[](int) { return kWidth - 1; }>(x, x) : x;
  }

  // Each `span` of the vectors is a sequence.
  AXFOLD_INLINE static void scan_vectors(const ScanSource from, std::byte* data, int64 stride,
                                         int64 vectors, int64 span) {
    V totals[32];  // a binary counter of batches
    for (int64 first = 0; first < vectors; first += kScanBatch) {
      Batch batch(from.data + first * from.stride, from.stride);
      AXFOLD_UNROLL
      for (int i = 0; i < kScanBatch; ++i)
        __builtin_prefetch(displaced(from.data, (first + i) * from.stride + from.ahead), 0, 2);
      auto& x = batch.vectors;
      AXFOLD_UNROLL
      for (V& vector : x) vector = scan_lanes(vector);
      AXFOLD_UNROLL
      for (int half = 1; half < kScanBatch; half *= 2) {
        if (half >= span) continue;
        AXFOLD_UNROLL
        for (int i = 0; i < kScanBatch; ++i) {
          if ((i & half) != 0) x[i] = Reducer::join(total_of(x[(i & -half) - 1]), x[i]);
        }
      }
      auto earlier = static_cast<uint64>(first & (span - 1)) / kScanBatch;
      const int level = __builtin_ctzl(~earlier);
      for (int below = 0; below < level; ++below) batch.prepend(totals[below]);
      totals[level] = total_of(x[kScanBatch - 1]);
      for (earlier &= earlier + 1; earlier != 0; earlier &= earlier - 1)
        batch.prepend(totals[__builtin_ctzl(earlier)]);
      batch.put(data + first * stride, stride);
    }
  }
};

template <class Lane>
ScanLoops scan_loops_in(Stat stat, bool is_along) {
  const auto loops_of = [&]<template <class, class> class Reducer>() -> ScanLoops {
    using Along = NumberScan<Reducer<Pack<Lane>, Pack<SignedOf<Lane>>>, true>;
    using Across = NumberScan<Reducer<Pack<Lane>, Pack<SignedOf<Lane>>>, false>;
    return is_along ? ScanLoops{Along::scan, Along::prepend}
                    : ScanLoops{Across::scan, Across::prepend};
  };
  if (stat == Stat::sum) return loops_of.template operator()<Sum>();
  if constexpr (Floating<Lane>) {
    if (stat == Stat::prod) return loops_of.template operator()<Prod>();
    if (stat == Stat::min) return loops_of.template operator()<Min>();
    if (stat == Stat::max) return loops_of.template operator()<Max>();
  }
  return {};
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
