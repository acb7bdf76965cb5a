// Matrix products. A block folds a tile of outputs, from panels of the factors in shared memory.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/loader.hpp"
#include "axfold/detail/gpu/matmul/job.hpp"
#include "axfold/detail/gpu/tiling.hpp"

namespace axfold::detail::gpu {

// Some positions of kLanes rows or columns of a factor, on their way to shared memory. Neighbouring
// threads read neighbouring addresses.
template <class T, int kLanes, class Loader>
struct Panel {
  static constexpr int kThreads = MatmulJob::kSide * MatmulJob::kSide;
  static constexpr int kLoads = kLanes * MatmulJob::kPositions / kThreads;
  static constexpr int kPitch = kLanes + MatmulJob::kPadding;
  static constexpr bool kGoesAlong = Loader::kAccess == Access::adjacent;

  const Loader& loader;
  int64 first;  // sequence
  int last_lane;
  T* shared;

  AXFOLD_DEVICE static int lane_of(int load) {
    return kGoesAlong ? (thread_index() + load * kThreads) / MatmulJob::kPositions
                      : thread_index() % kLanes;
  }
  AXFOLD_DEVICE static int position_of(int load) {
    return kGoesAlong ? thread_index() % MatmulJob::kPositions
                      : thread_index() / kLanes + load * (kThreads / kLanes);
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE auto fetch(Index start, Index length, T beyond) const {
    return vector_of<kLoads>([&](int load) {
      if (position_of(load) >= length - start) return beyond;
      const auto cursor = loader.sequence(first + lesser(lane_of(load), last_lane));
      return convert<T>(loader.one(cursor, start + position_of(load)));
    });
  }

  AXFOLD_DEVICE void share(const Vector<T, kLoads>& fetched) const {
    AXFOLD_UNROLL
    for (int load = 0; load < kLoads; ++load)
      shared[position_of(load) * kPitch + lane_of(load)] = fetched[load];
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> at(int position, int lane) const {
    return load<Vector<T, kCount>, 16>(shared + position * kPitch + lane);
  }
};

// Of a thread's outputs, side by side.
template <class T, int kCount>
struct Sums {
  using State = Vector<T, kCount>;

  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    return vector_of<kCount>([&](int i) { return a[i] + b[i]; });
  }
};

// The reducer only finishes. Outputs are numbered by batch, row and column.
template <KernelShape kShape, class Index, class Left, class Right, class Reducer, class Storer>
AXFOLD_DEVICE void matmul(const MatmulJob& job, const Left& left, const Right& right,
                          const Reducer& reducer, const Storer& storer) {
  using T = typename Reducer::State;
  constexpr int kRows = kShape.team;
  constexpr int kColumns = MatmulJob::kThreadColumns;
  constexpr int kTileRows = MatmulJob::kSide * kRows;
  constexpr int kTileColumns = MatmulJob::kSide * kColumns;
  constexpr int kPositions = MatmulJob::kPositions;
  constexpr Sums<T, kRows * kColumns> kSums{};

  const auto [band, across] = job.tiles_across.divide(block_index());
  const auto [batch, down] = job.tiles_down.divide(band);
  const int64 first_row = int64{down} * kTileRows;
  const int64 first_column = int64{across} * kTileColumns;
  const Panel<T, kTileRows, Left> a{
      left, batch * job.rows + first_row,
      static_cast<int>(lesser<int64>(job.rows - first_row, kTileRows)) - 1, shared_memory<T>(0)};
  const Panel<T, kTileColumns, Right> b{
      right, batch * job.columns + first_column,
      static_cast<int>(lesser<int64>(job.columns - first_column, kTileColumns)) - 1,
      a.shared + kPositions * decltype(a)::kPitch};
  const int row = thread_index() / MatmulJob::kSide * kRows;
  const int column = thread_index() % MatmulJob::kSide * kColumns;

  // Beyond the length each product is -0, which changes no sum.
  const auto length = static_cast<Index>(job.length);
  const Index panels = (length - 1) / kPositions + 1;
  auto next_a = a.fetch(Index{0}, length, T{-0.0});
  auto next_b = b.fetch(Index{0}, length, T{0});
  const auto products = [&](int position) {
    const auto x = a.template at<kRows>(position, row);
    const auto y = b.template at<kColumns>(position, column);
    return vector_of<kRows * kColumns>([&](int i) { return x[i / kColumns] * y[i % kColumns]; });
  };
  const auto fold_panel = [&](Index panel) {
    sync_block();
    a.share(next_a);
    b.share(next_b);
    sync_block();
    if (panel + 1 < panels) {
      next_a = a.fetch((panel + 1) * kPositions, length, T{-0.0});
      next_b = b.fetch((panel + 1) * kPositions, length, T{0});
    }
    return fold_subtree<kPositions>(kSums, products, 0, 1);
  };
  const auto sums = fold_many<1, kShape.depth>(kSums, fold_panel, panels);

  AXFOLD_UNROLL
  for (int i = 0; i < kRows * kColumns; ++i) {
    if (row + i / kColumns > a.last_lane || column + i % kColumns > b.last_lane) continue;
    storer.put((a.first + row + i / kColumns) * job.columns + first_column + column + i % kColumns,
               reducer.finish(sums[i], length));
  }
}

}  // namespace axfold::detail::gpu
