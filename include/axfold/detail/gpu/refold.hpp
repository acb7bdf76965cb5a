// Keeps results in range; see reducers/range.hpp. A kernel folds with the plain reducers, and looks
// at the state that a thread, a warp or a block ends with. Only where that is out of range does it
// read those positions again, one by one, with the range-safe reducers. Those also merge splits.
#pragma once

#include "axfold/detail/gpu/portability.hpp"
#include "axfold/detail/gpu/tiling.hpp"
#include "axfold/detail/reducers/range.hpp"

namespace axfold::detail::gpu {

// `sequences` has a loader's sequence and one. No thread refolds 2 << kDepth positions or more.
template <class Plain, class SafeReducer, class Sequences, int kDepthOf>
struct Refoldable : Plain {
  using Safe = SafeReducer;
  static constexpr int kDepth = kDepthOf;

  Safe safe;
  Sequences sequences;
};

template <int kDepth, class Sequences, class Plain, class Safe>
AXFOLD_DEVICE Refoldable<Plain, Safe, Sequences, kDepth> refoldable(const Plain& plain,
                                                                    const Safe& safe,
                                                                    Sequences sequences) {
  return {plain, safe, sequences};
}

template <class Reducer>
concept CanRefold = requires { typename Reducer::Safe; };

// The sequences of a slab's loader, which may know only the order of memory.
template <class Loader>
struct DenseSequences {
  const Loader& loader;
  const Tiling& tiling;

  [[nodiscard]] AXFOLD_DEVICE auto sequence(int64 output) const {
    const SlabTiling& slab = tiling.slab;
    return loader.origin(output / slab.columns * slab.unit +
                         output % slab.columns * slab.run.value());
  }

  template <class Cursor, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto one(const Cursor& cursor, Index position) const {
    const auto [line, place] = tiling.slab.run.divide(position);
    return loader.template dense<1>(cursor, line * tiling.slab.line + place)[0];
  }
};

// The next three take one reducer, or several in Both.

template <class Reducer, class State>
AXFOLD_DEVICE bool is_in_range(const Reducer& reducer, const State& state) {
  if constexpr (requires { reducer.second; }) {
    return is_in_range(reducer.first, state.first) && is_in_range(reducer.second, state.second);
  } else if constexpr (ShowsRange<Reducer>) {
    return Reducer::in_range(state);
  } else {
    return true;
  }
}

// Of those that could be out of range.
template <class Reducer, class State>
AXFOLD_DEVICE bool all_have_nan(const Reducer& reducer, const State& state) {
  if constexpr (requires { reducer.second; }) {
    return all_have_nan(reducer.first, state.first) && all_have_nan(reducer.second, state.second);
  } else if constexpr (ShowsRange<Reducer>) {
    return Reducer::has_nan(state);
  } else {
    return true;
  }
}

template <class Safe, class State>
AXFOLD_DEVICE typename Safe::State as_safe(const Safe& safe, const State& state) {
  if constexpr (requires { safe.second; }) {
    return {as_safe(safe.first, state.first), as_safe(safe.second, state.second)};
  } else {
    return to_range_safe<Safe>(state);
  }
}

// What is out of line takes values, since a reference would cost every call its registers.

// Whether an element at one of these positions makes every result NaN. That is far more common
// than a state whose NaN came from overflows, and far quicker to find than to refold.
template <class Reducer, class Index>
AXFOLD_DEVICE_OUT_OF_LINE bool finds_nan(Reducer reducer, int64 output, Index first, Index end,
                                         int step) {
  constexpr int kLoads = 4;
  const auto cursor = reducer.sequences.sequence(output);
  bool is_found = false;
  AXFOLD_KEEP_LOOP
  for (; first < end && !is_found; first += kLoads * step) {
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const Index position = lesser<Index>(first + i * step, end - 1);
      is_found |= all_have_nan(reducer, reducer.lift(reducer.sequences.one(cursor, position)));
    }
  }
  return is_found;
}

template <class Reducer, class Index>
AXFOLD_DEVICE_OUT_OF_LINE typename Reducer::Safe::State refold(Reducer reducer, int64 output,
                                                               Index first, Index count) {
  const auto cursor = reducer.sequences.sequence(output);
  const auto element = [&](Index i) {
    return reducer.safe.lift(reducer.sequences.one(cursor, first + i));
  };
  return fold_many<2, Reducer::kDepth>(reducer.safe, element, count);
}

template <class Reducer, class State, class Index>
AXFOLD_DEVICE_OUT_OF_LINE auto finish_safely(Reducer reducer, State state, int64 output,
                                             Index first, Index count) {
  const bool is_nan =
      all_have_nan(reducer, state) && finds_nan(reducer, output, first, first + count, 1);
  return reducer.safe.finish(
      is_nan ? as_safe(reducer.safe, state) : refold(reducer, output, first, count), count);
}

// The result of a state of `count` positions from `first` on, which this thread refolds alone if
// it must.
template <class Reducer, class State, class Index>
AXFOLD_DEVICE auto finish_in_range(const Reducer& reducer, const State& state, int64 output,
                                   Index first, Index count) {
  if constexpr (CanRefold<Reducer>) {
    if (!is_in_range(reducer, state)) return finish_safely(reducer, state, output, first, count);
  }
  return reducer.finish(state, count);
}

}  // namespace axfold::detail::gpu
