// The CPU's tiling and threads, compiled once, and the leaves that they call.
#pragma once

#include <cstddef>
#include <span>

#include "axfold/detail/core/basics.hpp"
#include "axfold/detail/core/subtree.hpp"
#include "axfold/detail/functor/plan.hpp"
#include "axfold/detail/host/export.hpp"

namespace axfold::detail::cpu {

inline constexpr int kLongestRowBits = 16;  // a rows leaf folds at most 2^16 positions
inline constexpr int kLongestTableBits = 8;
inline constexpr int kColumnPositions = 8;

// The same range of positions in neighbouring sequences. The arrays have an entry for each operand.
struct FoldBlock {
  int64 sequences;
  int64 first_position;
  int64 positions;
  int64 offsets[kMaxFusedViews];  // of the first sequence's first position
  int64 strides[kMaxFusedViews];  // from one sequence to the next
  const int64* table;             // [position][operand]: how far each is from the first position
};

// All that depends on a fold's types. States lie side by side, one for each sequence.
struct FoldLeaves {
  using Fold = void (*)(const void* context, const FoldBlock& block, void* states);

  const void* context;
  std::size_t state_bytes;
  Fold rows;     // positions are adjacent in every operand; there is no table
  Fold columns;  // sequences are adjacent in every operand; there are kColumnPositions
  Fold general;
  // Leaves the joined states in `left`.
  void (*join)(const void* context, void* left, const void* right, int64 count);
  // Of `count` sequences of `length`. `states` is not read if they are empty.
  void (*finish)(const void* context, const void* states, int64 count, int64 length, int64 offset,
                 int64 stride);
};

AXFOLD_API std::size_t fold_workspace_bytes(const FoldPlan& plan, std::size_t state_bytes);

// Rethrows an exception from a leaf, once no thread is at work.
AXFOLD_API void run_fold(const FoldPlan& plan, const FoldLeaves& leaves);

// Fills the buffers of subtrees that cover a chunk. The plan is bound to one of them.
AXFOLD_API void fold_subtrees(const FoldPlan& plan, const FoldLeaves& leaves,
                              std::span<const Subtree> subtrees);

// Consecutive segments of one sequence, whose positions are adjacent in every operand.
struct SegmentBlock {
  FoldBlock sequence;   // only its offsets are set, to those of position 0
  const int64* bounds;  // count + 1, less than 2^kLongestTableBits apart
  int64 count;
  int64 offset;  // of the first result
  int64 stride;
};

struct SegmentLeaves {
  FoldLeaves fold;
  // Folds them, and writes their results.
  void (*short_segments)(const void* context, const SegmentBlock& block);
};

// The same two for a plan that has offsets.
AXFOLD_API std::size_t segment_fold_workspace_bytes(const FoldPlan& plan, std::size_t state_bytes);
AXFOLD_API void run_segment_fold(const FoldPlan& plan, const SegmentLeaves& leaves);

}  // namespace axfold::detail::cpu
