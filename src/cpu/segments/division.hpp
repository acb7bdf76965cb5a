// Shares segments among tasks, whatever their lengths. Nothing here can change a bit of a result.
//
// Outputs are cut into strips. A segment longer than a span is cut into spans, which are subtrees.
// Each position and each segment has a cost, and a task takes what starts in its share of the
// total, which it finds by bisecting the offsets. The states of spans wait in slots for a second
// pass.
#pragma once

#include <algorithm>

#include "cpu/kernels/leaves.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tasks/strips.hpp"
#include "plan/segments.hpp"

namespace axfold::detail::cpu {

struct Division {
  // About what a segment costs beyond its elements, in elements.
  static constexpr int64 kSegmentCost = 32;
  // No segment up to this length is cut.
  static constexpr int64 kShortestSpan = 256;

  // In every input, each `band` outputs are evenly spaced. No strip has more than `max_width`.
  Division(const Segments& segments, int64 outputs, int64 length, int64 band, int64 max_width,
           int threads, int64 longest_span = kMaxLaneLength);

  [[nodiscard]] int64 slots() const { return strips.count * slots_per_strip; }

  Segments segments;
  int64 length;
  int threads;
  Strips strips;
  int64 shares = 1;  // of each strip's segments
  int64 tasks = 1;
  int64 span;
  int64 slots_per_strip = 0;
};

}  // namespace axfold::detail::cpu
