#include "cpu/segments/gatherer.hpp"
#include "base/interruption.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kTileElements = 2048;
constexpr int64 kMaxNarrowLanes = 256;

// Adjacent elements are copied this many bytes at a time, and so some past their end.
constexpr int64 kMove = 16;

constexpr int64 kMinLead = 4 << 10;
constexpr int64 kMaxLead = 32 << 10;
// Longer ranges are streams, which the hardware follows.
constexpr int64 kLongestPrefetchedBytes = 4 << 10;

// Rows are padded to whole transpositions of the narrowest lanes.
constexpr int64 kRowGranule = kTransposedBytes / 4;

void prefetch(const std::byte* first, int64 bytes) {
  for (int64 i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(displaced(first, i));
}

// Each of a tile's runs is `count` elements, `stride` apart. They are written in order.
struct SegmentRuns {
  std::span<const int64> starts;  // of each line's runs in the input
  int64 count;
  int64 stride;
  int64 lines;
  int64 line_stride;
  int64 run_pitch;  // in the tile, in elements
  int64 line_pitch;
};

// Calls copy(to, offset) for each run.
template <class Copy>
AXFOLD_INLINE void for_each_run(const SegmentRuns runs, int64 bytes, std::byte* tile,
                                const Copy& copy) {
  for (int64 line = 0; line < runs.lines; ++line) {
    std::byte* to = tile + line * runs.line_pitch * bytes;
    for (const int64 start : runs.starts) {
      copy(to, start + line * runs.line_stride);
      to += runs.run_pitch * bytes;
    }
  }
}

void copy_adjacent(const SegmentRuns& runs, const std::byte* data, int64 end, int64 bytes,
                   std::byte* tile) {
  const int64 exact = runs.count * bytes;
  const auto in_moves = [&](int64 padded) AXFOLD_INLINE_LAMBDA {
    for_each_run(runs, bytes, tile, [=](std::byte* to, int64 offset) AXFOLD_INLINE_LAMBDA {
      if (offset + padded > end) [[unlikely]] {
        std::memcpy(to, data + offset, static_cast<std::size_t>(exact));
        return;
      }
      for (int64 i = 0; i < padded; i += kMove) std::memcpy(to + i, data + offset + i, kMove);
    });
  };
  switch (const int64 padded = round_up(exact, kMove)) {
    case kMove: return in_moves(kMove);
    case 2 * kMove: return in_moves(2 * kMove);
    case 4 * kMove: return in_moves(4 * kMove);
    default: return in_moves(padded);
  }
}

}  // namespace

BatchTiles::BatchTiles(const Problem& problem, const Target& target, const Division& division,
                       ScratchArena& arena)
    : problem(problem),
      by_rows(division.strips.width == 1),
      max_ranges(std::clamp<int64>(kMaxNarrowLanes / division.strips.width, 1, kMaxRanges)),
      max_lanes(round_up(max_ranges * division.strips.width, kStepElements)),
      elements(std::max(kTileElements, max_lanes * kColumnBatch)),
      raw(take_tile(arena, sizeof(Complex<double>))),
      converted(take_tile(arena, sizeof(double))) {
  const Operand& leader = problem.inputs[problem.leader];
  dense = !leader.is_index && !division.segments.are_listed && leader.kept.inner().stride >= 0 &&
          leader.reduced.inner().stride ==
              division.strips.width * static_cast<int64>(size_of(leader.dtype));
  if (!problem.values) return;
  values.emplace(problem.inputs, *problem.values, target,
                 problem.join ? Pattern::columns : problem.pattern, problem.join.has_value());
  for (auto& [conversion, buffer] : values->inputs)
    buffer = take_tile(arena, conversion.lane_bytes);
  values->elements = elements;
  values->interpreter = arena.take(values->program.scratch_bytes(elements));
}

Gatherer::Gatherer(const BatchTiles& layout, const Call& call, std::byte* scratch)
    : layout_(layout), call_(call), scratch_(scratch) {
  if (const auto& values = layout.values) {
    interpreter_.emplace(values->program, call.scalars, scratch + values->interpreter,
                         values->elements);
  }
}

const std::byte* Gatherer::to_prefetch(const Batch& batch) {
  const Problem& problem = layout_.problem;
  const Operand& leader = problem.inputs[problem.leader];
  const int64 stride = leader.reduced.inner().stride;
  if (!layout_.dense || batch.length * stride > kLongestPrefetchedBytes) return nullptr;
  const Range& last = batch.ranges.back();
  reached_ =
      std::max(reached_, leader.kept.offset(last.output) + (last.position + batch.length) * stride);
  if (const int64 behind = reached_ + kMinLead - prefetched_; behind > 0) {
    if (behind < kMaxLead) prefetch(displaced(call_.inputs[problem.leader], prefetched_), behind);
    prefetched_ += behind;
  }
  if (prefetched_ > reached_ + kMaxLead) return nullptr;
  const int64 bytes = std::ssize(batch.ranges) * batch.length * stride;
  return displaced(call_.inputs[problem.leader], std::exchange(prefetched_, prefetched_ + bytes));
}

int64 Gatherer::move_to(const Batch& batch, int64 done) {
  if (const std::byte* ahead = done == 0 ? to_prefetch(batch) : nullptr) {
    const int64 stride = layout_.problem.inputs[layout_.problem.leader].reduced.inner().stride;
    prefetch(ahead, std::ssize(batch.ranges) * batch.length * stride);
  }
  const int64 lanes = round_up(batch.lanes(), kStepElements);
  const int64 most = layout_.elements / lanes;
  batch_ = &batch;
  done_ = done;
  positions_ = std::min(batch.length - done, bit_floor(most));
  pitch_ = layout_.by_rows ? round_up(positions_, kRowGranule) : lanes;
  count_ = pitch_ * (layout_.by_rows ? batch.lanes() : positions_);
  checkpoint(count_);
  if (interpreter_) evaluate();
  return positions_;
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): only a problem with an expression calls these
void Gatherer::evaluate() const {
  const ValueKernels& values = *layout_.values;
  for (std::size_t i = 0; i < values.inputs.size(); ++i) {
    const TileProgram::Input& input = values.program.inputs[i];
    const std::size_t operand = input.instruction.arguments[0];
    const auto& [conversion, buffer] = values.inputs[i];
    if ((conversion.stored_as_lanes && conversion.parts == 1) ||
        layout_.problem.inputs[operand].is_index) {
      gather(operand, scratch_ + buffer);
    } else {
      convert(elements(operand), input.instruction.arguments[1], conversion, scratch_ + buffer);
    }
    (*interpreter_)[input] = {scratch_ + buffer, 0, kStepElements * conversion.lane_bytes, 0};
  }
  interpreter_->run(1, count_);
}

Numbers Gatherer::computed(std::size_t index) const {
  const Lines& line = interpreter_->result(index);
  return {line.data, line.step / kStepElements};
}
// NOLINTEND(bugprone-unchecked-optional-access)

Numbers Gatherer::elements(std::size_t input) const {
  gather(input, scratch_ + layout_.raw);
  return {scratch_ + layout_.raw, static_cast<int64>(size_of(layout_.problem.inputs[input].dtype))};
}

Plane Gatherer::lanes(Numbers numbers, int64 part, const LaneConversion& conversion,
                      std::byte* tile) const {
  const int64 bytes = conversion.lane_bytes;
  if (!layout_.by_rows) {
    convert(numbers, part, conversion, tile);
    return {tile, pitch_ * bytes, bytes};
  }
  if (!conversion.stored_as_lanes || numbers.step != bytes) {
    convert(numbers, part, conversion, scratch_ + layout_.converted);
    numbers.data = scratch_ + layout_.converted;
  }
  const int64 pitch = round_up(batch_->lanes(), kStepElements) * bytes;
  conversion.copiers.transpose({numbers.data, bytes, pitch_ * bytes}, batch_->lanes(), positions_,
                               0, tile, pitch);
  return {tile, pitch, bytes};
}

Plane Gatherer::lanes_of(std::size_t input, const LaneConversion& conversion,
                         std::byte* tile) const {
  if (layout_.by_rows || !conversion.stored_as_lanes)
    return lanes(elements(input), 0, conversion, tile);
  gather(input, tile);
  return {tile, pitch_ * conversion.lane_bytes, conversion.lane_bytes};
}

void Gatherer::convert(Numbers numbers, int64 part, const LaneConversion& conversion,
                       std::byte* to) const {
  const std::byte* from = numbers.data + part * numbers.step / 2;
  conversion.copiers.convert(
      {from, 1, 0, count_, numbers.step, from + (count_ + kStepElements) * numbers.step, 0, to, 0});
}

// An element or a strip's run at a time. It prefetches the next tile's, which no hardware foresees.
void Gatherer::gather_listed(std::size_t input, std::byte* tile) const {
  const Operand& operand = layout_.problem.inputs[input];
  const auto bytes = static_cast<int64>(size_of(operand.dtype));
  const int64 width = batch_->width;
  const int64 across = width == 1 ? bytes : operand.kept.inner().stride;
  const int64 along = operand.reduced.inner().stride;
  const std::byte* const data = call_.inputs[input];
  const auto for_each_place = [&](const auto& copy) {
    std::byte* first = tile;
    for (const Range& range : batch_->ranges) {
      const int64 sequence = operand.kept.offset(range.output);
      const int32* const listed = call_.positions + range.position + done_;
      const int64 last = batch_->length - done_ - 1;
      for (int64 i = 0; i < positions_; ++i) {
        copy(first + i * (layout_.by_rows ? 1 : pitch_) * bytes, sequence + listed[i] * along,
             sequence + listed[std::min(i + positions_, last)] * along);
      }
      first += (layout_.by_rows ? pitch_ : width) * bytes;
    }
  };
  if (operand.is_index) {
    for_each_place([&](std::byte* to, int64 offset, int64 /*later*/) {
      for (int64 i = 0; i < width; ++i) write(to + i * bytes, offset + i * across);
    });
    return;
  }
  const int64 runs = across == bytes ? 1 : width;
  with_size(width / runs * bytes, [&](auto size) {
    for_each_place([=](std::byte* to, int64 offset, int64 later) {
      prefetch(data + later, static_cast<int64>(size));
      for (int64 i = 0; i < runs; ++i, to += size)
        std::memcpy(to, data + offset + i * across, size);
    });
  });
}

void Gatherer::gather(std::size_t input, std::byte* to) const {
  if (call_.positions != nullptr) return gather_listed(input, to);
  const Operand& operand = layout_.problem.inputs[input];
  const auto bytes = static_cast<int64>(size_of(operand.dtype));
  const int64 along = operand.reduced.inner().stride;
  const int64 across = operand.kept.inner().stride;
  int64 offsets[kMaxRanges];
  const std::span starts(offsets, batch_->ranges.size());
  const bool flat = operand.kept.rank() == 1;
  std::ranges::transform(batch_->ranges, starts.begin(), [&, done = done_](const Range& range) {
    return (flat ? range.output * across : operand.kept.offset(range.output)) +
           (range.position + done) * along;
  });
  const SegmentRuns runs = layout_.by_rows ? SegmentRuns{starts, positions_, along, 1, 0, pitch_, 0}
                                           : SegmentRuns{starts, batch_->width, across, positions_,
                                                         along,  batch_->width, pitch_};

  const std::byte* const data = call_.inputs[input];
  if (operand.is_index) {
    for_each_run(runs, bytes, to, [&](std::byte* run, int64 offset) {
      for (int64 i = 0; i < runs.count; ++i) write(run + i * bytes, offset + i * runs.stride);
    });
  } else if (runs.stride == bytes) {
    copy_adjacent(runs, data, operand.extent.end, bytes, to);
  } else {
    with_size(bytes, [&](auto size) {
      for_each_run(
          runs, bytes, to,
          [data, size, count = runs.count, stride = runs.stride](std::byte* run, int64 offset) {
            for (int64 i = 0; i < count; ++i, run += size)
              std::memcpy(run, data + offset + i * stride, size);
          });
    });
  }
}

}  // namespace axfold::detail::cpu
