#include "cpu/axes/lanes.hpp"

#include <algorithm>

#include "base/interruption.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kSmallTableBytes = 32 << 10;

}  // namespace

int64 Lanes::fold(const Patch& patch, int64 done, int64 end, int64 taken, int64 first_lane) const {
  for (Patch rest = patch; done < end; done += rest.positions) {
    rest = {patch.output, patch.position + done, patch.lanes, stretch_of(end - done, patch.lanes),
            patch.spacing};
    if (std::optional<Block> block = loader_.in_place(rest)) {
      if (schedule_.whole_rows != nullptr && block->positions == patch.positions) {
        checkpoint(block->lanes * block->positions);
        schedule_.whole_rows(parameters(0), *block, 0, stack(0, first_lane));
        return 1;  // a whole row's state stands for one position
      }
      rest.positions = block->positions;
      if (schedule_.tiles.prefetch_lead != 0) block->ahead = lookahead(patch, rest);
      taken = take(*block, taken, first_lane);
      rest.positions = block->positions;
      continue;
    }
    // Tiles end where batches do, so that the fused leaf can take over again.
    const int64 batch = schedule_.tiles.positions % kRowBatch == 0 ? kRowBatch : kColumnBatch;
    const int64 misfit = schedule_.tiles.positions > batch ? done % batch : 0;
    rest.positions = std::min(rest.positions, schedule_.tiles.positions - misfit);
    const int64 before = taken;
    for (int64 lane = 0; lane < patch.lanes; lane += schedule_.tiles.lanes) {
      rest.output = patch.output + lane;
      rest.lanes = std::min(schedule_.tiles.lanes, patch.lanes - lane);
      taken = fold_tile(rest, lookahead(patch, rest), before, first_lane + lane);
    }
  }
  return taken;
}

void Lanes::fold_lines(const Patch& patch, int64 subtree) const {
  const TileSpec& tiles = schedule_.tiles;
  // Lines that go along together are interleaved, so a tile has a part of each.
  const int64 together = schedule_.along() ? patch.lanes : 1;
  const int64 elements = tiles.lanes * tiles.positions;
  const int64 positions = std::min(patch.positions, bit_floor(elements / together));
  const int64 lanes =
      positions < patch.positions ? together : std::min(elements / positions, tiles.lanes);
  for (int64 lane = 0; lane < patch.lanes; lane += lanes) {
    for (int64 first = 0; first < patch.positions; first += positions) {
      const Patch tile{patch.output + lane, patch.position + first,
                       std::min(lanes, patch.lanes - lane), positions, 0};
      checkpoint(tile.lanes * positions);
      loader_.evaluate(tile);
      Block block;
      for (const std::size_t fold : schedule_.kernels.staging_order) {
        if (!folds_[fold].shares_tile) block = loader_.lines(tile, folds_[fold]);
        folds_[fold].vector.fold_lines(parameters(fold), block, lane * patch.positions + first,
                                       patch.positions, subtree, stack(fold));
        // The next fold prefetches half a tile further, or memory would be idle meanwhile.
        if (block.re.ahead != 0) {
          block.re.ahead += (tile.lanes / 2) * block.re.lane_stride +
                            (tile.lanes == 1 ? positions / 2 : 0) * block.re.position_stride;
        }
      }
    }
  }
  for (std::size_t fold = 0; fold < folds_.size(); ++fold) {
    folds_[fold].vector.pad_lines(parameters(fold), patch.lanes * patch.positions, subtree,
                                  stack(fold));
  }
}

int64 Lanes::fold_rows_as_lines(Patch patch) const {
  const int64 whole = patch.positions & -kLineBatch;
  for (int64 left = whole; left > 0; left -= patch.positions, patch.position += patch.positions) {
    patch.positions = bit_floor(left);
    fold_lines(patch, patch.positions);
  }
  return whole;
}

bool Lanes::fold_tables(Strip strip) const {
  const Operand& input = schedule_.leader;
  const int64 size = schedule_.element_bytes;
  const int64 length = schedule_.problem.length;
  const int64 width = std::min(input.kept.inner().size, strip.count);
  const int64 padded = round_up(width, schedule_.vector_lanes);
  const int64 stride = input.kept.inner().stride;
  const int64 step = input.reduced.inner().stride;
  const int64 run = std::min(input.reduced.inner().size, length);

  Block block = block_of({Plane{nullptr, step, stride}}, width, run);
  block.more_tables = strip.count / width - 1;
  block.table_stride = strip.count > width ? input.kept[input.kept.rank() - 2].stride : 0;
  const int64 first = input.kept.offset(strip.first);
  int64 furthest = first + block.more_tables * block.table_stride + (padded - 1) * stride;
  for (int axis = 0; axis < input.reduced.rank(); ++axis) {
    const auto [positions, distance] = input.reduced[axis];
    furthest += std::max<int64>((std::min(positions, length) - 1) * distance, 0);
  }
  if (furthest + size > input.extent.end) return false;

  const int64 next = input.kept.offset((strip.first + strip.count) % schedule_.problem.outputs);
  // Whole rows are read in order. Otherwise each read prefetches its like in the next strip, or for
  // columns of many runs, in the next run.
  const bool in_order = schedule_.reads_short_rows && run == length;
  const bool is_deep =
      schedule_.tiles.prefetches && !schedule_.reads_short_rows && has_many_runs(input.reduced);
  int64 lead = in_order ? kPageBytes : std::max(next - first, kPageBytes);
  for (int64 done = 0; done < length; done += run) {
    const int64 offset = first + input.reduced.offset(done);
    if (is_deep) lead = distance_along(input.reduced, done, run);
    block.re.data = call_.inputs[0] + offset;
    block.re.ahead = schedule_.tiles.prefetches ? lead : 0;
    if (schedule_.tiles.prefetch_lead != 0 || is_deep) {
      block.ahead = {displaced(block.re.data, lead), strip.count * size,
                     ceil_div(schedule_.vector_lanes * size * width, padded)};
    }
    checkpoint(strip.count * run);
    schedule_.fused(parameters(0), block, done, stack(0));
  }
  return true;
}

int64 Lanes::fold_tile(const Patch& patch, const Lookahead& ahead, int64 taken,
                       int64 first_lane) const {
  checkpoint(patch.lanes * patch.positions);
  if (std::optional<Block> block = loader_.prepare(patch)) {
    block->ahead = ahead;
    return take(*block, taken, first_lane);
  }
  // Each fold prefetches a share of the next tile.
  const auto folds = std::ssize(folds_);
  const int64 share = patch.lanes * schedule_.element_bytes / folds;
  const std::byte* next = ahead.data;
  Block block;
  for (const std::size_t fold : schedule_.kernels.staging_order) {
    const FoldKernels& kernels = folds_[fold];
    if (!kernels.shares_tile) block = loader_.tile(patch, kernels);
    if (next != nullptr) {
      block.ahead = {next, share,
                     ceil_div(kernels.values.vector_lanes * schedule_.element_bytes, folds)};
      next = displaced(next, share * patch.positions);
    }
    kernels.vector.fold(parameters(fold), block, taken, stack(fold, first_lane));
    block.ahead = {};
  }
  return taken + patch.positions;
}

int64 Lanes::take(Block& block, int64 taken, int64 first_lane) const {
  checkpoint(block.lanes * block.positions);
  if (schedule_.reading == Reading::fused) {
    const FoldLeaf leaf = block.im.data != nullptr && schedule_.kernels.differences
                              ? folds_[0].vector.fused_differences
                              : schedule_.fused;
    leaf(parameters(0), block, taken, stack(0, first_lane));
    return taken + block.positions;
  }
  return taken + condense(block, taken, first_lane);
}

// Returns how many positions the block became.
int64 Lanes::condense(Block& block, int64 taken, int64 first_lane) const {
  // Several rows of narrow columns pass for one, gaps and all, and so leave several positions.
  const int64 lanes = block.lanes;
  const int64 row_bytes = block.re.position_stride;
  const int64 pitch = row_bytes / schedule_.element_bytes;
  int64 merged = 1;
  if (schedule_.problem.pattern == Pattern::columns && pitch >= lanes &&
      pitch * schedule_.element_bytes == row_bytes &&
      row_bytes <= lanes * schedule_.element_bytes + kCacheLine) {
    merged = std::min(kCondensedRowBytes / row_bytes, block.positions / kColumnBatch);
    merged = bit_floor(std::max<int64>(merged, 1));
    // The hardware cannot prefetch the quarters of a small table.
    const int64 bytes = block.positions * row_bytes;
    if (schedule_.tiles.prefetches && bytes <= kSmallTableBytes)
      block.re.ahead = std::max(bytes, kPageBytes);
  }
  if (schedule_.problem.pattern == Pattern::rows && schedule_.tiles.prefetches)
    block.re.ahead = kPageBytes / 2;
  Block wide = block;
  wide.lanes += (merged - 1) * pitch;
  wide.re.position_stride *= merged;
  wide.positions = std::min(block.positions / merged, schedule_.condensing.kernel.max_positions);
  block.positions = wide.positions * merged;

  const LaneConversion& conversion = schedule_.condensing.conversion;
  std::byte* numbers = own_ + schedule_.condensing.numbers;
  std::byte* converted = own_ + schedule_.condensing.lanes;
  schedule_.condensing.kernel.condense(wide, numbers);
  conversion.copiers.convert(
      {numbers, 1, 0, wide.lanes, conversion.element_bytes, converted, 0, converted, 0});
  const Plane plane{converted, pitch * conversion.lane_bytes, conversion.lane_bytes};
  schedule_.condensing.fold(parameters(0), block_of({plane}, lanes, merged), taken,
                            stack(0, first_lane));
  return merged;
}

Lookahead Lanes::lookahead(const Patch& whole, const Patch& part) const {
  if (schedule_.tiles.prefetch_lead == 0) return {};
  const int64 size = schedule_.element_bytes;
  const int64 outputs = schedule_.along() ? schedule_.strips.width : whole.lanes;
  const int64 read = part.position * outputs + (part.output - whole.output) * part.positions;
  const int64 offset =
      schedule_.leader.kept.offset(whole.output) + read * size + schedule_.tiles.prefetch_lead;
  const bool rows = schedule_.problem.pattern == Pattern::rows;
  return {displaced(call_.inputs[schedule_.problem.leader], offset),
          (rows ? part.positions : part.lanes) * size, schedule_.vector_lanes * size};
}

std::byte* Lanes::close(std::size_t fold, int64 lanes, int64 taken) const {
  return folds_[fold].close(parameters(fold), stack(fold), lanes, taken);
}

Stack Lanes::stack(std::size_t fold, int64 first_lane) const {
  const int64 state_bytes = folds_[fold].vector.state_bytes;
  return {own_ + folds_[fold].stack + first_lane * state_bytes,
          schedule_.stack_lanes * state_bytes};
}

}  // namespace axfold::detail::cpu
