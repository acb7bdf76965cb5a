// What the tilings of all kernels share: the grid, the merge, and their memory.
#pragma once

#include "axfold/detail/gpu/launch.hpp"
#include "axfold/detail/gpu/tuning.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): a block's counts are small
namespace axfold::detail::gpu {

AXFOLD_INLINE constexpr int64 power_of_two_floor(int64 x) {
  int64 power = 1;
  while (2 * power <= x) power *= 2;
  return power;
}

AXFOLD_INLINE constexpr int64 power_of_two_ceil(int64 x) { return power_of_two_floor(2 * x - 1); }

// The power of two at or below x, kept between two others.
AXFOLD_INLINE constexpr int fit(int64 x, int64 low, int64 high) {
  return static_cast<int>(power_of_two_floor(greater(low, lesser(x, high))));
}

// The size of the fewest equal parts of `whole` that are no larger than `most`.
AXFOLD_INLINE constexpr int64 even_part(int64 whole, int64 most) {
  return ceil_div(whole, ceil_div(whole, most));
}

struct Tiler {
  // The states that one thread holds side by side, before they spill from its registers.
  static constexpr int kRegisterBytes = 128;

  ProblemTraits traits;
  Hardware hardware;
  Tuning tuning;

  [[nodiscard]] AXFOLD_INLINE int slot_bytes() const { return 4 * state_words(traits.state_bytes); }

  // Of the states that blocks pass to each other.
  [[nodiscard]] AXFOLD_INLINE int merged_slot_bytes() const {
    return 4 * state_words(greater(traits.state_bytes, traits.safe_state_bytes));
  }

  [[nodiscard]] AXFOLD_INLINE int64 blocks_wanted() const {
    return int64{hardware.multiprocessors} * tuning.fill_blocks;
  }

  [[nodiscard]] AXFOLD_INLINE int whole_warps(int64 threads) const {
    return static_cast<int>(
        round_up<int64>(lesser<int64>(threads, tuning.threads), hardware.warp_size));
  }

  [[nodiscard]] AXFOLD_INLINE bool is_small() const {
    return traits.outputs * traits.length <= tuning.small_elements;
  }

  [[nodiscard]] AXFOLD_INLINE int compiled_length() const {
    return !is_small() && traits.length <= kLongestCompiledLength ? static_cast<int>(traits.length)
                                                                  : 0;
  }

  [[nodiscard]] AXFOLD_INLINE Launch start(KernelKind kind, int resident, int persistent) const {
    Launch launch;
    launch.shape.kind = kind;
    launch.shape.warp_size = hardware.warp_size;
    launch.shape.is_persistent = persistent != 0;
    launch.resident_blocks = traits.has_small_states() ? resident : lesser(resident, 2);
    launch.tiling.outputs = traits.outputs;
    launch.tiling.length = traits.length;
    return launch;
  }

  // Sets the grid, the merge and the nodes' shared memory, once the kernel's own part is known.
  AXFOLD_INLINE void divide(Launch& launch, int64 groups, int64 group, int64 split) const {
    Tiling& tiling = launch.tiling;
    tiling.split = lesser(split, traits.length);
    const int64 splits = ceil_div(traits.length, tiling.split);
    tiling.groups = Divisor(groups);
    tiling.group = Divisor(group);
    tiling.splits = Divisor(splits);
    launch.blocks = groups * splits;
    // A persistent block counts patches in an int, and goes past the last.
    if (launch.blocks >= int64{1} << 30) launch.shape.is_persistent = false;
    if (launch.shape.is_persistent) {
      launch.blocks = even_part(launch.blocks, hardware.multiprocessors * launch.resident_blocks);
    }

    const int64 row_bytes = group * merged_slot_bytes();
    int64 shared_bytes = ceil_div<int64>(tiling.split, tiling.node) * group * slot_bytes();
    if (splits > 1) {
      const int64 fan_in = fit(greater<int64>(shared_bytes, tuning.merge_bytes) / row_bytes, 2,
                               power_of_two_ceil(splits));
      while (int64{1} << tiling.fan_in_bits < fan_in) ++tiling.fan_in_bits;
      shared_bytes = greater(shared_bytes, fan_in * row_bytes);
      for (int64 peers = splits; peers > 1; ++launch.merge_levels) {
        const int64 family_bytes =
            4 * int64{family_words(static_cast<int>(lesser(peers, fan_in)), tiling.fan_in_bits,
                                   static_cast<int>(row_bytes / 4))};
        peers = ceil_div(peers, fan_in);
        launch.scratch_state_bytes += groups * peers * family_bytes;
        launch.counters += groups * peers;
      }
    }
    if (traits.safe_state_bytes != 0) {
      tiling.refold_nodes = fit(launch.threads / group, 1, kSharedBytes / row_bytes);
      tiling.refold_span =
          static_cast<int>(power_of_two_ceil(ceil_div<int64>(tiling.split, tiling.refold_nodes)));
      if (tiling.refold_nodes > 1)
        shared_bytes = greater(shared_bytes, tiling.refold_nodes * row_bytes);
    }
    launch.shared_bytes = static_cast<int>(shared_bytes);
  }
};

}  // namespace axfold::detail::gpu
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
