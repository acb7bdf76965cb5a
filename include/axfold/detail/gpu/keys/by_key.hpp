// Reduces runs of equal adjacent keys, in one pass over the keys and the values.
//
// A block takes a tile, and folds the runs that start in it, but for the last. That one may go on
// for any number of tiles, so it is left open, in a list for the segments' kernel.
#pragma once

#include "axfold/detail/gpu/keys/run_marks.hpp"
#include "axfold/detail/gpu/keys/run_prefix_counts.hpp"
#include "axfold/detail/gpu/keys/tile_run_folder.hpp"

namespace axfold::detail::gpu {

struct OpenRun {
  int64 begin;
  int64 end;
  // Among all runs.
  int64 number;
};

// In scratch memory, in the order of their tiles.
struct OpenRuns {
  int64* listed;
  OpenRun* list;
};

struct KeyTiling {
  int64 length;
  // Starts at zero.
  uint64* started_blocks;
  RunPrefixCounts prefix_counts;
  OpenRuns open;
  // Null, unless those two must be left zero. It starts at zero too.
  uint32* ended_blocks = nullptr;
};

// A block's shared memory.
template <int kRows, class State>
struct KeyTile {
  static constexpr int kSize = kMaxBlockThreads * kRows;
  // A larger element is a good load for one thread, and a tile of them might not fit.
  static constexpr bool kIsStaged = sizeof(State) <= 64;

  // Without gaps, threads that are a window apart would meet in two banks.
  AXFOLD_INLINE static constexpr int place_of(int position) { return position + (position >> 5); }

  RunCount earlier[RunPrefixCounts::kLevels];
  int warp_sums[kMaxBlockThreads / 32];
  int number;
  TileRuns<kSize> runs;
  State pieces[kTilePieces<kSize>];
  State leaves[kIsStaged ? kSize + kSize / 32 : 1];
};

template <int kWarpSize, int kRows, int kTile>
AXFOLD_DEVICE void list_runs(RowMarks<kWarpSize> marks, int before_row, TileRuns<kTile>& runs) {
  using Rows = Stretch<kWarpSize, kRows>;
  constexpr int kWindow = TileRuns<kTile>::kWindow;
  if (Rows::lane() >= kRows) return;
  AXFOLD_UNROLL
  for (int offset = 0; offset < kWarpSize; offset += kWindow) {
    const int in_row = count_bits(marks & ((RowMarks<kWarpSize>{1} << offset) - 1));
    runs.starts_before_window[Rows::row_start() / kWindow + offset / kWindow] =
        static_cast<uint16>(before_row + in_row);
  }
  list_marked(marks, Rows::row_start(), runs.starts + before_row);
}

// Keys has at(position) and equal(a, b). Sink has key(run, key), result(run, result) and
// count(runs).
template <int kWarpSize, int kRows, class Keys, class Loader, class Reducer, class Sink>
AXFOLD_DEVICE void reduce_tile_by_key(const KeyTiling& tiling, const Keys& keys,
                                      const Loader& loader, const Reducer& reducer,
                                      const Sink& sink) {
  using Rows = Stretch<kWarpSize, kRows>;
  using State = typename Reducer::State;
  using Tile = KeyTile<kRows, State>;
  Tile& shared = *shared_memory<Tile>(0);
  const int tile = number_in_starting_order(tiling.started_blocks, shared.number);
  const int64 tile_start = int64{tile} * Tile::kSize;
  const bool is_last_tile = tile == grid_blocks() - 1;

  const auto marks = Rows::mark(keys, tile_start, tiling.length);
  const auto [before_row, count] = sum_over_block<kWarpSize>(count_bits(marks), shared.warp_sums);
  tiling.prefix_counts.enter(tile, count);
  // The barrier keeps restore_zeros from clearing the count before it is entered.
  if (count == 0 && !is_last_tile) return sync_block();
  gpu::list_runs<kWarpSize, kRows>(marks, before_row, shared.runs);
  sync_block();

  // The wait for the earlier tiles' counts is hidden behind that for the values.
  const uint16* const starts = shared.runs.starts;
  const int first_start = count == 0 ? 0 : starts[0];
  const int last_start = count == 0 ? 0 : starts[count - 1];
  const auto cursor = loader.sequence(0);
  const auto lifted = [&](int64 position) { return reducer.lift(loader.one(cursor, position)); };
  const bool has_values = Tile::kIsStaged && count > 1 && Rows::start() < last_start &&
                          first_start < Rows::start() + kRows * kWarpSize;
  Vector<State, kRows> values;
  if (has_values) values = Rows::load_rows(lifted, tile_start, first_start, last_start, State{});
  tiling.prefix_counts.count_before(tile, shared.earlier);
  if (has_values) {
    auto* const own = shared.leaves + Tile::place_of(Rows::start() + Rows::lane());
    AXFOLD_UNROLL
    for (int i = 0; i < kRows; ++i) own[Tile::place_of(i * kWarpSize)] = values[i];
  }
  sync_block();

  const auto leaf = [&](int first, int i) {
    if constexpr (Tile::kIsStaged) {
      const State* const place = shared.leaves + Tile::place_of(first);
      return ((first & 31) < 32 - i ? place : place + 1)[i];
    } else {
      return lifted(tile_start + first + i);
    }
  };
  const TileRunFolder<Tile::kSize, Reducer, decltype(leaf)> tile_folder{reducer, leaf,
                                                                        shared.pieces};
  if (count > 1) tile_folder.build(shared.runs, count);

  RunCount earlier{};
  for (const RunCount& part : shared.earlier) earlier += part;
  AXFOLD_KEEP_LOOP
  for (int run = thread_index(); run < count; run += kMaxBlockThreads) {
    const int start = starts[run];
    const auto key = keys.at(tile_start + start);
    if (run < count - 1) {
      const int length = starts[run + 1] - start;
      sink.result(earlier.runs + run, reducer.finish(tile_folder.fold_run(start, length), length));
    }
    sink.key(earlier.runs + run, key);
  }

  if (thread_index() != kMaxBlockThreads - 1) return;
  OpenRun* const open = tiling.open.list + earlier.tiles;
  if (count > 0) {
    if (earlier.tiles > 0) open[-1].end = tile_start + first_start;
    open->begin = tile_start + last_start;
    open->number = earlier.runs + count - 1;
  }
  if (is_last_tile) {
    const int listed = earlier.tiles + (count > 0 ? 1 : 0);
    if (listed > 0) tiling.open.list[listed - 1].end = tiling.length;
    *tiling.open.listed = listed;
    sink.count(earlier.runs + count);
  }
}

// After that, in every block. Its last warp has the fewest runs, and need not wait for the others.
template <int kWarpSize>
AXFOLD_DEVICE void restore_zeros(const KeyTiling& tiling) {
  const int lane = thread_index() - (kMaxBlockThreads - kWarpSize);
  if (tiling.ended_blocks == nullptr || lane < 0) return;
  if (!is_last_warp_to_arrive<kWarpSize>(tiling.ended_blocks, grid_blocks())) return;
  tiling.prefix_counts.clear(lane, kWarpSize);
  if (lane == 0) *tiling.started_blocks = 0;
}

}  // namespace axfold::detail::gpu
