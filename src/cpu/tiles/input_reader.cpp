#include "cpu/tiles/input_reader.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cpu/kernels/target.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/tiles/gather.hpp"

namespace axfold::detail::cpu {
namespace {

// The hardware prefetches long runs best on its own. Over short ones, software goes about this far.
constexpr int64 kUnaidedRunBytes = 2048;
constexpr int64 kAheadOverRuns = 4096;
// Lines are a single stream, which must be prefetched further to keep memory busy.
constexpr int64 kAheadOverLines = 8192;
// A copy comes in bursts, between which the hardware loses its lead.
constexpr int64 kAheadOfCopy = 512;

// The flags where there is no mask: no type reads these bytes as zero, subnormal or NaN.
alignas(kCacheLine) constexpr auto kAllKept = [] {
  std::array<std::byte, kCacheLine> bytes{};
  bytes.fill(std::byte{0x3F});
  return bytes;
}();

Lookahead mirror(const Plane& plane, int64 distance, int64 row_stride) {
  return {distance == 0 ? nullptr : displaced(plane.data, distance), row_stride, 0};
}

// Chains convert some types as they load them.
bool is_read_as_stored(bool stored_as_lanes, Storage storage, int64 stride, int64 bytes) {
  return (stored_as_lanes || storage != Storage::held) && stride == bytes;
}

}  // namespace

bool has_unbuffered_rows(const Operand& input, const LaneConversion& conversion) {
  const int64 stride = input.reduced.inner().stride;
  return input.reduced.rank() == 1 &&
         (stride == 0 || is_read_as_stored(conversion.stored_as_lanes, storage_of(input.dtype),
                                           stride, conversion.element_bytes / conversion.parts));
}

Block block_of(const Parts& values, int64 lanes, int64 positions, const Lookahead& ahead) {
  return {values[0], values[1], {},     {kAllKept.data(), 0, 0}, lanes, positions, ahead, 0,
          0,         0,         nullptr};
}

// The patch's first element and the strides from there.
InputReader::Corner InputReader::corner(const Patch& patch) const {
  return {operand_.kept.offset(patch.output) + operand_.reduced.offset(patch.position),
          operand_.reduced.inner().stride, lane_stride(patch)};
}

int64 InputReader::lane_stride(const Patch& patch) const {
  if (patch.spacing == 0) return operand_.kept.inner().stride;
  if (crosses_lines(patch)) return operand_.reduced.offset(patch.spacing);
  return patch.spacing * operand_.reduced.inner().stride;
}

bool InputReader::crosses_lines(const Patch& patch) const {
  return patch.spacing != 0 && patch.spacing == spec_.line_length;
}

Plane InputReader::plane_at(const Corner& corner) const {
  return {data_ + corner.offset, corner.position_stride, corner.lane_stride};
}

// For how many of the patch's positions those strides hold in every lane.
int64 InputReader::regular_positions(const Patch& patch) const {
  if (patch.spacing == 0 && patch.lanes > run_from(operand_.kept, patch.output)) return 0;
  const int64 run = run_from(operand_.reduced, patch.position);
  const int64 last_lane = crosses_lines(patch) ? 0 : (patch.lanes - 1) * patch.spacing;
  return std::clamp<int64>(run - last_lane, 0, patch.positions);
}

// For how many of a regular plane's positions whole vectors of lanes stay within the extent.
int64 InputReader::readable_positions(const Corner& plane, int64 lanes, int64 positions) const {
  const int64 start = plane.offset;
  const int64 across = (round_up(lanes, vector_lanes_) - 1) * plane.lane_stride;
  const int64 below = start + std::min<int64>(across, 0) - operand_.extent.begin;
  const int64 above = operand_.extent.end - (start + std::max<int64>(across, 0) + element_bytes_);
  if (below < 0 || above < 0) return 0;
  const int64 room = plane.position_stride < 0 ? below : above;
  const int64 step = std::abs(plane.position_stride);
  return (positions - 1) * step <= room ? positions : room / step + 1;
}

bool InputReader::lanes_are_nearer(const Corner& plane) const {
  const bool is_spaced =
      plane.lane_stride > 0 && plane.lane_stride <= kLongestVectorStep * part_bytes_;
  return operand_.is_index || plane.lane_stride == 0 || is_spaced ||
         (plane.position_stride != 0 &&
          std::abs(plane.lane_stride) < std::abs(plane.position_stride));
}

// Whether a regular plane can be transposed straight from the input.
bool InputReader::can_transpose(const Patch& patch, const Corner& plane) const {
  const int64 padded = round_up(patch.positions, kTransposedBytes / lane_bytes_);
  return stored_as_lanes_ && plane.position_stride == element_bytes_ &&
         readable_positions(plane, patch.lanes, padded) == padded;
}

// Whether lines of adjacent lanes stay within the extent when read in steps, singly or as one.
bool InputReader::has_whole_steps(int64 offset, Walk::Axis outer, int64 count) const {
  const int64 last_line = offset + std::max<int64>((outer.size - 1) * outer.stride, 0);
  return last_line + (count % kStepElements == 0 ? count : count + kStepElements) * part_bytes_ <=
         operand_.extent.end;
}

// For reading `together` runs of `run_bytes` side by side, and then the next such group.
int64 InputReader::prefetch_distance(int64 run_bytes, int64 together, int64 stride) const {
  const bool is_led = spec_.prefetch_lead != 0 && &operand_ == &spec_.leader;
  if (!spec_.prefetches || is_led || run_bytes >= kUnaidedRunBytes || stride == 0) return 0;
  const int64 group = together * stride;
  return std::abs(group) >= kAheadOverRuns ? group
                                           : ceil_div(kAheadOverRuns, std::abs(group)) * group;
}

int64 InputReader::ahead_by_rows(const Patch& patch) const {
  const auto [run, step] = operand_.reduced.inner();
  if (patch.spacing != 0)
    return prefetch_distance(patch.spacing * std::abs(step), patch.lanes, patch.spacing * step);
  const int64 ahead =
      prefetch_distance(run * std::abs(step), vector_lanes_, operand_.kept.inner().stride);
  // Later rows may be another strip's, while this one goes on to its next runs.
  const Walk& walk = operand_.reduced;
  if (ahead != 0 && has_many_runs(walk) &&
      run * std::abs(step) * spec_.strip_width >= kUnaidedRunBytes)
    return distance_along(walk, patch.position, run);
  return ahead;
}

int64 InputReader::ahead_by_columns() const {
  const int64 run_bytes = spec_.strip_width * std::abs(operand_.kept.inner().stride);
  return prefetch_distance(run_bytes, kColumnBatch, operand_.reduced.inner().stride);
}

// Further on in a long line, or else at the same place of a later one.
int64 InputReader::ahead_by_lines() const {
  const int64 stride = std::abs(operand_.kept.inner().stride);
  if (!spec_.prefetches || operand_.reduced.inner().stride == 0) return 0;
  if (spec_.lanes_are_subtrees || stride == 0 || stride >= kAheadOverLines) return kAheadOverLines;
  return ceil_div(kAheadOverLines, stride) * operand_.kept.inner().stride;
}

// Further on in a long run, or else at the same place of a later one. Where runs lie side by side,
// a tile may have all of them, and then it is in a later such plane.
int64 InputReader::ahead_in_line() const {
  const Walk& walk = operand_.reduced;
  const int64 step = std::abs(walk.inner().stride);
  if (!spec_.prefetches || step == 0 || walk.rank() == 1) return kAheadOfCopy;
  const auto [runs, next_run] = walk[walk.rank() - 2];
  if (std::abs(next_run) <= step) {
    const int64 plane = runs * walk.inner().size;
    const int64 next_plane =
        (walk.rank() > 2 ? walk[walk.rank() - 3] : operand_.kept.inner()).stride;
    if (plane > spec_.max_elements || step != runs * std::abs(next_run) || next_plane == 0)
      return kAheadOfCopy;
    return ceil_div(kAheadOverLines, plane * element_bytes_) * next_plane;
  }
  const int64 run_bytes = walk.inner().size * step;
  return run_bytes >= 2 * kAheadOverRuns ? kAheadOverRuns
                                         : ceil_div(kAheadOverRuns, run_bytes) * next_run;
}

// A tile is read in bursts, between which the hardware loses its lead even on long runs.
int64 InputReader::ahead_by_pattern(const Patch& patch) const {
  if (crosses_lines(patch) && spec_.prefetches &&
      std::abs(operand_.reduced.inner().stride) > kAheadOfCopy)
    return kAheadOfCopy;  // to the next lines
  if (spec_.in_lines) return ahead_by_lines();
  const bool rows = spec_.pattern == Pattern::rows || spec_.lanes_are_subtrees;
  const int64 ahead = rows ? ahead_by_rows(patch) : ahead_by_columns();
  if (ahead != 0 || !spec_.prefetches || (!rows && operand_.reduced.inner().stride == 0))
    return ahead;
  return rows ? patch.positions * operand_.reduced.inner().stride
              : patch.lanes * operand_.kept.inner().stride;
}

Block InputReader::in_place(const Patch& patch) const {
  const Corner start = corner(patch);
  const Plane plane = plane_at(start);
  const bool rows = spec_.pattern == Pattern::rows && vector_lanes_ > 1;
  const int64 granule = spec_.granule;
  int64 positions = regular_positions(patch);
  if (rows) {
    const int64 padded =
        positions + (positions % greater<int64>(granule, kRowBatch) == 0 ? 0 : granule - 1);
    const int64 readable = readable_positions(start, patch.lanes, padded);
    if (readable < padded)
      positions = std::min(positions, readable) & -greater<int64>(granule, kRowBatch);
    // The next block must start with a batch.
    if (positions < patch.positions) positions -= positions % kRowBatch;
  } else {
    positions = readable_positions(start, patch.lanes + granule - 1, positions);
  }
  const Lookahead ahead = rows ? mirror(plane, ahead_by_rows(patch), plane.lane_stride)
                               : mirror(plane, ahead_by_columns(), plane.position_stride);
  return block_of({plane}, patch.lanes, positions, ahead);
}

Block InputReader::gathered(const Patch& patch, std::byte* buffer) const {
  const int64 pitch = spec_.gathered_pitch;
  const int64 count = patch.spacing == 0 ? patch.lanes : spec_.strip_width;
  const int64 subtrees = patch.lanes / count;
  const Walk& walk = operand_.reduced;
  const Stretch outputs{operand_.kept, patch.output, count};
  Stretch positions{walk, patch.position, patch.positions};
  Gathering where{data_, data_ + operand_.extent.end, 0, buffer, pitch};

  if (spec_.pattern == Pattern::columns) {
    Walk side_by_side;
    if (subtrees > 1) {
      side_by_side.append({subtrees, patch.spacing * walk.inner().stride});
      side_by_side.append({count, element_bytes_});
      where.data += operand_.kept.offset(patch.output);
    }
    gather(spec_.target, where, positions,
           subtrees > 1 ? Stretch{side_by_side, 0, patch.lanes} : outputs);
    return block_of({Plane{buffer, pitch, element_bytes_}}, patch.lanes, patch.positions);
  }

  // Where the leaf does not prefetch, the copy does, for the next tile.
  if (spec_.prefetches && spec_.prefetch_lead == 0 && walk.rank() > 1) {
    const int64 next =
        patch.spacing == patch.positions ? subtrees * patch.positions : patch.positions;
    where.ahead = distance_along(walk, patch.position, round_up(next, walk.inner().size));
  }
  Block block = block_of({Plane{buffer, element_bytes_, pitch}}, patch.lanes, patch.positions);
  if (patch.spacing == patch.positions) {  // then an output's subtrees make one line
    positions.count *= subtrees;
    where.pitch *= subtrees;
    block.re.lane_stride = patch.positions * element_bytes_;
    block.vector_gap = where.pitch - positions.count * element_bytes_;
    gather(spec_.target, where, outputs, positions);
    return block;
  }
  for (int64 lane = 0; lane < subtrees;
       ++lane, positions.first += patch.spacing, where.to += pitch) {
    gather(spec_.target, where, outputs, positions);
  }
  return block;
}

Parts InputReader::tile(const Patch& patch, std::byte* tile, std::byte* buffer,
                        Lookahead& ahead) const {
  const Corner plane = corner(patch);
  const bool regular = regular_positions(patch) == patch.positions;
  if (regular && stored_as_lanes_ && (plane.lane_stride == lane_bytes_ || vector_lanes_ == 1) &&
      (parts_ == 1 || vector_lanes_ == 1) &&
      readable_positions(plane, patch.lanes, patch.positions) == patch.positions) {
    if (ahead.data == nullptr) {
      // These leaves work too long on each vector for the hardware to keep its lead.
      const int64 distance = operand_.reduced.inner().size > int64{4} * kColumnBatch
                                 ? prefetch_distance(0, kColumnBatch, plane.position_stride)
                                 : ahead_by_columns();
      ahead = mirror(plane_at(plane), distance, plane.position_stride);
    }
    return parts_of(plane_at(plane), part_bytes_);
  }
  return copied(patch, plane, regular, tile, buffer);
}

std::optional<Parts> InputReader::broadcast(const Patch& patch, std::byte* tile) const {
  if (operand_.kept.inner().stride != 0 || patch.spacing != 0 || parts_ != 1 ||
      regular_positions(patch) != patch.positions) {
    return std::nullopt;
  }
  const Corner plane = corner(patch);
  const int64 pitch = vector_lanes_ * lane_bytes_;
  convert(plane.offset, {patch.positions, plane.position_stride}, {vector_lanes_, 0}, 0, tile,
          pitch);
  return parts_of({tile, pitch, 0}, 0);
}

Parts InputReader::copied(const Patch& patch, std::byte* tile, std::byte* buffer) const {
  return copied(patch, corner(patch), regular_positions(patch) == patch.positions, tile, buffer);
}

Parts InputReader::copied(const Patch& patch, const Corner& plane, bool regular, std::byte* tile,
                          std::byte* buffer) const {
  if (patch.spacing == 0 && lanes_are_nearer(plane)) {
    if (regular && parts_ == 1 && plane.position_stride == patch.lanes * plane.lane_stride &&
        plane.lane_stride == element_bytes_) {  // rows without gaps are converted as one
      convert(plane.offset, {1, 0}, {patch.positions * patch.lanes, element_bytes_},
              ahead_by_columns(), tile, 0);
      return parts_of({tile, patch.lanes * lane_bytes_, lane_bytes_}, 0);
    }
    const int64 pitch = (round_up(patch.lanes, vector_lanes_) + vector_lanes_) * lane_bytes_;
    const int64 line = patch.lanes * element_bytes_ + kRunSlack;
    if (!regular && !operand_.is_index && plane.lane_stride == element_bytes_ && parts_ == 1 &&
        element_bytes_ <= lane_bytes_) {
      gather(spec_.target, {data_, data_ + operand_.extent.end, 0, buffer, line},
             {operand_.reduced, patch.position, patch.positions},
             {operand_.kept, patch.output, patch.lanes});
      copiers_.convert({buffer, patch.positions, line, patch.lanes, element_bytes_,
                        buffer + patch.positions * line + kCacheLine, 0, tile, pitch});
      return parts_of({tile, pitch, lane_bytes_}, 0);
    }
    for (int64 part = 0; part < parts_; ++part) {
      copy_runs<Pattern::columns>(patch, part, tile + part * pitch, parts_ * pitch);
    }
    return parts_of({tile, parts_ * pitch, lane_bytes_}, pitch);
  }

  const int64 pitch = round_up(patch.lanes, vector_lanes_) * lane_bytes_;
  if (regular && can_transpose(patch, plane)) {
    copiers_.transpose(plane_at(plane), patch.lanes, parts_ * patch.positions, ahead_by_rows(patch),
                       tile, pitch);
  } else {
    for (int64 part = 0; part < parts_; ++part) {
      copy_transposed(patch, regular, part, buffer, tile + part * pitch, parts_ * pitch);
    }
  }
  return parts_of({tile, parts_ * pitch, lane_bytes_}, pitch);
}

Parts InputReader::line(const Patch& patch, std::byte* tile) const {
  if (stored_as_lanes_ && run_from(operand_.reduced, patch.position) >= patch.positions) {
    return parts_of(plane_at(corner(patch)), part_bytes_);
  }
  for (int64 part = 0; part < parts_; ++part) {
    copy_line(patch.output, patch.position, patch.positions, part, tile + part * spec_.plane_bytes);
  }
  return parts_of({tile, lane_bytes_, 0}, spec_.plane_bytes);
}

Lines InputReader::lines(const Patch& patch, Pattern pattern, int64 part, std::byte* tile,
                         std::byte* buffer, bool is_for_chains) const {
  const Corner plane = corner(patch);
  const bool regular = regular_positions(patch) == patch.positions;
  const int64 step = kStepElements * lane_bytes_;
  Walk::Axis outer{patch.lanes, plane.lane_stride};
  Walk::Axis inner{patch.positions, plane.position_stride};
  if (pattern == Pattern::columns) std::swap(outer, inner);

  if (pattern == Pattern::columns && inner.size > 1 &&
      (!lanes_are_nearer(plane) || (!regular && patch.spacing != 0))) {
    const int64 pitch = round_up(inner.size, vector_lanes_) * lane_bytes_;
    if (regular && parts_ == 1 && can_transpose(patch, plane)) {
      copiers_.transpose(plane_at(plane), patch.lanes, patch.positions, ahead_by_pattern(patch),
                         tile, pitch);
      return {tile, pitch, step, 0};
    }
    if (!regular || outer.stride != 0) {
      copy_transposed(patch, regular, part, buffer, tile, pitch);
      return {tile, pitch, step, 0};
    }
  }
  if (!regular) {
    const int64 pitch = (inner.size + vector_lanes_) * lane_bytes_;
    pattern == Pattern::rows ? copy_rows(patch, false, part, tile, pitch)
                             : copy_runs<Pattern::columns>(patch, part, tile, pitch);
    return {tile, pitch, step, 0};
  }

  const int64 offset = plane.offset + part * part_bytes_;
  if (outer.stride == 0 && inner.stride != 0 && wastes_steps(outer.size, inner.size)) {
    convert(offset, {1, 0}, inner, 0, tile, 0);
    return {tile, 0, step, 0, Storage::held, true};
  }
  // Lines without gaps are one long run.
  const bool dense = outer.stride == inner.size * inner.stride;
  const int64 ahead =
      dense && spec_.prefetches && !spec_.in_lines ? kAheadOverRuns : ahead_by_pattern(patch);
  if (outer.stride == 0 || outer.size == 1) outer = {1, 0};
  const Storage storage = is_for_chains ? storage_of(operand_.dtype) : Storage::held;
  if (is_read_as_stored(stored_as_lanes_, storage, inner.stride, part_bytes_) &&
      has_whole_steps(offset, outer, inner.size)) {
    return {data_ + offset, outer.stride, kStepElements * part_bytes_, ahead, storage};
  }
  const bool broadcast = inner.stride == 0 && (inner.size >= kStepElements || outer.size == 1);
  if (broadcast && is_for_chains && stored_as_lanes_) return {data_ + offset, outer.stride, 0, 0};
  if (broadcast) inner.size = kStepElements;
  const int64 pitch = outer.size == 1 ? 0 : inner.size * lane_bytes_;
  const int64 copied_bytes = outer.size * inner.size * lane_bytes_;
  if (dense) inner.size *= std::exchange(outer.size, 1);
  convert(offset, outer, inner, ahead, tile, pitch);
  const int64 bytes = inner.size * inner.stride;
  const bool is_stream =
      ahead != 0 && bytes > 0 && outer.size * outer.stride <= inner.stride && !operand_.is_index;
  return {tile, pitch, broadcast ? 0 : step,
          is_stream
              ? ahead_of_copy(displaced(data_, offset + bytes + ahead), bytes, tile + copied_bytes)
              : 0};
}

Parts InputReader::parts_of(const Plane& re, int64 gap) const {
  return {re, {re.data + (parts_ - 1) * gap, re.position_stride, re.lane_stride}};
}

// Converts outer.size rows of inner.size elements.
void InputReader::convert(int64 offset, Walk::Axis outer, Walk::Axis inner, int64 ahead,
                          std::byte* to, int64 pitch) const {
  if (operand_.is_index) {
    primitives_of(spec_.target)
        .ramp({offset, outer.size, outer.stride, inner.size, inner.stride, to, pitch});
    return;
  }
  copiers_.convert({data_ + offset, outer.size, outer.stride, inner.size, inner.stride,
                    data_ + operand_.extent.end, ahead, to, pitch});
}

// Lanes that are sequences or lines, a rectangle at a time. Each line of `to` is a lane, for rows,
// or a position, for columns.
template <Pattern kPattern>
void InputReader::copy_runs(const Patch& patch, int64 part, std::byte* to, int64 pitch) const {
  const int64 ahead = ahead_by_pattern(patch);
  Walk::Axis lanes{patch.lanes, lane_stride(patch)};
  Walk::Axis runs{1, 0};  // of such lanes
  Walk::Axis positions = operand_.reduced.inner();
  for (int64 first = 0; first < patch.lanes; first += runs.size * lanes.size) {
    if (patch.spacing == 0) {
      lanes.size = std::min(patch.lanes - first, run_from(operand_.kept, patch.output + first));
      runs = runs_from(operand_.kept, patch.output + first, patch.lanes - first);
    }
    const int64 sequence = part * part_bytes_ + operand_.kept.offset(patch.output + first);
    for (int64 done = 0; done < patch.positions; done += positions.size) {
      const int64 position = patch.position + done;
      positions.size = std::min(patch.positions - done, run_from(operand_.reduced, position));
      const int64 start = sequence + operand_.reduced.offset(position);
      for (int64 run = 0; run < runs.size; ++run) {
        const int64 from = start + run * runs.stride;
        const int64 lane = first + run * lanes.size;
        if constexpr (kPattern == Pattern::rows) {
          convert(from, lanes, positions, ahead, to + lane * pitch + done * lane_bytes_, pitch);
        } else {
          convert(from, positions, lanes, ahead, to + done * pitch + lane * lane_bytes_, pitch);
        }
      }
    }
  }
}

void InputReader::copy_rows(const Patch& patch, bool regular, int64 part, std::byte* to,
                            int64 pitch) const {
  if (regular) {
    const Corner plane = corner(patch);
    convert(plane.offset + part * part_bytes_, {patch.lanes, plane.lane_stride},
            {patch.positions, plane.position_stride}, ahead_by_rows(patch), to, pitch);
  } else if (crosses_lines(patch) ||
             (patch.spacing == 0 &&
              patch.lanes * operand_.reduced.inner().size > patch.positions)) {
    copy_runs<Pattern::rows>(patch, part, to, pitch);
  } else {
    for (int64 lane = 0; lane < patch.lanes; ++lane) {
      copy_line(patch.output + (patch.spacing == 0 ? lane : 0),
                patch.position + lane * patch.spacing, patch.positions, part, to + lane * pitch);
    }
  }
}

void InputReader::copy_transposed(const Patch& patch, bool regular, int64 part, std::byte* buffer,
                                  std::byte* to, int64 pitch) const {
  Plane rows{buffer, lane_bytes_, (patch.positions + vector_lanes_) * lane_bytes_};
  const Corner plane = corner(patch);
  if (regular && plane.lane_stride == patch.positions * plane.position_stride) {
    // Short rows without gaps are converted as one.
    rows.lane_stride = patch.positions * lane_bytes_;
    convert(plane.offset + part * part_bytes_, {1, 0},
            {patch.lanes * patch.positions, plane.position_stride}, ahead_by_rows(patch), buffer,
            0);
  } else {
    copy_rows(patch, regular, part, buffer, rows.lane_stride);
  }
  copiers_.transpose(rows, patch.lanes, patch.positions, 0, to, pitch);
}

// Consecutive positions of one sequence. Short runs go several to a call.
void InputReader::copy_line(int64 output, int64 position, int64 count, int64 part,
                            std::byte* to) const {
  const Walk& walk = operand_.reduced;
  const int64 sequence = part * part_bytes_ + operand_.kept.offset(output);
  const int64 ahead = ahead_in_line();
  for (const int64 end = position + count; position < end;) {
    const Walk::Axis inner{std::min(end - position, run_from(walk, position)), walk.inner().stride};
    const Walk::Axis outer = runs_from(walk, position, end - position);
    convert(sequence + walk.offset(position), outer, inner, ahead, to, inner.size * lane_bytes_);
    position += outer.size * inner.size;
    to += outer.size * inner.size * lane_bytes_;
  }
}

}  // namespace axfold::detail::cpu
