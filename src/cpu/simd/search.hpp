// argmin and argmax of long rows. A row is searched for its extreme, and then for that number.
#pragma once

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Type, class Stored>
class RowSearch {
 public:
  // A leaf for fused rows, which leaves short ones to another.
  template <FoldLeaf kForShortRows>
  static void fold_rows(const Parameters& parameters, const Block& given, int64 done, Stack stack) {
    if (given.positions * kSize < kShortestRowBytes)
      return kForShortRows(parameters, given, done, stack);
    const Block block = given;
    for (int64 lane = 0, offset = 0; lane < block.lanes; lane += Plain::kWidth) {
      const Rows<Lane> rows(block.re.data + offset, block.re.lane_stride, block.rows);
      offset += Plain::kWidth * block.re.lane_stride + block.vector_gap;
      const auto position = lane_by_lane<SignedOf<Lane>>([&](int64 i) AXFOLD_INLINE_LAMBDA {
        return static_cast<int32>(lane + i < block.lanes ? search(rows.at[i], block.positions) : 0);
      });
      const auto value = lane_by_lane<Lane>([&](int64 i) AXFOLD_INLINE_LAMBDA {
        return convert<Lane>(read<Stored>(rows.at[i] + lane_of(position, i) * kSize));
      });
      // Each subtree gives the whole block's answer, which joining them leaves as it is.
      for (int64 first = 0, size = 0; first < block.positions; first += size) {
        size = largest_subtree(done + first, block.positions - first);
        Plain::push({}, {value, position - typename Plain::Index(first)}, size, done + first, stack,
                    lane);
      }
    }
  }

 private:
  using Plain = LaneFolder<Type>;
  using Lane = typename Type::Lane;
  using Bits = If<Floating<Lane>, hwy::SignedFromSize<sizeof(Stored)>,
                  If<kSame<Stored, Boolean>, uint8, Stored>>;
  using Vector = hn::Vec<Tag<Bits>>;

  static constexpr int64 kSize = sizeof(Stored);
  static constexpr bool kLargest = Type::kRules.stat == Stat::argmax;
  static constexpr int64 kShortestRowBytes = Integer<Lane> ? 512 : (kSize == 2 ? 1024 : 8192);
  // Only the stretch that has the extreme is read again.
  static constexpr int64 kStretch = 2048 / kSize;
  static constexpr int64 kAhead = 4096;

  // The largest key wins. Both zeros have one key, and so have all NaNs.
  AXFOLD_INLINE static Vector keys_of(Vector bits) {
    const Tag<Bits> d;
    if constexpr (Integer<Lane>) {
      return kLargest ? bits : hn::Not(bits);
    } else {
      const Vector highest = hn::Set(d, hwy::HighestValue<Bits>());
      const Vector magnitude = hn::And(bits, highest);
      const Vector sign = hn::BroadcastSignBit(kLargest ? bits : hn::Not(bits));
      const auto infinite = bit_cast<Bits>(convert<Stored>(infinity<Lane>()));
      return hn::IfThenElse(hn::Gt(magnitude, hn::Set(d, infinite)), highest,
                            hn::Sub(hn::Xor(magnitude, sign), sign));
    }
  }

  // Of each lane. It is that of one of three extremes of the bits, which are cheaper to find.
  template <class At>
  AXFOLD_INLINE static Vector largest_keys(const At& at, int64 first, int64 end) {
    const Tag<Bits> d;
    const hn::RebindToUnsigned<decltype(d)> magnitudes;
    Vector highest = at(first);
    Vector lowest = highest;
    auto highest_unsigned = hn::BitCast(magnitudes, highest);
#pragma GCC unroll 2
    for (int64 next = first + kLanes<Bits>; next < end; next += kLanes<Bits>) {
      const Vector bits = at(next);
      highest = hn::Max(highest, bits);
      lowest = hn::Min(lowest, bits);
      highest_unsigned = hn::Max(highest_unsigned, hn::BitCast(magnitudes, bits));
    }
    if constexpr (Integer<Lane>) return keys_of(kLargest ? highest : lowest);
    return hn::Max(hn::Max(keys_of(highest), keys_of(lowest)),
                   keys_of(hn::BitCast(d, highest_unsigned)));
  }

  AXFOLD_INLINE static int64 search(const std::byte* row, int64 count) {
    const Tag<Bits> d;
    const int64 last = count - kLanes<Bits>;  // the last vector steps back into the row
    const auto at = [&](int64 position) AXFOLD_INLINE_LAMBDA {
      prefetch(row, position * kSize + kAhead);
      return as_numbers<Stored>(load_raw(d, row + lesser(position, last) * kSize));
    };
    const auto larger = [](auto a, auto b) AXFOLD_INLINE_LAMBDA { return hn::Max(a, b); };
    Vector best = hn::Set(d, hwy::LowestValue<Bits>());
    int64 position = 0;
    for (int64 first = 0; first < count; first += kStretch) {
      const Vector keys = largest_keys(at, first, lesser(first + kStretch, count));
      const Bits largest = GetLane(join_lanes(keys, larger));
      if (largest > GetLane(best)) {
        best = hn::Set(d, largest);
        position = first;
      }
    }
    // Another thread may have changed the row meanwhile.
    for (; position < count; position += kLanes<Bits>) {
      const int64 lane = hn::FindFirstTrue(d, hn::Eq(keys_of(at(position)), best));
      if (lane >= 0) return lesser(position, last) + lane;
    }
    return 0;
  }
};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
