// Finds where the runs of equal adjacent keys start. A first launch reads the keys, and leaves a
// bit for each and counts of those. A second turns the bits into offsets, and reads only the first
// keys. No block waits for another.
#pragma once

#include "axfold/detail/gpu/keys/run_marks.hpp"
#include "axfold/detail/gpu/keys/run_search.hpp"

namespace axfold::detail::gpu {

template <int kWarpSize, class Keys>
AXFOLD_DEVICE void mark_run_starts(const RunSearch& search, const Keys& keys) {
  constexpr int kEach = keys_for_each_thread(sizeof(typename Keys::Key));
  using Rows = Stretch<kWarpSize, kEach>;
  const int64 tile_start = int64{block_index()} * kMaxBlockThreads * kEach;
  const auto marks = Rows::mark(keys, tile_start, search.length);
  if (Rows::lane() < kEach) {
    search.marks<RowMarks<kWarpSize>>()[(tile_start + Rows::row_start()) / kWarpSize] = marks;
  }

  const int count = sum_over_block<kWarpSize>(count_bits(marks), shared_memory<int>(0)).all;
  if (thread_index() != 0) return;
  search.tile_counts()[block_index()] = static_cast<uint32>(count);
  if (count == 0) return;
  add_at_once(search.band_counts() + block_index() / kMaxBlockThreads, static_cast<uint64>(count));
  add_at_once(search.total(), static_cast<uint64>(count));
}

template <int kWarpSize, class Keys, class Sink>
AXFOLD_DEVICE void write_run_starts(const RunSearch& search, const Keys& keys, const Sink& sink) {
  using Key = typename Keys::Key;
  constexpr int kEach = keys_for_each_thread(sizeof(Key));
  constexpr int kTile = kMaxBlockThreads * kEach;
  const int tile = block_index();
  const int64 tile_start = int64{tile} * kTile;
  if (tile == 0 && thread_index() == 0)
    sink.end(static_cast<int64>(*search.total()), search.length);
  const auto count = static_cast<int>(search.tile_counts()[tile]);
  if (count == 0) return;

  const uint32 marks =
      thread_index() < kTile / 32 ? search.marks<uint32>()[tile_start / 32 + thread_index()] : 0;
  const int band = tile / kMaxBlockThreads;
  const int neighbour = band * kMaxBlockThreads + thread_index();
  uint64 earlier = neighbour < tile ? search.tile_counts()[neighbour] : 0;
  for (int other = thread_index(); other < band; other += kMaxBlockThreads) {
    earlier += search.band_counts()[other];
  }

  auto* const starts = shared_memory<uint16>(RunSearch::kSumBytes);
  const int rank =
      sum_over_block<kWarpSize>(count_bits(marks), shared_memory<int>(0)).before_thread;
  list_marked(marks, 32 * thread_index(), starts + rank);
  auto* const sums = shared_memory<uint64>(RunSearch::kSumBytes / 2);
  const auto first_run = static_cast<int64>(sum_over_block<kWarpSize>(earlier, sums).all);

  constexpr int kLoads = lesser(kEach, 8);
  AXFOLD_KEEP_LOOP
  for (int next = thread_index(); next < count; next += kLoads * kMaxBlockThreads) {
    Vector<Key, kLoads> firsts{};
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int run = next + i * kMaxBlockThreads;
      if (run < count) firsts[i] = keys.at(tile_start + starts[run]);
    }
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int run = next + i * kMaxBlockThreads;
      if (run < count) sink.start(first_run + run, tile_start + starts[run], firsts[i]);
    }
  }
}

// Keys has the type Key, at(position) and equal(a, b). Sink has start(run, position, key) for each
// run, and end(runs, length) for once.
template <int kWarpSize, class Keys, class Sink>
AXFOLD_DEVICE void find_run_starts(const RunSearch& search, const Keys& keys, const Sink& sink) {
  if (search.is_second_launch) {
    write_run_starts<kWarpSize>(search, keys, sink);
  } else {
    mark_run_starts<kWarpSize>(search, keys);
  }
}

}  // namespace axfold::detail::gpu
