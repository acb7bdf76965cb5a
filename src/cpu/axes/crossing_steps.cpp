// Crossing lines that lanes walk in step, a row of adjacent elements at a time.
#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "base/interruption.hpp"
#include "cpu/axes/crossing.hpp"
#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/tiles/gather.hpp"
#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kMinLines = 16;
constexpr int64 kNarrowestBand = 64;
// A batch of rows this long stays in the L1 cache.
constexpr int64 kBandBytes = 2 << 10;

// Each piece reads up to two nodes past its end, so it should have this many.
constexpr int64 kNodesPerPiece = 16;
constexpr int64 kMinNodesPerLine = 4;
// The node at a seam goes number by number.
constexpr int64 kMinNodesPerSeam = 64;
// Longer nodes would save little more.
constexpr int64 kLongNode = 256;
constexpr int kMaxLevels = 12;

constexpr int64 kSkewedRows = 2 * kColumnBatch - 1;

// A lane writes the nodes that start at these positions of a sequence.
struct Piece {
  int64 output;
  int64 start;
  int64 end;
  std::byte* nodes = nullptr;  // of the fold in hand, from the one that the first batch lies in
};

int64 pieces_bytes(const Crossing& crossing) {
  return round_up(crossing.band_width * int64{sizeof(Piece)}, kCacheLine);
}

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
  const Crossing& crossing;
  const std::byte* data;
  int64 end;    // of the input
  int64 first;  // line's offset
  int64 lanes;
  const FoldKernels& kernels;
  const std::byte* starts;
  std::byte* buffer;  // has room for kSkewedRows, and then for a batch of each part

  // Folds each lane's first aligned batch from this row on.
  void fold_batch(const Parameters& parameters, int64 row, Stack stack) const {
    const LaneConversion& conversion = kernels.values;
    const bool skews = !crossing.has_aligned_lines();
    const int64 rows = skews ? kSkewedRows : kColumnBatch;
    const int64 size = conversion.element_bytes;
    const int64 stride = crossing.rows.inner().stride;
    const int64 offset = first + crossing.rows.offset(row);
    const auto ahead = [&](int64 later) { return distance_along(crossing.rows, row, later); };
    const bool has_leaf = kernels.in_place_columns() != nullptr;
    const bool in_place = has_leaf && (conversion.stored_as_lanes || !skews) &&
                          run_from(crossing.rows, row) >= rows &&
                          readable_lanes(offset, rows) >= round_up(lanes, conversion.vector_lanes);

    Parts parts{Plane{data + offset, stride, size}};
    for (int64 part = 0; part < conversion.parts; ++part) {
      Plane& plane = parts[static_cast<std::size_t>(part)];
      std::byte* batch = buffer + (kSkewedRows + part * kColumnBatch) * crossing.pitch;
      if (!in_place) plane = convert(row, rows, part, ahead(kColumnBatch), skews ? buffer : batch);
      if (!skews) continue;
      conversion.copiers.skew(
          {plane, starts, lanes, in_place ? ahead(kColumnBatch) : 0, batch, crossing.pitch});
      plane = {batch, crossing.pitch, conversion.lane_bytes};
    }
    // A skew prefetches the next batch, and the fold half of the one after.
    const Lookahead next{displaced(data, offset + ahead(kSkewedRows + kColumnBatch / 2)), stride,
                         0};
    const FoldLeaf leaf = in_place ? kernels.in_place_columns() : kernels.vector.fold;
    leaf(parameters, block_of(parts, lanes, kColumnBatch, next), 0, stack);
  }

  // Lanes that have passed a seam may have passed the input's end too.
  [[nodiscard]] int64 readable_lanes(int64 offset, int64 rows) const {
    const int64 furthest = offset + std::max<int64>((rows - 1) * crossing.rows.inner().stride, 0);
    return (end - furthest) / kernels.values.element_bytes;
  }

  Plane convert(int64 row, int64 rows, int64 part, int64 ahead, std::byte* to) const {
    const int64 size = kernels.values.element_bytes;
    for (int64 done = 0, run = 0; done < rows; done += run) {
      run = std::min(rows - done, run_from(crossing.rows, row + done));
      const int64 offset = first + crossing.rows.offset(row + done);
      const int64 count = std::min(lanes, readable_lanes(offset, run));
      if (count <= 0) continue;
      kernels.values.copiers.convert({data + offset + part * size / 2, run,
                                      crossing.rows.inner().stride, count, size, data + end, ahead,
                                      to + done * crossing.pitch, crossing.pitch});
    }
    return {to, crossing.pitch, kernels.values.lane_bytes};
  }
};

// A line is the reduced axes inside `axis`. A lane that passes its end reads on in the next line, a
// few lanes further along the row. So `lines` is 0 unless `axis` is among those that make a row.
Crossing lines_inside(const Operand& input, int64 element_bytes, int axis) {
  struct OuterAxis {
    Walk::Axis in_memory;
    int64 elements;  // in one step of it, with the sequences counted end to end
  };
  std::vector<OuterAxis> outer;
  int64 elements = 1;
  for (const Walk* walk : {&input.reduced, &input.kept}) {
    for (int i = walk->rank() - 1; i >= 0; elements *= (*walk)[i--].size) {
      if (walk == &input.kept || i <= axis) outer.push_back({(*walk)[i], elements});
    }
  }
  Crossing crossing{};
  crossing.line_length = outer[0].elements;
  crossing.seam_spacing = crossing.line_length * input.reduced[axis].size;
  for (int i = axis; i < input.reduced.rank(); ++i) crossing.rows.append(input.reduced[i]);

  // The axes that make up a row move to the front.
  int64 adjacent = 1;
  for (auto next = outer.begin(); next != outer.end(); ++next) {
    const auto found = std::find_if(next, outer.end(), [&](const OuterAxis& other) {
      return other.in_memory.stride == adjacent * element_bytes;
    });
    if (found == outer.end()) break;
    std::iter_swap(next, found);
    adjacent *= next->in_memory.size;
    if (crossing.lines != 0 || next->elements == crossing.line_length) crossing.lines = adjacent;
  }
  for (const auto& [in_memory, step] : outer | std::views::reverse) {
    crossing.line_offsets.append(in_memory);
    crossing.line_starts.append({in_memory.size, step});
  }
  return crossing;
}

// Shorter lines are more, and so make wider rows.
std::optional<Crossing> choose_lines(const Schedule& schedule) {
  const Walk& walk = schedule.leader.reduced;
  const int64 shortest = std::max<int64>(shortest_node(schedule), kRowBatch);
  if (std::abs(walk.inner().stride) < kMinLines * schedule.element_bytes ||
      shortest > 1 << kMaxLevels || schedule.problem.length < kMinNodesPerSeam * shortest)
    return std::nullopt;
  std::optional<Crossing> best;
  for (int axis = 0; axis + 1 < walk.rank(); ++axis) {
    const int64 row_bytes = best ? best->lines * schedule.element_bytes : 0;
    if (row_bytes >= kBandBytes / 2) break;
    Crossing next = lines_inside(schedule.leader, schedule.element_bytes, axis);
    const int64 length = next.line_length;
    // Long nodes are fewer to store. Unless they divide a line, they also make lanes read further
    // past its end, and more go number by number at a seam.
    const int64 longest = next.seam_spacing / kMinNodesPerSeam;
    const int64 dividing = std::min({length & -length, bit_floor(longest), kLongNode});
    const int64 other = bit_floor(std::min({length / kNodesPerPiece, longest / 4, kLongNode}));
    const int64 node = next.node_length = std::max({shortest, dividing, other});
    // Rows that are wide already are not worth short lines.
    const int64 fewest_nodes = row_bytes >= kWideRowBytes ? kNodesPerPiece : kMinNodesPerLine;
    if (next.lines >= (best ? 2 * best->lines : kMinLines) &&
        next.seam_spacing >= kMinNodesPerSeam * node &&
        (length >= fewest_nodes * (dividing == node ? shortest : node))) {
      best = next;
    }
  }
  return best;
}

}  // namespace

std::optional<Crossing> in_step(const Schedule& schedule, int64 wanted_tasks) {
  std::optional<Crossing> chosen = choose_lines(schedule);
  if (!chosen) return chosen;
  Crossing& crossing = *chosen;
  const int64 length = crossing.line_length;
  const int64 node = crossing.node_length;
  const int64 planes = schedule.problem.outputs * schedule.problem.length / length / crossing.lines;

  int64 state_bytes = 0;
  for (const FoldKernels& kernels : schedule.kernels.folds) {
    state_bytes = std::max(state_bytes, kernels.scalar.state_bytes);
  }
  const int64 max_pieces = std::max<int64>(length / (kNodesPerPiece * node), 1);
  const auto bands_of = [&](int64 width) { return ceil_div(crossing.lines, width); };
  int64 width = kBandBytes / schedule.kernels.lane_bytes / schedule.tiles.parts;
  while (width > kNarrowestBand && planes * bands_of(width) * max_pieces < wanted_tasks) {
    width /= 2;
  }
  crossing.band_width = round_up(ceil_div(crossing.lines, bands_of(width)), schedule.vector_lanes);
  crossing.bands = bands_of(crossing.band_width);
  const int64 pieces = std::min(max_pieces, ceil_div(wanted_tasks, planes * crossing.bands));
  crossing.piece_length = round_up(ceil_div(length, pieces), node);
  crossing.pieces = ceil_div(length, crossing.piece_length);
  crossing.tasks = planes * crossing.bands * crossing.pieces;

  crossing.pitch = odd_pitch(crossing.band_width * schedule.kernels.lane_bytes);
  crossing.level_bytes =
      odd_pitch(crossing.band_width * std::max(state_bytes, schedule.kernels.lane_bytes));
  crossing.tile_bytes = std::max(
      (kSkewedRows + kColumnBatch * schedule.tiles.parts) * crossing.pitch, crossing.level_bytes);
  crossing.worker_bytes = pieces_bytes(crossing) + crossing.tile_bytes +
                          2 * levels_for(node / kColumnBatch) * crossing.level_bytes;
  return chosen;
}

void write_nodes_in_step(const Schedule& schedule, const Call& call, std::byte* shared,
                         std::byte* own, int64 task) {
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  const int64 node = crossing.node_length;
  const int64 line = task / crossing.pieces % crossing.bands * crossing.band_width;
  const int64 first = task / crossing.pieces / crossing.bands * crossing.lines + line;
  const int64 skipped = task % crossing.pieces * crossing.piece_length;
  const int64 lanes = std::min(crossing.band_width, crossing.lines - line);
  const int64 length = std::min(crossing.piece_length, crossing.line_length - skipped);
  // A lane that passes the end of its line goes on into the next, as its sequence does.
  const int64 rows = crossing.line_length % node == 0 ? length : round_up(length, node) + node;
  auto* const pieces = reinterpret_cast<Piece*>(own + crossing.scratch);
  for (int64 lane = 0; lane < lanes; ++lane) {
    const auto [output, line_start] =
        std::div(crossing.line_starts.offset(first + lane), schedule.problem.length);
    const int64 start = line_start + skipped;
    const int64 seam = round_up(start + 1, crossing.seam_spacing);
    pieces[lane] = {output, start, std::min(start + length, seam & -node)};
  }
  std::byte* buffer = own + crossing.scratch + pieces_bytes(crossing);

  for (std::size_t fold = 0; fold < schedule.kernels.folds.size(); ++fold) {
    const FoldKernels& kernels = schedule.kernels.folds[fold];
    const Parameters& parameters = call.outputs[fold].parameters;
    const int64 state_bytes = kernels.scalar.state_bytes;
    Realigner realigner(crossing, kernels, parameters, lanes, buffer + crossing.tile_bytes);
    for (int64 lane = 0; lane < lanes; ++lane) {
      Piece& piece = pieces[lane];
      const int64 batch = piece.start + kColumnBatch - 1;
      realigner.set_start(lane, batch);
      piece.nodes = node_at(schedule, kernels, shared, piece.output, batch);
    }
    const Band band{
        crossing, call.inputs[0], schedule.leader.extent.end, crossing.line_offsets.offset(first),
        lanes,    kernels,        realigner.starts(),         buffer};

    for (int64 row = 0; row < rows; row += kColumnBatch) {
      band.fold_batch(parameters, skipped + row, realigner.stack());
      if (!realigner.take(row)) continue;
      checkpoint(lanes * node);
      kernels.vector.unpack(realigner.latest(), lanes, buffer);
      const int64 earlier_bytes = row / node * state_bytes;
      for (int64 lane = 0; lane < lanes; ++lane) {
        const auto [output, start, end, nodes] = pieces[lane];
        const int64 position = ((start + kColumnBatch - 1) & -node) + (row & -node);
        if (position < start || position >= end) continue;
        // A state is a few whole words, for which a call of memcpy would show.
        for (int64 at = 0; at < state_bytes; at += 4)
          write(nodes + earlier_bytes + at, read<int32>(buffer + lane * state_bytes + at));
      }
    }
  }
}

}  // namespace axfold::detail::cpu
