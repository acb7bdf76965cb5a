// Crossing lines that are copied apart. A block has a node of each line for each lane, and one
// more, since lines start anywhere in a node.
#include <algorithm>

#include "base/interruption.hpp"
#include "cpu/axes/crossing.hpp"
#include "cpu/axes/lanes.hpp"
#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kFewLines = 64;
constexpr int64 kMaxBlockBytes = 384 << 10;
constexpr int64 kAheadOfRows = 8192;
constexpr int64 kMaxPrefetched = 64 << 10;
// What is prefetched beside a tile's lines is lost at the end of a task's.
constexpr int64 kNarrowestLoadedBand = 256;
// Up to two nodes of each line go number by number.
constexpr int64 kMinNodesInLine = 6;

int64 node_length_of(const Schedule& schedule) {
  return std::max<int64>(shortest_node(schedule), kLineBatch);
}

std::optional<Crossing> in_blocks(const Schedule& schedule, int64 wanted_tasks, int64 most_nodes) {
  const Problem& problem = schedule.problem;
  Crossing crossing{};
  crossing.band_width = crossing.lines = schedule.leader.reduced[0].size;
  crossing.seam_spacing = crossing.line_length = problem.length / crossing.lines;
  const int64 node = crossing.node_length = node_length_of(schedule);
  if (!schedule.kernels.takes_lines || crossing.line_length < kMinNodesInLine * node)
    return std::nullopt;
  crossing.block = node * std::min(schedule.vector_lanes, most_nodes);
  crossing.copied = (crossing.line_length & -node) - node;
  const int64 blocks = ceil_div(crossing.copied, crossing.block);
  crossing.piece_length =
      ceil_div(blocks, ceil_div(wanted_tasks, problem.outputs)) * crossing.block;
  crossing.pieces = ceil_div(crossing.copied, crossing.piece_length);
  crossing.bands = 1;
  crossing.tasks = problem.outputs * crossing.pieces;
  return crossing;
}

// One task's way from the input to the nodes.
class BlockFolder {
 public:
  BlockFolder(const Schedule& schedule, const Call& call, std::byte* shared, std::byte* own,
              int64 output)
      : schedule_(schedule),
        crossing_(*schedule.crossing),  // NOLINT(bugprone-unchecked-optional-access)
        call_(call),
        shared_(shared),
        own_(own),
        output_(output),
        lanes_(schedule, call, own) {}

  // These take `count` positions of each line, from `row` on.
  void fold_dense(int64 row, int64 count) const {
    const Operand& input = schedule_.leader;
    const int64 stride = input.reduced.inner().stride;
    const std::byte* rows = call_.inputs[0] + input.kept.offset(output_) + row * stride;
    const int64 copied = count + crossing_.node_length;
    for (std::size_t fold = 0; fold < schedule_.kernels.folds.size(); ++fold) {
      const LaneConversion& conversion = schedule_.kernels.folds[fold].values;
      const int64 size = conversion.lane_bytes;
      copy_apart(conversion, rows, copied);
      for (int64 line = 0; line < crossing_.lines; ++line) {
        Plane copy{own_ + crossing_.scratch + line * crossing_.pitch, size, 0};
        // Together the lines' folds prefetch the start of the next block.
        const int64 share =
            std::min(count * stride / 2, kMaxPrefetched) * (line + 1) / crossing_.lines;
        copy.ahead = ahead_of_copy(displaced(rows, copied * stride + kAheadOfRows + share), 0,
                                   copy.data + count * size);
        fold_line(fold, block_of({copy}, 1, count), 0, line * crossing_.line_length + row, count);
      }
    }
  }

  void fold_loaded(int64 row, int64 count, int64 first_line, int64 end_line) const {
    const int64 length = crossing_.line_length;
    const int64 lanes = std::min(schedule_.vector_lanes, crossing_.lines);
    for (int64 line = first_line; line < end_line; line += lanes) {
      // The last tile steps back, so that it too is transposed in whole vectors.
      const int64 first = std::min(line, crossing_.lines - lanes);
      const Patch patch{output_, first * length + row, lanes, count + crossing_.node_length,
                        length};
      lanes_.loader().evaluate(patch);
      Block tile;
      for (const std::size_t fold : schedule_.kernels.staging_order) {
        const FoldKernels& kernels = schedule_.kernels.folds[fold];
        if (!kernels.shares_tile) tile = lanes_.loader().lines(patch, kernels);
        for (int64 lane = line - first; lane < lanes; ++lane)
          fold_line(fold, tile, lane, patch.position + lane * length, count);
      }
    }
  }

 private:
  void copy_apart(const LaneConversion& conversion, const std::byte* rows, int64 count) const {
    const Copiers& copiers = conversion.copiers;
    const int64 size = conversion.lane_bytes;
    const int64 stored = schedule_.element_bytes;
    const int64 lines = crossing_.lines;
    const int64 stride = schedule_.leader.reduced.inner().stride;
    const std::byte* limit = call_.inputs[0] + schedule_.leader.extent.end;
    std::byte* tile = own_ + crossing_.scratch;
    if (stride <= kLongestVectorStep * stored) {
      copiers.convert(
          {rows, lines, stored, count, stride, limit, kAheadOfRows, tile, crossing_.pitch});
    } else if (conversion.stored_as_lanes) {
      copiers.transpose({rows, size, stride}, count, lines, kAheadOfRows, tile, crossing_.pitch);
    } else {
      const int64 together = stride == lines * stored ? count : 1;
      std::byte* converted = tile + crossing_.tile_bytes;
      copiers.convert({rows, count / together, stride, together * lines, stored, limit,
                       kAheadOfRows, converted, lines * size});
      copiers.transpose({converted, size, lines * size}, count, lines, 0, tile, crossing_.pitch);
    }
  }

  // Writes the nodes of `count` positions of a lane, which starts at position `start`, from its
  // first whole node on.
  void fold_line(std::size_t fold, Block tile, int64 lane, int64 start, int64 count) const {
    const FoldKernels& kernels = schedule_.kernels.folds[fold];
    const Parameters& parameters = call_.outputs[fold].parameters;
    const int64 node = crossing_.node_length;
    const int64 skipped = -start & (node - 1);
    for (Plane* plane : {&tile.re, &tile.im, &tile.weight, &tile.keep}) {
      plane->data =
          displaced(plane->data, lane * plane->lane_stride + skipped * plane->position_stride);
    }
    tile.lanes = 1;
    tile.positions = count;
    checkpoint(count);
    const Stack stack = lanes_.stack(fold);
    kernels.vector.fold_lines(parameters, tile, 0, count, node, stack);
    kernels.vector.pad_lines(parameters, count, node, stack);
    kernels.vector.unpack(lanes_.close(fold, count / node, node), count / node,
                          node_at(schedule_, kernels, shared_, output_, start + skipped));
  }

  const Schedule& schedule_;
  const Crossing& crossing_;
  const Call& call_;
  std::byte* shared_;
  std::byte* own_;
  int64 output_;
  Lanes lanes_;
};

}  // namespace

std::optional<Crossing> in_dense_blocks(const Schedule& schedule, int64 wanted_tasks) {
  const Walk& walk = schedule.leader.reduced;
  if (walk.rank() > 2 || walk[0].size > kFewLines ||
      walk[1].stride < walk[0].size * schedule.element_bytes) {
    return std::nullopt;
  }
  std::optional<Crossing> crossing = in_blocks(schedule, wanted_tasks, schedule.vector_lanes);
  if (!crossing || crossing->copied < 2 * crossing->block) return std::nullopt;
  // Whole vectors are read, so one node more is left at the end of each line.
  crossing->copied -= crossing->node_length;
  crossing->pitch =
      (crossing->block + crossing->node_length) * schedule.kernels.lane_bytes + kCacheLine;
  crossing->tile_bytes = round_up<int64>(crossing->lines, 4) * crossing->pitch;
  const bool converts = std::ranges::any_of(
      schedule.kernels.folds, [](const FoldKernels& fold) { return !fold.values.stored_as_lanes; });
  crossing->worker_bytes = (converts ? 2 : 1) * crossing->tile_bytes;
  return crossing->worker_bytes <= kMaxBlockBytes ? crossing : std::nullopt;
}

std::optional<Crossing> in_loaded_blocks(const Schedule& schedule, int64 wanted_tasks) {
  const Problem& problem = schedule.problem;
  const int64 lines = schedule.leader.reduced[0].size;
  const auto has_even_lines = [&](const Operand& input) {
    return input.reduced[0].size % lines == 0;
  };
  const int64 nodes =
      schedule.largest_transposed_tile() / schedule.vector_lanes / node_length_of(schedule);
  // Otherwise a line is read as well by itself.
  const bool lines_interleave =
      std::abs(schedule.leader.reduced.inner().stride) >= lines * schedule.element_bytes;
  if (problem.pattern != Pattern::rows || !lines_interleave || nodes < 3 ||
      !std::ranges::all_of(problem.inputs, has_even_lines)) {
    return std::nullopt;
  }
  std::optional<Crossing> crossing = in_blocks(schedule, wanted_tasks, nodes - 1);
  if (!crossing) return crossing;
  const int64 even = ceil_div(lines, ceil_div(wanted_tasks, crossing->tasks));
  crossing->band_width = round_up(std::max(even, kNarrowestLoadedBand), schedule.vector_lanes);
  crossing->bands = ceil_div(lines, crossing->band_width);
  crossing->tasks *= crossing->bands;
  crossing->is_loaded = true;
  return crossing;
}

void write_nodes_of_blocks(const Schedule& schedule, const Call& call, std::byte* shared,
                           std::byte* own, int64 task) {
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  const BlockFolder folder(schedule, call, shared, own, task / crossing.pieces / crossing.bands);
  const int64 line = task / crossing.pieces % crossing.bands * crossing.band_width;
  const int64 first = task % crossing.pieces * crossing.piece_length;
  const int64 end = std::min(first + crossing.piece_length, crossing.copied);
  for (int64 row = first; row < end; row += crossing.block) {
    const int64 count = std::min(crossing.block, end - row);
    crossing.is_loaded
        ? folder.fold_loaded(row, count, line, std::min(line + crossing.band_width, crossing.lines))
        : folder.fold_dense(row, count);
  }
}

}  // namespace axfold::detail::cpu
