// Windows, by doubling. After k rounds a block has the state of 2^k elements from every position of
// its tile on. A window is one such state for each bit of its width, joined from the last back.
#pragma once

#include "axfold/detail/gpu/job.hpp"
#include "axfold/detail/gpu/scan/storing.hpp"

namespace axfold::detail::gpu {

template <class State>
AXFOLD_DEVICE int64 elements_left_in(const State& state, int64 width) {
  if constexpr (requires { state.plain; }) {
    return elements_left_in(state.plain, width);
  } else if constexpr (requires { state.count; }) {
    return state.count;
  } else {
    return width;
  }
}

// With every bit set, a float is NaN and a position is -1.
template <class Reducer, class State, class Index>
AXFOLD_DEVICE auto finish_window(const Reducer& reducer, const State& state, Index width,
                                 const SliceOutputs::Output* output) {
  if constexpr (requires { reducer.second; }) {  // several, in Both
    auto first = finish_window(reducer.first, state.first, width, output + 1);
    auto second = finish_window(reducer.second, state.second, width, output);
    return Pair<decltype(first), decltype(second)>{first, second};
  } else if constexpr (requires { reducer.values; }) {  // a traced join, which leaves nothing out
    return reducer.finish(state, width);
  } else {
    auto result = reducer.finish(state, width);
    if (elements_left_in(state, width) >= output->min_count) return result;
    return detail::bit_cast<decltype(result)>(
        vector_of<sizeof(result) / 4>([](int) { return ~uint32{0}; }));
  }
}

// From the states of a thread's elements, those of the windows that start there. They stay in
// registers, and each round shows them to the block. Windows that pass the tile's end are junk.
template <WindowShape kShape, class Reducer, class States, class Index>
AXFOLD_DEVICE States double_up(const Reducer& reducer, States own, Index width) {
  using Shared = Slot<typename Reducer::State>;
  constexpr int kSize = sizeof(Shared);
  constexpr int kStep = kShape.threads * kSize;
  const int first = thread_index() * kSize;
  const auto later = [&](int i, Index positions) {
    const int ahead = static_cast<int>(positions) * (kShape.side_by_side * kSize);
    return shared_memory<Shared>(lesser(first + ahead + i * kStep, kShape.each * kStep - kSize))
        ->state;
  };
  const auto each = [](const auto& make) { return vector_of<kShape.each>(make); };

  States ends{};  // of each window's last elements
  Index covered = 0;
  Index span = 1;
  AXFOLD_KEEP_LOOP
  for (; span <= width / 2; span *= 2) {
    sync_block();
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.each; ++i) shared_memory<Shared>(first + i * kStep)->state = own[i];
    sync_block();
    if ((width & span) != 0) {
      const Index start = width - covered - span;
      if (covered == 0) {
        ends = each([&](int i) { return later(i, start); });
      } else {
        ends = each([&](int i) {
          return detail::combine(reducer, later(i, start), ends[i], Sizes<Index>{span, covered});
        });
      }
      covered += span;
    }
    own = each([&](int i) {
      return detail::combine(reducer, own[i], later(i, span), EqualSizes<Index>{span});
    });
  }
  if (covered == 0) return own;
  return each([&](int i) {
    return detail::combine(reducer, own[i], ends[i], Sizes<Index>{span, covered});
  });
}

// Whether any of a range's elements makes every result NaN.
struct AnyNan {
  using State = uint32;
  AXFOLD_DEVICE static State join(State a, State b) { return a | b; }
};

// It folds with the plain reducers, and only reports a window that is out of range.
template <WindowShape kShape, class Index, class Loader, class Reducer, class Storer>
AXFOLD_DEVICE void reduce_windows(const WindowJob& job, const Loader& loader,
                                  const Reducer& reducer, const Storer& storer) {
  constexpr bool kHasWholeRows = kShape.row != 0;
  constexpr int kRun = kHasWholeRows ? kShape.row : kShape.side_by_side;
  constexpr int kRuns = kShape.threads / kRun;  // from one of a thread's states to the next
  const auto width = static_cast<Index>(job.width);
  const auto length = static_cast<Index>(job.length);
  const auto windows = static_cast<Index>(job.positions.value()) - width + 1;  // of a tile
  const auto [tile, group] = job.groups.divide(block_index());
  const Index first = tile * windows;
  const int in_run = thread_index() % kRun;
  const auto run_of = [](int i) { return thread_index() / kRun + i * kRuns; };
  const auto sequence_of = [&, group = group](int i) {
    return group * job.group.value() + (kHasWholeRows ? run_of(i) : in_run);
  };
  const auto position_of = [&](int i) { return first + (kHasWholeRows ? in_run : run_of(i)); };
  const auto lifted = [&](int i) {
    return reducer.lift(loader.one(loader.sequence(lesser(sequence_of(i), job.sequences - 1)),
                                   lesser(position_of(i), length - 1)));
  };

  const auto states = double_up<kShape>(reducer, vector_of<kShape.each>(lifted), width);
  const auto results = vector_of<kShape.each>(
      [&](int i) { return finish_window(reducer, states[i], width, job.outputs.each); });
  // The thread's first so many are windows.
  int count = 0;
  if (const Index left = lesser(first + windows, length - width + 1) - position_of(0);
      left > 0 && sequence_of(0) < job.sequences) {
    count = static_cast<int>(ceil_div<int64>(
        lesser<int64>(kHasWholeRows ? job.sequences - sequence_of(0) : left, kShape.each * kRuns),
        kRuns));
  }
  if constexpr (kHasWholeRows) {
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.each; ++i) {
      put_slices(storer, job.outputs.each, sequence_of(i), position_of(i), 1, Index{count - i},
                 vector_of<1>([&](int) { return results[i]; }));
    }
  } else {
    put_slices(storer, job.outputs.each, sequence_of(0), position_of(0), kRuns, Index{count},
               results);
  }

  // Usually the cause is a NaN of the input's, and then the result stands.
  if constexpr (CanRefold<Reducer>) {
    uint32 out_of_range = 0;  // a bit for each
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.each; ++i)
      out_of_range |= uint32{!is_in_range(reducer, states[i])} << i;
    out_of_range &= (1U << count) - 1;
    if (!any_in_block(out_of_range != 0)) return;
    const auto has_nan = double_up<kShape>(AnyNan{}, vector_of<kShape.each>([&](int i) {
                                             return uint32{all_have_nan(reducer, lifted(i))};
                                           }),
                                           width);
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.each; ++i) out_of_range &= ~(has_nan[i] << i);
    if (out_of_range != 0) add_at_once(job.is_out_of_range, 1);
  }
}

}  // namespace axfold::detail::gpu
