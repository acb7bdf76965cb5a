#include "cpu/stage.hpp"

#include <algorithm>
#include <cstdlib>

namespace axfold::detail::cpu {
namespace {

// The hardware prefetches long runs best on its own. Over short ones, software goes about this far.
constexpr int64 kLongRunBytes = 2048;
constexpr int64 kAheadOverRuns = 4096;
// A copy comes in bursts, between which the hardware loses its lead.
constexpr int64 kAheadOfCopy = 512;

// The flags where there is no mask: no type reads these bytes as zero, subnormal or NaN.
alignas(kCacheLine) constexpr auto kAllKept = [] {
  std::array<std::byte, kCacheLine> bytes{};
  bytes.fill(std::byte{0x3F});
  return bytes;
}();

// For reading `together` runs of `run_bytes` side by side, and then the next such group.
int64 prefetch_distance(int64 run_bytes, int64 together, int64 stride) {
  if (run_bytes >= kLongRunBytes || stride == 0) return 0;
  const int64 group = together * stride;
  return std::abs(group) >= kAheadOverRuns ? group
                                           : ceil_div(kAheadOverRuns, std::abs(group)) * group;
}

// How many indices from this one on are evenly spaced.
int64 run_from(const Walk& walk, int64 index) {
  const int64 size = walk.inner().size;
  return size - (walk.rank() == 1 ? index : index % size);
}

// The real and imaginary parts of an input; the second is unused if it is real.
using Parts = std::array<Plane, 2>;

// One input, on its way to one fold's lanes.
class Source {
 public:
  Source(const Schedule& schedule, const Call& call, std::size_t input, const FoldKernels& kernels)
      : schedule_(schedule),
        operand_(schedule.problem.inputs[input]),
        data_(call.inputs[input]),
        copiers_(kernels.copiers[input]),
        stored_as_lanes_(kernels.stored_as_lanes[input]),
        parts_(input == 0 ? schedule.value_parts : 1),
        element_bytes_(schedule.element_bytes[input]),
        part_bytes_(parts_ == 2 ? element_bytes_ / 2 : element_bytes_),
        lane_bytes_(kernels.lane_bytes),
        vector_lanes_(kernels.vector_lanes) {}

  // The patch's first element and the strides from there.
  [[nodiscard]] Plane corner(const Patch& patch) const {
    const int64 step = operand_.reduced.inner().stride;
    return {data_ + operand_.kept.offset(patch.output) + operand_.reduced.offset(patch.position),
            step, patch.spacing == 0 ? operand_.kept.inner().stride : patch.spacing * step};
  }

  // For how many of the patch's positions those strides hold in every lane.
  [[nodiscard]] int64 regular_positions(const Patch& patch) const {
    if (patch.spacing == 0 && patch.lanes > run_from(operand_.kept, patch.output)) return 0;
    const int64 run = run_from(operand_.reduced, patch.position);
    return std::clamp<int64>(run - (patch.lanes - 1) * patch.spacing, 0, patch.positions);
  }

  // For how many of a regular plane's positions whole vectors of lanes stay within the extent.
  [[nodiscard]] int64 readable_positions(const Plane& plane, int64 lanes, int64 positions) const {
    const int64 start = plane.data - data_;
    const int64 across = (round_up(lanes, vector_lanes_) - 1) * plane.lane_stride;
    const int64 below = start + std::min<int64>(across, 0) - operand_.extent.begin;
    const int64 above = operand_.extent.end - (start + std::max<int64>(across, 0) + element_bytes_);
    if (below < 0 || above < 0) return 0;
    const int64 room = plane.position_stride < 0 ? below : above;
    const int64 step = std::abs(plane.position_stride);
    return (positions - 1) * step <= room ? positions : room / step + 1;
  }

  [[nodiscard]] int64 ahead_by_rows(const Patch& patch) const {
    const auto [run, step] = operand_.reduced.inner();
    if (patch.spacing != 0)
      return prefetch_distance(patch.spacing * std::abs(step), patch.lanes, patch.spacing * step);
    return prefetch_distance(run * std::abs(step), vector_lanes_, operand_.kept.inner().stride);
  }

  [[nodiscard]] int64 ahead_by_columns() const {
    const int64 run_bytes = schedule_.strip_width * std::abs(operand_.kept.inner().stride);
    return prefetch_distance(run_bytes, kColumnBatch, operand_.reduced.inner().stride);
  }

  // Sets `ahead` if the planes are the input's own memory.
  [[nodiscard]] Parts tile(const Patch& patch, std::byte* tile, std::byte* buffer,
                           int64& ahead) const {
    const Plane plane = corner(patch);
    const bool regular = regular_positions(patch) == patch.positions;
    if (regular && stored_as_lanes_ && (plane.lane_stride == lane_bytes_ || vector_lanes_ == 1) &&
        (parts_ == 1 || vector_lanes_ == 1) &&
        readable_positions(plane, patch.lanes, patch.positions) == patch.positions) {
      ahead = ahead_by_columns();
      return parts_of(plane, part_bytes_);
    }
    const bool lanes_are_nearer =
        plane.lane_stride == 0 || (plane.position_stride != 0 &&
                                   std::abs(plane.lane_stride) < std::abs(plane.position_stride));
    if (patch.spacing == 0 && lanes_are_nearer) {
      const int64 pitch = (round_up(patch.lanes, vector_lanes_) + vector_lanes_) * lane_bytes_;
      for (int64 part = 0; part < parts_; ++part) {
        copy_runs<Pattern::columns>(patch, part, tile + part * pitch, parts_ * pitch);
      }
      return parts_of({tile, parts_ * pitch, lane_bytes_}, pitch);
    }

    const int64 pitch = round_up(patch.lanes, vector_lanes_) * lane_bytes_;
    const int64 padded = round_up(patch.positions, kTransposedBytes / lane_bytes_);
    if (regular && stored_as_lanes_ && plane.position_stride == element_bytes_ &&
        readable_positions(plane, patch.lanes, padded) == padded) {
      copiers_.transpose(plane, patch.lanes, parts_ * patch.positions, ahead_by_rows(patch), tile,
                         pitch);
    } else {
      const Plane rows{buffer, lane_bytes_,
                       (schedule_.tile_positions + vector_lanes_) * lane_bytes_};
      for (int64 part = 0; part < parts_; ++part) {
        copy_rows(patch, regular, part, buffer, rows.lane_stride);
        copiers_.transpose(rows, patch.lanes, patch.positions, 0, tile + part * pitch,
                           parts_ * pitch);
      }
    }
    return parts_of({tile, parts_ * pitch, lane_bytes_}, pitch);
  }

  [[nodiscard]] Parts line(const Patch& patch, std::byte* tile) const {
    if (stored_as_lanes_ && run_from(operand_.reduced, patch.position) >= patch.positions) {
      return parts_of(corner(patch), part_bytes_);
    }
    for (int64 part = 0; part < parts_; ++part) {
      copy_line(patch.output, patch.position, patch.positions, part,
                tile + part * schedule_.plane_bytes);
    }
    return parts_of({tile, lane_bytes_, 0}, schedule_.plane_bytes);
  }

 private:
  [[nodiscard]] Parts parts_of(const Plane& re, int64 gap) const {
    return {re, {re.data + (parts_ - 1) * gap, re.position_stride, re.lane_stride}};
  }

  // Converts outer.size rows of inner.size elements.
  void convert(const std::byte* from, Walk::Axis outer, Walk::Axis inner, int64 ahead,
               std::byte* to, int64 pitch) const {
    copiers_.convert({from, outer.size, outer.stride, inner.size, inner.stride,
                      data_ + operand_.extent.end, ahead, to, pitch});
  }

  // Lanes that are sequences, a rectangle at a time. Each line of `to` is a lane, for rows, or a
  // position, for columns.
  template <Pattern kPattern>
  void copy_runs(const Patch& patch, int64 part, std::byte* to, int64 pitch) const {
    const int64 ahead = kPattern == Pattern::rows ? ahead_by_rows(patch) : ahead_by_columns();
    Walk::Axis lanes = operand_.kept.inner();
    Walk::Axis positions = operand_.reduced.inner();
    for (int64 lane = 0; lane < patch.lanes; lane += lanes.size) {
      lanes.size = std::min(patch.lanes - lane, run_from(operand_.kept, patch.output + lane));
      const std::byte* sequence =
          data_ + part * part_bytes_ + operand_.kept.offset(patch.output + lane);
      for (int64 done = 0; done < patch.positions; done += positions.size) {
        const int64 position = patch.position + done;
        positions.size = std::min(patch.positions - done, run_from(operand_.reduced, position));
        const std::byte* from = sequence + operand_.reduced.offset(position);
        if constexpr (kPattern == Pattern::rows) {
          convert(from, lanes, positions, ahead, to + lane * pitch + done * lane_bytes_, pitch);
        } else {
          convert(from, positions, lanes, ahead, to + done * pitch + lane * lane_bytes_, pitch);
        }
      }
    }
  }

  void copy_rows(const Patch& patch, bool regular, int64 part, std::byte* to, int64 pitch) const {
    if (regular) {
      const Plane plane = corner(patch);
      convert(plane.data + part * part_bytes_, {patch.lanes, plane.lane_stride},
              {patch.positions, plane.position_stride}, ahead_by_rows(patch), to, pitch);
    } else if (patch.spacing == 0) {
      copy_runs<Pattern::rows>(patch, part, to, pitch);
    } else {
      for (int64 lane = 0; lane < patch.lanes; ++lane) {
        copy_line(patch.output, patch.position + lane * patch.spacing, patch.positions, part,
                  to + lane * pitch);
      }
    }
  }

  // Consecutive positions of one sequence. Short runs go several to a call.
  void copy_line(int64 output, int64 position, int64 count, int64 part, std::byte* to) const {
    const Walk& walk = operand_.reduced;
    const std::byte* sequence = data_ + part * part_bytes_ + operand_.kept.offset(output);
    for (const int64 end = position + count; position < end;) {
      const Walk::Axis inner{std::min(end - position, run_from(walk, position)),
                             walk.inner().stride};
      Walk::Axis outer{1, 0};
      if (inner.size == walk.inner().size && walk.rank() > 1) {
        outer = walk[walk.rank() - 2];
        outer.size = std::min((end - position) / inner.size,
                              outer.size - position / inner.size % outer.size);
      }
      convert(sequence + walk.offset(position), outer, inner, kAheadOfCopy, to,
              inner.size * lane_bytes_);
      position += outer.size * inner.size;
      to += outer.size * inner.size * lane_bytes_;
    }
  }

  const Schedule& schedule_;
  const Operand& operand_;
  const std::byte* data_;
  const Copiers& copiers_;
  bool stored_as_lanes_;
  int64 parts_;
  int64 element_bytes_;
  int64 part_bytes_;
  int64 lane_bytes_;
  int64 vector_lanes_;
};

Block block_of(const Parts& values, int64 lanes, int64 positions, int64 ahead) {
  return {values[0], values[1], {}, {kAllKept.data(), 0, 0}, lanes, positions, ahead};
}

// Fills in the weights and the mask from `stage(input, tile)`.
template <class Stage>
void add_other_inputs(const Schedule& schedule, std::byte* tiles, Block& block,
                      const Stage& stage) {
  const Problem& problem = schedule.problem;
  for (std::size_t input = 1; input < problem.inputs.size(); ++input) {
    const bool is_mask = problem.has_mask && input + 1 == problem.inputs.size();
    const int64 planes_before = schedule.value_parts + static_cast<int64>(input) - 1;
    (is_mask ? block.keep : block.weight) =
        stage(input, tiles + planes_before * schedule.plane_bytes)[0];
  }
}

}  // namespace

Block Stager::in_place(const Patch& patch) const {
  const Source source(schedule_, call_, 0, schedule_.folds[0]);
  const Plane plane = source.corner(patch);
  int64 positions = source.readable_positions(plane, patch.lanes, source.regular_positions(patch));
  const bool rows = schedule_.problem.pattern == Pattern::rows;
  if (schedule_.fused == schedule_.folds[0].vector.fused_rows) {
    positions = patch.position % kRowBatch == 0 ? positions - positions % kRowBatch : 0;
  }
  return block_of({plane, plane}, patch.lanes, positions,
                  rows ? source.ahead_by_rows(patch) : source.ahead_by_columns());
}

Block Stager::tile(const Patch& patch, const FoldKernels& kernels) const {
  int64 ahead = 0;
  const auto stage = [&](std::size_t input, std::byte* tile) {
    return Source(schedule_, call_, input, kernels)
        .tile(patch, tile, scratch_ + schedule_.row_buffer, ahead);
  };
  const Parts values = stage(0, scratch_);
  Block block = block_of(values, patch.lanes, patch.positions, ahead);
  add_other_inputs(schedule_, scratch_, block, stage);
  return block;
}

Block Stager::line(const Patch& patch, const FoldKernels& kernels) const {
  const auto stage = [&](std::size_t input, std::byte* tile) {
    return Source(schedule_, call_, input, kernels).line(patch, tile);
  };
  Block block = block_of(stage(0, scratch_), 1, patch.positions, 0);
  add_other_inputs(schedule_, scratch_, block, stage);
  return block;
}

}  // namespace axfold::detail::cpu
