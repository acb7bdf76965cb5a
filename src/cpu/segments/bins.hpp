// Ranges that wait for others of their length, to make a batch.
#pragma once

#include "cpu/segments/batch.hpp"
#include "cpu/segments/portions.hpp"

namespace axfold::detail::cpu {

inline constexpr int64 kLongestBinned = 64;
static_assert(kLongestBinned <= Division::kShortestSpan);

class Bins {
 public:
  static constexpr int64 kBytes = (kLongestBinned + 1) * kMaxRanges * sizeof(Range);

  // All ranges have `width` lanes.
  Bins(std::byte* memory, int64 max_ranges, int64 width)
      : ranges_(reinterpret_cast<Range*>(memory)), width_(width) {
    for (int64 length = 0; length <= kLongestBinned; ++length) {
      // The longer its ranges, the sooner a bin should be emptied, while they are still in cache.
      const int64 room =
          std::min(max_ranges, kMaxRanges / std::max<int64>(bit_ceil(length) / kStepElements, 1));
      bins_[length] = {first(length), first(length) + room};
    }
  }

  // Returns whether the bin is now full.
  AXFOLD_INLINE bool add(int64 length, const Range& range) {
    const auto [next, end] = bins_[length];
    bins_[length].next = next + 1;
    *next = range;
    return next + 1 == end;
  }

  struct Stop {
    int64 segment;  // the first that was not added
    int64 full;     // the length whose bin is now full, or -1
  };

  // Adds one output's segments from `first`, which is short, up to `end`, until one fills its bin
  // or is not short.
  Stop add_segments(const Division& division, const std::byte* offsets, int64 output,
                    const Portion& first, int64 end) {
    const int64 stride = division.segments.stride;
    const std::byte* at = offsets + (first.segment + 1) * stride;
    return division.segments.dtype == DType::int64
               ? add_each<int64>(at, stride, division.length, output, first, end)
               : add_each<int32>(at, stride, division.length, output, first, end);
  }

  // The batch, which may have no range, lasts until the bin gets another.
  Batch take(int64 length) {
    return {{first(length), std::exchange(bins_[length].next, first(length))}, width_, length};
  }

 private:
  struct Bin {
    Range* next;
    Range* end;
  };

  // Some processors hold every load until the addresses of earlier stores are known. So this loop
  // is kept apart, in registers, and reads each offset a turn early.
  template <class Offset>
  [[gnu::noinline]] Stop add_each(const std::byte* at, int64 stride, int64 length, int64 output,
                                  const Portion& first, int64 end) {
    int64 segment = first.segment;
    int64 start = first.start;
    int64 stop = start + first.length;
    const auto is_short = [&] {
      return static_cast<uint64>(stop) - static_cast<uint64>(start) <= kLongestBinned;
    };
    // They never decrease, so the last bounds them all.
    const auto checked = [&](int64 last, Stop result) {
      if (last > length) refuse_changed("offsets");
      return result;
    };
    for (; segment < end && is_short(); ++segment) {
      const int64 next = segment + 1 < end ? read_offset<Offset>(at += stride) : stop;
      if (add(stop - start, {output, start, segment}))
        return checked(stop, {segment + 1, stop - start});
      start = std::exchange(stop, next);
    }
    return checked(start, {segment, -1});
  }

  [[nodiscard]] Range* first(int64 length) const { return ranges_ + length * kMaxRanges; }

  Range* ranges_;
  int64 width_;
  Bin bins_[kLongestBinned + 1];
};

}  // namespace axfold::detail::cpu
