// The kernels of a scan or of windows, and where in a worker's scratch each part of them works.
#pragma once

#include "cpu/tasks/strips.hpp"
#include "cpu/tiles/tile_spec.hpp"

namespace axfold::detail::cpu {

// What follows each line, up to a whole step, may be read and overwritten.
struct TileExtent {
  int64 lines;
  int64 count;
};

// A tile's lines are sequences if the pattern is rows, and positions if it is columns.
class StateTiling {
 public:
  // One field of every state, side by side.
  struct Field {
    int64 offset;
    int64 bytes;  // of each
  };

  struct Statistic {
    FoldKernels kernels;
    std::size_t first_field;
    // Where a masked state has the number of its elements.
    std::size_t count_field;
    int64 count_offset = 0;
    int64 min_count = 0;  // with fewer, the result is NaN or -1
  };

  // No state stands for more than `longest` positions, and each sequence has `results`.
  StateTiling(const Problem& problem, int64 longest, int64 results);

  // Sequences that lie among each other in memory, and so belong in one tile of rows; at least 1.
  [[nodiscard]] int64 interleaved() const;

  // The most that a tile of columns should have: few are read faster if they are evenly spaced.
  [[nodiscard]] int64 neighbours() const;

  // For tiles of up to `lanes` sequences by `positions`, and so many `states` in all.
  void lay_out(int64 lanes, int64 positions, int64 states);

  [[nodiscard]] bool has_rows() const { return spec.pattern == Pattern::rows; }

  // Of states that grow by `growth` from each position to the next.
  [[nodiscard]] StateLengths lengths_from(int64 first, int64 growth) const {
    return has_rows() ? StateLengths{first, 0, growth} : StateLengths{first, growth, 0};
  }

  [[nodiscard]] TileExtent extent_of(int64 lanes, int64 positions) const {
    return has_rows() ? TileExtent{lanes, positions} : TileExtent{positions, lanes};
  }

  // They move numbers of 4 or 8 bytes unchanged.
  [[nodiscard]] Copiers copiers_of(int64 bytes) const {
    const DType word = bytes == 4 ? DType::int32 : DType::int64;
    return spec.target.copiers(word, word);
  }

  const Problem& problem;
  TileSpec spec;  // of the pieces in which a tile is loaded and stored
  Strips strips{1, 1, 1};
  std::optional<ValueKernels> values;
  std::optional<JoinKernels> join;
  std::vector<Statistic> statistics;
  std::vector<Field> fields;
  int64 state_bytes = 0;
  int64 room = 0;  // for states, in each field
  // Lines are padded to so many states. It is 1 where lanes could not count far enough, and then
  // each state is one field for the scalar leaves.
  int64 step = kStepElements;
  bool bypasses_caches = false;

  // Offsets in a worker's scratch. The planes of the spec come first.
  int64 results = 0;
  int64 interleaved_results = 0;
  int64 repeated_states = 0;
  int64 is_cleared = 0;
  int64 worker_bytes = 0;

 private:
  void add_field(int64 bytes);
};

}  // namespace axfold::detail::cpu
