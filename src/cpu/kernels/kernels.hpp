// The compiled code that runs a problem, and where in the scratch memory each part of it works.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/kernels/leaves.hpp"
#include "cpu/kernels/scalar.hpp"
#include "cpu/kernels/tile_program.hpp"
#include "plan/problem.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail::cpu {

inline constexpr std::size_t kSumReducer = 0;
static_assert(kReducerRules[kSumReducer].stat == Stat::sum);

// The most positions that a lane of the problem's leaves may take.
inline int64 longest_lane(const Problem& problem) {
  return std::ranges::any_of(problem.folds, &Fold::is_range_safe) ? kMaxRangeSafeLaneLength
                                                                  : kMaxLaneLength;
}

// How elements of one type become lanes of another.
struct LaneConversion {
  LaneConversion() = default;
  LaneConversion(const Target& target, DType stored, DType lane);

  Copiers copiers{};
  bool stored_as_lanes = false;  // whether they need no conversion
  int64 parts = 1;               // 2 if complex
  int64 element_bytes = 0;
  int64 lane_bytes = 0;
  int64 vector_lanes = 0;
};

// All that runs one fold.
struct FoldKernels {
  // `stored` is the type of the values.
  FoldKernels(const Problem& problem, const Fold& fold, const Target& target, DType stored);

  // Joins all that waits on a stack which has taken `length` positions, and returns that level.
  std::byte* close(const Parameters& parameters, Stack levels, int64 lanes, int64 length) const;

  // The leaf that reads adjacent lanes of the input where they are, if there is one.
  [[nodiscard]] FoldLeaf in_place_columns() const {
    return values.stored_as_lanes && values.parts == 1 ? vector.fold : vector.fused_columns;
  }

  VectorLeaves vector;
  ScalarLeaves scalar;
  bool finishes_in_place;   // whether results need no conversion
  Storer storer = nullptr;  // stores results faster than the scalar leaf; may be null
  LaneConversion values;    // of the input, or of a part of the expression's result
  std::array<LaneConversion, 2> options;
  std::size_t result = 0;  // which of the expression's it folds
  // Whether it reads the same tile as the fold before it in the staging order.
  bool shares_tile = false;

  int64 stack = 0;      // offset in a worker's scratch of the lanes' stack
  int64 states = 0;     // offset in a worker's scratch of scalar states, when going along
  int64 collected = 0;  // offset in a worker's scratch of results that are to be transposed
  int64 partials = 0;   // offset among one split's partial states
  int64 nodes = 0;      // offset in the call's scratch, if the sequences cross memory
};

// All that computes the values of an expression.
struct ValueKernels {
  struct Input {
    LaneConversion conversion;
    int64 buffer = 0;  // offset in a worker's scratch, for what cannot be read in place
  };

  ValueKernels(std::span<const Operand> operands, const Program& expression, const Target& target,
               Pattern pattern, bool leaves_inputs);

  TileProgram program;
  std::vector<Input> inputs;  // for each of the program's inputs
  // Whether a tile's lines are lanes, or positions. The operands of a join always have the latter.
  Pattern lines_are;
  bool leaves_inputs;     // whether a result that is an input stays where it is
  int64 interpreter = 0;  // offset in a worker's scratch
  int64 elements = 0;
};

// All that runs a traced join. Some lanes' states are an array for each part of each operand.
struct JoinKernels {
  struct Part {
    std::size_t operand;
    int64 part;    // 1 if imaginary
    int64 bytes;   // for each lane
    int64 before;  // the bytes of the parts before it
    DType type;
    int64 result_bytes;
    // Converts states `step` bytes apart to results.
    void (*store)(const std::byte* states, int64 step, int64 count, std::byte* to, int64 stride);
  };

  JoinKernels(const Problem& problem, const Target& target);

  TileProgram program;
  std::vector<Part> parts;
  std::vector<std::size_t> input_parts;  // for each of the program's inputs
  int64 state_bytes = 0;

  // Offsets in a worker's scratch.
  int64 interpreter = 0;
  int64 initial = 0;
  int64 stack = 0;
  int64 row_stack = 0;  // of one lane, when going along
  int64 elements = 0;
};

// All that runs a problem, and what its folds need together.
struct ProblemKernels {
  ProblemKernels(const Problem& problem, const Target& target);

  std::optional<ValueKernels> values;
  std::optional<JoinKernels> join;
  std::vector<FoldKernels> folds;          // none if there is a join
  std::vector<std::size_t> staging_order;  // folds that can share a tile are neighbours
  DType stored;                            // of the values
  int64 vector_lanes = 1;                  // the most of any fold
  int64 lane_bytes = 0;                    // the same
  int64 lane_state_bytes = 0;              // of all folds together
  int64 scalar_state_bytes = 0;
  bool stops_early = true;
  bool takes_lines = true;   // whether each fold has that leaf
  bool has_factors = false;  // whether the values are two parts, which the leaves multiply
  bool differences = false;  // whether what is read in place is one input less the other
};

}  // namespace axfold::detail::cpu
