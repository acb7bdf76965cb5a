#include "cpu/scan/statistic_tile.hpp"

#include <algorithm>

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

template <class Visit>
void for_each_state(TileExtent extent, const Visit& visit) {
  for (int64 line = 0; line < extent.lines; ++line) {
    for (int64 index = 0; index < extent.count; ++index) visit(line, index);
  }
}

int64 length_at(const StateLengths& lengths, int64 line, int64 index) {
  return lengths.first + line * lengths.per_line + index * lengths.per_state;
}

}  // namespace

StateLines StatisticTile::states_of(const Statistic& statistic, TileLines lines) const {
  return {address(statistic.first_field, lines.first),
          lines.pitch * statistic.kernels.values.lane_bytes, lines.repeats};
}

StateExtent StatisticTile::planes_of(const Statistic& statistic, TileExtent extent) const {
  return {extent.lines, extent.count, tiling_.room * statistic.kernels.values.lane_bytes};
}

std::byte* StatisticTile::scalar_at(const Statistic& statistic, TileLines lines, int64 line,
                                    int64 index) const {
  return address(statistic.first_field,
                 lines.first + line * lines.pitch + (lines.repeats ? 0 : index));
}

// Each line of the piece is a lane of the block.
Block StatisticTile::load(const Patch& piece, const FoldKernels& kernels) const {
  const TileSpec& spec = tiling_.spec;
  const Problem& problem = tiling_.problem;
  const auto [lines, count] = tiling_.extent_of(piece.lanes, piece.positions);
  const auto parts = static_cast<std::size_t>(spec.parts);
  const auto plane = [&](std::size_t number, const LaneConversion& conversion) -> Plane {
    std::byte* const tile = scratch_ + static_cast<int64>(number) * spec.plane_bytes;
    const bool is_value = number < parts;
    if (is_value ? evaluator_.has_value() : problem.computes_options())
      return evaluator_->lines({0, 0, lines, count, 0}, number, conversion, tile);
    const InputReader reader(spec, call_, is_value ? 0 : problem.value_inputs() + number - parts,
                             conversion);
    const Lines read = reader.lines(piece, spec.pattern, is_value ? static_cast<int64>(number) : 0,
                                    tile, scratch_ + spec.row_buffer);
    return {read.data, read.step / kStepElements, read.pitch, read.ahead};
  };
  Block block = block_of({plane(0, kernels.values)}, lines, count);
  if (parts == 2) block.im = plane(1, kernels.values);
  for (std::size_t i = 0; i < problem.options(); ++i)
    (problem.is_mask(i) ? block.keep : block.weight) = plane(parts + i, kernels.options[i]);
  return block;
}

void StatisticTile::lift_piece(const Patch& piece, TileLines to) {
  const TileExtent extent = tiling_.extent_of(piece.lanes, piece.positions);
  for (std::size_t fold = 0; fold < tiling_.statistics.size(); ++fold) {
    const Statistic& statistic = tiling_.statistics[fold];
    const Parameters& parameters = call_.outputs[fold].parameters;
    const Block block = load(piece, statistic.kernels);
    if (tiling_.step > 1) {
      // Padding that was not lifted anew would grow from tile to tile.
      const TileExtent whole{extent.lines, round_up(extent.count, kStepElements)};
      statistic.kernels.vector.elementwise.lift(parameters, block, planes_of(statistic, whole),
                                                states_of(statistic, to));
      continue;
    }
    for_each_state(extent, [&](int64 line, int64 index) {
      Block one = block;
      one.positions = 1;
      for (Plane* plane : {&one.re, &one.im, &one.weight, &one.keep})
        plane->data =
            displaced(plane->data, line * plane->lane_stride + index * plane->position_stride);
      statistic.kernels.scalar.fold(parameters, one, scalar_at(statistic, to, line, index));
    });
  }
}

void StatisticTile::join(TileExtent extent, TileLines to, TileLines left, TileLines right,
                         int64 left_length, const StateLengths& right_lengths) {
  for (const Statistic& statistic : tiling_.statistics) {
    if (tiling_.step > 1) {
      statistic.kernels.vector.elementwise.join(
          planes_of(statistic, extent), states_of(statistic, to), states_of(statistic, left),
          states_of(statistic, right), left_length, right_lengths);
      continue;
    }
    const int64 bytes = statistic.kernels.scalar.state_bytes;
    for_each_state(extent, [&](int64 line, int64 index) {
      std::byte pair[2 * kMaxScalarStateBytes];
      std::copy_n(scalar_at(statistic, left, line, index), bytes, pair);
      std::copy_n(scalar_at(statistic, right, line, index), bytes, pair + bytes);
      statistic.kernels.scalar.merge({}, pair, bytes, left_length,
                                     left_length + length_at(right_lengths, line, index));
      std::copy_n(pair, bytes, scalar_at(statistic, to, line, index));
    });
  }
}

// In the reducer's own type. They are in `results`, unless the states serve as they are.
Lines StatisticTile::results_of(std::size_t fold, TileExtent extent, TileLines from,
                                const StateLengths& lengths, std::byte* results) const {
  const Statistic& statistic = tiling_.statistics[fold];
  const Parameters& parameters = call_.outputs[fold].parameters;
  const ScalarLeaves& scalar = statistic.kernels.scalar;
  // Such a state is its own result.
  const bool takes_initial = kReducerRules[tiling_.problem.folds[fold].reducer].has(kTakesInitial);
  if (takes_initial && !parameters.has_initial && scalar.in_range == nullptr &&
      statistic.kernels.vector.state_bytes == statistic.kernels.values.lane_bytes) {
    return lines_of(statistic.first_field, from);
  }
  const int64 pitch = round_up(extent.count, kStepElements) * scalar.result_bytes;
  if (tiling_.step > 1) {
    watch_.note(statistic.kernels.vector.elementwise.finish(
        parameters, planes_of(statistic, extent), states_of(statistic, from), lengths, results,
        pitch));
  } else {
    for_each_state(extent, [&](int64 line, int64 index) {
      const std::byte* const state = scalar_at(statistic, from, line, index);
      scalar.finish(parameters, state, length_at(lengths, line, index),
                    results + line * pitch + index * scalar.result_bytes);
      watch_.check(scalar, state);
    });
  }
  if (statistic.min_count > 0) blank_if_too_few(statistic, extent, from, results, pitch);
  return {results, pitch, kStepElements * scalar.result_bytes, 0};
}

// With every bit set, a float is NaN and a position is -1.
void StatisticTile::blank_if_too_few(const Statistic& statistic, TileExtent extent, TileLines from,
                                     std::byte* results, int64 pitch) const {
  const Lines counts = lines_of(statistic.count_field, from);
  const int64 stride = counts.step / kStepElements;
  const int64 bytes = statistic.kernels.scalar.result_bytes;
  const int64 min_count = statistic.min_count;
  const std::byte* const first = counts.data + statistic.count_offset;
  for_each_state(extent, [=](int64 line, int64 index) {
    const std::byte* const count = first + line * counts.pitch + index * stride;
    if ((stride == 4 ? read<int32>(count) : read<int64>(count)) < min_count)
      std::fill_n(results + line * pitch + index * bytes, bytes, std::byte{0xFF});
  });
}

void StatisticTile::finish_piece(const Patch& piece, TileLines from, const StateLengths& lengths) {
  const TileExtent extent = tiling_.extent_of(piece.lanes, piece.positions);
  for (std::size_t fold = 0; fold < tiling_.statistics.size(); ++fold) {
    const Statistic& statistic = tiling_.statistics[fold];
    const ScalarLeaves& scalar = statistic.kernels.scalar;
    const Destination& output = call_.outputs[fold];
    const auto store_lines = [&](const ResultLines& to, const Lines& results) {
      if (const Storer storer = statistic.kernels.storer) return storer(to, results);
      for (int64 line = 0; line < to.lines; ++line)
        scalar.store(results.data + line * results.pitch, to.count, to.to + line * to.pitch,
                     to.stride);
    };
    // A line that goes straight to the output is stored while the next quotients are computed.
    // Blanks cannot, since only storing gives them the bits of other NaNs.
    const bool goes_straight = statistic.kernels.finishes_in_place && statistic.min_count == 0 &&
                               tiling_.has_rows() && piece.lanes == 1 &&
                               piece.positions % kStepElements == 0 &&
                               output.slice_stride == scalar.result_bytes;
    std::byte* const place =
        output.data + output.walk.offset(piece.output) + piece.position * output.slice_stride;
    const Lines results =
        results_of(fold, extent, from, lengths, goes_straight ? place : scratch_ + tiling_.results);
    if (results.data != place)
      store(piece, output, output.data, results, scalar.result_bytes, store_lines);
  }
}

}  // namespace axfold::detail::cpu
