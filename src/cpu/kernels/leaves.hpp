// The type-erased kernels that the tiler calls, and what it hands them.
//
// Each lane folds a range of its own: a sequence, or one of several
// equal subtrees of a sequence. A few positions are folded in registers, and the result carries up
// a stack that works as a binary counter. So no lane ever meets another, and the order is the same
// at every vector width.
//
// Code compiled for a wide instruction set includes this file, so it defines no functions.
#pragma once

#include <cstddef>

#include "axfold/detail/reducers/parameters.hpp"
#include "plan/fold.hpp"

namespace axfold::detail::cpu {

// Lanes count positions in 32 bits.
inline constexpr int64 kMaxLaneLength = int64{1} << 30;
// A range-safe product keeps its exponent in as many, and each position adds less than 2^9 to it.
inline constexpr int64 kMaxRangeSafeLaneLength = int64{1} << 22;

// How many positions the leaves fold in registers.
inline constexpr int kColumnBatch = 8;
inline constexpr int kRowBatch = 16;
inline constexpr int kLineBatch = 64;
inline constexpr int kShortRowLengths[] = {2, 3, 4, 8};

inline constexpr int64 kCacheLine = 64;
inline constexpr int64 kPageBytes = 4096;

// A transposition moves this many bytes of each lane at a time.
inline constexpr int64 kTransposedBytes = 16;

// Numbers by lane and position, at any alignment. Strides are in bytes.
struct Plane {
  const std::byte* data;
  int64 position_stride;
  int64 lane_stride;
  int64 ahead = 0;  // how far beyond each read prefetches go, in leaves that read in order
};

// What a leaf prefetches as it works, so that memory is not idle meanwhile. A row is a position of
// columns, or a lane of rows. The leaf starts on row r at data + r * row_stride.
struct Lookahead {
  const std::byte* data;  // null for nothing
  int64 row_stride;
  // With 0, prefetches mirror the reads. Else they go in order, this far for each vector folded.
  int64 vector_bytes;
};

// Some positions of some lanes, with a plane for each part that the reducer's Value has. Leaves
// read whole vectors, so the planes must be readable that far past the last lane.
struct Block {
  Plane re;
  Plane im;
  Plane weight;
  Plane keep;
  int64 lanes;
  int64 positions;
  Lookahead ahead;
  // For fused columns and short rows: `re` repeats this many more times, each in the next whole
  // vectors of lanes.
  int64 more_tables;
  int64 table_stride;
  // For fused rows: how much further than lane_stride says each vector of lanes is from the last.
  int64 vector_gap;
  // For fused rows of one vector of lanes: where each lane is, in place of `re`. May be null.
  const std::byte* const* rows;
};

// Level k holds, for every lane, the state of 2^k positions that waits for its right neighbour.
struct Stack {
  std::byte* data;
  int64 level_stride;
};

// Adds a block to a stack that has taken `done` positions.
using FoldLeaf = void (*)(const Parameters&, const Block&, int64 done, Stack);

// Lines of states, for scans and windows. Each field of a state is in a plane of its own, so that a
// line may start at any state.
struct StateLines {
  std::byte* data;
  int64 pitch;
  bool repeats = false;  // whether each line is its first state throughout
};

// The part of those that a leaf takes, in whole vectors.
struct StateExtent {
  int64 lines;
  int64 count;  // in each
  int64 plane_bytes;
};

// How many positions each of those states stands for.
struct StateLengths {
  int64 first;
  int64 per_line = 0;
  int64 per_state = 0;
};

struct ElementwiseLeaves {
  // A line of the block is a lane, with adjacent positions or a position stride of 0.
  void (*lift)(const Parameters&, const Block&, const StateExtent&, StateLines to);
  // It goes forward, so `to` may be where either side is, or before it.
  void (*join)(const StateExtent&, StateLines to, StateLines left, StateLines right,
               int64 left_length, const StateLengths& right_lengths);
  // As VectorLeaves::finish. Returns whether every state shows that it is in range.
  bool (*finish)(const Parameters&, const StateExtent&, StateLines from, const StateLengths&,
                 std::byte* results, int64 pitch);
};

// One reducer on one instruction set.
struct VectorLeaves {
  int64 state_bytes;  // for each lane
  // Takes planes of the accumulator's type, with adjacent lanes or a lane stride of 0.
  FoldLeaf fold;
  // These take the input's own type, and are null where staging it serves as well. The first
  // needs adjacent lanes; the second, adjacent positions, which it reads kTransposedBytes at a
  // time from any of them on, and a stack that has taken a multiple of kRowBatch.
  FoldLeaf fused_columns;
  FoldLeaf fused_rows;
  // As fused_rows, of `re` less `im`, which have the same strides and the accumulator's type.
  FoldLeaf fused_differences;
  // For sums of reals, and else null. They take all of their rows' positions, read whole vectors of
  // those, and leave the stack as one position would.
  FoldLeaf whole_rows;
  FoldLeaf whole_differences;
  // Takes rows without gaps that have one of kShortRowLengths, in the input's own type, and reads
  // whole vectors of lanes. Unless the stack is empty, they must be subtrees. May be null.
  FoldLeaf short_rows;
  bool takes_tables;  // whether the leaves for columns heed Block::more_tables
  bool merges_rows;   // whether fused_columns fills its vectors from rows of a few columns
  // Takes lines of whole batches, in planes of the accumulator's type with adjacent positions or a
  // position stride of 0. They are parts of lines of `length`, counted end to end, and the first is
  // `done` positions on. Each `subtree` of those, a batch or more, is one lane's, whose state ends
  // up on that level; the levels below must be empty. Null where a tile serves as well.
  void (*fold_lines)(const Parameters&, const Block&, int64 done, int64 length, int64 subtree,
                     Stack);
  // Completes the last vector of lanes after that, with copies.
  void (*pad_lines)(const Parameters&, int64 done, int64 subtree, Stack);
  // Joins one level into another, whose positions come before.
  void (*join)(const Parameters&, std::byte* left, const std::byte* right, int64 lanes,
               int64 left_length, int64 right_length);
  // Writes results, in whole vectors, as ScalarLeaves::finish would, but real NaNs canonical.
  void (*finish)(const Parameters&, const std::byte* level, int64 lanes, int64 length,
                 std::byte* results);
  // Writes exactly `lanes` states for ScalarLeaves.
  void (*unpack)(const std::byte* level, int64 lanes, std::byte* states);
  // Whether no further position can change any lane's result; null if that never happens.
  bool (*settled)(const std::byte* level, int64 lanes);
  // Whether each lane's state shows that it is in range; null if none can be out of it.
  bool (*in_range)(const std::byte* level, int64 lanes);
  ElementwiseLeaves elementwise;
};

// Where order cannot change the result, these shrink a block of the input's own type to one number
// for each lane, which the reducer then takes as one position. They read and write whole vectors.
struct Condenser {
  struct Kernel {
    void (*condense)(const Block&, std::byte* to);
    DType yields;
    int64 max_positions;
  };
  Kernel rows;     // needs adjacent positions
  Kernel columns;  // needs adjacent lanes
};

enum class Condensed { never, to_sum, to_sum_of_squares, to_min, to_max, to_min_bits, to_max_bits };

// Numbers up to so many apart are converted in vectors.
inline constexpr int64 kLongestVectorStep = 4;

// Rows of numbers to convert. Each is written in whole vectors, in order.
struct RowsToConvert {
  const std::byte* from;
  int64 rows;
  int64 row_stride;
  int64 count;  // in each row
  int64 step;
  const std::byte* limit;  // nothing from here on is read
  int64 ahead;
  std::byte* to;
  int64 pitch;
};

// In the next two, `starts` holds for each lane the low bits of its first position plus
// kColumnBatch - 1.

// Twice kColumnBatch positions less one, of adjacent lanes.
struct Skew {
  Plane from;
  const std::byte* starts;
  int64 lanes;
  int64 ahead;  // how many bytes beyond each of the last kColumnBatch reads to prefetch
  std::byte* to;
  int64 pitch;
};

// Three levels, each the states of `lanes` lanes.
struct Realignment {
  std::byte* carried;
  std::byte* first;
  const std::byte* second;
  const std::byte* starts;
  int64 bit;
  int64 lanes;
  int64 state_bytes;
};

// Runs of bytes to copy into lines, one after another. Each may be read and written up to
// kRunSlack bytes too far, though nothing from `limit` on is read.
inline constexpr int64 kRunSlack = 32;
struct RunsToCopy {
  const std::byte* from;
  const std::byte* limit;
  int64 bytes;  // of each
  int64 count;  // in each line
  int64 stride;
  int64 lines;
  int64 line_stride;
  int64 ahead;  // how many bytes beyond each read of a long run to prefetch; 0 for none
  std::byte* to;
  int64 pitch;
};

// The kernels that fill tiles of one lane type.
struct Copiers {
  void (*convert)(const RowsToConvert&);
  // Turns a plane with adjacent positions into one with adjacent lanes and `pitch` bytes from one
  // position to the next. It rounds up to whole vectors of lanes and kTransposedBytes of positions.
  void (*transpose)(const Plane& from, int64 lanes, int64 positions, int64 ahead, std::byte* to,
                    int64 pitch);
  // Copies the first batch of each lane that is a subtree.
  void (*skew)(const Skew&);
  // Pairs up subtrees in lanes that start anywhere in the tree. Where a lane's start has `bit` set,
  // `first` goes to the right of `carried`; elsewhere, to the left of `second`. The left operands
  // replace `first`, and the right ones `carried`.
  void (*realign)(const Realignment&);
};

// The kernels compiled for one instruction set. Types passed to `copiers` are real.
struct Target {
  const char* name;
  int64 lanes_of_32_bits;
  int64 lanes_of_64_bits;
  Copiers (*copiers)(DType stored, DType lane);
  VectorLeaves (*leaves)(const Fold&, Wrapping, DType stored);
  // Only the leaves that fold, for a sum of products; see products.hpp.
  VectorLeaves (*multiplying_leaves)(DType factors);
  void (*copy_runs)(const RunsToCopy&);
  // Gives null functions where there are none.
  Condenser (*condenser)(Condensed, DType stored);
};

}  // namespace axfold::detail::cpu
