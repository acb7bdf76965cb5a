// What the host tells the kernel of matrix products.
#pragma once

#include "axfold/detail/gpu/index_map.hpp"

namespace axfold::detail::gpu {

// A block's threads are a square. Each has four columns of a tile, and KernelShape::team rows.
struct MatmulJob {
  static constexpr int kSide = 16;
  static constexpr int kThreadColumns = 4;
  // Of each factor in shared memory. A thread folds them as one tree, in registers.
  static constexpr int kPositions = 32;
  // After each position's rows or columns, so that a column is not all in one bank.
  static constexpr int kPadding = 4;

  int64 rows;
  int64 columns;
  int64 length;
  Divisor tiles_across;
  Divisor tiles_down;
};

}  // namespace axfold::detail::gpu
