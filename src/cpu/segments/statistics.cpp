#include "cpu/segments/statistics.hpp"

#include "base/interruption.hpp"
#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {

StatisticsFolder::Kernels::Kernels(const BatchTiles& tiles, const Target& target, int64 levels,
                                   ScratchArena& arena) {
  const Problem& problem = tiles.problem;
  const DType stored =
      problem.values ? held_as(problem.values->results[0].dtype) : problem.inputs[0].dtype;
  complex = is_complex(stored);
  alone = !problem.values && problem.inputs.size() == 1 && problem.folds.size() == 1;
  int64 widest = kMaxResultBytes;
  for (const Fold& fold : problem.folds) {
    FoldKernels& own = folds.emplace_back(problem, fold, target, stored);
    own.stack = arena.take(levels * tiles.max_lanes * own.vector.state_bytes);
    parts.push_back(
        {own.scalar.state_bytes, parts.empty() ? 0 : parts.back().before + parts.back().bytes});
    widest = std::max(widest, own.scalar.state_bytes);
  }
  const std::size_t used = 2 + problem.options();
  for (std::size_t i = 0; i < used; ++i) planes[i] = tiles.take_tile(arena, sizeof(double));
  unpacked = arena.take(tiles.max_lanes * widest);
  this->stored = arena.take(tiles.max_lanes * kMaxResultBytes);
}

StatisticsFolder::StatisticsFolder(const BatchTiles& tiles, const Kernels& kernels,
                                   const Call& call, std::byte* scratch)
    : tiles_(tiles),
      kernels_(kernels),
      call_(call),
      scratch_(scratch),
      gatherer_(tiles, call, scratch),
      range_(call) {}

void StatisticsFolder::fold(const Batch& batch) {
  int64 done = 0;
  while (kernels_.alone && call_.positions == nullptr && done < batch.length) {
    const Batch part{batch.ranges, batch.width, stretch_of(batch.length - done, batch.lanes())};
    if (!(tiles_.by_rows ? fold_rows_in_place(part, done) : fold_columns_in_place(part, done)))
      break;
    checkpoint(part.lanes() * part.length);
    done += part.length;
  }
  while (done < batch.length) {
    const int64 positions = gatherer_.move_to(batch, done);
    fold_tile(batch.lanes(), positions, done);
    done += positions;
  }
}

// Each lane of the leaf has an address of its own.
bool StatisticsFolder::fold_rows_in_place(const Batch& batch, int64 done) {
  const Operand& input = tiles_.problem.inputs[0];
  const FoldKernels& fold = kernels_.folds[0];
  const int64 bytes = fold.values.element_bytes;
  if (fold.vector.fused_rows == nullptr || input.reduced.inner().stride != bytes) return false;

  const std::byte* rows[kMaxRanges];
  const int64 lanes = batch.lanes();
  const int64 width = fold.values.vector_lanes;
  int64 highest = input.extent.begin;
  const bool flat = input.kept.rank() == 1;
  const int64 across = input.kept.inner().stride;
  std::ranges::transform(batch.ranges, rows, [&, data = call_.inputs[0]](const Range& range) {
    const int64 offset = (flat ? range.output * across : input.kept.offset(range.output)) +
                         (range.position + done) * bytes;
    highest = std::max(highest, offset);
    return data + offset;
  });
  if (highest + (batch.length - 1) * bytes + kTransposedBytes > input.extent.end) return false;
  std::fill(rows + lanes, rows + std::min(lanes + width, kMaxRanges), rows[0]);

  Block block = block_of({Plane{rows[0], bytes, 0}}, width, batch.length);
  const std::byte* const ahead = gatherer_.to_prefetch(batch);
  Stack levels = stack(0);
  for (int64 lane = 0; lane < lanes;
       lane += width, levels.data += width * fold.vector.state_bytes) {
    block.rows = rows + lane;
    if (ahead != nullptr)
      block.ahead = {displaced(ahead, lane * batch.length * bytes), 0, width * bytes};
    fold.vector.fused_rows(parameters(0), block, done, levels);
  }
  return true;
}

bool StatisticsFolder::fold_columns_in_place(const Batch& batch, int64 done) const {
  const Operand& input = tiles_.problem.inputs[0];
  const FoldKernels& fold = kernels_.folds[0];
  const int64 bytes = fold.values.element_bytes;
  const FoldLeaf leaf = fold.in_place_columns();
  if (leaf == nullptr || kernels_.complex || batch.ranges.size() != 1 ||
      input.kept.inner().stride != bytes)
    return false;

  const int64 along = input.reduced.inner().stride;
  const int64 first =
      input.kept.offset(batch.ranges[0].output) + (batch.ranges[0].position + done) * along;
  const int64 highest = first + std::max<int64>((batch.length - 1) * along, 0);
  if (highest + round_up(batch.width, fold.values.vector_lanes) * bytes > input.extent.end)
    return false;
  leaf(parameters(0),
       block_of({Plane{call_.inputs[0] + first, along, bytes}}, batch.width, batch.length), done,
       stack(0));
  return true;
}

void StatisticsFolder::fold_tile(int64 lanes, int64 positions, int64 done) const {
  Block block = block_of({}, lanes, positions);
  const FoldLeaf fused = kernels_.folds[0].vector.fused_rows;
  if (kernels_.alone && tiles_.by_rows && fused != nullptr) {
    const auto [data, step] = gatherer_.elements(0);
    block.re = {data, step, gatherer_.row_pitch() * step};
    return fused(parameters(0), block, done, stack(0));
  }
  const std::vector<Fold>& folds = tiles_.problem.folds;
  for (std::size_t i = 0; i < folds.size(); ++i) {
    if (i == 0 || folds[i].accumulator != folds[i - 1].accumulator) stage(kernels_.folds[i], block);
    kernels_.folds[i].vector.fold(parameters(i), block, done, stack(i));
  }
}

// Sets the planes of each input, in the fold's accumulator.
void StatisticsFolder::stage(const FoldKernels& fold, Block& block) const {
  const Problem& problem = tiles_.problem;
  const auto plane = [&](std::size_t index) { return scratch_ + kernels_.planes[index]; };
  if (problem.values) {
    block.re = gatherer_.lanes(gatherer_.computed(0), 0, fold.values, plane(0));
    if (kernels_.complex)
      block.im = gatherer_.lanes(gatherer_.computed(1), 0, fold.values, plane(1));
  } else if (kernels_.complex) {
    const Numbers numbers = gatherer_.elements(0);
    block.re = gatherer_.lanes(numbers, 0, fold.values, plane(0));
    block.im = gatherer_.lanes(numbers, 1, fold.values, plane(1));
  } else {
    block.re = gatherer_.lanes_of(0, fold.values, plane(0));
  }
  for (std::size_t i = 0; i < problem.options(); ++i) {
    (problem.is_mask(i) ? block.keep : block.weight) =
        problem.computes_options()
            ? gatherer_.lanes(gatherer_.computed((kernels_.complex ? 2 : 1) + i), 0,
                              fold.options[i], plane(2 + i))
            : gatherer_.lanes_of(problem.value_inputs() + i, fold.options[i], plane(2 + i));
  }
}

// Joins what waits on a fold's stack, and returns the level that then has all positions.
const std::byte* StatisticsFolder::close(std::size_t fold, const Batch& batch) const {
  return kernels_.folds[fold].close(parameters(fold), stack(fold), batch.lanes(), batch.length);
}

void StatisticsFolder::finish(const Batch& batch) const {
  std::byte* const results = scratch_ + kernels_.unpacked;
  for (std::size_t i = 0; i < kernels_.folds.size(); ++i) {
    const FoldKernels& fold = kernels_.folds[i];
    if (batch.length > 0) {
      const std::byte* states = close(i, batch);
      fold.vector.finish(parameters(i), states, batch.lanes(), batch.length, results);
      range_.check(fold.vector, states, batch.lanes());
    } else {
      fold.scalar.finish(parameters(i), nullptr, 0, results);
      with_size(fold.scalar.result_bytes, [&](auto size) {
        std::byte* to = results;
        for (int64 lane = 1; lane < batch.lanes(); ++lane) std::memcpy(to += size, results, size);
      });
    }
    deliver(i, batch.ranges, batch.width);
  }
}

void StatisticsFolder::save(const Batch& batch, const StateSlots& slots) const {
  std::byte* const states = scratch_ + kernels_.unpacked;
  for (std::size_t i = 0; i < kernels_.folds.size(); ++i) {
    kernels_.folds[i].vector.unpack(close(i, batch), batch.lanes(), states);
    save_to_slots(batch, states, slots, kernels_.parts[i]);
  }
}

void StatisticsFolder::merge(std::span<const Merge> merges, int64 width,
                             const StateSlots& slots) const {
  for (std::size_t i = 0; i < kernels_.folds.size(); ++i) {
    const StatePart& part = kernels_.parts[i];
    for (const auto& [slot, span, length] : merges) {
      for (int64 lane = 0; lane < width; ++lane) {
        kernels_.folds[i].scalar.merge(parameters(i), slots.at(part, slot) + lane * part.bytes,
                                       slots.width * part.bytes, span, length);
      }
    }
  }
}

void StatisticsFolder::finish(std::span<const Total> totals, int64 width,
                              const StateSlots& slots) const {
  for (std::size_t i = 0; i < kernels_.folds.size(); ++i) {
    const ScalarLeaves& leaves = kernels_.folds[i].scalar;
    std::byte* result = scratch_ + kernels_.unpacked;
    for (const Total& total : totals) {
      const std::byte* states = slots.at(kernels_.parts[i], total.slot);
      for (int64 lane = 0; lane < width; ++lane, result += leaves.result_bytes) {
        leaves.finish(parameters(i), states + lane * leaves.state_bytes, total.length, result);
        range_.check(leaves, states + lane * leaves.state_bytes);
      }
    }
    deliver(i, totals, width);
  }
}

// Converts the finished values, and writes them to the destination.
template <class Owner>
void StatisticsFolder::deliver(std::size_t fold, std::span<const Owner> owners, int64 width) const {
  const int64 bytes = static_cast<int64>(size_of(tiles_.problem.folds[fold].result));
  std::byte* const stored = scratch_ + kernels_.stored;
  kernels_.folds[fold].scalar.store(scratch_ + kernels_.unpacked, std::ssize(owners) * width,
                                    stored, bytes);
  scatter(owners, width, stored, bytes, call_.outputs[fold], call_.outputs[fold].data);
}

Stack StatisticsFolder::stack(std::size_t fold) const {
  const FoldKernels& own = kernels_.folds[fold];
  return {scratch_ + own.stack, tiles_.max_lanes * own.vector.state_bytes};
}

}  // namespace axfold::detail::cpu
