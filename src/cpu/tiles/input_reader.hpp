// One input on its way to lanes: in place where it can be, else copied into a tile.
#pragma once

#include <optional>

#include "cpu/tiles/tile_spec.hpp"

namespace axfold::detail::cpu {

// Some positions for each of some lanes. Lane i starts at `position` of sequence `output` + i,
// or, given a spacing, at `position` + i * spacing of sequence `output`. Where strips that go along
// have several outputs, each has such lanes: rows one output after another, columns side by side.
struct Patch {
  int64 output;
  int64 position;
  int64 lanes;
  int64 positions;
  int64 spacing;
};

// Such sequences prefetch their own next run, and others what the next outputs will read.
inline bool has_many_runs(const Walk& reduced) {
  constexpr int64 kFewRuns = 4;
  return positions_in(reduced) / kFewRuns > reduced.inner().size;
}

// The real and imaginary parts of an input; the second is unused if it is real.
using Parts = std::array<Plane, 2>;

// With every element kept.
Block block_of(const Parts& values, int64 lanes, int64 positions, const Lookahead& ahead = {});

// Whether InputReader::lines, for chains, copies a step at most of a row that is whole steps long.
bool has_unbuffered_rows(const Operand& input, const LaneConversion& conversion);

// Memory is idle while a copy of it is read, unless that too prefetches. This is the `ahead` with
// which it goes half the source's size beyond the prefetches that end at `reached`.
inline int64 ahead_of_copy(const std::byte* reached, int64 source_bytes,
                           const std::byte* copy_end) {
  return bit_cast<int64>(reached) + source_bytes / 2 - bit_cast<int64>(copy_end);
}

// `buffer` is the worker's row buffer.
class InputReader {
 public:
  InputReader(const TileSpec& spec, const Call& call, std::size_t input,
              const LaneConversion& conversion)
      : spec_(spec),
        operand_(spec.inputs[input]),
        data_(call.inputs[input]),
        copiers_(conversion.copiers),
        stored_as_lanes_(conversion.stored_as_lanes),
        parts_(conversion.parts),
        element_bytes_(conversion.element_bytes),
        part_bytes_(parts_ == 2 ? element_bytes_ / 2 : element_bytes_),
        lane_bytes_(conversion.lane_bytes),
        vector_lanes_(conversion.vector_lanes) {}

  // The input's own memory, for as many positions as the fused leaf can read there.
  [[nodiscard]] Block in_place(const Patch& patch) const;

  // A copy that the same leaf can read. The patch must fit a tile.
  [[nodiscard]] Block gathered(const Patch& patch, std::byte* buffer) const;

  // With adjacent lanes. May set `ahead` if the planes are the input's own memory.
  [[nodiscard]] Parts tile(const Patch& patch, std::byte* tile, std::byte* buffer,
                           Lookahead& ahead) const;

  // The same, but always in `tile`.
  [[nodiscard]] Parts copied(const Patch& patch, std::byte* tile, std::byte* buffer) const;

  // With a lane stride of 0, if all lanes have the same numbers.
  [[nodiscard]] std::optional<Parts> broadcast(const Patch& patch, std::byte* tile) const;

  // One lane.
  [[nodiscard]] Parts line(const Patch& patch, std::byte* tile) const;

  // One part, for primitives. Each line is a lane, for rows, or a position, for columns.
  [[nodiscard]] Lines lines(const Patch& patch, Pattern pattern, int64 part, std::byte* tile,
                            std::byte* buffer, bool is_for_chains = false) const;

 private:
  // A Plane by its offset in the input, which an index has too.
  struct Corner {
    int64 offset;
    int64 position_stride;
    int64 lane_stride;
  };

  [[nodiscard]] Corner corner(const Patch& patch) const;
  [[nodiscard]] int64 lane_stride(const Patch& patch) const;
  [[nodiscard]] bool crosses_lines(const Patch& patch) const;
  [[nodiscard]] Plane plane_at(const Corner& corner) const;
  [[nodiscard]] Parts parts_of(const Plane& re, int64 gap) const;
  [[nodiscard]] int64 regular_positions(const Patch& patch) const;
  [[nodiscard]] int64 readable_positions(const Corner& plane, int64 lanes, int64 positions) const;
  [[nodiscard]] bool lanes_are_nearer(const Corner& plane) const;
  [[nodiscard]] bool can_transpose(const Patch& patch, const Corner& plane) const;
  [[nodiscard]] bool has_whole_steps(int64 offset, Walk::Axis outer, int64 count) const;

  [[nodiscard]] int64 prefetch_distance(int64 run_bytes, int64 together, int64 stride) const;
  [[nodiscard]] int64 ahead_by_rows(const Patch& patch) const;
  [[nodiscard]] int64 ahead_by_columns() const;
  [[nodiscard]] int64 ahead_by_lines() const;
  [[nodiscard]] int64 ahead_in_line() const;
  [[nodiscard]] int64 ahead_by_pattern(const Patch& patch) const;

  [[nodiscard]] Parts copied(const Patch& patch, const Corner& plane, bool regular, std::byte* tile,
                             std::byte* buffer) const;
  void convert(int64 offset, Walk::Axis outer, Walk::Axis inner, int64 ahead, std::byte* to,
               int64 pitch) const;
  template <Pattern kPattern>
  void copy_runs(const Patch& patch, int64 part, std::byte* to, int64 pitch) const;
  void copy_rows(const Patch& patch, bool regular, int64 part, std::byte* to, int64 pitch) const;
  void copy_transposed(const Patch& patch, bool regular, int64 part, std::byte* buffer,
                       std::byte* to, int64 pitch) const;
  void copy_line(int64 output, int64 position, int64 count, int64 part, std::byte* to) const;

  const TileSpec& spec_;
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

}  // namespace axfold::detail::cpu
