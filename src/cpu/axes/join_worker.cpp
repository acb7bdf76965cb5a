#include "cpu/axes/join_worker.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/interruption.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {
namespace {

int64 level_of(int64 size) { return std::countr_zero(static_cast<uint64>(size)); }

}  // namespace

JoinWorker::JoinWorker(const Schedule& schedule, const Call& call, std::byte* scratch, int number)
    : schedule_(schedule),
      kernels_(*schedule.kernels.join),
      call_(call),
      shared_(scratch),
      own_(scratch + number * schedule.scratch.worker_bytes),
      parts_(kernels_.parts.size()),
      evaluator_(schedule.tiles, *schedule.kernels.values, call, own_),
      states_(kernels_, call, own_) {}

void JoinWorker::fold_unit(int64 strip, int64 split) {
  const auto [first, count] = schedule_.strip(strip);
  const int64 position = split * schedule_.split_length;
  const int64 length = std::min(schedule_.split_length, schedule_.problem.length - position);
  const Patch patch{first, call_.first_position + position, count, length, 0};
  schedule_.along() ? fold_along(patch) : fold_lanes(patch);

  for (int64 lane = 0; lane < count; lane += schedule_.tiles.lanes) {
    const Strip piece{first + lane, std::min(schedule_.tiles.lanes, count - lane)};
    if (!schedule_.along()) close(stack(lane), piece.count, length);
    schedule_.splits > 1 ? put(partials(piece.first), split, piece.count) : finish(piece);
  }
}

// The partial states are the lines of one more tree.
void JoinWorker::merge_splits(Strip strip) {
  for (int64 lane = 0; lane < strip.count; lane += schedule_.tiles.lanes) {
    const Strip piece{strip.first + lane, std::min(schedule_.tiles.lanes, strip.count - lane)};
    const StateSlots slots = partials(piece.first);
    for (int64 done = 0; done < schedule_.splits; done += schedule_.tiles.positions) {
      LinesOfParts tile;
      for (std::size_t part = 0; part < parts_; ++part) tile[part] = lines_on(slots, done, part);
      const int64 lines = std::min(schedule_.tiles.positions, schedule_.splits - done);
      fold_lines(tile, lines, piece.count, 1, done, stack(0));
    }
    close(stack(0), piece.count, schedule_.splits);
    finish(piece);
  }
}

// Fills the stack, from empty, with all of the patch.
void JoinWorker::fold_lanes(const Patch& patch) {
  for (int64 done = 0; done < patch.positions; done += schedule_.tiles.positions) {
    const int64 lines = std::min(schedule_.tiles.positions, patch.positions - done);
    for (int64 lane = 0; lane < patch.lanes; lane += schedule_.tiles.lanes) {
      const int64 lanes = std::min(schedule_.tiles.lanes, patch.lanes - lane);
      evaluator_.evaluate(
          {patch.output + lane, patch.position + done, lanes, lines, patch.spacing});
      LinesOfParts tile;
      for (std::size_t part = 0; part < parts_; ++part) tile[part] = evaluator_.result(part);
      fold_lines(tile, lines, lanes, 1, done, stack(lane));
    }
  }
}

// Leaves the state of one sequence's patch. Lanes fold equal subtrees, and their states are then
// read as that many lines of one lane.
void JoinWorker::fold_along(const Patch& patch) {
  const StateSlots row_stack{own_ + kernels_.row_stack, 1, kernels_.state_bytes};
  for (int64 done = 0; done < patch.positions;) {
    const int64 size =
        std::min(bit_floor(patch.positions - done), kStepElements * schedule_.longest_subtree);
    const int64 lanes = std::min(size, kStepElements);
    const int64 span = size / lanes;
    fold_lanes({patch.output, patch.position + done, lanes, span, span});
    LinesOfParts tile;
    for (std::size_t part = 0; part < parts_; ++part) {
      tile[part] = lines_on(stack(0), level_of(span), part);
      tile[part].pitch = kernels_.parts[part].bytes;
    }
    fold_lines(tile, lanes, 1, span, done, row_stack);
    done += size;
  }
  close(row_stack, 1, patch.positions);
}

// Counts lines, each the states of `span` positions, into a stack that has taken `done`.
void JoinWorker::fold_lines(const LinesOfParts& tile, int64 lines, int64 lanes, int64 span,
                            int64 done, const StateSlots& stack) {
  checkpoint(lines * lanes);
  for (int64 first = 0; first < lines;) {
    int64 taken = bit_floor(lines - first);
    while (done % (taken * span) != 0) taken /= 2;
    for (std::size_t part = 0; part < parts_; ++part) {
      states_[part] = tile[part];
      states_[part].data += first * tile[part].pitch;
    }
    states_.fold(taken, lanes);
    int64 level = level_of(taken * span);
    for (; (done >> level & 1) != 0; ++level) join_after(stack, level, lanes);
    put(stack, level, lanes);
    first += taken;
    done += taken * span;
  }
}

// Leaves the states of all `length` positions that a stack has taken.
void JoinWorker::close(const StateSlots& stack, int64 lanes, int64 length) {
  for (std::size_t part = 0; part < parts_; ++part) {
    states_[part] = lines_on(stack, level_of(length), part);
  }
  for (length &= length - 1; length != 0; length &= length - 1) {
    join_after(stack, level_of(length), lanes);
  }
}

void JoinWorker::finish(Strip strip) {
  states_.add_initial(strip.count, schedule_.problem.length == 0);
  for (std::size_t i = 0; i < parts_; ++i) {
    const JoinKernels::Part& part = kernels_.parts[i];
    const Walk& walk = call_.outputs[part.operand].walk;
    std::byte* const data = call_.outputs[part.operand].data + part.part * part.result_bytes;
    for (int64 lane = 0, count = 0; lane < strip.count; lane += count) {
      count = std::min(strip.count - lane, run_from(walk, strip.first + lane));
      states_.store(i, lane, count, data + walk.offset(strip.first + lane), walk.inner().stride);
    }
  }
}

// Joins a slot's states, on the left, to the current ones.
void JoinWorker::join_after(const StateSlots& slots, int64 slot, int64 lanes) {
  states_.join_after([&](std::size_t part) { return lines_on(slots, slot, part); }, lanes);
}

// Writes exactly `lanes` of the current states, since other threads may own their neighbours.
void JoinWorker::put(const StateSlots& slots, int64 slot, int64 lanes) const {
  for (std::size_t part = 0; part < parts_; ++part) {
    const int64 bytes = kernels_.parts[part].bytes;
    const int64 run = states_[part].step == 0 ? kStepElements : lanes;
    for (int64 lane = 0; lane < lanes; lane += run) {
      std::memcpy(address(slots, slot, part) + lane * bytes, states_[part].data,
                  static_cast<std::size_t>(std::min(run, lanes - lane) * bytes));
    }
  }
}

// Each later slot is a further line.
Lines JoinWorker::lines_on(const StateSlots& slots, int64 slot, std::size_t part) const {
  return {address(slots, slot, part), slots.stride, kStepElements * kernels_.parts[part].bytes, 0};
}

std::byte* JoinWorker::address(const StateSlots& slots, int64 slot, std::size_t part) const {
  const JoinKernels::Part& layout = kernels_.parts[part];
  return slots.data + slot * slots.stride + layout.before * slots.lanes +
         slots.first_lane * layout.bytes;
}

JoinWorker::StateSlots JoinWorker::stack(int64 first_lane) const {
  const int64 lanes = schedule_.stack_lanes;
  return {own_ + kernels_.stack, lanes, lanes * kernels_.state_bytes, first_lane};
}

JoinWorker::StateSlots JoinWorker::partials(int64 first_output) const {
  return {shared_ + schedule_.scratch.partials, schedule_.problem.outputs,
          schedule_.scratch.split_bytes, first_output};
}

}  // namespace axfold::detail::cpu
