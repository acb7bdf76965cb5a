// A scan in one pass. From the tree's lowest level up, each position in the right half of a subtree
// joins the total of the left half: within a vector, then among a team's lanes, a lane's vectors, a
// block's warps and a sequence's tiles.
#pragma once

#include "axfold/detail/gpu/scan/look_back.hpp"
#include "axfold/detail/gpu/scan/storing.hpp"

namespace axfold::detail::gpu {

// One lane's part of a sequence. Past the end it has copies of elements, which reach no result.
template <KernelShape kShape, bool kIsReversed, class Index, class Reducer>
class LaneScan {
 public:
  using State = typename Reducer::State;
  static constexpr int kVector = kShape.vector;
  static constexpr int kLoads = kShape.loads;
  static constexpr int kTeamLength = kVector * kShape.team;  // of one load
  static constexpr int kWarpLength = kTeamLength * kLoads;

  template <class Loader>
  AXFOLD_DEVICE LaneScan(const ScanJob& job, const Loader& loader, const Reducer& reducer,
                         int64 sequence, Index first_of_warp)
      : reducer_(reducer), first_(first_of_warp + team_.member * kVector) {
    const auto length = static_cast<Index>(job.length);
    const auto cursor = loader.sequence(sequence);
    Vector<Vector<typename Loader::Element, kVector>, kLoads> elements;
    if (length % kVector == 0 || (!kIsReversed && first_of_warp + kWarpLength <= length)) {
      elements = vector_of<kLoads>([&](int load) {
        const Index position = lesser<Index>(position_of(load), length - kVector);
        const auto loaded = loader.template along<kVector>(
            cursor, kIsReversed ? length - kVector - position : position);
        return vector_of<kVector>([&](int i) { return loaded[kIsReversed ? kVector - 1 - i : i]; });
      });
    } else {
      elements = vector_of<kLoads>([&](int load) {
        return vector_of<kVector>([&](int i) {
          const Index position = lesser<Index>(position_of(load) + i, length - 1);
          return loader.one(cursor, kIsReversed ? length - 1 - position : position);
        });
      });
    }
    states_ = vector_of<kLoads>([&](int load) {
      return vector_of<kVector>([&](int i) { return reducer.lift(elements[load][i]); });
    });
  }

  // Returns the total of the warp's positions.
  AXFOLD_DEVICE State scan_warp() {
    auto totals = vector_of<kLoads>([&](int load) { return scan_team(load); });
    AXFOLD_UNROLL
    for (int half = 1; half < kLoads; half *= 2) {
      AXFOLD_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        if ((load & half) == 0) continue;
        const State& left = totals[(load & -half) - 1];
        prepend(load, left, half * kTeamLength);
        if ((load + 1) % (2 * half) != 0) continue;
        totals[load] =
            detail::combine(reducer_, left, totals[load], EqualSizes<Index>{half * kTeamLength});
      }
    }
    return totals[kLoads - 1];
  }

  // `left` is the subtree of `size` positions that ends before the one that these are in.
  AXFOLD_DEVICE void prepend(const State& left, Index size) {
    AXFOLD_UNROLL
    for (int load = 0; load < kLoads; ++load) prepend(load, left, size);
  }

  template <class Storer>
  AXFOLD_DEVICE void finish(const ScanJob& job, const Storer& storer, int64 sequence) const {
    const auto length = static_cast<Index>(job.length);
    AXFOLD_UNROLL
    for (int load = 0; load < kLoads; ++load) {
      const Index position = position_of(load);
      if (position >= length) return;
      const auto results = vector_of<kVector>([&](int i) {
        return reducer_.finish(states_[load][i], static_cast<Index>(position + i + 1));
      });
      put_slices(storer, job.outputs.each, sequence, kIsReversed ? length - 1 - position : position,
                 kIsReversed ? -1 : 1, length - position, results);
    }
  }

 private:
  [[nodiscard]] AXFOLD_DEVICE Index position_of(int load) const {
    return first_ + load * kTeamLength;
  }

  AXFOLD_DEVICE void prepend(int load, const State& left, Index size) {
    AXFOLD_UNROLL
    for (int i = 0; i < kVector; ++i) {
      const Sizes<Index> sizes{size, (position_of(load) & (size - 1)) + i + 1};
      states_[load][i] = detail::combine(reducer_, left, states_[load][i], sizes);
    }
  }

  // Every member gets the total.
  AXFOLD_DEVICE State scan_team(int load) {
    Vector<State, kVector>& own = states_[load];
    AXFOLD_UNROLL
    for (int half = 1; half < kVector; half *= 2) {
      AXFOLD_UNROLL
      for (int i = 0; i < kVector; ++i) {
        if ((i & half) == 0) continue;
        own[i] = detail::combine(reducer_, own[(i & -half) - 1], own[i],
                                 Sizes<Index>{half, i % half + 1});
      }
    }
    State total = own[kVector - 1];
    AXFOLD_UNROLL
    for (int half = 1; half < kShape.team; half *= 2) {
      const State other = gpu::exchange(total, half * Team<kShape>::kSpacing);
      const bool is_right = (team_.member & half) != 0;
      if (is_right) prepend(load, other, half * kVector);
      total = detail::combine(reducer_, detail::select(is_right, other, total),
                              detail::select(is_right, total, other),
                              EqualSizes<Index>{half * kVector});
    }
    return total;
  }

  const Reducer& reducer_;
  Team<kShape> team_{};
  Index first_;
  Vector<Vector<State, kVector>, kLoads> states_;
};

// Shared memory has 16 bytes for the block's number, a total for each team, and LookBack's.
template <KernelShape kShape, bool kIsReversed, class Index, class Loader, class Reducer,
          class Storer>
AXFOLD_DEVICE void scan(const ScanJob& job, const Loader& loader, const Reducer& reducer,
                        const Storer& storer) {
  using Own = LaneScan<kShape, kIsReversed, Index, Reducer>;
  using State = typename Reducer::State;
  constexpr int kTeams = Team<kShape>::kTeams;
  const Team<kShape> team{};
  const int warp = thread_index() / kShape.warp_size;
  const int warps = block_threads() / kShape.warp_size;
  const int block =
      job.tiles > 1 ? number_in_starting_order(job.words, *shared_memory<int>(0)) : block_index();
  const auto [tile, group] = job.groups.divide(block);
  const int along_bits = lowest_bit(static_cast<uint32>(job.warps_along));
  const int part = warp & (job.warps_along - 1);
  const int64 sequence = ((int64{group} * warps + warp) >> along_bits) * kTeams + team.number;
  const Index tile_length = Index{Own::kWarpLength} << along_bits;

  Own prefixes(job, loader, reducer, lesser(sequence, job.sequences - 1),
               tile * tile_length + part * Own::kWarpLength);
  State total = prefixes.scan_warp();

  // Each warp shares one total: that of the largest subtree that ends with it.
  auto* const shared = shared_memory<Slot<State>>(16);
  const auto total_of = [&](int of_warp) -> State& {
    return shared[of_warp * kTeams + team.number].state;
  };
  AXFOLD_KEEP_LOOP
  for (int half = 1; half < job.warps_along; half *= 2) {
    if ((part & (2 * half - 1)) == half - 1 && team.member == 0) total_of(warp) = total;
    sync_block();
    if ((part & half) == 0) continue;
    const State left = total_of((warp & -half) - 1);
    const Index size = half * Own::kWarpLength;
    prefixes.prepend(left, size);
    total = detail::combine(reducer, left, total, EqualSizes<Index>{size});
  }

  if (job.tiles > 1) {
    if (warp == warps - 1 && team.member == 0) total_of(warp) = total;
    sync_block();
    constexpr int kWords = sizeof(Slot<State>) / 4 * kTeams;
    const LookBack<kShape, Index, Reducer> look_back{reducer,
                                                     job.words + 1 + int64{group} * kWords,
                                                     static_cast<int>(job.groups.value()),
                                                     tile,
                                                     tile_length,
                                                     shared + warps * kTeams};
    look_back.run(total_of(warps - 1), tile + 1 == job.tiles);
    AXFOLD_KEEP_LOOP
    for (int rest = tile; rest != 0; rest &= rest - 1) {
      const int bit = lowest_bit(static_cast<uint32>(rest));
      prefixes.prepend(State(look_back.of_bit(bit)), tile_length << bit);
    }
  }
  if (sequence < job.sequences) prefixes.finish(job, storer, sequence);
}

}  // namespace axfold::detail::gpu
