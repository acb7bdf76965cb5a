// One task's segments, sorted into batches of equal length, so that vector lanes fold them in step.
//
//   up to 64 positions   a segment waits in the bin for its length
//   under 4096           it is cut into nodes of 64 and a rest, which wait in bins of their own.
//                        Their states go to adjacent slots, and are merged once the slots run out
//   longer               its largest subtree is a batch of 16 equal ones; the rest is as above
//
// A wide strip fills the lanes by itself, so each of its segments is a batch. A plain sum of floats
// takes sums.hpp instead of nodes.
#pragma once

#include <bit>

#include "base/float_environment.hpp"
#include "base/interruption.hpp"
#include "cpu/segments/bins.hpp"
#include "cpu/segments/gatherer.hpp"
#include "cpu/segments/sums.hpp"

namespace axfold::detail::cpu {

inline constexpr int64 kNodeLength = kLongestBinned;
inline constexpr int64 kSubtrees = 16;
inline constexpr int64 kLongSegment = kLongestSum;
inline constexpr int64 kWideStrip = 16;

// No span needs more slots than this, nor more merges: one for each long subtree, and its rest's.
inline constexpr int64 kSlotsPerSpan =
    std::bit_width(uint64{kMaxLaneLength}) + kLongSegment / kNodeLength;

// All that a plan decides. It never moves.
template <class Folder>
struct SegmentSchedule {
  // The states that wait for their merges should stay in the L2 cache, as should their segments.
  static constexpr int64 kWaitingBytes = 16 << 10;

  SegmentSchedule(const Problem& problem, const Target& target, const Division& given)
      : division(given),
        tiles(problem, target, division, arena),
        kernels(tiles, target, levels_for(std::min(problem.length, division.span)), arena),
        state_bytes(kernels.parts.back().before + kernels.parts.back().bytes),
        wide(division.strips.width >= kWideStrip),
        sum(division.strips.width == 1 ? find_range_sum(problem) : nullptr),
        slots(wide ? 1
                   : std::max(kWaitingBytes / (state_bytes * division.strips.width),
                              2 * kSlotsPerSpan)),
        states(arena.take(slots * division.strips.width * state_bytes)),
        bins(arena.take(2 * Bins::kBytes)),
        merges(arena.take(slots * int64{sizeof(Merge)})),
        totals(arena.take(slots * int64{sizeof(Total)})) {}

  // The spans' slots come after every worker's own scratch.
  [[nodiscard]] int64 scratch_bytes() const {
    return division.threads * arena.bytes + division.slots() * division.strips.width * state_bytes;
  }

  Division division;
  ScratchArena arena;
  BatchTiles tiles;
  typename Folder::Kernels kernels;
  int64 state_bytes;
  bool wide;
  RangeSum sum;
  int64 slots;

  // Offsets in a worker's scratch.
  int64 states;
  int64 bins;
  int64 merges;
  int64 totals;
};

template <class Folder>
class SegmentWorker {
 public:
  // `scratch` is the whole call's, after the portions'.
  SegmentWorker(const SegmentSchedule<Folder>& schedule, const Call& call, const Portions& portions,
                std::byte* scratch, int number)
      : schedule_(schedule),
        division_(schedule.division),
        first_input_(call.inputs[0]),
        portions_(portions),
        own_(scratch + number * schedule.arena.bytes),
        folder_(schedule.tiles, schedule.kernels, call, own_),
        slots_{own_ + schedule.states, schedule.slots, division_.strips.width},
        spans_{scratch + division_.threads * schedule.arena.bytes, division_.slots(),
               division_.strips.width},
        max_ranges_(schedule.tiles.max_ranges),
        segments_(own_ + schedule.bins, max_ranges_, division_.strips.width),
        nodes_(own_ + schedule.bins + Bins::kBytes, max_ranges_, division_.strips.width),
        merges_(reinterpret_cast<Merge*>(own_ + schedule.merges)),
        totals_(reinterpret_cast<Total*>(own_ + schedule.totals)) {}

  void fold_task(int64 task) {
    const auto part = [&](Strip strip, const Portion& span, int64 slot) {
      fold_span(strip, span, slot);
    };
    const auto whole = [&](Strip strip, const Portion& segment, int64 end) {
      if (schedule_.wide) {
        const Range range{strip.first, segment.position, segment.segment};
        finish({{&range, 1}, strip.count, segment.length});
      } else if (segment.length > kNodeLength) {
        add_longer(strip, segment);
      } else {
        const auto [next, full] =
            segments_.add_segments(division_, portions_.offsets(), strip.first, segment, end);
        if (full >= 0) finish(segments_.take(full));
        return next;
      }
      return segment.segment + 1;
    };
    portions_.for_each(task, whole, part);
    finish_waiting();
    for (int64 length = 0; length <= kNodeLength; ++length) finish(segments_.take(length));
  }

  // Once every task is done.
  void finish_cut_segments() {
    portions_.for_each_cut([&](Strip strip, const Portion& segment, int64 slot) {
      const Merge merge{slot, division_.span, segment.length};
      const Total total{strip.first, segment.segment, slot, segment.length};
      folder_.merge({&merge, 1}, strip.count, spans_);
      folder_.finish(std::span(&total, 1), strip.count, spans_);
    });
  }

 private:
  void finish(const Batch& batch) {
    if (batch.ranges.empty()) return;
    if (batch.length == 0) checkpoint(batch.lanes());  // else the folder passes one
    folder_.fold(batch);
    folder_.finish(batch);
  }

  void save(const Batch& batch, const StateSlots& slots) {
    if (batch.ranges.empty()) return;
    folder_.fold(batch);
    folder_.save(batch, slots);
  }

  void add_longer(Strip strip, const Portion& segment) {
    if (used_slots_ + kSlotsPerSpan > slots_.count) finish_waiting();
    totals_[total_count_++] = {strip.first, segment.segment, used_slots_, segment.length};
    add_nodes(strip.first, segment.position, segment.length);
  }

  // After the merges, the state of these positions is in the slot that is now the next free one.
  void add_nodes(int64 output, int64 position, int64 length) {
    if (schedule_.sum != nullptr && length < kLongSegment && add_sum(output, position, length))
      return;
    const int64 slot = used_slots_;
    int64 span = kNodeLength;
    if (length >= kLongSegment) {
      span = bit_floor(length);
      fold_subtree(output, position, span, used_slots_++);
      if (length > span) add_nodes(output, position + span, length - span);
    } else {
      const auto add = [&](int64 size, int64 done) AXFOLD_INLINE_LAMBDA {
        if (nodes_.add(size, {output, position + done, slot + done / kNodeLength}))
          save(nodes_.take(size), slots_);
      };
      const int64 whole = length & -kNodeLength;
      for (int64 done = 0; done < whole; done += kNodeLength) add(kNodeLength, done);
      if (whole < length) add(length - whole, whole);
      used_slots_ += ceil_div(length, kNodeLength);
    }
    if (length > span) merges_[merge_count_++] = {slot, span, length};
  }

  // Fails too near the input's end.
  bool add_sum(int64 output, int64 position, int64 length) {
    const Operand& input = schedule_.tiles.problem.inputs[0];
    const int64 bytes = input.reduced.inner().stride;
    const int64 first = input.kept.offset(output) + position * bytes;
    if (first + length * bytes + kSumBlockBytes > input.extent.end) return false;
    schedule_.sum(first_input_ + first, length, slots_.data + used_slots_++ * bytes);
    return true;
  }

  // The slots after `slot` are free.
  void fold_subtree(int64 output, int64 position, int64 length, int64 slot) {
    const int64 span = length / kSubtrees;
    Range ranges[kSubtrees];
    for (int64 i = 0; i < kSubtrees; ++i) ranges[i] = {output, position + i * span, slot + i};
    save({ranges, division_.strips.width, span}, slots_);
    const Merge merge{slot, span, length};
    folder_.merge({&merge, 1}, division_.strips.width, slots_);
  }

  // Frees every slot, but leaves the states in them.
  void finish_waiting() {
    for (int64 length = 1; length <= kNodeLength; ++length) save(nodes_.take(length), slots_);
    folder_.merge({merges_, std::exchange(merge_count_, 0)}, division_.strips.width, slots_);
    for (std::span<const Total> rest(totals_, std::exchange(total_count_, 0)); !rest.empty();) {
      const std::size_t count = std::min(rest.size(), static_cast<std::size_t>(max_ranges_));
      folder_.finish(rest.first(count), division_.strips.width, slots_);
      rest = rest.subspan(count);
    }
    checkpoint(std::exchange(used_slots_, 0) * kNodeLength);
  }

  void fold_span(Strip strip, const Portion& span, int64 slot) {
    if (schedule_.wide) {
      const Range range{strip.first, span.position, slot};
      return save({{&range, 1}, strip.count, span.length}, spans_);
    }
    finish_waiting();
    add_nodes(strip.first, span.position, span.length);
    finish_waiting();
    for (const StatePart& part : schedule_.kernels.parts) {
      std::copy_n(slots_.at(part, 0), strip.count * part.bytes, spans_.at(part, slot));
    }
  }

  DefaultFloatEnvironment environment_;
  const SegmentSchedule<Folder>& schedule_;
  const Division& division_;
  const std::byte* first_input_;
  const Portions& portions_;
  std::byte* own_;
  Folder folder_;
  StateSlots slots_;
  StateSlots spans_;
  int64 max_ranges_;
  Bins segments_;
  Bins nodes_;
  Merge* merges_;
  Total* totals_;
  int64 used_slots_ = 0;
  std::size_t merge_count_ = 0;
  std::size_t total_count_ = 0;
};

}  // namespace axfold::detail::cpu
