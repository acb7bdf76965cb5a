// How a problem is cut up on the CPU. Nothing here can change a bit of a result.
//
// Outputs are cut into strips and positions into splits, which are subtrees. A strip's split is
// a unit of work, and a task is a run of units.
//
// Most cores read memory fastest as 4 to 8 long streams, which the hardware prefetches. Where lanes
// do not make such streams, the leaves prefetch.
#pragma once

#include <optional>
#include <vector>

#include "cpu/axes/crossing.hpp"
#include "cpu/tasks/strips.hpp"
#include "cpu/tiles/tile_spec.hpp"

namespace axfold::detail::cpu {

// Narrow columns are condensed as if their rows were this long.
inline constexpr int64 kCondensedRowBytes = 512;

// Under this many elements, allocating scratch memory would show.
inline constexpr int64 kSmallJob = int64{1} << 18;

// An odd number of cache lines, so that rows fall into different sets of the cache.
inline int64 odd_pitch(int64 row_bytes) {
  return (ceil_div(row_bytes, kCacheLine) | 1) * kCacheLine;
}

// Whether a few long sequences are interleaved, as the channels of pixels are.
bool has_channels(const Problem& problem);

// What the lanes of vectors are.
enum class Arrangement {
  across,  // a strip's outputs
  tables,  // the same, but each of several runs of columns or short rows starts a vector
  spread,  // rows far apart, so that each lane reads on from one row to the next
  along,   // subtrees of a few long sequences; what fills no vector is folded in scalars
};

// How the values reach the leaves.
enum class Reading {
  staged,     // as a tile of adjacent lanes, in the accumulator's type
  fused,      // as they are: in place, or gathered where they are not evenly spaced
  condensed,  // likewise, but to a condenser
};

// A condenser, and where in a worker's scratch its numbers go: as they are, and then as lanes.
struct Condensing {
  Condenser::Kernel kernel{};
  LaneConversion conversion;
  FoldLeaf fold = nullptr;
  int64 numbers = 0;
  int64 lanes = 0;
};

// Offsets and sizes in a call's scratch, beside those of the tiles and the kernels.
struct ScratchLayout {
  // In each worker's own part.
  int64 results = 0;
  int64 ordered_results = 0;
  int64 worker_bytes = 0;
  // After those and any nodes, if there are several splits: their states, then for each strip the
  // split that settled it.
  int64 partials = 0;
  int64 split_bytes = 0;
  int64 witnesses = 0;
  int64 bytes = 0;
};

struct Schedule {
  Schedule(const Problem& problem, const Target& target, int threads);

  [[nodiscard]] bool along() const { return arrangement == Arrangement::along; }
  // Of spread rows, the outputs of each vector's first lane; a last, plain strip has those left
  // over.
  [[nodiscard]] Strip strip(int64 index) const;
  // Where lines lie side by side, as in a transposed array, a tile of this many transposes them in
  // vectors. Otherwise, or if they are too long or too few for that, 0.
  [[nodiscard]] int64 transposed_elements() const;
  [[nodiscard]] int64 largest_transposed_tile() const;  // in elements
  // When going along, fewer positions are folded as scalars.
  [[nodiscard]] int64 shortest_vector_piece() const;
  [[nodiscard]] int64 collected_pitch(std::size_t fold) const;  // from one sheet to the next
  [[nodiscard]] std::string describe() const;

  const Problem& problem;
  const Operand& leader;
  const int64 element_bytes;  // of that input
  ProblemKernels kernels;
  const int64 vector_lanes = kernels.vector_lanes;

  Reading reading = Reading::staged;
  FoldLeaf fused = nullptr;
  FoldLeaf whole_rows = nullptr;  // replaces that leaf for a block that has all positions
  Condensing condensing;
  bool gathers = false;  // whether the leaf's input can be gathered, and so is never staged
  bool reads_short_rows = false;  // with that leaf as `fused`; what it cannot reach is staged
  bool short_runs = false;        // too short to be worth a call of the leaf each
  bool has_long_strips = false;   // of rows that come from memory
  TileSpec tiles;

  Arrangement arrangement = Arrangement::across;
  std::optional<Crossing> crossing;
  int64 longest_subtree = 0;  // the most positions for one lane, when going along
  int64 spread = 0;           // outputs from lane to lane
  Copiers result_copiers{};   // bring the results of spread lanes into order
  int64 stack_lanes = 1;

  Strips strips{1, 1, 1};
  int64 strip_unit = 1;  // their width is a multiple of this
  int64 split_length = 1;
  int64 splits = 1;
  int threads;
  int64 tasks = 1;
  int64 sheets_together = 0;     // whose results are collected and then transposed; 0 for none
  bool bypasses_caches = false;  // with results that are adjacent
  ScratchLayout scratch;

 private:
  [[nodiscard]] bool neighbours_fill_vectors() const;
  [[nodiscard]] bool interleaves_runs_under(int64 length) const;
  [[nodiscard]] bool reads_across_runs() const;
  void choose_reading();
  [[nodiscard]] bool has_short_rows() const;
  [[nodiscard]] bool choose_condenser();
  [[nodiscard]] bool has_nearly_dense_rows() const;
  void choose_whole_rows();
  [[nodiscard]] bool should_read_lines() const;
  [[nodiscard]] bool reads_in_place() const;
  void size_tiles();
  void fit_scratch_inline();
  void arrange_rows();
  [[nodiscard]] int64 shortest_run_in_place() const;
  [[nodiscard]] bool should_spread() const;
  void arrange_columns();
  [[nodiscard]] int64 tables_in_strip(int64 positions) const;
  [[nodiscard]] int64 tables_in_place() const;
  void take_tables(int64 outputs);
  [[nodiscard]] bool has_many_transposed_results() const;
  void align_strips_with_sheets();
  void choose_sheets_together();
  [[nodiscard]] bool should_bypass_caches() const;
  void go_along(int64 outputs);
  void set_strip_width(int64 width);
  void shape_tile();
  [[nodiscard]] int64 max_positions() const;
  void split_for_threads();
  [[nodiscard]] int64 reach_of_reads() const;
  void choose_prefetch_lead();
  void lay_out_scratch();
};

}  // namespace axfold::detail::cpu
