#include "cpu/axes/tile_loader.hpp"

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

// Fills in the weights and the mask from `stage(reader, tile)`.
template <class Stage>
void add_other_inputs(const Schedule& schedule, const Call& call, const FoldKernels& kernels,
                      std::byte* tiles, Block& block, const Stage& stage) {
  const Problem& problem = schedule.problem;
  const std::size_t first = problem.value_inputs();
  for (std::size_t input = first; input < problem.inputs.size(); ++input) {
    const bool is_mask = problem.has_mask && input + 1 == problem.inputs.size();
    const int64 planes_before = schedule.tiles.parts + static_cast<int64>(input - first);
    const InputReader reader(schedule.tiles, call, input, kernels.others[input - first]);
    (is_mask ? block.keep : block.weight) =
        stage(reader, tiles + planes_before * schedule.tiles.plane_bytes)[0];
  }
}

}  // namespace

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
    return reader.tile(patch, tile, scratch_ + schedule_.tiles.row_buffer, ahead);
  };
  const Parts values = evaluator_ ? evaluator_->tile(patch, kernels.values)
                                  : stage({schedule_.tiles, call_, 0, kernels.values}, scratch_);
  Block block = block_of(values, patch.lanes, patch.positions, ahead);
  add_other_inputs(schedule_, call_, kernels, scratch_, block, stage);
  return block;
}

void TileLoader::evaluate(const Patch& patch) const {
  if (evaluator_) evaluator_->evaluate(patch);
}

Block TileLoader::lines(const Patch& patch, const FoldKernels& kernels) const {
  int64 ahead = 0;
  for (int64 part = 0; evaluator_ && part < schedule_.tiles.parts; ++part)
    ahead = std::max(ahead, evaluator_->result(static_cast<std::size_t>(part)).ahead);
  const auto stage = [&](const InputReader& reader, std::byte* tile) {
    const Lines lines =
        reader.lines(patch, Pattern::rows, 0, tile, scratch_ + schedule_.tiles.row_buffer);
    if (ahead == 0) ahead = lines.ahead;
    return Parts{Plane{lines.data, lines.step / kStepElements, lines.pitch}};
  };
  const Parts values = evaluator_ ? evaluator_->lines(patch, kernels.values)
                                  : stage({schedule_.tiles, call_, 0, kernels.values}, scratch_);
  Block block = block_of(values, patch.lanes, patch.positions);
  add_other_inputs(schedule_, call_, kernels, scratch_, block, stage);
  block.ahead = {displaced(block.re.data, ahead), 0, 0};
  return block;
}

Block TileLoader::line(const Patch& patch, const FoldKernels& kernels) const {
  const auto stage = [&](const InputReader& reader, std::byte* tile) {
    return reader.line(patch, tile);
  };
  const Parts values = evaluator_ ? evaluator_->lines(patch, kernels.values)
                                  : stage({schedule_.tiles, call_, 0, kernels.values}, scratch_);
  Block block = block_of(values, 1, patch.positions);
  add_other_inputs(schedule_, call_, kernels, scratch_, block, stage);
  return block;
}

}  // namespace axfold::detail::cpu
