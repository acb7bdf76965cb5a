#include "cpu/axes/crossing.hpp"

#include <algorithm>
#include <cstring>

#include "base/interruption.hpp"
#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/range_watch.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/tiles/gather.hpp"
#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kMinLines = 16;
// Shorter lines are better transposed whole, unless their copies would share sets of the cache.
constexpr int64 kLongLine = 1024;
constexpr int64 kAliasingLine = 128;
// Lanes in step do much for each row, which shows where it is narrower.
constexpr int64 kWideRowBytes = 256;
constexpr int64 kMaxBroadcastElements = 1 << 24;
constexpr int64 kNarrowestBand = 64;
// A batch of rows this long stays in the L1 cache.
constexpr int64 kBandBytes = 2 << 10;

// Each piece reads up to two nodes past its end, so it should have this many.
constexpr int64 kNodesPerPiece = 16;
constexpr int kMaxLevels = 12;

constexpr int64 kSkewedRows = 2 * kColumnBatch - 1;

// Turns consecutive batches from any start into aligned subtrees. At each level one bit of a lane's
// start says whether two subtrees in a row are a pair, or the first completes the one carried over.
// So the subtrees lag the reads, and unless the start is aligned the first is junk.
class Realigner {
 public:
  Realigner(const Crossing& crossing, const FoldKernels& kernels, const Parameters& parameters,
            int64 lanes, std::byte* scratch)
      : kernels_(kernels),
        parameters_(parameters),
        lanes_(lanes),
        node_length_(crossing.node_length),
        starts_(scratch),
        latest_(scratch += crossing.level_bytes) {
    for (int64 level = 0; level < levels_for(node_length_ / kColumnBatch) - 1; ++level) {
      levels_[level].waiting = scratch += crossing.level_bytes;
      levels_[level].carried = scratch += crossing.level_bytes;
    }
  }

  [[nodiscard]] const std::byte* starts() const { return starts_; }

  void set_start(int64 lane, int64 position) const {
    std::byte* start = starts_ + lane * kernels_.values.lane_bytes;
    kernels_.values.lane_bytes == 4 ? write(start, static_cast<int32>(position))
                                    : write(start, position);
  }

  // An empty stack for the next batch, which ends up in `latest`, as does a node. A leaf that takes
  // half a batch at a time leaves the first half there too, and joins the second to it.
  [[nodiscard]] Stack stack() const { return {latest_, 0}; }
  [[nodiscard]] std::byte* latest() const { return latest_; }

  // Returns whether the batch at this row, counted from 0, completes a node.
  bool take(int64 row) {
    Level* level = levels_;
    for (int64 size = kColumnBatch; size < node_length_; size *= 2, ++level) {
      if ((row & size) == 0) {
        std::swap(latest_, level->waiting);
        return false;
      }
      kernels_.values.copiers.realign({level->carried, level->waiting, latest_, starts_, size,
                                       lanes_, kernels_.vector.state_bytes});
      kernels_.vector.join(parameters_, level->waiting, level->carried, lanes_, size, size);
      std::swap(level->carried, latest_);
      std::swap(level->waiting, latest_);
    }
    return true;
  }

 private:
  struct Level {
    std::byte* waiting;
    std::byte* carried;
  };

  const FoldKernels& kernels_;
  const Parameters& parameters_;
  int64 lanes_;
  int64 node_length_;
  std::byte* starts_;
  std::byte* latest_;
  Level levels_[kMaxLevels]{};
};

// Some neighbouring lines, on their way to one fold.
struct Band {
  const Operand& input;
  const std::byte* data;
  int64 sequence;  // its offset
  int64 lanes;
  const LaneConversion& conversion;
  const std::byte* starts;
  int64 pitch;
  std::byte* rows;  // has room for kSkewedRows, and then for a batch of each part

  // For each lane, the first aligned batch from this position of the first line on.
  [[nodiscard]] Parts batch(int64 position) const {
    const int64 size = conversion.element_bytes;
    const int64 stride = input.reduced.inner().stride;
    const int64 offset = sequence + input.reduced.offset(position);
    const int64 last_row = offset + std::max<int64>((kSkewedRows - 1) * stride, 0);
    const bool in_place =
        conversion.stored_as_lanes && conversion.parts == 1 &&
        run_from(input.reduced, position) >= kSkewedRows &&
        last_row + round_up(lanes, conversion.vector_lanes) * size <= input.extent.end;
    Parts parts{};
    for (int64 part = 0; part < conversion.parts; ++part) {
      for (int64 row = 0; row < kSkewedRows && !in_place; ++row) {
        const std::byte* from = data + sequence + input.reduced.offset(position + row);
        conversion.copiers.convert({from + part * size / 2, 1, 0, lanes, size,
                                    data + input.extent.end, kColumnBatch * stride,
                                    rows + row * pitch, 0});
      }
      std::byte* to = rows + (kSkewedRows + part * kColumnBatch) * pitch;
      conversion.copiers.skew(
          {in_place ? Plane{data + offset, stride, size} : Plane{rows, pitch, 0}, starts, lanes,
           in_place ? kColumnBatch * stride : 0, to, pitch});
      parts[static_cast<std::size_t>(part)] = {to, pitch, conversion.lane_bytes};
    }
    return parts;
  }
};

std::optional<Crossing> in_step(const Schedule& schedule, int64 wanted_tasks) {
  const Problem& problem = schedule.problem;
  const Walk& walk = schedule.leader.reduced;
  if (walk[0].size < kMinLines ||
      std::abs(walk.inner().stride) < kMinLines * schedule.element_bytes)
    return std::nullopt;
  Crossing crossing{};
  crossing.lines = walk[0].size - 1;
  const int64 length = crossing.line_length = problem.length / walk[0].size;
  const int64 node = crossing.node_length =
      std::max({shortest_node(schedule), std::min<int64>(bit_floor(length / kNodesPerPiece), 256),
                int64{kRowBatch}});
  if (length < 4 * node || node > 1 << kMaxLevels) return std::nullopt;
  crossing.covered = round_up(crossing.lines * length, node);

  int64 state_bytes = 0;
  for (const FoldKernels& kernels : schedule.kernels.folds) {
    state_bytes = std::max(state_bytes, kernels.scalar.state_bytes);
  }
  const int64 max_pieces = std::max<int64>(length / (kNodesPerPiece * node), 1);
  const auto bands_of = [&](int64 width) { return ceil_div(crossing.lines, width); };
  int64 width = kBandBytes / schedule.kernels.lane_bytes / schedule.tiles.parts;
  while (width > kNarrowestBand && problem.outputs * bands_of(width) * max_pieces < wanted_tasks) {
    width /= 2;
  }
  crossing.band_width = round_up(ceil_div(crossing.lines, bands_of(width)), schedule.vector_lanes);
  crossing.bands = bands_of(crossing.band_width);
  const int64 pieces =
      std::min(max_pieces, ceil_div(wanted_tasks, problem.outputs * crossing.bands));
  crossing.piece_length = round_up(ceil_div(length, pieces), node);
  crossing.pieces = ceil_div(length, crossing.piece_length);
  crossing.tasks = problem.outputs * crossing.bands * crossing.pieces;

  // An odd number of cache lines, so that rows fall into different sets of the cache.
  const auto room_for = [&](int64 lane_bytes) {
    return (ceil_div(crossing.band_width * lane_bytes, kCacheLine) | 1) * kCacheLine;
  };
  crossing.pitch = room_for(schedule.kernels.lane_bytes);
  crossing.level_bytes = room_for(std::max(state_bytes, schedule.kernels.lane_bytes));
  crossing.tile_bytes = std::max(
      (kSkewedRows + kColumnBatch * schedule.tiles.parts) * crossing.pitch, crossing.level_bytes);
  crossing.worker_bytes =
      crossing.tile_bytes + 2 * levels_for(node / kColumnBatch) * crossing.level_bytes;
  return crossing;
}

}  // namespace

int64 Crossing::nodes_from(int64 position) const {
  if (copied == 0) return position < covered ? covered - position : -kMaxLaneLength;
  const int64 line = position / line_length;
  const int64 first = round_up(line * line_length, node_length);
  if (position < first) return position - first;
  if (position < first + copied) return first + copied - position;
  return line + 1 == lines ? -kMaxLaneLength
                           : position - round_up((line + 1) * line_length, node_length);
}

std::optional<Crossing> Crossing::of(const Schedule& schedule, int64 wanted_tasks) {
  const Problem& problem = schedule.problem;
  const Walk& walk = schedule.leader.reduced;
  if (problem.join || schedule.kernels.stops_early || schedule.leader.is_windowed ||
      schedule.vector_lanes == 1 || walk.rank() == 1 || walk[0].stride != schedule.element_bytes) {
    return std::nullopt;
  }
  // Nodes are a share of the elements, of which broadcasting may make far more than memory holds.
  const int64 in_memory = bytes_spanned(schedule.leader) / schedule.element_bytes;
  if (problem.outputs * problem.length > std::max(in_memory, kMaxBroadcastElements))
    return std::nullopt;
  const bool is_plain = !problem.values && problem.inputs.size() == 1;
  if (is_plain) {
    if (const auto dense = in_dense_blocks(schedule, wanted_tasks)) return dense;
  }
  const int64 length = problem.length / walk[0].size;
  const bool fits_tiles = schedule.transposed_elements() >= 2 * schedule.vector_lanes * length;
  const auto stepping = is_plain ? in_step(schedule, wanted_tasks) : std::nullopt;
  if (fits_tiles)
    return length < kLongLine && length % kAliasingLine != 0 ? std::nullopt : stepping;
  if (stepping && walk[0].size * schedule.element_bytes >= kWideRowBytes) return stepping;
  const auto loaded = in_loaded_blocks(schedule, wanted_tasks);
  return loaded ? loaded : stepping;
}

int64 shortest_node(const Schedule& schedule) {
  // A node reads at least this many times the bytes of its state.
  constexpr int64 kReadPerNodeByte = 32;
  return bit_ceil(
      ceil_div(kReadPerNodeByte * schedule.kernels.scalar_state_bytes, schedule.element_bytes));
}

void write_nodes(const Schedule& schedule, const Call& call, std::byte* shared, int worker,
                 int64 task) {
  const RangeWatch range(call);
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  std::byte* own = shared + worker * schedule.scratch.worker_bytes;
  if (crossing.copied != 0) return write_nodes_of_blocks(schedule, call, shared, own, task);
  const Operand& input = schedule.problem.inputs[0];
  const int64 node = crossing.node_length;
  const int64 output = task / crossing.pieces / crossing.bands;
  const int64 line = task / crossing.pieces % crossing.bands * crossing.band_width;
  const int64 skipped = task % crossing.pieces * crossing.piece_length;
  const int64 lanes = std::min(crossing.band_width, crossing.lines - line);
  const int64 length = std::min(crossing.piece_length, crossing.line_length - skipped);
  const auto start_of = [&](int64 lane) { return (line + lane) * crossing.line_length + skipped; };
  const int64 stride = input.reduced.inner().stride;
  std::byte* buffer = own + crossing.scratch;

  for (std::size_t fold = 0; fold < schedule.kernels.folds.size(); ++fold) {
    const FoldKernels& kernels = schedule.kernels.folds[fold];
    const Parameters& parameters = call.outputs[fold].parameters;
    const int64 state_bytes = kernels.scalar.state_bytes;
    Realigner realigner(crossing, kernels, parameters, lanes, buffer + crossing.tile_bytes);
    for (int64 lane = 0; lane < lanes; ++lane) {
      realigner.set_start(lane, start_of(lane) + kColumnBatch - 1);
    }
    const Band band{input,          call.inputs[0], input.kept.offset(output),
                    lanes,          kernels.values, realigner.starts(),
                    crossing.pitch, buffer};

    // A lane that passes the end of its line goes on into the next, as its sequence does.
    for (int64 row = 0; row < round_up(length, node) + node; row += kColumnBatch) {
      // The skew prefetches the next batch, and the fold half of the one after.
      const Lookahead ahead{
          displaced(band.data, band.sequence + input.reduced.offset(start_of(0) + row) +
                                   (kSkewedRows + kColumnBatch / 2) * stride),
          stride, 0};
      kernels.vector.fold(parameters,
                          block_of(band.batch(start_of(0) + row), lanes, kColumnBatch, ahead), 0,
                          realigner.stack());
      if (!realigner.take(row)) continue;
      checkpoint(lanes * node);
      kernels.vector.unpack(realigner.latest(), lanes, buffer);
      for (int64 lane = 0; lane < lanes; ++lane) {
        const int64 start = start_of(lane);
        const int64 position = ((start + kColumnBatch - 1) & -node) + (row & -node);
        if (position < start || position >= start + length) continue;
        std::memcpy(node_at(schedule, kernels, shared, output, position),
                    buffer + lane * state_bytes, static_cast<std::size_t>(state_bytes));
      }
    }
  }
}

std::byte* node_at(const Schedule& schedule, const FoldKernels& kernels, std::byte* shared,
                   int64 output, int64 position) {
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  const int64 node =
      (output * crossing.covered + position) >> (levels_for(crossing.node_length) - 1);
  return shared + kernels.nodes + node * kernels.scalar.state_bytes;
}

}  // namespace axfold::detail::cpu
