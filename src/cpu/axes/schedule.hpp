// How a problem is cut up on the CPU. Nothing here can change a bit of a result.
//
// Outputs are cut into strips and positions into splits, which are subtrees. A strip's split is
// a unit of work, and a task is a run of units.
//
// A core reads memory fastest as 4 to 8 long streams, which the hardware prefetches. Where lanes do
// not make such streams, the leaves prefetch.
#pragma once

#include <optional>
#include <vector>

#include "cpu/axes/crossing.hpp"
#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

// Scratch memory up to this size is on the caller's stack.
inline constexpr int64 kInlineScratchBytes = 40 << 10;

// Each thread should have this many tasks, so that none waits long for the last.
inline constexpr int64 kTasksPerThread = 16;

// Narrow columns are condensed as if their rows were this long.
inline constexpr int64 kCondensedRowBytes = 512;

// Consecutive outputs.
struct Strip {
  int64 first;
  int64 count;
};

// What the lanes of vectors are.
enum class Arrangement {
  across,  // a strip's outputs
  tables,  // the same, but each of several runs of columns starts a vector
  spread,  // rows far apart, so that each lane reads on from one row to the next
  along,   // subtrees of a few long sequences; what fills no vector is folded in scalars
};

// How the values reach the leaves.
enum class Reading {
  staged,     // as a tile of adjacent lanes, in the accumulator's type
  fused,      // as they are: in place, or gathered where they are not evenly spaced
  condensed,  // likewise, but to a condenser
};

struct Schedule {
  Schedule(const Problem& problem, const Target& target, int threads);

  [[nodiscard]] bool along() const { return arrangement == Arrangement::along; }
  // Of spread rows, the outputs of each vector's first lane; a last, plain strip has those left
  // over.
  [[nodiscard]] Strip strip(int64 index) const;
  [[nodiscard]] int64 strip_of(int64 output) const;
  [[nodiscard]] std::string describe() const;

  const Problem& problem;
  const Target& target;
  const Operand& leader;
  std::optional<ValueKernels> values;
  std::optional<JoinKernels> join;
  std::vector<FoldKernels> folds;          // none if there is a join
  std::vector<std::size_t> staging_order;  // folds that can share a tile are neighbours
  DType stored{};                          // of the values
  int64 element_bytes = 0;                 // of the leading input
  int64 value_parts = 1;                   // 2 if complex
  int64 vector_lanes = 1;                  // the most of any fold
  int64 lane_bytes = 0;                    // the same
  int64 lane_state_bytes = 0;              // of all folds together
  int64 scalar_state_bytes = 0;
  int64 tile_elements = 0;  // the most in a plane
  bool stops_early = true;

  Reading reading = Reading::staged;
  FoldLeaf fused = nullptr;
  Condenser::Kernel condenser{};
  LaneConversion condensed;  // of what the condenser yields
  int64 granule = 1;         // the leaf reads this many adjacent elements at a time
  bool gathers = false;      // whether the leaf's input can be gathered, and so is never staged
  bool differences = false;  // whether what is read in place is one input less the other
  bool short_runs = false;   // too short to be worth a call of the leaf each
  std::optional<Crossing> crossing;

  Arrangement arrangement = Arrangement::across;
  int64 longest_subtree = 0;  // the most positions for one lane, when going along
  int64 spread = 0;           // outputs from lane to lane
  Copiers result_copiers{};   // bring the results of spread lanes into order
  int64 prefetch_lead = 0;    // how far ahead the leaves prefetch a dense input in order; 0 for not
  bool prefetches = false;    // whether the input is too large to be in the caches

  int64 strip_width = 1;
  int64 strip_unit = 1;  // the width is a multiple of this
  int64 band = 1;        // no strip crosses a multiple of this many outputs
  int64 strips_per_band = 1;
  int64 strips = 1;
  int64 split_length = 1;
  int64 splits = 1;
  int threads;
  int64 tasks = 1;

  int64 stack_lanes = 1;
  int64 tile_lanes = 1;
  int64 tile_positions = 1;

  // Offsets and sizes in a worker's scratch.
  int64 plane_bytes = 0;  // the tiles come first: the values, then each other input
  int64 row_buffer = 0;   // also takes what is gathered
  int64 gathered_pitch = 0;
  int64 condensate = 0;
  int64 condensate_as_lanes = 0;
  int64 results = 0;
  int64 ordered_results = 0;
  int64 worker_bytes = 0;

  // After all workers' scratch and any nodes, if there are several splits: their states, then for
  // each strip the split that settled it.
  int64 partials = 0;
  int64 split_bytes = 0;
  int64 witnesses = 0;
  int64 scratch_bytes = 0;

 private:
  void find_kernels();
  void choose_reading();
  [[nodiscard]] bool choose_condenser();
  void size_tiles();
  void arrange_rows();
  [[nodiscard]] bool should_spread() const;
  void arrange_columns();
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
