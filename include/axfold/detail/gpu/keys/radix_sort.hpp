// A stable sort of positions by label, from the lowest digit up.
#pragma once

#include "axfold/detail/core/labels.hpp"
#include "axfold/detail/gpu/keys/radix_job.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// A warp takes its tile in order. Lanes with the same digit find each other by voting on its bits,
// and take the next places from that digit's counter.
template <class Label, int kAlignment, int kWarpSize>
AXFOLD_DEVICE void count_or_move(const RadixJob& job) {
  constexpr int kLoads = 8;
  const int lane = thread_index() % kWarpSize;
  const int warp = thread_index() / kWarpSize;
  const int tile = block_index() * (block_threads() / kWarpSize) + warp;
  if (tile >= job.tiles) return;
  const bool moves = job.step == RadixJob::Step::move;
  const int digits = 1 << job.digit_bits;
  int32* const counters = shared_memory<int32>(0) + warp * digits;
  for (int digit = lane; digit < digits; digit += kWarpSize) {
    const int entry = digit * job.tiles + tile;
    counters[digit] = moves ? job.cumulative_counts[entry] - job.counts[entry] : 0;
  }
  sync_warp();

  const int64 end = lesser(job.length, (tile + int64{1}) * RadixJob::kTileKeys);
  AXFOLD_KEEP_LOOP
  for (int64 first = int64{tile} * RadixJob::kTileKeys; first < end; first += kLoads * kWarpSize) {
    const auto index = [&](int load) { return lesser(first + load * kWarpSize + lane, end - 1); };
    const auto keys = vector_of<kLoads>([&](int load) {
      if (job.keys != nullptr) return job.keys[index(load)];
      return group_of(load_input<Label, kAlignment>(job.labels + index(load) * job.label_stride),
                      job.groups);
    });
    const auto positions = vector_of<kLoads>([&](int load) {
      return moves && job.keys != nullptr ? job.positions[index(load)]
                                          : static_cast<int32>(index(load));
    });
    AXFOLD_UNROLL
    for (int load = 0; load < kLoads; ++load) {
      const bool has_key = first + load * kWarpSize + lane < end;
      const auto digit = static_cast<int>(keys[load] >> job.shift) & (digits - 1);
      uint64 peers = vote<kWarpSize>(has_key);
      for (int bit = 1; bit < digits; bit *= 2) {
        const uint64 ones = vote<kWarpSize>((digit & bit) != 0);
        peers &= (digit & bit) != 0 ? ones : ~ones;
      }
      const int earlier = count_bits(peers & ((uint64{1} << lane) - 1));
      const int32 place = counters[digit] + earlier;
      sync_warp();
      if (has_key && earlier == 0) counters[digit] = place + count_bits(peers);
      sync_warp();
      if (!has_key || !moves) continue;
      job.moved_keys[place] = keys[load];
      job.moved_positions[place] = positions[load];
    }
  }
  for (int digit = lane; !moves && digit < digits; digit += kWarpSize)
    job.counts[digit * job.tiles + tile] = counters[digit];
}

// A thread bisects the sorted keys for each group's first.
AXFOLD_DEVICE void find_offsets(const RadixJob& job) {
  const int64 group = int64{block_index()} * block_threads() + thread_index();
  if (group > job.groups) return;
  int64 before = 0;
  for (int64 step = int64{1} << 30; step > 0; step /= 2) {
    if (before + step <= job.length && job.keys[before + step - 1] < group) before += step;
  }
  job.offsets[group] = static_cast<int32>(before);
}

template <class Label, int kAlignment, int kWarpSize>
AXFOLD_DEVICE void sort_by_label(const RadixJob& job) {
  job.step == RadixJob::Step::find_offsets ? find_offsets(job)
                                           : count_or_move<Label, kAlignment, kWarpSize>(job);
}

}  // namespace axfold::detail::gpu
