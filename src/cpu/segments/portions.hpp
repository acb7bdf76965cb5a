// One call's walk over the offsets, as a Division shares them out.
//
// They have been checked, but another thread may be rewriting them. So each is checked again as it
// is read, and the tasks note what they have read wherever they depend on each other. The call
// throws before it would leave its memory, skip a segment or join a state that nobody wrote.
#pragma once

#include "cpu/segments/division.hpp"

namespace axfold::detail::cpu {

// Some positions of one segment.
struct Portion {
  int64 segment;
  int64 start;  // of the segment
  int64 position;
  int64 length;
};

class Portions {
 public:
  // In whole cache lines.
  static int64 scratch_bytes(const Division& division);

  Portions(const Division& division, const std::byte* offsets, std::byte* scratch);

  [[nodiscard]] const std::byte* offsets() const { return offsets_; }

  // Throws unless it is from `least` to the axis's length.
  [[nodiscard]] int64 offset(int64 index, int64 least = 0) const {
    const int64 found = division_.segments.offset(offsets_, index);
    if (found < least || found > division_.length) refuse_changed("offsets");
    return found;
  }

  // Calls part(strip, portion, slot) for each of a task's spans, and whole(strip, portion, end) for
  // its segments that are not cut. That may take further ones before `end`, and returns the next.
  template <class Whole, class Part>
  void for_each(int64 task, const Whole& whole, const Part& part) const {
    const int64 span = division_.span;
    const int64 share = task % division_.shares;
    const Point begin = agreed_start(share);
    const Point end = agreed_start(share + 1);
    const int64 groups = division_.tasks / division_.shares;
    const int64 group = task / division_.shares;
    const int64 last = even_cut(division_.strips.count, groups, group + 1);
    for (int64 index = even_cut(division_.strips.count, groups, group); index < last; ++index) {
      const Strip outputs = division_.strips[index];
      const int64 past = end.segment + (end.skipped > 0 ? 1 : 0);
      for (int64 segment = begin.segment; segment < past;) {
        const int64 start = offset(segment);
        const int64 length = offset(segment + 1, start) - start;
        if (length <= span) {
          segment = whole(outputs, Portion{segment, start, start, length}, past);
          continue;
        }
        const int64 until = segment == end.segment ? std::min(end.skipped, length) : length;
        for (int64 done = segment == begin.segment ? begin.skipped : 0; done < until;
             done += span) {
          const int64 slot = first_slot(index, start) + done / span;
          claim(slot, {segment, start, length});
          part(outputs, Portion{segment, start, start + done, std::min(span, length - done)}, slot);
        }
        ++segment;
      }
    }
  }

  // Once every task is done, calls cut(strip, portion, slot) for each segment that is cut. Its
  // spans' slots follow the first.
  template <class Cut>
  void for_each_cut(const Cut& cut) const {
    for (int64 slot = 0; slot < division_.slots();) {
      const auto [segment, start, length] = owners_[slot];
      if (length == 0) {
        ++slot;
        continue;
      }
      const int64 spans = count_spans(slot);
      cut(division_.strips[slot / division_.slots_per_strip],
          Portion{segment, start, start, length}, slot);
      slot += spans;
    }
  }

 private:
  // The start of a segment, or of one of its spans.
  struct Point {
    int64 segment;
    int64 skipped;
  };

  // The segment that has a span in a slot. With none, the length is 0.
  struct Owner {
    friend bool operator==(const Owner&, const Owner&) = default;

    int64 segment;
    int64 start;
    int64 length;
  };

  static int64 even_cut(int64 total, int64 parts, int64 part) {
    return total / parts * part + std::min(part, total % parts);
  }

  // A segment of n whole spans needs at most 2 n slots, and no other that is cut starts among them.
  [[nodiscard]] int64 first_slot(int64 strip, int64 start) const {
    return strip * division_.slots_per_strip + 2 * (start / division_.span);
  }

  [[nodiscard]] Point start_of(int64 share) const;
  [[nodiscard]] Point agreed_start(int64 share) const;
  void claim(int64 slot, const Owner& owner) const;
  [[nodiscard]] int64 count_spans(int64 slot) const;

  const Division& division_;
  const std::byte* offsets_;
  Owner* owners_;  // for each slot
  int64* seams_;   // for each share but the first, where a task has found it to start, or 0
};

}  // namespace axfold::detail::cpu
