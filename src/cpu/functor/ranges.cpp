#include "cpu/functor/ranges.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace axfold::detail::cpu {

FoldReading::FoldReading(const FoldPlan& plan) : band(plan.outputs), run(plan.length) {
  if (plan.length == 0) return;
  run = plan.inputs[0].reduced.inner().size;  // a part of a chunk may be shorter, yet cross runs
  bool adjacent_positions = true;
  bool adjacent_sequences = true;
  for (const auto& [view, kept, reduced] : plan.inputs) {
    band = std::min(band, kept.inner().size);
    run = std::min(run, reduced.inner().size);
    adjacent_positions = adjacent_positions && reduced.inner().stride == view.step;
    adjacent_sequences = adjacent_sequences && kept.inner().stride == view.step;
  }
  across = plan.prefers_columns && band >= kMinStrip;
  uses_rows = !across && adjacent_positions;
  uses_columns = across && adjacent_sequences;
  if (across) table_length = kColumnPositions;
}

void RangeFolder::fold(Strip strip, int64 origin, int64 first, int64 end) {
  SubtreeStack waiting;
  for (int64 position = first; position < end;) {
    const int64 size = fold_block(strip, origin, position, end, slot(waiting.depth()));
    position += size;
    waiting.push(size, position == end, [&](int64 level, int64, int64) {
      leaves_.join(leaves_.context, slot(level), slot(level + 1), strip.count);
    });
  }
}

// Folds the longest subtree at `position` that a leaf can, and returns its length.
int64 RangeFolder::fold_block(Strip strip, int64 origin, int64 position, int64 end,
                              std::byte* states) {
  FoldBlock block;
  block.sequences = strip.count;
  block.first_position = plan_.origin + plan_.first + position;
  for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
    const FoldOperand& input = plan_.inputs[i];
    block.offsets[i] = input.kept.offset(strip.first) + input.reduced.offset(origin + position);
    block.strides[i] = input.kept.inner().stride;
  }
  block.table = table_.data();

  const int64 alignment = (position | kLongestRow) & -(position | kLongestRow);
  const int64 subtree = std::min(alignment, end - position);
  const int64 in_run = reading_.run - (origin + position) % reading_.run;
  if (reading_.uses_rows && in_run >= std::min(subtree, kLongestTable)) {
    block.positions = subtree <= in_run ? subtree : bit_floor(in_run);
    leaves_.rows(leaves_.context, block, states);
    return block.positions;
  }
  block.positions = std::min(subtree, reading_.table_length);
  const bool even = block.positions <= in_run;
  if (!even || even_entries_ < block.positions) fill_table(origin + position, block.positions);
  even_entries_ = even ? std::max(even_entries_, block.positions) : 0;
  const bool columns = reading_.uses_columns && block.positions == kColumnPositions;
  (columns ? leaves_.columns : leaves_.general)(leaves_.context, block, states);
  return block.positions;
}

void RangeFolder::fill_table(int64 first, int64 count) {
  const std::size_t operands = plan_.inputs.size();
  for (std::size_t operand = 0; operand < operands; ++operand) {
    const Walk& walk = plan_.inputs[operand].reduced;
    const auto [size, stride] = walk.inner();
    const int64 origin = walk.offset(first);
    int64 offset = 0;
    int64 jump = size - first % size;
    for (int64 i = 0; i < count; ++i, offset += stride) {
      if (i == jump) {
        offset = walk.offset(first + i) - origin;
        jump += size;
      }
      table_[static_cast<std::size_t>(i) * operands + operand] = offset;
    }
  }
}

void RangeFolder::finish(Strip strip, const std::byte* states, int64 length, int64 offset) const {
  const auto [size, stride] = plan_.result.inner();
  const auto bytes = static_cast<int64>(leaves_.state_bytes);
  for (int64 done = 0; done < strip.count;) {
    const int64 output = strip.first + done;
    const int64 count = std::min(strip.count - done, size - output % size);
    const std::byte* const from = states + done * bytes;
    const int64 to = offset + plan_.result.offset(output);
    if (plan_.buffer == nullptr) {
      leaves_.finish(leaves_.context, from, count, length, to, stride);
    } else {
      const int64 together = stride == bytes ? count : 1;
      for (int64 i = 0; i < count; i += together) {
        std::memcpy(plan_.buffer + to + i * stride, from + i * bytes,
                    static_cast<std::size_t>(together * bytes));
      }
    }
    done += count;
  }
}

void RangeFolder::merge(Strip strip, std::byte* first, int64 count) const {
  for (int64 span = 1; span < count; span *= 2) {
    for (int64 left = 0; left + span < count; left += 2 * span) {
      leaves_.join(leaves_.context, first + left * slot_bytes_, first + (left + span) * slot_bytes_,
                   strip.count);
    }
  }
}

}  // namespace axfold::detail::cpu
