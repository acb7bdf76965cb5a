#include "cpu/scan/traced_tile.hpp"

#include "cpu/kernels/target.hpp"

namespace axfold::detail::cpu {
namespace {

TileLines moved(TileLines lines, TileExtent by) {
  lines.first += by.lines * lines.pitch + (lines.repeats ? 0 : by.count);
  return lines;
}

}  // namespace

TracedTile::TracedTile(const StateTiling& tiling, const Call& call, std::byte* scratch)
    : StateTile(tiling, call, scratch),
      kernels_(*tiling.join),
      primitives_(primitives_of(tiling.spec.target)),
      states_(kernels_, call, scratch) {}

void TracedTile::put(std::size_t field, const Lines& from, TileExtent extent, TileLines to) const {
  const DType held = held_as(kernels_.parts[field].type);
  const OutputLines out{address(field, to.first), to.pitch * kernels_.parts[field].bytes,
                        extent.lines, ceil_div(extent.count, kStepElements)};
  primitives_.cast(held, held)(out, from, from, from);
}

// A step of the first state of each of `count` lines.
Lines TracedTile::repeated(std::size_t field, TileLines lines, int64 count) const {
  const Lines from = lines_of(field, lines);
  std::byte* const to = scratch_ + tiling_.repeated_states +
                        static_cast<int64>(field) * kernels_.elements * int64{sizeof(int64)};
  tiling_.copiers_of(kernels_.parts[field].bytes)
      .convert({from.data, count, from.pitch, kStepElements, 0, nullptr, 0, to, from.step});
  return {to, from.step, 0, 0};
}

// As much at a time as the interpreter has room for. join_earlier(done, part) changes states_.
template <class Earlier>
void TracedTile::replace(TileExtent extent, TileLines to, TileLines from,
                         const Earlier& join_earlier) {
  const int64 count = round_up(extent.count, kStepElements);
  const int64 together = std::max<int64>(kernels_.elements / count, 1);
  for (TileExtent done{0, 0}; done.lines < extent.lines; done.lines += together) {
    for (done.count = 0; done.count < count; done.count += kernels_.elements) {
      const TileExtent part{std::min(together, extent.lines - done.lines),
                            std::min(kernels_.elements, count - done.count)};
      for (std::size_t i = 0; i < kernels_.parts.size(); ++i)
        states_[i] = lines_of(i, moved(from, done));
      join_earlier(done, part);
      for (std::size_t i = 0; i < kernels_.parts.size(); ++i)
        put(i, states_[i], part, moved(to, done));
    }
  }
}

void TracedTile::join(TileExtent extent, TileLines to, TileLines left, TileLines right,
                      int64 /*left_length*/, const StateLengths& /*right_lengths*/) {
  replace(extent, to, right, [&](TileExtent done, TileExtent part) {
    const auto earlier = [&](std::size_t field) {
      return left.repeats ? repeated(field, moved(left, done), part.lines)
                          : lines_of(field, moved(left, done));
    };
    states_.join_after(earlier, part.count, part.lines);
  });
}

void TracedTile::lift_piece(const Patch& piece, TileLines to) {
  for (std::size_t i = 0; i < kernels_.parts.size(); ++i)
    put(i, evaluator_->result(i), tiling_.extent_of(piece.lanes, piece.positions), to);
}

void TracedTile::finish_piece(const Patch& piece, TileLines from, const StateLengths& /*lengths*/) {
  if (call_.outputs[0].parameters.has_initial) {
    replace(
        tiling_.extent_of(piece.lanes, piece.positions), from, from,
        [&](TileExtent, TileExtent part) { states_.add_initial(part.count, false, part.lines); });
  }
  for (std::size_t i = 0; i < kernels_.parts.size(); ++i) {
    const JoinKernels::Part& part = kernels_.parts[i];
    const Destination& output = call_.outputs[part.operand];
    store(piece, output, output.data + part.part * part.result_bytes, lines_of(i, from), part.bytes,
          primitives_.storer(real_part_of(tiling_.problem.folds[part.operand].result)));
  }
}

}  // namespace axfold::detail::cpu
