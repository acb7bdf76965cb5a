// What every kernel is given.
#pragma once

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/portability.hpp"
#include "axfold/detail/gpu/refold.hpp"
#include "axfold/detail/gpu/tiling.hpp"

namespace axfold::detail::gpu {

// A state padded to whole words, as it moves between lanes, threads and blocks.
template <class State>
struct Slot {
  alignas(greater<int>(alignof(State), 4)) State state;
};

// IndexType holds any position, with room to spare for a split past the end.
template <class IndexType, class LoaderType, class AnyReducer, class Storer>
struct Job {
  using Index = IndexType;
  using Loader = LoaderType;
  using Reducer = AnyReducer;
  using State = typename Reducer::State;
  using Element = typename Loader::Element;

  const Tiling& tiling;
  const Scratch& scratch;
  const Loader& loader;
  const Reducer& reducer;
  const Storer& storer;
  // Which of the tiling's patches the block is at.
  int patch_index;

  // The state of the index-th node of the block's output-th output.
  [[nodiscard]] AXFOLD_DEVICE State& node(int index, int output) const {
    const int pitch = static_cast<int>(tiling.group.value());
    return shared_memory<Slot<State>>(0)[index * pitch + output].state;
  }

  AXFOLD_DEVICE void finish(int64 output, const State& state) const {
    storer.put(output, gpu::finish_in_range(reducer, state, output, Index{0},
                                            static_cast<Index>(tiling.length)));
  }

  template <class Other>
  [[nodiscard]] AXFOLD_DEVICE auto reading(const Other& other) const {
    return Job<Index, Other, Reducer, Storer>{tiling, scratch, other, reducer, storer, patch_index};
  }

  [[nodiscard]] AXFOLD_DEVICE auto range_safe() const {
    using Safe = Job<Index, Loader, typename Reducer::Safe, Storer>;
    return Safe{tiling, scratch, loader, reducer.safe, storer, patch_index};
  }
};

AXFOLD_DEVICE int ceil_div_by_power(int dividend, int power_of_two) {
  return (dividend + power_of_two - 1) >> count_bits(static_cast<uint32>(power_of_two - 1));
}

// One block's share of a job.
struct Patch {
  int group;
  int split;
  int64 first_output;
  int outputs;
  int64 first_position;
  int positions;

  AXFOLD_DEVICE static Patch of(const Tiling& tiling, int group, int split, int64 first_output,
                                int64 end_output) {
    const int64 first_position = split * tiling.split;
    return {group,          split,
            first_output,   static_cast<int>(lesser(end_output, tiling.outputs) - first_output),
            first_position, static_cast<int>(lesser(tiling.split, tiling.length - first_position))};
  }

  // For groups of equal size, with neighbouring blocks on neighbouring splits.
  template <class Job>
  AXFOLD_DEVICE static Patch along_rows(const Job& job) {
    const Tiling& tiling = job.tiling;
    const auto [group, split] = tiling.splits.divide(job.patch_index);
    const int64 first_output = group * tiling.group.value();
    return of(tiling, group, split, first_output, first_output + tiling.group.value());
  }
};

// Joins a subtree of `span` positions with the one after it, where the sequence goes on for `rest`
// more positions. With none, `right` is ignored.
template <class Reducer, class State, class Size>
AXFOLD_DEVICE State combine_up_to(const Reducer& reducer, const State& left, const State& right,
                                  Size span, Size rest) {
  if (rest <= 0) return left;
  if (rest >= span) return detail::combine(reducer, left, right, EqualSizes<Size>{span});
  return detail::combine(reducer, left, right, Sizes<Size>{span, rest});
}

}  // namespace axfold::detail::gpu
