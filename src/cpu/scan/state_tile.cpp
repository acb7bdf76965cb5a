#include "cpu/scan/state_tile.hpp"

#include <cstring>

namespace axfold::detail::cpu {

StateTile::StateTile(const StateTiling& tiling, const Call& call, std::byte* scratch)
    : tiling_(tiling), call_(call), scratch_(scratch), watch_(call) {
  // Padding is joined too. Garbage there would be slow, and could pass for an overflow.
  if (std::exchange(scratch[tiling.is_cleared], std::byte{1}) == std::byte{0})
    std::memset(scratch, 0, static_cast<std::size_t>(tiling.is_cleared));
  if (tiling.values) evaluator_.emplace(tiling.spec, *tiling.values, call, scratch);
}

template <class Visit>
void StateTile::for_each_piece(const Patch& patch, TileLines lines, const Visit& visit) {
  for (int64 done = 0; done < patch.positions; done += tiling_.spec.positions) {
    const int64 positions = std::min(tiling_.spec.positions, patch.positions - done);
    visit(Patch{patch.output, patch.position + done, patch.lanes, positions, 0},
          TileLines{lines.first + done * (tiling_.has_rows() ? 1 : lines.pitch), lines.pitch});
  }
}

void StateTile::lift(const Patch& patch, TileLines to) {
  for_each_piece(patch, to, [&](const Patch& piece, TileLines lines) {
    if (evaluator_) evaluator_->evaluate(piece);
    lift_piece(piece, lines);
  });
}

void StateTile::finish(const Patch& patch, TileLines from, int64 length, int64 growth) {
  for_each_piece(patch, from, [&](const Patch& piece, TileLines lines) {
    const int64 first = length + (piece.position - patch.position) * growth;
    finish_piece(piece, lines, tiling_.lengths_from(first, growth));
  });
}

// Lines whose results alternate in memory are made one, which is then stored in vectors.
void StateTile::interleave(ResultLines& to, Lines& from, int64 bytes) const {
  if (to.lines == 1 || to.stride != to.lines * to.pitch || bytes > 8) return;
  std::byte* const buffer = scratch_ + tiling_.interleaved_results;
  const std::byte* const limit = from.data + (to.lines - 1) * from.pitch + to.count * bytes;
  tiling_.copiers_of(bytes).convert(
      {from.data, to.count, bytes, to.lines, from.pitch, limit, 0, buffer, to.lines * bytes});
  from = {buffer, 0, from.step, 0};
  to = {to.to, 1, 0, to.lines * to.count, to.pitch, to.bypasses_caches};
}

}  // namespace axfold::detail::cpu
