#include "cpu/stage.hpp"

namespace axfold::detail::cpu {
namespace {

// The flags where there is no mask: no type reads these bytes as zero, subnormal or NaN.
alignas(kCacheLine) constexpr auto kAllKept = [] {
  std::array<std::byte, kCacheLine> bytes{};
  bytes.fill(std::byte{0x3F});
  return bytes;
}();

Block block_of(const Parts& values, int64 lanes, int64 positions, int64 ahead) {
  return {values[0], values[1], {}, {kAllKept.data(), 0, 0}, lanes, positions, ahead};
}

// Fills in the weights and the mask from `stage(source, tile)`.
template <class Stage>
void add_other_inputs(const Schedule& schedule, const Call& call, const FoldKernels& kernels,
                      std::byte* tiles, Block& block, const Stage& stage) {
  const Problem& problem = schedule.problem;
  const std::size_t first = problem.value_inputs();
  for (std::size_t input = first; input < problem.inputs.size(); ++input) {
    const bool is_mask = problem.has_mask && input + 1 == problem.inputs.size();
    const int64 planes_before = schedule.value_parts + static_cast<int64>(input - first);
    const Source source(schedule, call, input, kernels.others[input - first]);
    (is_mask ? block.keep : block.weight) =
        stage(source, tiles + planes_before * schedule.plane_bytes)[0];
  }
}

}  // namespace

Stager::Stager(const Schedule& schedule, const Call& call, std::byte* scratch)
    : schedule_(schedule), call_(call), scratch_(scratch) {
  if (schedule.values) evaluator_.emplace(schedule, *schedule.values, call, scratch);
}

Block Stager::in_place(const Patch& patch) const {
  Block block = Source(schedule_, call_, 0, schedule_.folds[0].values).in_place(patch);
  block.keep = {kAllKept.data(), 0, 0};
  if (schedule_.fused == schedule_.folds[0].vector.fused_rows) {
    block.positions -=
        patch.position % kRowBatch == 0 ? block.positions % kRowBatch : block.positions;
  }
  return block;
}

Block Stager::evaluate(const Patch& patch) const {
  if (!evaluator_) return {};
  evaluator_->evaluate(patch);
  const Lines& rows = evaluator_->result(0);
  const bool whole_batches = patch.position % kRowBatch == 0 && patch.positions % kRowBatch == 0;
  if (schedule_.fused_values == nullptr || rows.step == 0 || !whole_batches) return {};
  const Plane plane{rows.data, rows.step / kChunk, rows.pitch};
  return block_of({plane, plane}, patch.lanes, patch.positions, 0);
}

Block Stager::tile(const Patch& patch, const FoldKernels& kernels) const {
  int64 ahead = 0;
  const auto stage = [&](const Source& source, std::byte* tile) {
    return source.tile(patch, tile, scratch_ + schedule_.row_buffer, ahead);
  };
  const Parts values = evaluator_ ? evaluator_->tile(patch, kernels.values)
                                  : stage({schedule_, call_, 0, kernels.values}, scratch_);
  Block block = block_of(values, patch.lanes, patch.positions, ahead);
  add_other_inputs(schedule_, call_, kernels, scratch_, block, stage);
  return block;
}

Block Stager::line(const Patch& patch, const FoldKernels& kernels) const {
  const auto stage = [&](const Source& source, std::byte* tile) {
    return source.line(patch, tile);
  };
  const Parts values = evaluator_ ? evaluator_->line(patch, kernels.values)
                                  : stage({schedule_, call_, 0, kernels.values}, scratch_);
  Block block = block_of(values, 1, patch.positions, 0);
  add_other_inputs(schedule_, call_, kernels, scratch_, block, stage);
  return block;
}

}  // namespace axfold::detail::cpu
