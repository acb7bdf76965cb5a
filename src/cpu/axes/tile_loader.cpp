#include "cpu/axes/tile_loader.hpp"

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {

// The block of the values and the options. An input comes from stage(reader, tile), and a part of
// the expression's results from present(index, conversion, tile).
template <class Stage, class Present>
Block TileLoader::load(int64 lanes, int64 positions, const FoldKernels& kernels, const Stage& stage,
                       const Present& present) const {
  const Problem& problem = schedule_.problem;
  const auto parts = static_cast<std::size_t>(schedule_.tiles.parts);
  const auto tile = [&](std::size_t plane) {
    return scratch_ + static_cast<int64>(plane) * schedule_.tiles.plane_bytes;
  };
  // By fields, since a wider load of them would wait for all earlier reads of memory.
  const auto set = [](Plane& to, const Plane& from) {
    to.data = from.data, to.ahead = from.ahead;
    to.position_stride = from.position_stride, to.lane_stride = from.lane_stride;
  };
  Block block = block_of({}, lanes, positions);
  if (evaluator_) {
    set(block.re, present(kernels.result, kernels.values, scratch_));
    parts == 1 ? set(block.im, block.re) : set(block.im, present(1, kernels.values, tile(1)));
  } else {
    const Parts values = stage({schedule_.tiles, call_, 0, kernels.values}, scratch_);
    set(block.re, values[0]), set(block.im, values[1]);
  }
  for (std::size_t i = 0; i < problem.options(); ++i) {
    const LaneConversion& conversion = kernels.options[i];
    set(problem.is_mask(i) ? block.keep : block.weight,
        problem.computes_options()
            ? present(parts + i, conversion, tile(parts + i))
            : stage({schedule_.tiles, call_, problem.value_inputs() + i, conversion},
                    tile(parts + i))[0]);
  }
  return block;
}

TileLoader::TileLoader(const Schedule& schedule, const Call& call, std::byte* scratch)
    : schedule_(schedule), call_(call), scratch_(scratch) {
  if (schedule.kernels.values)
    evaluator_.emplace(schedule.tiles, *schedule.kernels.values, call, scratch);
}

std::optional<Block> TileLoader::in_place(const Patch& patch) const {
  if (schedule_.reading == Reading::staged || schedule_.short_runs ||
      (evaluator_ && !schedule_.kernels.differences)) {
    return std::nullopt;
  }
  Block block =
      InputReader(schedule_.tiles, call_, 0, schedule_.kernels.folds[0].values).in_place(patch);
  if (block.positions == 0) return std::nullopt;
  if (schedule_.kernels.differences)
    block.im.data = call_.inputs[1] + (block.re.data - call_.inputs[0]);
  return block;
}

std::optional<Block> TileLoader::prepare(const Patch& patch) const {
  if (schedule_.gathers) {
    const InputReader reader(schedule_.tiles, call_, 0, schedule_.kernels.folds[0].values);
    return reader.gathered(patch, scratch_ + schedule_.tiles.row_buffer);
  }
  if (!evaluator_) return std::nullopt;
  evaluator_->evaluate(patch);
  const Lines& rows = evaluator_->result(0);
  if (schedule_.reading == Reading::staged || rows.step == 0 ||
      (patch.position - call_.first_position) % kRowBatch != 0) {
    return std::nullopt;
  }
  return block_of({Plane{rows.data, rows.step / kStepElements, rows.pitch}}, patch.lanes,
                  patch.positions);
}

Block TileLoader::tile(const Patch& patch, const FoldKernels& kernels) const {
  Lookahead ahead = evaluator_ && schedule_.problem.pattern == Pattern::columns
                        ? evaluator_->ahead()
                        : Lookahead{};
  const auto stage = [&](const InputReader& reader, std::byte* tile) {
    if (const std::optional<Parts> same = reader.broadcast(patch, tile)) return *same;
    return reader.tile(patch, tile, scratch_ + schedule_.tiles.row_buffer, ahead);
  };
  Block block = load(patch.lanes, patch.positions, kernels, stage,
                     [&](std::size_t index, const LaneConversion& conversion, std::byte* tile) {
                       return evaluator_->tile(patch, index, conversion, tile);
                     });
  block.ahead = ahead;
  return block;
}

void TileLoader::evaluate(const Patch& patch) const {
  if (evaluator_) evaluator_->evaluate(patch);
}

Block TileLoader::lines(const Patch& patch, const FoldKernels& kernels) const {
  const auto stage = [&](const InputReader& reader, std::byte* tile) {
    const Lines lines =
        reader.lines(patch, Pattern::rows, 0, tile, scratch_ + schedule_.tiles.row_buffer);
    return Parts{Plane{lines.data, lines.step / kStepElements, lines.pitch, lines.ahead}};
  };
  return load(patch.lanes, patch.positions, kernels, stage,
              [&](std::size_t index, const LaneConversion& conversion, std::byte* tile) {
                return evaluator_->lines(patch, index, conversion, tile);
              });
}

Block TileLoader::line(const Patch& patch, const FoldKernels& kernels) const {
  const auto stage = [&](const InputReader& reader, std::byte* tile) {
    return reader.line(patch, tile);
  };
  return load(1, patch.positions, kernels, stage,
              [&](std::size_t index, const LaneConversion& conversion, std::byte* tile) {
                return evaluator_->lines(patch, index, conversion, tile);
              });
}

}  // namespace axfold::detail::cpu
