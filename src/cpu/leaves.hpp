// The type-erased kernels that the tiler calls, and what it hands them.
//
// There is one SIMD algorithm. Each lane folds a range of its own: a sequence, or one of several
// equal subtrees of a sequence. A few positions are folded in registers, and the result carries up
// a stack that works as a binary counter. So no lane ever meets another, and the order is the same
// at every vector width.
//
// Code compiled for a wide instruction set includes this file, so it defines no functions.
#pragma once

#include <cstddef>

#include "axfold/reducers/parameters.hpp"
#include "plan/fold.hpp"

namespace axfold::detail::cpu {

// Lanes count positions in 32 bits.
inline constexpr int64 kMaxLaneLength = int64{1} << 30;

// How many positions the leaves fold in registers.
inline constexpr int kColumnBatch = 8;
inline constexpr int kRowBatch = 16;

inline constexpr int64 kCacheLine = 64;

// A transposition moves this many bytes of each lane at a time.
inline constexpr int64 kTransposedBytes = 16;

// Numbers by lane and position, at any alignment. Strides are in bytes.
struct Plane {
  const std::byte* data;
  int64 position_stride;
  int64 lane_stride;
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
  int64 ahead;  // how many bytes beyond each read of `re` to prefetch; 0 for none
};

// Level k holds, for every lane, the state of 2^k positions that waits for its right neighbour.
struct Stack {
  std::byte* data;
  int64 level_stride;
};

// Adds a block to a stack that has taken `done` positions.
using FoldLeaf = void (*)(const Parameters&, const Block&, int64 done, Stack);

// One reducer on one instruction set.
struct VectorLeaves {
  int64 state_bytes;  // for each lane
  // Takes planes of the accumulator's type, with adjacent lanes or a lane stride of 0.
  FoldLeaf fold;
  // These take the input's own type, and are null where staging it serves as well. The first
  // needs adjacent lanes; the second, adjacent positions in multiples of kRowBatch.
  FoldLeaf fused_columns;
  FoldLeaf fused_rows;
  // Joins all that waits on a stack of `length` positions into its highest level.
  void (*close)(const Parameters&, Stack, int64 lanes, int64 length);
  // Writes results, in whole vectors, as ScalarLeaves::finish would.
  void (*finish)(const Parameters&, const std::byte* level, int64 lanes, int64 length,
                 std::byte* results);
  // Writes exactly `lanes` states for ScalarLeaves.
  void (*unpack)(const std::byte* level, int64 lanes, std::byte* states);
  // Whether no further position can change any lane's result; null if that never happens.
  bool (*settled)(const std::byte* level, int64 lanes);
};

// Rows of numbers to convert. Each is written in whole vectors, in order.
struct Conversion {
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

// The kernels that fill tiles of one lane type.
struct Copiers {
  void (*convert)(const Conversion&);
  // Turns a plane with adjacent positions into one with adjacent lanes and `pitch` bytes from one
  // position to the next. It rounds up to whole vectors of lanes and kTransposedBytes of positions.
  void (*transpose)(const Plane& from, int64 lanes, int64 positions, int64 ahead, std::byte* to,
                    int64 pitch);
};

// The kernels compiled for one instruction set. Types passed to `copiers` are real.
struct Target {
  const char* name;
  int64 lanes_of_32_bits;
  int64 lanes_of_64_bits;
  Copiers (*copiers)(DType stored, DType lane);
  VectorLeaves (*leaves)(const Fold&, Wrapping, DType stored);
};

}  // namespace axfold::detail::cpu
