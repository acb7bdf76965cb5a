// Gives a tile the totals of the subtrees before it, within one launch.
//
// Tiles are counted in digits of a team's size. Each publishes one total: that of the largest group
// of whole digits that ends with it. A team reads the totals of one digit's earlier siblings side
// by side, and folds them. Only a group's last tile waits before it publishes, and only for that
// group, so no chain of waits is longer than the number of digits.
#pragma once

#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

// The lanes of a warp that share a sequence.
template <KernelShape kShape>
struct Team {
  static constexpr int kTeams = kShape.warp_size / kShape.team;
  // From one member's lane to the next.
  static constexpr int kSpacing = kShape.interleaving == Interleaving::columns ? kTeams : 1;

  int number = (kSpacing == 1 ? thread_index() / kShape.team : thread_index()) % kTeams;
  int member = thread_index() / kSpacing % kShape.team;
};

template <KernelShape kShape, class Index, class Reducer>
struct LookBack {
  using State = typename Reducer::State;

  const Reducer& reducer;
  uint64* published;  // this group's of tile 0
  int groups;
  int tile;
  Index tile_length;
  // In shared memory, for each bit of `tile` and each team.
  Slot<State>* earlier;
  Team<kShape> team{};

  // The whole block calls it. Each warp has the tile's total, for each of its teams.
  AXFOLD_DEVICE void run(State total, bool is_last) const {
    const int warp = thread_index() / kShape.warp_size;
    const int warps = block_threads() / kShape.warp_size;
    const int ended = lowest_bit(~static_cast<uint32>(tile)) / kDigitBits;
    if (warp == 0) {
      AXFOLD_KEEP_LOOP
      for (int digit = 0; digit < ended; ++digit) fetch(digit);
      sync_warp();
      AXFOLD_KEEP_LOOP
      for (int bit = 0; bit < ended * kDigitBits; ++bit)
        total = detail::combine(reducer, of_bit(bit), total, EqualSizes<Index>{tile_length << bit});
      if (team.member == 0 && !is_last) publish(total);
    }
    AXFOLD_KEEP_LOOP
    for (int digit = ended + (warp + warps - 1) % warps;
         digit * kDigitBits < 31 && tile >> digit * kDigitBits != 0; digit += warps) {
      fetch(digit);
    }
    sync_block();
  }

  [[nodiscard]] AXFOLD_DEVICE State& of_bit(int bit) const {
    return earlier[bit * kTeams + team.number].state;
  }

 private:
  static constexpr int kTeams = Team<kShape>::kTeams;
  static constexpr int kWords = sizeof(Slot<State>) / 4;
  static constexpr int kRadix = greater(kShape.team, 2);
  static constexpr int kDigitBits = [] {
    int bits = 0;
    while (1 << bits < kRadix) ++bits;
    return bits;
  }();

  [[nodiscard]] AXFOLD_DEVICE uint64* word_of(int of_tile, int word) const {
    return published + (int64{of_tile} * groups * kWords + word) * kTeams + team.number;
  }

  // Each word goes with a mark in one atomic operation, and so needs no fence.
  AXFOLD_DEVICE void publish(const State& total) const {
    const auto words = detail::bit_cast<Vector<uint32, kWords>>(Slot<State>{total});
    AXFOLD_UNROLL
    for (int i = 0; i < kWords; ++i) add_at_once(word_of(tile, i), uint64{1} << 32 | words[i]);
  }

  [[nodiscard]] AXFOLD_DEVICE State wait_for(int of_tile) const {
    Vector<uint32, kWords> words;
    for (uint64 marks = 0; marks != kWords;) {
      marks = 0;
      AXFOLD_UNROLL
      for (int i = 0; i < kWords; ++i) {
        const uint64 marked = load_latest(word_of(of_tile, i));
        words[i] = static_cast<uint32>(marked);
        marks += marked >> 32;
      }
    }
    return detail::bit_cast<Slot<State>>(words).state;
  }

  // The whole warp calls it.
  AXFOLD_DEVICE void fetch(int digit) const {
    int bit = digit * kDigitBits;
    const int own = tile >> bit & (kRadix - 1);
    if (own == 0) return;
    const int sibling = (tile >> bit) - own + lesser(team.member, own - 1);
    State total = wait_for(((sibling + 1) << bit) - 1);
    AXFOLD_KEEP_LOOP
    for (int span = 1;; span *= 2, ++bit) {
      if ((own & span) != 0 && team.member == (own & -(2 * span))) of_bit(bit) = total;
      if (2 * span > own) return;
      total = detail::combine(reducer, total, gpu::exchange(total, span * Team<kShape>::kSpacing),
                              EqualSizes<Index>{tile_length << bit});
    }
  }
};

}  // namespace axfold::detail::gpu
