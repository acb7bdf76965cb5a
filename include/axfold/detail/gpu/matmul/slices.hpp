// Products with few rows or few tiles. Each thread reads its own slice of the length from the
// factors themselves, and the block then folds the slices' sums.
#pragma once

#include "axfold/detail/gpu/matmul/tile.hpp"

namespace axfold::detail::gpu {

template <MatmulShape kShape, class Index, class Left, class Right, class Reducer, class Storer>
AXFOLD_DEVICE void multiply_by_slices(const MatmulJob& job, const Left& left, const Right& right,
                                      const Reducer& reducer, const Storer& storer) {
  using T = typename Reducer::State;
  constexpr int kColumns = kShape.tile_columns();
  constexpr int kOutputs = kShape.tile_rows() * kColumns;
  const auto tile = Tile<T, kShape, Index, Left, Right>::of_block(job, left, right);
  const int down = thread_index() % kShape.down;
  const int across = thread_index() / kShape.down % kShape.across;
  const int slice = thread_index() / (kShape.down * kShape.across);
  const auto slice_length = static_cast<Index>(job.slice_length);
  const auto slices = static_cast<int>((tile.left.length - 1) / slice_length + 1);
  T* const shared = shared_memory<T>(0);

  if (slice < slices) {
    const Index first = slice * slice_length;
    const auto fold_panel = [&](Index panel) __attribute__((always_inline)) {
      const Index start = first + panel * kShape.panel;
      const auto reader = [&](const auto& factor, int thread) {
        return [&factor, thread, start](int line, int position) __attribute__((always_inline)) {
          return factor.values_of(factor.load(factor.line_of(thread, 0) + line, start + position),
                                  start + position);
        };
      };
      return tile.template fold<kShape.panel>(0, reader(tile.left, down),
                                              reader(tile.right, across));
    };
    const Index panels = (lesser(tile.left.length - first, slice_length) - 1) / kShape.panel + 1;
    const auto sums = fold_many<1, kShape.depth>(tile, fold_panel, panels);
    AXFOLD_UNROLL
    for (int i = 0; i < tile.kSums; ++i) {
      shared[slice * kOutputs + tile.left.line_of(down, i / kFactorVector) * kColumns +
             tile.right.line_of(across, i % kFactorVector)] = sums[i];
    }
  }
  sync_block();

  AXFOLD_KEEP_LOOP
  for (int output = thread_index(); output < kOutputs; output += kShape.threads()) {
    const auto sum_of = [&](int i) { return i < slices ? shared[i * kOutputs + output] : T{-0.0}; };
    tile.put(job, reducer, storer, output / kColumns, output % kColumns,
             fold_subtree<kShape.slices>(reducer, sum_of, 0, 1));
  }
}

}  // namespace axfold::detail::gpu
