// One block's part of a matrix product: the lines of both factors, and the sums of their products.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/loader.hpp"
#include "axfold/detail/gpu/matmul/job.hpp"

namespace axfold::detail::gpu {

// A tile's lines of one factor, which kThreads share. Lines past the last repeat others.
template <class T, MatmulShape kShape, FactorShape kFactor, int kThreads, class Index, class Loader>
struct Factor {
  static constexpr bool kIsReadAlong = kFactor.is_read_along;

  const Loader& loader;
  int64 first;  // sequence
  int lines;
  Index length;
  T beyond;  // the length. The two factors' product there is -0, which changes no sum.

  // A thread's i-th line. Either way, neighbouring threads read different banks of shared memory.
  AXFOLD_DEVICE static int line_of(int thread, int i) {
    return kIsReadAlong ? thread + i * kThreads : thread * kFactorVector + i;
  }

  // The vector that starts there.
  [[nodiscard]] AXFOLD_DEVICE auto load(int line, Index position) const {
    const auto cursor = [&](int of) { return loader.sequence(first + lesser(of, lines - 1)); };
    const auto within = [&](Index from, int count) {
      return kShape.has_tail ? lesser<Index>(from, length - count) : from;
    };
    if constexpr (!kFactor.is_whole) {
      return vector_of<kFactorVector>([&](int i) {
        return loader.one(cursor(kIsReadAlong ? line : line + i),
                          within(kIsReadAlong ? position + i : position, 1));
      });
    } else if constexpr (kIsReadAlong) {
      return loader.template along<kFactorVector>(cursor(line), within(position, kFactorVector));
    } else {
      return loader.template across<kFactorVector>(cursor(lesser(line, lines - kFactorVector)),
                                                   within(position, 1), 0);
    }
  }

  // Apart from the load, so that a thread need not wait for it at once.
  template <class Loaded>
  [[nodiscard]] AXFOLD_DEVICE auto values_of(const Loaded& loaded, Index position) const {
    return vector_of<kFactorVector>([&](int i) {
      const bool exists = !kShape.has_tail || (kIsReadAlong ? position + i : position) < length;
      return detail::select(exists, convert<T>(loaded[i]), beyond);
    });
  }

  // A vector of positions of each of a thread's lines, from those that read(line, position) gives.
  // There, lines count from the thread's first.
  template <int kLines, class Read>
  AXFOLD_DEVICE static auto block(int position, const Read& read) {
    if constexpr (kIsReadAlong) {
      return vector_of<kLines>([&](int i) { return read(line_of(0, i), position); });
    } else {
      const auto across = vector_of<kFactorVector>([&](int i) { return read(0, position + i); });
      return vector_of<kLines>([&](int line) {
        return vector_of<kFactorVector>([&](int i) { return across[i][line]; });
      });
    }
  }
};

template <class T, MatmulShape kShape, class Index, class Left, class Right>
struct Tile {
  static constexpr int kSums = kShape.thread_rows * kFactorVector;
  using State = Vector<T, kSums>;  // of a thread's outputs, by row and column

  Factor<T, kShape, kShape.left, kShape.down, Index, Left> left;
  Factor<T, kShape, kShape.right, kShape.across, Index, Right> right;
  int64 first_output;  // they are numbered by batch, row and column

  AXFOLD_DEVICE static Tile of_block(const MatmulJob& job, const Left& left, const Right& right) {
    const auto [band, across] = job.tiles_across.divide(block_index());
    const auto [batch, down] = job.tiles_down.divide(band);
    const int64 row = int64{down} * kShape.tile_rows();
    const int64 column = int64{across} * kShape.tile_columns();
    const auto rows = static_cast<int>(lesser<int64>(job.rows - row, kShape.tile_rows()));
    const auto columns =
        static_cast<int>(lesser<int64>(job.columns - column, kShape.tile_columns()));
    const auto length = static_cast<Index>(job.length);
    return {{left, batch * job.rows + row, rows, length, T{-0.0}},
            {right, batch * job.columns + column, columns, length, T{0}},
            (batch * job.rows + row) * job.columns + column};
  }

  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    return vector_of<kSums>([&](int i) { return a[i] + b[i]; });
  }

  // So many of the readers' positions, from `first` on.
  template <int kPositions, class ReadLeft, class ReadRight>
  AXFOLD_DEVICE State fold(int first, const ReadLeft& read_left,
                           const ReadRight& read_right) const {
    static_assert(kFactorVector == 4);
    const auto fold_block = [&](int number) __attribute__((always_inline)) {
      const int position = first + number * kFactorVector;
      const auto a = left.template block<kShape.thread_rows>(position, read_left);
      const auto b = right.template block<kFactorVector>(position, read_right);
      return vector_of<kSums>([&](int i) {
        const auto& x = a[i / kFactorVector];
        const auto& y = b[i % kFactorVector];
        return (x[0] * y[0] + x[1] * y[1]) + (x[2] * y[2] + x[3] * y[3]);
      });
    };
    return fold_subtree<kPositions / kFactorVector>(*this, fold_block, 0, 1);
  }

  // The reducer only finishes.
  template <class Reducer, class Storer>
  AXFOLD_DEVICE void put(const MatmulJob& job, const Reducer& reducer, const Storer& storer,
                         int row, int column, T sum) const {
    if (row < left.lines && column < right.lines)
      storer.put(first_output + row * job.columns + column, reducer.finish(sum, left.length));
  }
};

}  // namespace axfold::detail::gpu
