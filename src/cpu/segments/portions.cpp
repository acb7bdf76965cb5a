#include "cpu/segments/portions.hpp"

#include <atomic>
#include <memory>

namespace axfold::detail::cpu {
namespace {

// The last number below `end` for which `holds` does. It does for 0, and for none after a failure.
template <class Predicate>
int64 last_where(int64 end, const Predicate& holds) {
  int64 low = 0;
  while (end - low > 1) {
    const int64 middle = low + (end - low) / 2;
    (holds(middle) ? low : end) = middle;
  }
  return low;
}

}  // namespace

int64 Portions::scratch_bytes(const Division& division) {
  return round_up(
      division.slots() * int64{sizeof(Owner)} + (division.shares - 1) * int64{sizeof(int64)},
      kCacheLine);
}

Portions::Portions(const Division& division, const std::byte* offsets, std::byte* scratch)
    : division_(division),
      offsets_(offsets),
      owners_(reinterpret_cast<Owner*>(scratch)),
      seams_(reinterpret_cast<int64*>(owners_ + division.slots())) {
  std::uninitialized_value_construct_n(owners_, division.slots());
  std::uninitialized_value_construct_n(seams_, division.shares - 1);
}

Portions::Point Portions::start_of(int64 share) const {
  const int64 count = division_.segments.count;
  const int64 origin = offset(0);
  const auto cost_before = [&](int64 segment) {
    return offset(segment, origin) - origin + Division::kSegmentCost * segment;
  };
  const int64 goal = even_cut(cost_before(count), division_.shares, share);
  const int64 segment = last_where(count, [&](int64 index) { return cost_before(index) <= goal; });
  const int64 skipped = round_up(std::max<int64>(goal - cost_before(segment), 0), division_.span);
  if (skipped == 0) return {segment, 0};
  return skipped < offset(segment + 1) - offset(segment) ? Point{segment, skipped}
                                                         : Point{segment + 1, 0};
}

// Which of a segment's spans it is matters only to their slots, which have checks of their own.
Portions::Point Portions::agreed_start(int64 share) const {
  if (share == 0) return {0, 0};
  if (share == division_.shares) return {division_.segments.count, 0};
  const Point start = start_of(share);
  const int64 seam = 2 * start.segment + (start.skipped > 0 ? 2 : 1);
  const int64 other = std::atomic_ref(seams_[share - 1]).exchange(seam, std::memory_order_relaxed);
  if (other != 0 && other != seam) refuse_changed("offsets");
  return start;
}

void Portions::claim(int64 slot, const Owner& owner) const {
  Owner& noted = owners_[slot];
  if (std::atomic_ref(noted.length).exchange(owner.length, std::memory_order_relaxed) != 0) {
    refuse_changed("offsets");
  }
  noted.segment = owner.segment;
  noted.start = owner.start;
}

// Of the segment that has this slot, which must be its first. All must have been folded.
int64 Portions::count_spans(int64 slot) const {
  const Owner& owner = owners_[slot];
  const int64 spans = ceil_div(owner.length, division_.span);
  if (slot != first_slot(slot / division_.slots_per_strip, owner.start) ||
      std::count(&owner, &owner + spans, owner) != spans) {
    refuse_changed("offsets");
  }
  return spans;
}

}  // namespace axfold::detail::cpu
