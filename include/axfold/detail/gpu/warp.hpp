// Folds across the lanes of a warp. Every lane of the warp must take part.
#pragma once

#include "axfold/detail/gpu/job.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

template <class State>
AXFOLD_DEVICE State exchange(const State& state, int lane_bits) {
  constexpr int kWords = sizeof(Slot<State>) / 4;
  auto words = detail::bit_cast<Vector<uint32, kWords>>(Slot<State>{state});
  AXFOLD_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = exchange_word(words[i], lane_bits);
  return detail::bit_cast<Slot<State>>(words).state;
}

template <class State>
AXFOLD_DEVICE State select_by_words(bool condition, const State& if_true, const State& if_false) {
  constexpr int kWords = sizeof(Slot<State>) / 4;
  const auto words = [](const State& state) {
    return detail::bit_cast<Vector<uint32, kWords>>(Slot<State>{state});
  };
  const auto selected = vector_of<kWords>(
      [&](int i) { return select_word(condition, words(if_true)[i], words(if_false)[i]); });
  return detail::bit_cast<Slot<State>>(selected).state;
}

// The sum of the values of lanes 0 to `lane`.
template <int kWarpSize, class T>
AXFOLD_DEVICE T sum_through_lane(T value, int lane) {
  T of_half = value;
  AXFOLD_UNROLL
  for (int bit = 1; bit < kWarpSize; bit *= 2) {
    const T of_other_half = gpu::exchange(of_half, bit);
    if ((lane & bit) != 0) value += of_other_half;
    of_half += of_other_half;
  }
  return value;
}

// kCount lanes, kSpacing apart, each have a part of kCount rows. Lane number i gets all of row i.
// While a lane has several states, it trades half of them with its partner and both join, by
// join(left, right, row, bit).
template <int kSpacing, int kCount, class State, class Join>
AXFOLD_DEVICE State fold_to_own_lanes(Vector<State, kCount> states, int number, const Join& join) {
  AXFOLD_UNROLL
  for (int bit = 1; bit < kCount; bit *= 2) {
    const bool upper = (number & bit) != 0;
    AXFOLD_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      if (2 * bit * i >= kCount) break;
      const State even = states[2 * i];
      const State odd = states[2 * i + 1];
      const State received = gpu::exchange(select_by_words(upper, even, odd), bit * kSpacing);
      states[i] =
          join(select_by_words(upper, received, even), select_by_words(upper, odd, received),
               2 * bit * i + (number & (2 * bit - 1)), bit);
    }
  }
  return states[0];
}

// A team of kTeam neighbouring lanes folds kTeam * kCount subtrees, of which a lane's states[i] is
// number i * kTeam + lane, as coalesced loads leave them. Lane 0 gets the result, or all do if
// the join commutes.
// join(left, right, first, count) joins the `count` subtrees from `first` with the next ones.
//
// 8 rows of 32 lanes take 12 exchanges, where folding each row alone would take 40.
template <int kTeam, int kCount, class State, class Join>
AXFOLD_DEVICE State fold_team(const Vector<State, kCount>& states, int lane, const Join& join) {
  static_assert(kCount <= kTeam);
  State state = gpu::fold_to_own_lanes<1>(
      states, lane, [&](const State& left, const State& right, int row, int bit) {
        return join(left, right, row * kTeam + (lane & -(2 * bit)), bit);
      });

  // A lane now has part of one row. From here on, only the lower lane of a pair matters.
  const int row = lane & (kCount - 1);
  AXFOLD_UNROLL
  for (int bit = kCount; bit < kTeam; bit *= 2) {
    state = join(state, gpu::exchange(state, bit), row * kTeam + (lane & -(2 * bit)), bit);
  }
  AXFOLD_UNROLL
  for (int bit = 1; bit < kCount; bit *= 2) {
    state = join(state, gpu::exchange(state, bit), (row & -(2 * bit)) * kTeam, bit * kTeam);
  }
  return state;
}

}  // namespace axfold::detail::gpu
