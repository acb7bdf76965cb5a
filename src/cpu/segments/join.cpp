#include "cpu/segments/join.hpp"

#include <bit>

#include "cpu/kernels/target.hpp"

namespace axfold::detail::cpu {
namespace {

// Two levels also hold the sides of the joins of slots.
constexpr int64 kMinLevels = 2;

}  // namespace

JoinFolder::Kernels::Kernels(const BatchTiles& tiles, const Target& target, int64 levels,
                             ScratchArena& arena)
    : join(tiles.problem, target) {
  for (const JoinKernels::Part& part : join.parts) {
    parts.push_back({part.bytes, part.before});
    const DType words = part.bytes == 4 ? DType::int32 : DType::int64;
    conversions.emplace_back(target, words, words);
    planes.push_back(tiles.take_tile(arena, part.bytes));
  }
  join.elements = tiles.elements / 2;
  join.interpreter = arena.take(join.program.scratch_bytes(join.elements));
  join.initial = arena.take(std::ssize(parts) * kMaxStepBytes);
  join.stack = arena.take(std::max(levels, kMinLevels) * tiles.max_lanes * join.state_bytes);
  stored = arena.take(tiles.max_lanes * int64{sizeof(double)});
  stack_levels = std::max(levels, kMinLevels);
}

JoinFolder::JoinFolder(const BatchTiles& tiles, const Kernels& kernels, const Call& call,
                       std::byte* scratch)
    : kernels_(kernels),
      call_(call),
      scratch_(scratch),
      parts_(kernels.parts.size()),
      stack_{scratch + kernels.join.stack, kernels.stack_levels, tiles.max_lanes},
      gatherer_(tiles, call, scratch),
      states_(kernels.join, call, scratch) {}

void JoinFolder::fold(const Batch& batch) {
  const int64 lanes = round_up(batch.lanes(), kStepElements);
  SubtreeStack waiting;
  LinesOfParts tile;
  for (int64 done = 0; done < batch.length;) {
    const int64 positions = gatherer_.move_to(batch, done);
    for (std::size_t part = 0; part < parts_; ++part) {
      const Plane plane = gatherer_.lanes(gatherer_.computed(part), 0, kernels_.conversions[part],
                                          scratch_ + kernels_.planes[part]);
      tile[part] = {plane.data, plane.position_stride, kStepElements * plane.lane_stride, 0};
    }
    for (const int64 end = done + positions; done < end;) {
      const int64 size = bit_floor(end - done);
      for (std::size_t part = 0; part < parts_; ++part) {
        states_[part] = tile[part];
        tile[part].data += size * tile[part].pitch;
      }
      states_.fold(size, lanes);
      done += size;
      waiting.push(size, done == batch.length,
                   [&](int64 level, int64, int64) { join_after(level, lanes); });
      if (done < batch.length) put(waiting.depth() - 1, lanes);
    }
  }
}

void JoinFolder::finish(const Batch& batch) {
  deliver(batch.ranges, batch.width, batch.length == 0);
}

void JoinFolder::save(const Batch& batch, const StateSlots& slots) const {
  for (std::size_t part = 0; part < parts_; ++part) {
    copy_out(part, batch.lanes(), scratch_ + kernels_.stored);
    save_to_slots(batch, scratch_ + kernels_.stored, slots, kernels_.parts[part]);
  }
}

// Goes up all the trees together, so that the joins of one level share runs.
void JoinFolder::merge(std::span<const Merge> merges, int64 width, const StateSlots& slots) {
  if (merges.empty()) return;
  const int64 longest = std::ranges::max(merges, {}, &Merge::length).length;
  const auto most = static_cast<std::size_t>(std::min(stack_.width / width, kMaxRanges));
  Range lefts[kMaxRanges];
  std::size_t count = 0;
  for (int64 size = std::ranges::min(merges, {}, &Merge::span).span; size < longest; size *= 2) {
    for (const auto& [slot, span, length] : merges) {
      if (size < span || size >= length) continue;
      const int64 gap = size / span;
      for (int64 left = 0; (left + gap) * span < length; left += 2 * gap) {
        lefts[count++] = {.output = 0, .position = slot + left + gap, .target = slot + left};
        if (count == most) join_slots({lefts, std::exchange(count, 0)}, width, slots);
      }
    }
    if (count > 0) join_slots({lefts, std::exchange(count, 0)}, width, slots);
  }
}

// Joins each pair's target, on the left, to the slot that stands in for its position.
void JoinFolder::join_slots(std::span<const Range> pairs, int64 width, const StateSlots& slots) {
  fetch(pairs, &Range::target, width, slots, 0);
  fetch(pairs, &Range::position, width, slots, 1);
  const Batch batch{pairs, width, 0};
  join_after(0, round_up(batch.lanes(), kStepElements));
  save(batch, slots);
}

void JoinFolder::finish(std::span<const Total> totals, int64 width, const StateSlots& slots) {
  fetch(totals, &Total::slot, width, slots, 0);
  deliver(totals, width, false);
}

// Makes some slots' states the current ones, in a level of the stack.
template <class Owner>
void JoinFolder::fetch(std::span<const Owner> owners, int64 Owner::* slot, int64 width,
                       const StateSlots& slots, int64 level) {
  for (std::size_t part = 0; part < parts_; ++part) {
    const StatePart layout = kernels_.parts[part];
    with_size(width * layout.bytes, [&](auto size) {
      std::byte* to = stack_.at(layout, level);
      for (const Owner& owner : owners) {
        std::memcpy(to, slots.at(layout, owner.*slot), size);
        to += size;
      }
    });
    states_[part] = lines_on(level, part);
  }
}

// Joins any initial values to the current states, and writes the results. The checks let a segment
// be empty only if there are some.
template <class Owner>
void JoinFolder::deliver(std::span<const Owner> owners, int64 width, bool is_empty) {
  const int64 lanes = std::ssize(owners) * width;
  if (is_empty && !call_.outputs[0].parameters.has_initial) refuse_changed("offsets");
  states_.add_initial(lanes, is_empty);
  std::byte* const stored = scratch_ + kernels_.stored;
  for (std::size_t i = 0; i < parts_; ++i) {
    const JoinKernels::Part& part = kernels_.join.parts[i];
    const Destination& destination = call_.outputs[part.operand];
    const int64 bytes = part.result_bytes;
    states_.store(i, 0, lanes, stored, bytes);
    scatter(owners, width, stored, bytes, destination, destination.data + part.part * bytes);
  }
}

// Joins a level's states, on the left, to the current ones.
void JoinFolder::join_after(int64 level, int64 lanes) {
  states_.join_after([&](std::size_t part) { return lines_on(level, part); }, lanes);
}

void JoinFolder::put(int64 level, int64 lanes) const {
  for (std::size_t part = 0; part < parts_; ++part)
    copy_out(part, lanes, stack_.at(kernels_.parts[part], level));
}

// In whole steps, since a value that every lane shares has only one.
void JoinFolder::copy_out(std::size_t part, int64 lanes, std::byte* to) const {
  const int64 bytes = kStepElements * kernels_.parts[part].bytes;
  for (int64 i = 0; i * kStepElements < lanes; ++i) {
    std::memcpy(to + i * bytes, states_[part].data + i * states_[part].step,
                static_cast<std::size_t>(bytes));
  }
}

Lines JoinFolder::lines_on(int64 level, std::size_t part) const {
  return {stack_.at(kernels_.parts[part], level), 0, kStepElements * kernels_.parts[part].bytes, 0};
}

}  // namespace axfold::detail::cpu
