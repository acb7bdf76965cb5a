// The loops that run a Program's operations over tiles, and what they are handed.
//
// In a tile, a bool is 0 or 1, and it and the integers narrower than int32 are held as int32.
//
// Code compiled for a wide instruction set includes this file, so it defines no functions.
#pragma once

#include <optional>

#include "axfold/detail/core/row_operation.hpp"
#include "axfold/stat.hpp"
#include "cpu/kernels/leaves.hpp"
#include "plan/program.hpp"

namespace axfold::detail::cpu {

// Primitives read and write lines in whole steps of this many elements. Every operation is defined
// for any argument, so what lies past a line's end does no harm.
inline constexpr int64 kStepElements = 16;
inline constexpr int64 kMaxStepBytes = kStepElements * 8;

template <class T>
using Held = If<NarrowFloat<T>, float, If<(sizeof(T) < 4), int32, T>>;

// Only chains read and write 16-bit floats. They also need only the first number of a line with a
// step of 0.
enum class Storage : uint8 { held, float16, bfloat16 };

constexpr Storage storage_of(DType dtype) {
  if (dtype == DType::float16) return Storage::float16;
  return dtype == DType::bfloat16 ? Storage::bfloat16 : Storage::held;
}

// Lines of adjacent numbers, at any alignment. What is broadcast is not expanded: it has a stride
// of 0. Strides are in bytes.
struct Lines {
  const std::byte* data;
  int64 pitch;  // from one line to the next
  int64 step;   // from one step to the next; with 0, a line is one step, all of the same number
  int64 ahead;  // how far beyond each read to prefetch; 0 for none
  Storage storage = Storage::held;
  // Whether all lines are one, at the start of a buffer with room for a copy in place of each.
  bool can_repeat = false;
};

// Memory that the next steps will use, and that a loop fetches meanwhile: `step` bytes of it for
// each element.
struct Upcoming {
  const std::byte* data = nullptr;
  int64 step = 0;
};

// Where a primitive writes, line after line. It overlaps no argument.
struct OutputLines {
  std::byte* to;
  int64 pitch;
  int64 lines;
  int64 steps;  // in each line
  // For chains: it writes results of this type past the caches, as a Storer would. Then `to` is
  // aligned to a cache line, and `steps` is a multiple of kStepsOfStreamedChain.
  std::optional<Storage> streamed{};
  Upcoming* upcoming = nullptr;  // for chains, which move it past what they fetch
};

inline constexpr int64 kStepsOfStreamedChain = 16;

// Ignores the arguments that its operation lacks.
using Primitive = void (*)(const OutputLines&, const Lines&, const Lines&, const Lines&);

// A chain is some operations on floats, each on the result of the one before, which stays in
// registers. Its first link only loads.
enum class Link : uint8 { load, add, subtract, subtract_from, multiply, abs };

struct Argument {
  std::size_t slot;
  Link link = Link::load;  // what a chain does with it
};

using ChainKernel = void (*)(const OutputLines&, const Lines* slots, const Argument*, int64 count);

// Lines of evenly spaced int64 values. Each is written in whole vectors, in order.
struct Ramp {
  int64 first;
  int64 lines;
  int64 line_step;
  int64 count;  // in each line
  int64 step;
  std::byte* to;
  int64 pitch;
};

// Where lines of results go. Exactly `count` of each are written.
struct ResultLines {
  std::byte* to;
  int64 lines;
  int64 pitch;
  int64 count;
  int64 stride;
  bool bypasses_caches;  // where it can; then `fence` must follow
};

inline constexpr int64 kShortestStreamedLine = 16 * kStepElements;

// Converts as to_result does. The lines may be the results' own memory.
using Storer = void (*)(const ResultLines&, const Lines&);

// Whole rows of adjacent elements of one type, no more of them than a vector has lanes. A step can
// be read and written at the start of each. `out` may be the input.
struct RowBatch {
  const std::byte* input = nullptr;
  int64 input_pitch = 0;
  std::byte* out = nullptr;
  int64 out_pitch = 0;
  const std::byte* weight = nullptr;  // these two may be null
  const std::byte* bias = nullptr;
  std::byte* tile = nullptr;  // where softmax keeps whole steps of exponentials; may be the input
  int64 tile_pitch = 0;
  int64 rows = 0;
  int64 length = 0;
  double eps = 0;
  Upcoming next_input{};
  Upcoming next_out{};
};

using RowKernel = void (*)(const RowBatch&);

// Folds `count` floats of each line, and writes a step of each result, which may replace its line.
using LineFold = void (*)(const Lines&, int64 lines, int64 count, std::byte* to, int64 pitch);

// Lines of states that are single numbers. They are read and written in blocks of kScanBatch
// vectors along each sequence.
inline constexpr int kScanBatch = 8;
struct ScanTile {
  std::byte* data;
  int64 lines;
  int64 count;  // in each
  int64 pitch;  // a power of two, if the lines are sequences
};

// Where a tile's states are read: in the tile itself, or in an input.
struct ScanSource {
  const std::byte* data;
  int64 stride;  // between lines that are positions; sequences have the tile's pitch
  int64 ahead;   // bytes from each load to what it prefetches
};

// A scan's joins, several levels at a time in registers.
struct ScanLoops {
  void (*scan)(const ScanTile&, const ScanSource&);
  // Joins earlier totals on the left, the first of them first. Each has one for every sequence.
  void (*prepend)(const ScanTile&, const std::byte* const* totals, int count);
};

// A strip of a matrix product is so many vectors of columns wide.
inline constexpr int64 kStripVectors = 2;
inline constexpr int64 kLowLevelBytes = 8192;

struct Rectangle {
  const std::byte* data;
  int64 runs;
  int64 stride;
  int64 run_bytes;
};

// Some positions of both factors, each a line of adjacent rows or columns. `done` came before them:
// a multiple of a power of two that is no less than `positions`.
struct MatmulTile {
  const std::byte* left;
  int64 left_pitch;
  const std::byte* right;
  int64 right_pitch;
  int64 rows;
  int64 strips;
  int64 positions;
  int64 done;
  Stack stack;            // a level has each strip's rows in turn
  std::byte* low_levels;  // kLowLevelBytes of scratch for each level below that of `positions`
  Rectangle next;         // memory to prefetch
  Rectangle results;      // likewise
};

using MatmulKernel = void (*)(const MatmulTile&);

// Sums some positions of a vector's products with at least kStepElements columns of a matrix.
inline constexpr int kMatvecBatch = 8;
struct MatvecTile {
  const std::byte* vector;
  int64 vector_stride;
  const std::byte* matrix;
  int64 pitch;  // the stride that is not an element's
  int64 columns;
  int64 positions;
  int64 ahead;  // bytes from each load to what it prefetches
  // The first level of a stack, which has another for each doubling of the positions.
  std::byte* sums;
  int64 level_bytes;
};

using MatvecKernel = void (*)(const MatvecTile&);

// Those compiled for one instruction set.
struct Primitives {
  // For an operation after `cast` that is no link, whose last argument is held as `held`.
  Primitive (*operation)(Op, DType held);
  ChainKernel (*chain)(DType held);
  // To the way that `type` is held. With one type twice, it copies.
  Primitive (*cast)(DType held, DType type);
  void (*ramp)(const Ramp&);
  // For a real type, from the way that it is held.
  Storer (*storer)(DType stored);
  void (*fence)();
  RowKernel (*row_kernel)(RowOperation, DType stored);
  LineFold (*line_fold)(Stat sum_or_max, DType accumulator);
  // Null for a statistic or an instruction set that has none.
  ScanLoops (*scan_loops)(Stat, DType accumulator, bool lines_are_sequences);
  MatmulKernel (*matmul_kernel)(DType accumulator);
  // Null unless both factors are floats of 16 bits or more.
  MatvecKernel (*matvec_kernel)(DType stored, bool columns_are_adjacent);
};

}  // namespace axfold::detail::cpu
