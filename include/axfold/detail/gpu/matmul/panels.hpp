// Products with many tiles. A block's threads share panels of both factors in shared memory, and
// load the next while they fold one.
#pragma once

#include "axfold/detail/gpu/matmul/tile.hpp"

namespace axfold::detail::gpu {

// Two panels of a factor, which lie in shared memory as its vectors do in the array. They have
// room for a square tile's lines, and a lower tile uses the first.
template <class T, MatmulShape kShape, class AnyFactor, int kUsedLines>
class SharedPanels {
 public:
  static constexpr int kLines = kShape.tile_columns();
  static constexpr int kPaddedLine = kShape.panel + kPanelPaddingBytes / sizeof(T);
  static constexpr int kSize = kLines * kPaddedLine;

  AXFOLD_DEVICE SharedPanels(const AnyFactor& factor, T* memory)
      : factor_(factor), memory_(memory) {}

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE auto fetch(Index panel) const {
    return vector_of<kLoads>(
        [&](int i) { return factor_.load(line_of(i), panel * kShape.panel + position_of(i)); });
  }

  template <class Index, class Fetched>
  AXFOLD_DEVICE void share(Index panel, const Fetched& fetched) const {
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      store<16>(at(panel, line_of(i), position_of(i)),
                factor_.values_of(fetched[i], panel * kShape.panel + position_of(i)));
    }
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE auto reader(Index panel, int thread) const {
    return [first = at(panel, AnyFactor::line_of(thread, 0), 0)](int line, int position) {
      return load<Vector<T, kFactorVector>, 16>(first + offset_of(line, position));
    };
  }

 private:
  static constexpr bool kIsAlong = AnyFactor::kIsReadAlong;
  static constexpr int kLoads =
      ceil_div(kUsedLines * kShape.panel / kFactorVector, kShape.threads());
  // Vectors that follow each other in the array.
  static constexpr unsigned kRun = (kIsAlong ? kShape.panel : kLines) / kFactorVector;

  AXFOLD_DEVICE static int in_run() { return thread_index() % kRun * kFactorVector; }
  AXFOLD_DEVICE static int run_of(int load) {
    return thread_index() / kRun + load * (kShape.threads() / kRun);
  }
  AXFOLD_DEVICE static int line_of(int load) { return kIsAlong ? run_of(load) : in_run(); }
  AXFOLD_DEVICE static int position_of(int load) { return kIsAlong ? in_run() : run_of(load); }
  AXFOLD_DEVICE static int offset_of(int line, int position) {
    return kIsAlong ? line * kPaddedLine + position : position * kLines + line;
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE T* at(Index panel, int line, int position) const {
    return memory_ + static_cast<int>(panel & 1) * kSize + offset_of(line, position);
  }

  const AnyFactor& factor_;
  T* memory_;
};

template <MatmulShape kShape, class Index, class Left, class Right, class Reducer, class Storer>
AXFOLD_DEVICE void multiply_by_panels(const MatmulJob& job, const Left& left, const Right& right,
                                      const Reducer& reducer, const Storer& storer) {
  static_assert(kShape.down == 16 && kShape.across == 16);
  using T = typename Reducer::State;
  const auto tile = Tile<T, kShape, Index, Left, Right>::of_block(job, left, right);
  const SharedPanels<T, kShape, decltype(tile.left), kShape.tile_rows()> a(tile.left,
                                                                           shared_memory<T>(0));
  const SharedPanels<T, kShape, decltype(tile.right), kShape.tile_columns()> b(
      tile.right, shared_memory<T>(0) + 2 * a.kSize);
  // Four neighbouring lanes make a square, since a load of 16 bytes takes half the time where lanes
  // read the same ones in pairs.
  const int thread = thread_index();
  const int down = (thread >> 1 & 1) | (thread >> 3 & 2) | (thread >> 4 & 12);
  const int across = (thread & 1) | (thread >> 1 & 6) | (thread >> 2 & 8);

  const Index panels = (tile.left.length - 1) / kShape.panel + 1;
  a.share(0, a.fetch(0));
  b.share(0, b.fetch(0));
  // The next panel leaves the registers before the second half's tree needs them.
  const auto fold_panel = [&](Index panel) __attribute__((always_inline)) {
    constexpr int kHalf = kShape.panel / 2;
    const Index next = lesser(panel + 1, panels - 1);
    const auto next_a = a.fetch(next);
    const auto next_b = b.fetch(next);
    sync_block();
    const auto read_a = a.reader(panel, down);
    const auto read_b = b.reader(panel, across);
    const auto first_half = tile.template fold<kHalf>(0, read_a, read_b);
    a.share(panel + 1, next_a);
    b.share(panel + 1, next_b);
    return tile.join(first_half, tile.template fold<kHalf>(kHalf, read_a, read_b));
  };
  const auto sums = fold_many<1, kShape.depth>(tile, fold_panel, panels);

  AXFOLD_UNROLL
  for (int i = 0; i < tile.kSums; ++i) {
    tile.put(job, reducer, storer, tile.left.line_of(down, i / kFactorVector),
             tile.right.line_of(across, i % kFactorVector), sums[i]);
  }
}

}  // namespace axfold::detail::gpu
