// What the host tells the kernels of matrix products.
#pragma once

#include "axfold/detail/gpu/index_map.hpp"

namespace axfold::detail::gpu {

// The elements of one load, and the columns of one thread.
inline constexpr int kFactorVector = 4;

// A factor's *lines* are the left one's rows, or the right one's columns.
struct FactorShape {
  bool is_read_along;  // whether a vector has positions of one line, or one position of each line
  bool is_whole;       // whether every vector lies within the factor, and evenly spaced
};

// What a kernel is compiled for. A block has `slices` of `down` by `across` threads, which fold the
// same tile of outputs over consecutive subtrees.
struct MatmulShape {
  FactorShape left;
  FactorShape right;
  int thread_rows;
  int down;
  int across;
  int slices;
  int panel;      // positions that a thread folds as one tree, in registers
  int depth;      // of its stack of panels
  bool has_tail;  // whether the length ends within a panel

  [[nodiscard]] AXFOLD_INLINE constexpr int tile_rows() const { return down * thread_rows; }
  [[nodiscard]] AXFOLD_INLINE constexpr int tile_columns() const { return across * kFactorVector; }
  [[nodiscard]] AXFOLD_INLINE constexpr int threads() const { return down * across * slices; }
};

// In shared memory, after each line of a panel, so that a position's lines are in different banks.
inline constexpr int kPanelPaddingBytes = 16;

struct MatmulJob {
  int64 rows;
  int64 columns;
  int64 length;
  int64 slice_length;
  Divisor tiles_across;
  Divisor tiles_down;
};

}  // namespace axfold::detail::gpu
